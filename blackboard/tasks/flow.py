"""One task inside one transaction: moving its steps, and keeping its tally and state in line."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from msgspec.structs import replace

from blackboard.access.installed import Installed, all_installed
from blackboard.arbiter import Rules
from blackboard.arbiter.task_rules import CapabilityRule
from blackboard.board import Details, Event, Reference, Row, Transaction, leases
from blackboard.errors import Problem
from blackboard.sessions.convening import close_session
from blackboard.sessions.escalations import withdraw
from blackboard.sessions.panels.questions import QUESTIONS, Question
from blackboard.sessions.panels.reopening import close_question
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.sessions.session import Session
from blackboard.tasks import standings, states
from blackboard.tasks.messages.sending import report_task
from blackboard.tasks.records import TASKS, Step, Task, no_such_task
from blackboard.tasks.states import COMPLETED, FAILED, RUNNING, Progress

_NO_RULE = CapabilityRule()
_SETTLED = ("concluded", "closed")


def progress_in(row: Row | None) -> Progress:
    return msgspec.json.decode(row.value, type=Progress) if row else Progress()


class Flow:
    def __init__(self, tx: Transaction, rules: Rules, task: Task, progress: Progress) -> None:
        self.tx = tx
        self.rules = rules
        self.task = task
        self.space = task.space
        self.progress = progress
        self._moved = False
        self._installed: dict[str, Installed] | None = None

    async def installed(self) -> dict[str, Installed]:
        if self._installed is None:
            self._installed = await all_installed(self.tx)
        return self._installed

    async def step(self, id: str) -> Step:
        if step := await self.tx.load(self.space, self.task.step_key(id), Step):
            return step
        raise Problem(404, "no_such_step", f"The task {self.task.id} has no step {id}.")

    async def steps(self, ids: list[str]) -> list[Step]:
        await self.tx.prefetch([(self.space, self.task.step_key(id)) for id in ids])
        return [await self.step(id) for id in ids]

    async def results_for(self, step: Step) -> dict[str, Reference]:
        return {other.id: other.result for other in await self.steps(step.needs) if other.result}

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

    async def save(self) -> None:
        tx, task, progress = self.tx, self.task, self.progress
        if self._moved and progress.stalled:
            await withdraw(tx, progress.stalled)
            progress.stalled = None
        # The row is also the alarm that rings on a stall. Time with a person or a panel does not count.
        timed = progress.with_agents and not progress.stalled
        tx.set_row(task.row("progress"), progress, due=tx.now + tx.settings.task_timeout if timed else None)
        if progress.state is not task.state:
            task.state = progress.state
            await tx.put(self.space, task.key, task, type=f"task.{task.state.lower()}")
            if task.agent and task.state in (COMPLETED, FAILED):
                await report_task(tx, task)


@asynccontextmanager
async def flow_of(tx: Transaction, rulebook: Rulebook, space: str, id: str) -> AsyncIterator[Flow]:
    """What is written in the block joins the task's trace and delegation chain, and starts no hop."""
    task = await tx.load(space, TASKS + id, Task)
    if task is None:
        raise no_such_task(space, id)
    caller = tx.origin.caller
    chain = task.chain
    if caller.actor == "server":
        caller = replace(caller, principal=task.owner)
    elif caller.is_agent and caller.actor != chain[-1]:
        chain = (*chain, caller.actor)
    with tx.acting_as(replace(tx.origin, caller=caller, trace_id=task.trace_id, hops=0, chain=chain)):
        flow = Flow(
            tx, await rulebook.in_force(tx, space), task, progress_in(await tx.row(task.row("progress")))
        )
        yield flow
        await flow.save()
