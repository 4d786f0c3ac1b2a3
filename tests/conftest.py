import os
import signal

import aiohttp
import pytest
from support import databases
from support.api import Team
from support.servers import Server, ServerProcess

os.environ.setdefault("BLACKBOARD_EMBEDDER", "none")
# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_terminal_summary(terminalreporter):
    if not databases.URL:
        terminalreporter.write_line(f"Servers were tested on SQLite alone. The rest {databases.MISSING}.")


@pytest.fixture(params=["sqlite", "postgres"] if databases.URL else ["sqlite"])
async def database(request):
    """The URL of an empty database, or None for SQLite."""
    if request.param == "sqlite":
        yield None
    else:
        async with databases.empty_database() as url:
            yield url


@pytest.fixture
async def postgres():
    """The URL of an empty database, for a test that makes no sense on SQLite."""
    if not databases.URL:
        pytest.skip(databases.MISSING)
    async with databases.empty_database() as url:
        yield url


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
