import pytest
from support.api import Team
from support.plugins import Site, status


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path / "site", monkeypatch)


@pytest.fixture
def hosting(start):
    """A server with workers, and its team, once the agents named are at work."""

    async def hosting(*agents, **settings):
        server = await start(agents=True, **settings)
        for agent in agents:
            await status(server.admin, agent, "ready", "idle")
        return server, await Team.gather(server.admin)

    return hosting
