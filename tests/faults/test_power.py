"""A power cut under SQLite: each file is left as it was when it was last flushed."""

import asyncio
import shutil
import threading
from pathlib import Path

import apsw
import pytest

from blackboard.board import Board, Origin
from blackboard.board.history.verifying import verify
from blackboard.settings import Settings
from blackboard.store import sqlite_checkpoints
from blackboard.store.sqlite import SqliteStore


class Disk(apsw.VFS):
    def __init__(self, flushed):
        self.flushed, self.busy, self.under = flushed, threading.Lock(), apsw.vfs_names()[0]
        super().__init__("disk", self.under, makedefault=True)

    def xOpen(self, name, flags):
        return File(self, name, flags)

    def xDelete(self, filename, syncdir):
        super().xDelete(filename, syncdir)
        with self.busy:
            (self.flushed / Path(filename).name).unlink(missing_ok=True)


class File(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        super().__init__(disk.under, name, flags)
        self.disk, self.name = disk, name.filename() if isinstance(name, apsw.URIFilename) else name

    def xSync(self, flags):
        with self.disk.busy:
            (self.disk.flushed / Path(self.name).name).write_bytes(self.xRead(self.xFileSize(), 0))


@pytest.mark.parametrize("writers", [1, 20])
async def test_what_was_acknowledged_outlasts_a_power_cut(tmp_path, monkeypatch, writers):
    monkeypatch.setattr(sqlite_checkpoints, "_EVERY_PAGES", 40)
    (flushed := tmp_path / "flushed").mkdir()
    disk, cuts, acknowledged = Disk(flushed), [], []

    async def write(name):
        for number in range(300 // writers):
            key = f"{name}/{number % 50}"
            event = await board.write(
                Origin.of_server("test"), lambda tx, key=key: tx.put("team", key, "x" * 500, type="test")
            )
            acknowledged.append(event)
            if len(acknowledged) % 23 == 0:
                with disk.busy:
                    cuts.append((shutil.copytree(flushed, tmp_path / f"cut{len(cuts)}"), [*acknowledged]))

    try:
        store = SqliteStore(tmp_path / "data", 30)
        board = Board(store, await store.head(), Settings())
        await asyncio.gather(*map(write, range(writers)))
        await board.close()
    finally:
        disk.unregister()

    assert len({(folder / "board.sqlite").stat().st_size for folder, _ in cuts}) > 1, "no checkpoint ran"
    for folder, events in cuts:
        store = SqliteStore(folder, 30)
        found = [await store.version(event.space, event.key, event.version) for event in events]
        async with store.snapshot() as snapshot:
            verdict = await verify(snapshot, [])
        await store.close()
        assert [event and event.hash for event in found] == [event.hash for event in events]
        assert verdict.ok
