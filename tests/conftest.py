import os

import aiohttp
import pytest
from support.api import Team
from support.servers import Server, ServerProcess

os.environ.setdefault("BLACKBOARD_EMBEDDER", "none")


@pytest.fixture
def database():
    """The URL of an empty database, or None for SQLite."""
    return


@pytest.fixture
async def http():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield session


@pytest.fixture
async def start(http, tmp_path, database):
    """Start a server in this process: ``await start(rules="...", agents=False, **settings)``."""
    started = []

    async def start(**options):
        started.append(Server(http, tmp_path / "data", database, **options))
        return await started[-1].start()

    yield start
    for server in started:
        await server.stop()


@pytest.fixture
async def spawn(http, tmp_path, database):
    """Start a server in a process of its own: ``await spawn("--rules", path, agents=False, **variables)``."""
    started = []

    async def spawn(*arguments, **options):
        started.append(ServerProcess(http, tmp_path / "data", database, *arguments, **options))
        return await started[-1].start()

    yield spawn
    for server in started:
        await server.stop()


@pytest.fixture
async def server(start):
    return await start()


@pytest.fixture
async def team(server):
    return await Team.gather(server.admin)
