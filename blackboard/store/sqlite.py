"""The default store: one SQLite file, written by one server."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import TypeVar

import apsw
import filelock

from blackboard.errors import Problem
from blackboard.store.base import Lock, Parameters, Queries, Record, Store, not_scrubbed
from blackboard.store.intact import Mark, check_pages, damaged
from blackboard.store.records import Head
from blackboard.store.sqlite_checkpoints import Checkpoints
from blackboard.store.sqlite_keys import NewKeys
from blackboard.store.sqlite_queries import Connected, Snapshot, select
from blackboard.store.sqlite_schema import migrate
from blackboard.store.sqlite_writer import Writer

T = TypeVar("T")

DATABASE_FILE = "board.sqlite"


def _connect(path: Path) -> apsw.Connection:
    connection = apsw.Connection(str(path))
    connection.set_busy_timeout(5000)
    connection.pragma("journal_mode", "wal")
    # Both are needed for a commit to outlast a power cut; the second matters on macOS alone.
    connection.pragma("synchronous", "full")
    connection.pragma("fullfsync", True)
    return connection


class SqliteStore(Connected, Store):
    shared = False

    def __init__(self, folder: Path, unindexed_events: int) -> None:
        self._unindexed_events = unindexed_events
        self._turn = asyncio.Lock()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = folder / DATABASE_FILE
        self._folder_lock = filelock.FileLock(folder / "server.lock", thread_local=False)
        try:
            self._folder_lock.acquire(blocking=False)
        except filelock.Timeout as error:
            raise Problem(
                409,
                "folder_in_use",
                f"Another server is already using the data folder {folder}. "
                "Stop it, reach it with --url, or name another folder with --data.",
            ) from error
        with ExitStack() as opened:
            opened.callback(self._folder_lock.release)
            try:
                self._open(opened)
            except (apsw.CorruptError, apsw.NotADBError) as error:
                raise damaged(self.path, str(error)) from error
            except (apsw.Error, OSError) as error:
                raise Problem(
                    503,
                    "store_unavailable",
                    f"Cannot open {self.path}: {error}. Is the disk full or failing?",
                ) from error
            self._opened = opened.pop_all()
        self._scanners = ThreadPoolExecutor(2, "scan")
        self._scanning = threading.local()
        self._scan_connections: list[apsw.Connection] = []

    def _open(self, opened: ExitStack) -> None:
        mark = Mark(self.path)
        opened.callback(mark.close)
        if not self.path.exists() or not self.path.stat().st_size:
            mark.check(0)  # Before SQLite sees it, or that would delete the journal.
        # SQLite gives its journal the mode of this file, so nothing is readable by other users.
        self.path.touch(mode=0o600)
        writing = _connect(self.path)
        opened.callback(writing.close)
        # A damaged board is left as it was found, for whoever tries to save it.
        writing.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        check_pages(writing, self.path)
        migrate(writing)
        mark.check(writing.execute("SELECT coalesce(max(revision), 0) FROM events").get)
        writing.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
        self._writer = Writer(writing, NewKeys(writing, self._unindexed_events), mark)
        super().__init__(_connect(self.path), self._writer.new_keys)
        opened.callback(self.connection.close)
        copying = _connect(self.path)
        opened.callback(copying.close)
        self._checkpoints = Checkpoints(writing, copying, self._turn)

    async def head(self) -> Head:
        """A commit is in the file a moment before its new keys are known, so this waits for it.

        Whoever holds the lock asks the lock, or would wait for itself.
        """
        async with self._turn:
            return await super().head()

    @asynccontextmanager
    async def lock(self) -> AsyncIterator[Lock]:
        async with self._turn:
            await self._writer.fetch("BEGIN IMMEDIATE")
            try:
                yield self._writer
            finally:
                self._writer.abandon()
                self._checkpoints.start_if_due()

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Queries]:
        # One thread, so that the closing comes after a read whose caller has left.
        connection, thread = _connect(self.path), ThreadPoolExecutor(1, "snapshot")
        try:
            select(connection, "BEGIN; SELECT max(revision) FROM events")
            new_keys = await asyncio.wrap_future(thread.submit(NewKeys, connection, self._unindexed_events))
            yield Snapshot(connection, new_keys, thread)
        finally:
            connection.interrupt()
            closing = thread.submit(connection.close, True)
            thread.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(closing))

    async def scrub(self) -> None:
        async with self._turn:
            await self._writer.run_slow("VACUUM")
            emptied = await self._checkpoints.empty_journal()
        if not emptied:
            raise not_scrubbed()

    async def in_thread(self, work: Callable[[apsw.Connection], T]) -> T:
        """Run long reading on a connection of its own, away from the event loop."""

        def run() -> T:
            if not hasattr(self._scanning, "connection"):
                self._scanning.connection = _connect(self.path)
                self._scan_connections.append(self._scanning.connection)
            return work(self._scanning.connection)

        return await asyncio.get_running_loop().run_in_executor(self._scanners, run)

    async def scan(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        return await self.in_thread(lambda connection: select(connection, sql, parameters))

    async def follow(self, appended: Callable[[], object]) -> None:
        """Nobody else appends to this file."""

    async def close(self) -> None:
        await self._checkpoints.close()
        self._scanners.shutdown()
        self._writer.thread.shutdown()
        for connection in self._scan_connections:
            connection.close()
        self._opened.close()
