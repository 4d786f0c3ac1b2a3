"""The default store: one SQLite file, written by one server."""

import asyncio
import json
import threading
from abc import abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import TypeVar

import apsw
import filelock
from msgspec.structs import astuple

from blackboard.errors import Problem
from blackboard.store.base import (
    EVENT_COLUMNS,
    Lock,
    Parameters,
    Queries,
    Record,
    Store,
    StoreUnavailable,
    not_scrubbed,
    outcome_unknown,
)
from blackboard.store.intact import Mark, check_pages, damaged
from blackboard.store.records import Address, Event, KeyRange, Page, Row
from blackboard.store.sqlite_schema import migrate

T = TypeVar("T")

DATABASE_FILE = "board.sqlite"

_LATEST = """json_each(?2) k CROSS JOIN events e ON e.revision = coalesce(
    (SELECT revision FROM entries WHERE space = ?1 AND key = k.value),
    (SELECT revision FROM past WHERE space = ?1 AND key = k.value ORDER BY version DESC LIMIT 1))"""
_HISTORY = """events e WHERE version > ?3 AND revision IN (
    SELECT * FROM (
        SELECT revision FROM past WHERE space = ?1 AND key = ?2 AND version > ?3 ORDER BY version LIMIT ?4)
    UNION ALL SELECT revision FROM entries WHERE space = ?1 AND key = ?2) ORDER BY revision"""
# OR FAIL spares SQLite a journal for each statement. Any failure rolls the whole batch back anyway.
_APPEND = f"INSERT OR FAIL INTO events VALUES ({', '.join('?' * len(Event.__struct_fields__))})"
_SET_ROW = "INSERT OR REPLACE INTO side_rows (key, value, expires, due) VALUES (?, ?, ?, ?)"
_DROP_ROW = "DELETE FROM side_rows WHERE key = ?"


def _connect(path: Path) -> apsw.Connection:
    connection = apsw.Connection(str(path))
    connection.set_busy_timeout(5000)
    connection.pragma("journal_mode", "wal")
    # Both are needed for a commit to outlast a power cut; the second matters on macOS alone.
    connection.pragma("synchronous", "full")
    connection.pragma("fullfsync", True)
    return connection


def _select(connection: apsw.Connection, sql: str, parameters: Parameters) -> Sequence[Record]:
    try:
        return connection.execute(sql, parameters).fetchall()
    except apsw.Error as error:
        raise StoreUnavailable(str(error)) from error


def _page(
    connection: apsw.Connection, sql: str, parameters: Collection[Parameters], limit: int, max_bytes: int
) -> Page:
    events: list[Event] = []
    cursor = connection.cursor()
    try:
        for record in cursor.executemany(sql, parameters):
            if len(events) == limit or max_bytes <= 0:
                return Page(events, more=True)
            events.append(Event(*record))
            max_bytes -= len(record[-1] or b"")
    except apsw.Error as error:
        raise StoreUnavailable(str(error)) from error
    finally:
        cursor.close(force=True)
    return Page(events, more=False)


class _Dialect(Queries):
    @abstractmethod
    async def page_each(
        self, sql: str, parameters: Collection[Parameters], limit: int, max_bytes: int
    ) -> Page:
        """Select events once for each set of parameters, until either bound is reached."""

    async def page(self, source: str, parameters: Parameters, limit: int, max_bytes: int) -> Page:
        return await self.page_each(f"SELECT {EVENT_COLUMNS} FROM {source}", (parameters,), limit, max_bytes)

    async def latest(self, addresses: Collection[Address], max_bytes: int) -> Page:
        by_space: defaultdict[str, list[str]] = defaultdict(list)
        for space, key in addresses:
            by_space[space].append(key)
        each = [(space, json.dumps(keys, ensure_ascii=False)) for space, keys in by_space.items()]
        return await self.page_each(f"SELECT {EVENT_COLUMNS} FROM {_LATEST}", each, len(addresses), max_bytes)

    async def version(self, space: str, key: str, version: int) -> Event | None:
        events, _ = await self.history(space, key, max(version - 1, 0), 1, 1)
        return events[0] if events and events[0].version == version else None

    async def history(self, space: str, key: str, after: int, limit: int, max_bytes: int) -> Page:
        return await self.page(_HISTORY, (space, key, after, limit + 1), limit, max_bytes)

    def revisions_under(self, space: str, keys: KeyRange) -> tuple[str, Parameters]:
        under = "SELECT revision FROM {} WHERE space = ? AND key >= ? AND key < ?"
        return f"{under.format('entries')} UNION ALL {under.format('past')}", (space, *keys) * 2


class _Connected(_Dialect):
    """Indexed reads run on the event loop: they take less time than handing them to a thread would."""

    connection: apsw.Connection

    async def fetch(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        return _select(self.connection, sql, parameters)

    async def fetch_each(self, sql: str, parameters: Collection[Parameters]) -> Sequence[Record]:
        try:
            return self.connection.executemany(sql, parameters).fetchall()
        except apsw.Error as error:
            raise StoreUnavailable(str(error)) from error

    async def page_each(
        self, sql: str, parameters: Collection[Parameters], limit: int, max_bytes: int
    ) -> Page:
        return _page(self.connection, sql, parameters, limit, max_bytes)


class _Snapshot(_Dialect):
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    async def fetch(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        return await asyncio.to_thread(_select, self._connection, sql, parameters)

    async def fetch_each(self, sql: str, parameters: Collection[Parameters]) -> Sequence[Record]:
        return [record for each in parameters for record in await self.fetch(sql, each)]

    async def page_each(
        self, sql: str, parameters: Collection[Parameters], limit: int, max_bytes: int
    ) -> Page:
        return await asyncio.to_thread(_page, self._connection, sql, parameters, limit, max_bytes)


class _Writer(_Connected, Lock):
    def __init__(self, connection: apsw.Connection, mark: Mark) -> None:
        self.connection = connection
        self.mark = mark
        self.connection.pragma("cache_size", -32_000)
        self.connection.pragma("wal_autocheckpoint", 8000)
        self.thread = ThreadPoolExecutor(1, "commit")

    async def execute_each(self, sql: str, parameters: Collection[Parameters]) -> None:
        if parameters:
            await self.fetch_each(sql, parameters)

    async def append(self, events: Sequence[Event], rows: Mapping[str, Row | None]) -> None:
        await self.execute_each(_APPEND, [astuple(event) for event in events])
        await self.execute_each(_SET_ROW, [astuple(row) for row in rows.values() if row is not None])
        await self.execute_each(_DROP_ROW, [(key,) for key, row in rows.items() if row is None])

    def run_slow(self, sql: str) -> asyncio.Future[Sequence[Record]]:
        return asyncio.get_running_loop().run_in_executor(self.thread, _select, self.connection, sql, ())

    async def clear(self) -> None:
        self.mark.reset()
        await self.run_slow(
            "DELETE FROM events; DELETE FROM entries; DELETE FROM past; DELETE FROM side_rows"
        )

    async def commit(self, events: Sequence[Event], rows: Mapping[str, Row | None]) -> None:
        await self.append(events, rows)
        try:
            await self.run_slow("COMMIT")
        except StoreUnavailable as error:
            # What a failed flush left in the journal is not served, but a restart may find it whole.
            raise outcome_unknown(error.cause) from error
        if events:
            self.mark.advance(events[-1].revision)


class SqliteStore(_Connected, Store):
    shared = False

    def __init__(self, folder: Path) -> None:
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
        self._turn = asyncio.Lock()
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
        self._writer = _Writer(writing, mark)
        self.connection = _connect(self.path)
        opened.callback(self.connection.close)

    @asynccontextmanager
    async def lock(self) -> AsyncIterator[Lock]:
        async with self._turn:
            await self._writer.fetch("BEGIN IMMEDIATE")
            try:
                yield self._writer
            finally:
                if self._writer.connection.in_transaction:
                    await self._writer.fetch("ROLLBACK")

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Queries]:
        connection = _connect(self.path)
        try:
            _select(connection, "BEGIN; SELECT max(revision) FROM events", ())
            yield _Snapshot(connection)
        finally:
            connection.interrupt()
            await asyncio.to_thread(connection.close, True)

    async def scrub(self) -> None:
        async with self._turn:
            await self._writer.run_slow("VACUUM")
            ((busy, *_),) = await self._writer.run_slow("PRAGMA wal_checkpoint(TRUNCATE)")
        if busy:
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
        return await self.in_thread(lambda connection: _select(connection, sql, parameters))

    async def follow(self, appended: Callable[[], object]) -> None:
        """Nobody else appends to this file."""

    async def close(self) -> None:
        self._scanners.shutdown()
        self._writer.thread.shutdown()
        for connection in self._scan_connections:
            connection.close()
        self._opened.close()
