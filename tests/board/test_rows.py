"""Rows, which lie beside the log."""

import random

import pytest

from blackboard.board import Origin
from blackboard.store import KeyRange


async def test_scans_agree_with_a_plain_set_of_keys(server):
    """A transaction remembers the rows that it has scanned, which must never show in what it reads."""
    chance, board, origin = random.Random(3), server.node.board, Origin.of_server("test")
    keys = [f"line/{n:03}" for n in range(200)]
    present = set(chance.sample(keys, 120))

    async def fill(tx):
        for key in present:
            tx.set_row(key)

    async def churn(tx):
        for _ in range(300):
            key = chance.choice(keys)
            (tx.drop_row if key in present else tx.set_row)(key)
            present.symmetric_difference_update({key})
            start, end = chance.choice(keys[:150]), chance.choice(["line/150", "line0"])
            limit = chance.choice([1, 2, 5, 40, 300])
            found = [row.key for row in await tx.scan_rows(KeyRange(start, end), limit)]
            assert found == sorted(key for key in present if start <= key < end)[:limit]

    for work in (fill, churn, churn):
        await board.write(origin, work)


@pytest.mark.parametrize("scanning", [False, True])
async def test_whoever_reads_a_row_finds_the_entries_of_its_commit(server, monkeypatch, scanning):
    """Between a commit and the node's applying it, its rows are in the store already."""
    board, origin = server.node.board, Origin.of_server("test")

    async def next_round(tx):
        event = await tx.put("team", "round", 0, type="test")
        tx.set_row("awaited/round", event.version)

    await board.write(origin, next_round)
    with monkeypatch.context() as patch:
        patch.setattr(board, "_apply", lambda events: None)
        await board.write(origin, next_round)
    (row,) = [row async for row in board.rows("awaited/")] if scanning else [await board.row("awaited/round")]
    assert int(row.value) == (await board.get("team", "round")).version == 2
