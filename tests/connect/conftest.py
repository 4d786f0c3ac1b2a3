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


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    """How far a delivery has come is saved at each tick, and tests wait to see it."""
    monkeypatch.setattr("blackboard.connect.courier._TICK_SECONDS", 0.02)
