import pytest
from support.receivers import QUICK, receiving


@pytest.fixture
async def receiver():
    async with receiving() as receiver:
        yield receiver


@pytest.fixture
async def server(receiver, start):
    """It stops before the receiver does, so it never calls a port that has been given up."""
    return await start(**QUICK)
