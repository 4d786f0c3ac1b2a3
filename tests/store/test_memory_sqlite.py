"""The file of the memory index is deleted only when it is damaged, and by nobody who has been stopped."""

import asyncio
import threading

import apsw
import pytest
import sqlite_vec

from blackboard.store import StoreUnavailable
from blackboard.store.memory import Indexed
from blackboard.store.memory_sqlite import INDEX_FILE, SqliteMemoryIndex

ITEM = Indexed(1, "scope", "team", "key", "word")


async def test_an_index_that_another_program_has_locked_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("blackboard.store.memory_sqlite._BUSY_MILLISECONDS", 0)
    index = await SqliteMemoryIndex.open(tmp_path)
    await index.replace({("team", "key"): ITEM})
    await index.close()
    other = apsw.Connection(str(tmp_path / INDEX_FILE))
    other.execute("PRAGMA locking_mode = exclusive; BEGIN EXCLUSIVE").fetchall()
    with pytest.raises(StoreUnavailable, match="locked"):
        await SqliteMemoryIndex.open(tmp_path)
    other.close()
    index = await SqliteMemoryIndex.open(tmp_path)
    assert await index.items([1]) == [ITEM]
    await index.close()


async def test_an_opening_that_is_cancelled_ends_only_once_it_has_let_go_of_the_file(tmp_path, monkeypatch):
    begun, go_on, extension = threading.Event(), threading.Event(), sqlite_vec.loadable_path()

    def held_up():
        begun.set()
        go_on.wait()
        return extension

    monkeypatch.setattr("sqlite_vec.loadable_path", held_up)
    before = apsw.connections()
    opening = asyncio.create_task(SqliteMemoryIndex.open(tmp_path))
    await asyncio.to_thread(begun.wait)
    opening.cancel()
    for _ in range(10):
        await asyncio.sleep(0)
    ended_early = opening.done()
    go_on.set()
    await asyncio.wait([opening])
    assert opening.cancelled() and not ended_early
    assert [each for each in apsw.connections() if each not in before] == []
    assert [file.name for file in tmp_path.iterdir()] == [INDEX_FILE]
