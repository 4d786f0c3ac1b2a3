"""An agent's steps in one space: declaring what it can do, taking them, and holding each while it works."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from blackboard.agents.agent import Agent
from blackboard.agents.job import Job
from blackboard.agents.tools import Paused
from blackboard.client import AsyncClient, Problem, Step, encode
from blackboard.client.holding import holding
from blackboard.client.polling import POLL_SECONDS

Attempt = Callable[[str, Callable[[], Awaitable[None]], str | None], Awaitable[str | None]]

# No retry can help with these, so the step goes straight to its rule or a person.
_FINAL = ("model_needs_person", "model_over_budget", "model_unknown", "not_approved", "bad_arguments")
_LOOK_SECONDS = 0.5


class Stepper:
    def __init__(
        self, agent: Agent, board: AsyncClient, job_for: Callable[[Step | None], Job], attempt: Attempt
    ) -> None:
        self.holding: set[asyncio.Task[None]] = set()
        self._agent = agent
        self._board = board
        self._job_for = job_for
        self._attempt = attempt
        self._declared: object = None

    async def run(self, tasks: asyncio.TaskGroup) -> None:
        """The server retries a step, on whichever agent is then the best, so each is tried once here."""
        while True:
            try:
                await self._declare()
                step = await self._board.next_step(wait=POLL_SECONDS, lease=self._agent.lease)
            except Problem as problem:
                if problem.code != "action_not_granted":
                    raise
                await asyncio.sleep(POLL_SECONDS)
                continue
            if step:
                task = tasks.create_task(self._do(step))
                self.holding.add(task)
                task.add_done_callback(self.holding.discard)
            while len(self.holding) >= self._agent.concurrency:
                await asyncio.wait(self.holding, return_when="FIRST_COMPLETED")

    async def _declare(self) -> None:
        agent, path = self._agent, self._board.path("registry", "me")
        able = await agent.able(self._job_for(None))
        if able == self._declared:
            return
        tools = [tool.declaration() for tool in agent.tools.values()]
        profile: dict[str, object] = {
            "role": agent.role,
            "tools": tools,
            "capabilities": None if able else {},
        }
        joined = await self._board.request("PUT", path, profile)
        if able and agent.capabilities and not joined["capabilities"]:
            await self._board.request("PUT", path, profile | {"capabilities": agent.capabilities})
        self._declared = able

    async def _do(self, step: Step) -> None:
        label, final = f"step {step.step} of {step.task} in {self._board.space} ({step.lease})", False

        async def perform() -> None:
            nonlocal final
            try:
                step.result = await self._agent.perform(step, self._job_for(step))
                encode(step.result)  # A result that is not JSON is this step's failure.
            except Paused:
                step.lost = True
            except Problem as problem:
                final = problem.code in _FINAL
                raise

        # A refusal here means that the lease is lost, and then the server has seen to the step.
        with suppress(Problem):
            async with holding(self._board.using(trace_id=step.trace_id), step, self._agent.lease):
                working = asyncio.ensure_future(self._attempt(label, perform, step.trace_id))
                try:
                    while not (working.done() or step.lost):
                        await asyncio.wait([working], timeout=_LOOK_SECONDS)
                finally:
                    working.cancel()
                if step.lost:
                    raise Problem(409, "lease_lost", "The step was cancelled, timed out or put down.")
                if reason := working.result():
                    raise Problem(500, "step_failed", reason, final=final)
