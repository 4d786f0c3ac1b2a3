import asyncio

import pytest

from blackboard.agents import run_agent
from blackboard.client import AsyncClient


@pytest.fixture
async def employ():
    """Run an agent in this process: ``await employ(person, agent, "name")`` gives its Api."""
    running = []

    async def employ(person, agent, name, **limits):
        api = await person.add_agent(name, **limits)
        running.append(asyncio.create_task(run_agent(agent, api.url, api.token)))
        return api

    yield employ
    for task in running:
        task.cancel()
    await asyncio.gather(*running, return_exceptions=True)


@pytest.fixture
async def client_of():
    clients = []

    def client_of(api):
        clients.append(AsyncClient(api.url, api.token, space="team"))
        return clients[-1]

    yield client_of
    for client in clients:
        await client.close()


@pytest.fixture(autouse=True)
def no_second_look(monkeypatch):
    """An agent that waits for a step looks again now and then, which would hide that nothing woke it."""
    monkeypatch.setattr("blackboard.server.operations.tasks_steps.SEEN_EVERY_SECONDS", 3600)
