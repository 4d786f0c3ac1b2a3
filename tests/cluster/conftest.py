import asyncio

import pytest
from support.api import Team
from support.relay import Relay
from support.servers import Server, ServerProcess


@pytest.fixture
async def relay(postgres):
    async with Relay(postgres) as relay:
        yield relay


@pytest.fixture
async def join(http, tmp_path, postgres):
    """Start one more node, with a data folder of its own: ``await join(url=None, process=False, ...)``."""
    nodes = []

    async def join(url=None, *arguments, process=False, **options):
        kind = ServerProcess if process else Server
        node = kind(http, tmp_path / f"node{len(nodes)}", url or postgres, *arguments, **options)
        nodes.append(node)
        return await node.start()

    yield join
    await asyncio.gather(*(node.stop() for node in nodes))


@pytest.fixture
async def near(join):
    return await join()


@pytest.fixture
async def far(join):
    return await join()


@pytest.fixture
async def team(near):
    """Its calls go to ``near``."""
    return await Team.gather(near.admin)
