"""The client's calls for tasks and their steps."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from msgspec import Struct

from blackboard.client.holding import Held, holding
from blackboard.client.polling import polls
from blackboard.client.requests import Requests
from blackboard.client.shapes import Entry, Evidence

Json = dict[str, Any]

_READS_AT_ONCE = 16


class RuledCall(Struct):
    """The call before which a step was put down, and the person's answer."""

    tool: str
    arguments: Any
    approved: bool
    reason: str
    memo: Any


class Step(Held, kw_only=True):
    """A step that you hold. Set ``result`` to finish it with one."""

    task: str
    step: str
    capability: str
    input: Any
    goal: str
    description: str
    owner: str
    submitted_by: str
    needs: dict[str, Evidence]
    """Where the results of the steps that it needs are."""
    attempt: int
    feedback: list[str]
    previous: Evidence | None
    approved_by: str | None
    call: RuledCall | None
    trace_id: str
    cause: str


class Tasks(Requests):
    async def submit(
        self, /, goal: str, steps: Sequence[Mapping[str, object]] | None = None, **more: object
    ) -> Json:
        """Without ``steps``, a planner makes them. ``more`` holds any other field of the API."""
        return await self.request(
            "POST", self.path("tasks"), {"goal": goal, "steps": steps, **more}, shape=Json
        )

    async def task(self, id: str, *, wait: float | None = 0) -> Json:
        """The task with its steps, after waiting up to ``wait`` seconds for it to end or need a person."""
        for seconds in polls(wait) if wait != 0 else ():
            progress = await self.request("GET", self.path("tasks", id, "progress"), params={"wait": seconds})
            if progress["state"] not in ("PENDING", "RUNNING"):
                break
        return await self.request("GET", self.path("tasks", id), shape=Json)

    async def cancel_task(self, id: str, reason: str = "") -> Json:
        return await self.request("POST", self.path("tasks", id, "cancel"), {"reason": reason}, shape=Json)

    async def retry_task(self, id: str, steps: Sequence[str] = (), feedback: str = "") -> Json:
        """Do the named steps again, or with none those that failed or were cancelled."""
        body = {"steps": steps, "feedback": feedback}
        return await self.request("POST", self.path("tasks", id, "retry"), body, shape=Json)

    async def next_step(self, *, wait: float | None, lease: float) -> Step | None:
        """Take a step and leave its lease to the caller. ``take_step`` looks after it."""
        for seconds in polls(wait):
            body = {"wait": seconds, "lease": lease}
            if step := await self.request("POST", self.path("steps", "take"), body, shape=Step):
                return step
        return None

    @asynccontextmanager
    async def take_step(self, *, wait: float | None = None, lease: float = 30) -> AsyncIterator[Step]:
        """Hold a step during the block. It is finished after, or counts as a failed attempt on an exception.

        Raises ``TimeoutError`` if none comes in ``wait`` seconds; with no ``wait`` there is no limit.
        """
        step = await self.next_step(wait=wait, lease=lease)
        if step is None:
            raise TimeoutError(f"No step came within {wait:g} s.")
        async with holding(self, step, lease):
            yield step

    async def results(self, step: Step, *ids: str) -> Json:
        """The results of the named steps among those that it needs, or of them all, by id."""
        slots = asyncio.Semaphore(_READS_AT_ONCE)

        async def read(at: Evidence) -> Any:
            async with slots:
                params = {"version": at.version}
                return (
                    await self.request("GET", self.path("entries", at.key), params=params, shape=Entry)
                ).value

        wanted = ids or tuple(step.needs)
        return dict(zip(wanted, await asyncio.gather(*(read(step.needs[id]) for id in wanted)), strict=True))
