"""SQLite's journal, and where its commits are waited for."""

import asyncio
import threading
from functools import partial
from pathlib import Path

import pytest

from blackboard.board import Origin, Transaction
from blackboard.board.cache import EntryCache
from blackboard.settings import Settings
from blackboard.store import Row, sqlite_checkpoints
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


async def test_a_journal_that_a_reader_made_long_is_cut_back(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_checkpoints, "_EVERY_PAGES", 1)
    monkeypatch.setattr(sqlite_checkpoints, "_KEPT_BYTES", MIB)
    store = SqliteStore(tmp_path, 100)
    async with store.snapshot(), store.lock() as lock:
        await lock.commit([], {"a": Row("a", bytes(3 * MIB))})
    for number in range(3):
        async with store.lock() as lock:
            await lock.commit([], {"b": Row("b", bytes([number]))})
        await store._checkpoints._task
    size = Path(f"{store.path}-wal").stat().st_size
    await store.close()
    assert size <= MIB


async def put(lock, key):
    tx = Transaction(lock, EntryCache(MIB), await lock.head(), 0, Settings())
    tx.origin = Origin.of_server("test")
    await lock.commit([await tx.put("s", key, 1, type="t")], {})


@pytest.mark.parametrize("interrupted", ["clear", "commit"])
async def test_work_that_is_cancelled_in_the_writers_thread_ends_before_it_is_undone(
    tmp_path, monkeypatch, interrupted
):
    """A restore that is stopped just as it clears the board must not clear it after its rollback."""
    store, loop = SqliteStore(tmp_path, 100), asyncio.get_running_loop()
    async with store.lock() as lock:
        await put(lock, "kept")
    thread, left = store._writer.thread, threading.Event()

    def late(work, *arguments):
        loop.call_soon_threadsafe(task.cancel)
        left.wait(0.1)
        return work(*arguments)

    async def write():
        async with store.lock() as lock:
            await (lock.clear() if interrupted == "clear" else put(lock, "new"))

    monkeypatch.setattr(thread, "submit", partial(thread.submit, late))
    await asyncio.wait([task := asyncio.create_task(write())])
    left.set()
    thread.shutdown()
    logged, _ = await store.log(0, 10, MIB)
    found, _ = await store.latest([("s", "kept"), ("s", "new")], MIB)
    await store.close()
    expected = ["kept"] if interrupted == "clear" else ["kept", "new"]
    assert task.cancelled() and [e.key for e in logged] == [e.key for e in found] == expected
