"""Appending to a SQLite board."""

from asyncio import CancelledError
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import perf_counter

import apsw
from msgspec.structs import astuple

from blackboard.store.base import ROW_COLUMNS, Lock, Parameters, StoreUnavailable, outcome_unknown
from blackboard.store.intact import Mark
from blackboard.store.records import Event, Row
from blackboard.store.sqlite_inserts import insert
from blackboard.store.sqlite_keys import NewKeys
from blackboard.store.sqlite_queries import Connected, select, to_its_end

# OR FAIL spares SQLite a journal for each statement. Any failure rolls the whole batch back anyway.
_APPEND = "INSERT OR FAIL INTO events"
_SET_ROW = f"INSERT OR REPLACE INTO side_rows ({ROW_COLUMNS})"
_DROP_ROW = "DELETE FROM side_rows WHERE key = ?"


class _Pace:
    """Whether to wait for a commit on the event loop.

    On a quick disk, handing a small commit to a thread and back takes longer than the commit. On a slow one
    it would hold up every read, so a disk has to earn this by being quick several times in a row.
    """

    _FEW_CHANGES = 8
    _FEW_BYTES = 16 * 1024
    _QUICK_SECONDS = 0.001
    _SLOW_SECONDS = 0.005
    _TRIAL = 8

    def __init__(self) -> None:
        self._quick = 0

    def on_loop(self, events: Sequence[Event], rows: Mapping[str, Row | None]) -> bool:
        return (
            self._quick >= self._TRIAL
            and len(events) + len(rows) <= self._FEW_CHANGES
            and sum(len(each.value or b"") for each in (*events, *rows.values()) if each) <= self._FEW_BYTES
        )

    def took(self, seconds: float) -> None:
        if seconds <= self._QUICK_SECONDS:
            self._quick = min(self._quick + 1, 2 * self._TRIAL)
        else:
            self._quick = 0 if seconds > self._SLOW_SECONDS else self._quick // 2


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except apsw.Error as error:
        raise StoreUnavailable(str(error)) from error


class Writer(Connected, Lock):
    def __init__(self, connection: apsw.Connection, new_keys: NewKeys, mark: Mark) -> None:
        super().__init__(connection, new_keys)
        connection.pragma("cache_size", -32_000)
        self.thread = ThreadPoolExecutor(1, "commit")
        self._mark = mark
        self._pace = _Pace()
        self._readers_keys = new_keys
        """After an ``append`` the open transaction has new keys of its own, which no reader may see."""

    async def execute_each(self, sql: str, parameters: Collection[Parameters]) -> None:
        if parameters:
            await self.fetch_each(sql, parameters)

    async def run_slow(self, sql: str) -> None:
        await to_its_end(self.thread.submit(select, self.connection, sql))

    def _insert(self, events: Sequence[Event], rows: Mapping[str, Row | None]) -> None:
        insert(self.connection, _APPEND, list(map(astuple, events)))
        insert(self.connection, _SET_ROW, kept := [astuple(row) for row in rows.values() if row is not None])
        if len(kept) < len(rows):
            self.connection.executemany(_DROP_ROW, [(key,) for key, row in rows.items() if row is None])

    async def append(self, events: Sequence[Event], rows: Mapping[str, Row | None]) -> None:
        with _translated():
            self._insert(events, rows)
            self.new_keys = self.new_keys.index_all(events)

    async def clear(self) -> None:
        self._mark.reset()
        await self.append([], {})
        await self.run_slow(
            "DELETE FROM events; DELETE FROM entries; DELETE FROM past; DELETE FROM side_rows"
        )
        await self.append([], {})

    async def commit(self, events: Sequence[Event], rows: Mapping[str, Row | None]) -> None:
        with _translated():
            self._insert(events, rows)
            indexing = self.new_keys.index(events) if events else None
        try:
            if self.new_keys is self._readers_keys and self._pace.on_loop(events, rows):
                self._end()
            else:
                await to_its_end(self.thread.submit(self._end))
        except CancelledError:
            self.abandon()
            self._readers_keys.load()  # It may have been committed all the same.
            raise
        except apsw.Error as error:
            # What a failed flush left in the journal is not served, but a restart may find it whole.
            raise outcome_unknown(str(error)) from error
        if indexing:
            self.new_keys.committed(indexing)
            self._mark.advance(events[-1].revision)
        if self.new_keys is not self._readers_keys:
            self._readers_keys.take_over(self.new_keys)

    def _end(self) -> None:
        began = perf_counter()
        try:
            self.connection.execute("COMMIT")
        finally:
            self._pace.took(perf_counter() - began)

    def abandon(self) -> None:
        """Undo whatever was not committed."""
        self.new_keys = self._readers_keys
        if self.connection.in_transaction:
            select(self.connection, "ROLLBACK")
