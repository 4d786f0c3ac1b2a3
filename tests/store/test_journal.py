"""SQLite's journal, and where its commits are waited for."""

import asyncio
from pathlib import Path

from blackboard.store import Row
from blackboard.store.sqlite import SqliteStore
from blackboard.store.sqlite_writer import _Pace

MIB = 1 << 20


async def test_the_journal_starts_again_under_writes_that_never_pause(tmp_path):
    store = SqliteStore(tmp_path, 100)

    async def write(name):
        for number in range(150):
            async with store.lock() as lock:
                await lock.commit([], {name: Row(name, bytes([number]) * MIB)})

    await asyncio.gather(write("a"), write("b"))
    size = Path(f"{store.path}-wal").stat().st_size
    assert [row.value[0] for row in await store.rows(["a", "b"])] == [149, 149]
    await store.close()
    assert size < 200 * MIB


def test_only_small_commits_to_a_disk_that_has_been_quick_stay_on_the_loop():
    pace, small = _Pace(), {"a": Row("a", b"1"), "b": None}
    assert not pace.on_loop([], small)
    for _ in range(20):
        pace.took(0.0002)
    assert pace.on_loop([], small)
    assert not pace.on_loop([], {"a": Row("a", bytes(MIB))})
    assert not pace.on_loop([], dict.fromkeys("abcdefghij"))
    pace.took(0.1)
    pace.took(0.0002)
    assert not pace.on_loop([], small)
