"""One agent at work under one token: finding its work, and trying each job again if it fails."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Struct

from blackboard.access.hosting import Assignment
from blackboard.agents.agent import Agent, Work
from blackboard.agents.following import Follower
from blackboard.agents.hooks import describe
from blackboard.agents.job import Job
from blackboard.agents.stepping import Stepper
from blackboard.client import AsyncClient, Entry, Problem, Step
from blackboard.client.polling import POLL_SECONDS
from blackboard.client.transport import pauses
from blackboard.tracing import agent_span, parent_header

log = logging.getLogger(__name__)

ATTEMPTS = 3
_GIVING_UP_SECONDS = 60
"""Telling a panel takes what the server takes, however short the agent's own time limit."""


class Observer:
    """Told what a runner does."""

    def began(self, job: str) -> int:
        """Note that a job starts. Returns how many of its attempts were lost with earlier workers."""
        return 0

    def ended(self, job: str) -> None:
        pass

    def failed(self, agent: str, reason: str) -> None:
        """The retries are spent."""


class WorkList(Struct):
    work: list[Work]
    cursor: str


class _Finished(Struct):
    work: Work
    at: float
    rest: float
    """Seconds before the very same item is run again, should the agent have left it undone."""


class Runner:
    def __init__(self, agent: Agent, assignment: Assignment, client: AsyncClient, observer: Observer) -> None:
        self.idle = False
        self._agent = agent
        self._assignment = assignment
        self._client = client.using(token=assignment.token)
        self._observer = observer
        self._slots = asyncio.Semaphore(agent.concurrency)
        self._running: dict[str, tuple[Work, asyncio.Task[None]]] = {}
        self._finished: dict[str, _Finished] = {}
        once = partial(self._attempt, attempts=1)
        self._steppers = [
            Stepper(agent, self._client.using(space=space), partial(self._step_job, space), once)
            for space in assignment.spaces
            if agent.takes_steps
        ]

    async def run(self) -> None:
        """Work until cancelled. Raises ``Problem`` once the token is refused."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._persist(partial(self._find_work, tasks)))
                for stepper in self._steppers:
                    tasks.create_task(self._persist(partial(stepper.run, tasks)))
                if self._agent.watches and self._assignment.watch_from is not None:
                    for space in self._assignment.spaces:
                        tasks.create_task(self._persist(self._follower(space).run))
        except* Problem as refusals:
            raise refusals.exceptions[0] from None

    def _follower(self, space: str) -> Follower:
        async def react(event: Entry) -> None:
            job = partial(self._job, space, event.trace_id, cause=event.cause)
            label = f"{event.key} version {event.version} in {space}"
            await self._attempt(label, lambda: self._agent.react(event, job()), event.trace_id)

        return Follower(self._assignment, self._agent.watches, self._client.using(space=space), react)

    async def _persist(self, loop: Callable[[], Awaitable[None]]) -> None:
        for delay in pauses(0.1, 5):
            try:
                await loop()
            except Problem as problem:
                self.idle = False
                if problem.status == 401:
                    raise
                if problem.status < 500:
                    self._observer.failed(self._assignment.agent, problem.detail)
            except Exception as error:
                # The agent's own code runs here too, when it is asked whether it is able.
                log.exception("%s failed, and goes on", self._assignment.name)
                self._observer.failed(self._assignment.agent, describe(error))
            await asyncio.sleep(delay)

    async def _find_work(self, tasks: asyncio.TaskGroup) -> None:
        cursor, wait = None, 0.0
        while True:
            asked = time.monotonic()
            params = {"cursor": cursor, "wait": round(wait, 3)}
            listed = await self._client.request("GET", "/v1/work", params=params, shape=WorkList)
            items = {
                f"{work['kind']} {work.get('id', '')} in {work['space']}": work
                for work in listed.work
                if self._agent.handles(work["kind"]) and not (self._steppers and work["kind"] == "step")
            }
            self._finished = {label: last for label, last in self._finished.items() if label in items}
            waits = [self._start(label, work, asked, tasks) for label, work in items.items()]
            self.idle = not (items or self._running or any(stepper.holding for stepper in self._steppers))
            cursor, wait = listed.cursor, min([POLL_SECONDS, *waits])
            # With every slot taken there is no use in asking for more.
            while len(self._running) >= self._agent.concurrency:
                await asyncio.wait(
                    [task for _, task in self._running.values()], return_when="FIRST_COMPLETED"
                )

    def _start(self, label: str, work: Work, asked: float, tasks: asyncio.TaskGroup) -> float:
        """Start an item if it is due. Returns the seconds after which to look at it again."""
        if label in self._running:
            return POLL_SECONDS if self._running[label][0] == work else 0.5
        rest = 1.0
        if last := self._finished.get(label):
            if last.at > asked:
                return 0  # The list may be older than our answer.
            if last.work == work:
                if (left := last.at + last.rest - time.monotonic()) > 0:
                    return left
                rest = min(2 * last.rest, 300)
        self._running[label] = work, tasks.create_task(self._do(label, work, rest))
        return POLL_SECONDS

    async def _do(self, label: str, work: Work, rest: float) -> None:
        context = work.get("context")
        asked_model = context.get("model") if isinstance(context, dict) else None
        task = work.get("task") or work.get("session") or work.get("id")
        trace_id = work.get("trace_id")
        job = partial(self._job, work["space"], trace_id, asked_model, task, work.get("cause"))
        try:
            async with self._slots:
                if reason := await self._attempt(label, lambda: self._agent.handle(work, job()), trace_id):
                    give_up = partial(self._agent.give_up, work, reason, job())
                    await self._attempt(f"giving up {label}", give_up, trace_id, at_least=_GIVING_UP_SECONDS)
        finally:
            del self._running[label]
            self._finished[label] = _Finished(work, time.monotonic(), rest)

    def _job(
        self,
        space: str,
        trace_id: str | None,
        asked_model: object = None,
        task: object = None,
        cause: str | None = None,
    ) -> Job:
        """Each write of the job names its ``cause``, from which the server works out hops and chain."""
        may_choose = isinstance(asked_model, str) and not self._assignment.personal
        board = self._client.using(
            space=space, trace_id=trace_id, headers={"Blackboard-Cause": cause} if cause else None
        )
        return Job(
            board.using(headers=parent_header()),
            self._assignment.person,
            model=self._agent.settings["model"],
            asked_model=str(asked_model) if may_choose else None,
            task=task if isinstance(task, str) else None,
        )

    def _step_job(self, space: str, step: Step | None) -> Job:
        if step is None:
            return self._job(space, None)
        job = self._job(space, step.trace_id, None, step.task, step.cause)
        job.step, self.idle = step, False
        if step.call and isinstance(step.call.memo, list):
            job.made_before = step.call.memo
        return job

    async def _attempt(
        self,
        label: str,
        act: Callable[[], Awaitable[None]],
        trace_id: str | None,
        attempts: int = ATTEMPTS,
        at_least: float = 0,
    ) -> str | None:
        """Run the agent's code, with retries. If it fails in the end, returns a reason fit for the space."""
        job = f"{self._assignment.name} for {self._assignment.person}: {label}"
        reason = detail = "it crashed or froze its worker process each time."
        about = {"gen_ai.agent.name": self._assignment.name, "blackboard.person": self._assignment.person}
        lost = self._observer.began(job)
        delays, seconds = pauses(1, 4), max(self._agent.time_limit, at_least)
        try:
            for attempt in range(lost + 1, attempts + 1):
                try:
                    with agent_span(f"invoke_agent {self._assignment.name}", trace_id, about):
                        async with asyncio.timeout(seconds) as limit:
                            await act()
                    return None
                except (Exception, SystemExit, asyncio.CancelledError) as error:
                    if (task := asyncio.current_task()) and task.cancelling():
                        raise
                    if limit.expired():
                        reason = detail = f"it passed its time limit of {seconds:g} s."
                        break
                    reason = detail = describe(error)
                    if not isinstance(error, Problem):
                        # Any other message may hold a key or a path, so it is for whoever runs the agent.
                        reason = f"it raised {type(error).__name__}. Whoever runs it has the details."
                    log.warning(
                        "%s failed in trace %s: %s",
                        job,
                        trace_id,
                        detail,
                        exc_info=not isinstance(error, Problem),
                    )
                    if isinstance(error, Problem) and error.code == "loop_detected":
                        break
                if attempt < attempts:
                    await asyncio.sleep(next(delays))
        finally:
            self._observer.ended(job)
        self._observer.failed(self._assignment.agent, f"{label}: {detail}")
        return reason
