"""One agent in a program of its own, with nothing installed."""

import asyncio
import time

from blackboard.agents.agent import Agent
from blackboard.agents.personal import Identity, Token, assignment_for, identify
from blackboard.agents.runner import Observer, Runner
from blackboard.client import AsyncClient, Problem
from blackboard.client.transport import is_passing, pauses

_PATIENCE_SECONDS = 30


async def _identify_when_up(client: AsyncClient) -> Identity:
    """Started beside its server, or while that restarts, an agent waits for it."""
    end, delays = time.monotonic() + _PATIENCE_SECONDS, pauses(0.1, 1)
    while True:
        try:
            return await identify(client)
        except Problem as problem:
            if not is_passing(problem) or time.monotonic() > end:
                raise
        await asyncio.sleep(next(delays))


async def run_agent(agent: Agent, url: str | None = None, token: str | None = None) -> None:
    """Work under an agent's token until cancelled. The defaults are BLACKBOARD_URL and BLACKBOARD_TOKEN."""
    async with AsyncClient(url, token) as client:
        if not (await _identify_when_up(client)).is_agent:
            raise Problem(
                403, "agent_only", "This is a person's token. Make one with `blackboard tokens add`."
            )
        assignment = await assignment_for(client, Token("given", client.token), type(agent).__name__)
        agent.name = assignment.name
        await Runner(agent, assignment, client, Observer()).run()
