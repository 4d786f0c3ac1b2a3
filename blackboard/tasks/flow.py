"""One task inside one transaction: moving its steps, and keeping its tally and state in line."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from blackboard.access.installed import Installed, all_installed
from blackboard.arbiter import Rules
from blackboard.arbiter.sections.tasks import CapabilityRule
from blackboard.board import Details, Event, Reference, Row, Transaction, leases
from blackboard.sessions.convening import close_session
from blackboard.sessions.escalations import withdraw
from blackboard.sessions.panels.questions import QUESTIONS, Question
from blackboard.sessions.panels.reopening import close_question
from blackboard.sessions.session import Session
from blackboard.tasks import standings, states
from blackboard.tasks.changes import Change
from blackboard.tasks.messages.sending import report_task
from blackboard.tasks.records import Step, Task, no_such_step
from blackboard.tasks.states import COMPLETED, FAILED, RUNNING, WAITING_DEPENDENCY, Progress, State

_NO_RULE = CapabilityRule()
_SETTLED = ("concluded", "closed")
_SLICE_EFFORT = 250
"""A few milliseconds: each step that is read counts one, and so does each event and each 2 KiB of it."""


class Outcome(Struct):
    """What a step's dependants read of it. One step can need thousands."""

    state: State = WAITING_DEPENDENCY
    result: Reference | None = None


_decode_outcome = msgspec.json.Decoder(Outcome).decode


def progress_in(row: Row | None) -> Progress:
    return msgspec.json.decode(row.value, type=Progress) if row else Progress()


class Flow:
    def __init__(self, tx: Transaction, rules: Rules, task: Task, progress: Progress) -> None:
        self.tx = tx
        self.rules = rules
        self.task = task
        self.space = task.space
        self.progress = progress
        self.change: Change | None = None
        """What this write sets off. It begins when the flow is closed."""
        self.effort = 0
        self._weighed = len(tx.events)
        self._moved = False
        self._installed: dict[str, Installed] | None = None

    def is_full(self) -> bool:
        """Whether the rest of the work should wait for another write."""
        for event in self.tx.events[self._weighed :]:
            self.effort += 1 + len(event.value or b"") // 2048
        self._weighed = len(self.tx.events)
        return self.effort >= _SLICE_EFFORT

    async def installed(self) -> dict[str, Installed]:
        if self._installed is None:
            self._installed = await all_installed(self.tx)
        return self._installed

    async def step(self, id: str) -> Step:
        if step := await self.tx.load(self.space, self.task.step_key(id), Step):
            return step
        raise no_such_step(self.task, id)

    async def prefetch(self, ids: Sequence[str]) -> None:
        await self.tx.prefetch([(self.space, self.task.step_key(id)) for id in ids])

    async def needs_of(self, step: Step) -> dict[str, Outcome]:
        await self.prefetch(step.needs)
        self.effort += len(step.needs)
        events = {id: await self.tx.latest(self.space, self.task.step_key(id)) for id in step.needs}
        return {id: _decode_outcome(event.value) for id, event in events.items() if event and event.value}

    async def results_for(self, step: Step) -> dict[str, Reference]:
        return {id: need.result for id, need in (await self.needs_of(step)).items() if need.result}

    def rule_for(self, step: Step) -> CapabilityRule:
        return self.rules.capabilities.get(step.capability or "", _NO_RULE)

    async def store(
        self, key: str, value: object, type: str, rests_on: tuple[Reference, ...] = ()
    ) -> Reference:
        details = Details(inputs=rests_on) if rests_on else None
        event = await self.tx.put(self.space, key, value, type=type, details=details)
        return Reference(key, event.version)

    async def let_go(self, step: Step) -> None:
        """End whatever ties a step to its state. This comes before anything that ties it to the next."""
        tx = self.tx
        for row in step.queued:
            tx.drop_row(row)
        if step.lease and step.holder:
            leases.revoke(tx, step.lease)
            await standings.note_held(tx, self.space, step.holder, -1)
        if step.escalation:
            await withdraw(tx, step.escalation)
            self.progress.with_people -= 1
        if step.put_to and step.state is RUNNING:
            await self._dismiss_panel(step.put_to)
            self.progress.with_panels -= 1
            step.put_to = None
        if step.timeout or step.attempts:
            tx.drop_row(self.task.row("step-timer", step.id))
        step.queued, step.lease, step.escalation = [], None, None

    async def _dismiss_panel(self, key: str) -> None:
        reason = f"Its step in the task {self.task.id} no longer waits for it."
        if key.startswith(QUESTIONS):
            if question := await self.tx.load(self.space, key, Question):
                await close_question(self.tx, question, reason)
        elif (session := await self.tx.load(self.space, key, Session)) and session.state not in _SETTLED:
            await close_session(self.tx, session, reason)

    async def move(self, step: Step, move: str) -> Event:
        counts, target = self.progress.counts, states.after(step.state, move)
        counts[step.state] -= 1
        counts[target] = counts.get(target, 0) + 1
        self.progress.begun |= target is RUNNING
        step.state, self._moved = target, True
        return await self.tx.put(self.space, self.task.step_key(step.id), step, type=f"step.{move}")

    async def save(self, *, changing: bool) -> None:
        """While it is ``changing`` the task keeps its state, since its tally is only part of the truth."""
        tx, task, progress = self.tx, self.task, self.progress
        if self._moved and progress.stalled:
            await withdraw(tx, progress.stalled)
            progress.stalled = None
        # The row is also the alarm that rings on a stall. Time with a person or a panel does not count.
        timed = progress.with_agents and not progress.stalled and not changing
        tx.set_row(task.row("progress"), progress, due=tx.now + tx.settings.task_timeout if timed else None)
        was_changing, task.changing = task.changing, changing
        if not changing and progress.state is not task.state:
            task.state = progress.state
            await tx.put(self.space, task.key, task, type=f"task.{task.state.lower()}")
            if task.agent and task.state in (COMPLETED, FAILED):
                await report_task(tx, task)
        elif changing != was_changing:
            await tx.put(self.space, task.key, task, type="task.changing" if changing else "task.changed")
