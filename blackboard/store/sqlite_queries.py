"""Reading a SQLite board: on the event loop, or from a snapshot in a thread."""

import asyncio
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import Executor, Future, wait
from typing import TypeVar

import apsw
import msgspec

from blackboard.store.base import EVENT_COLUMNS, Parameters, Queries, Record, StoreUnavailable
from blackboard.store.records import Address, Event, KeyRange, Page
from blackboard.store.sqlite_keys import NewKeys

T = TypeVar("T")

_AT_REVISIONS = "json_each(?) k CROSS JOIN events e ON e.revision = k.value"
_LATEST = f"""
SELECT {EVENT_COLUMNS} FROM json_each(?3) k CROSS JOIN events e ON e.revision = k.value
UNION ALL
SELECT {EVENT_COLUMNS} FROM json_each(?2) k CROSS JOIN events e ON e.revision = coalesce(
    (SELECT revision FROM entries WHERE space = ?1 AND key = k.value),
    (SELECT revision FROM past WHERE space = ?1 AND key = k.value ORDER BY version DESC LIMIT 1))"""
_HISTORY = """events e WHERE version > ?3 AND revision IN (
    SELECT * FROM (
        SELECT revision FROM past WHERE space = ?1 AND key = ?2 AND version > ?3 ORDER BY version LIMIT ?4)
    UNION ALL SELECT revision FROM entries WHERE space = ?1 AND key = ?2
    UNION ALL SELECT ?5) ORDER BY revision"""
_IN_RANGE = "space = ? AND key >= ? AND key < ?"


def _json(values: Sequence[str | int]) -> str:
    return msgspec.json.encode(values).decode()


def select(connection: apsw.Connection, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
    try:
        return connection.execute(sql, parameters).fetchall()
    except apsw.Error as error:
        raise StoreUnavailable(str(error)) from error


async def to_its_end(job: Future[T]) -> T:
    """For one who has the turn to write, and must not give it up while a thread still works in it.

    A statement that ran after the rollback would be committed by itself.
    """
    try:
        return await asyncio.wrap_future(job)
    except asyncio.CancelledError:
        wait([job])
        raise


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
    """Whatever finds events by key looks both in the index and among the keys that wait for it."""

    def __init__(self, connection: apsw.Connection, new_keys: NewKeys) -> None:
        self.connection = connection
        self.new_keys = new_keys

    @abstractmethod
    async def page_each(
        self, sql: str, parameters: Collection[Parameters], limit: int, max_bytes: int
    ) -> Page:
        """Select events once for each set of parameters, until either bound is reached."""

    async def page(self, source: str, parameters: Parameters, limit: int, max_bytes: int) -> Page:
        return await self.page_each(f"SELECT {EVENT_COLUMNS} FROM {source}", (parameters,), limit, max_bytes)

    async def latest(self, addresses: Collection[Address], max_bytes: int) -> Page:
        waiting = self.new_keys.revisions
        by_space: defaultdict[str, tuple[list[str], list[int]]] = defaultdict(lambda: ([], []))
        for address in addresses:
            if address in waiting:
                by_space[address[0]][1].append(waiting[address])
            else:
                by_space[address[0]][0].append(address[1])
        each = [(space, _json(keys), _json(revisions)) for space, (keys, revisions) in by_space.items()]
        return await self.page_each(_LATEST, each, len(addresses), max_bytes)

    async def version(self, space: str, key: str, version: int) -> Event | None:
        events, _ = await self.history(space, key, max(version - 1, 0), 1, 1)
        return events[0] if events and events[0].version == version else None

    async def history(self, space: str, key: str, after: int, limit: int, max_bytes: int) -> Page:
        waiting = self.new_keys.revisions.get((space, key))
        return await self.page(_HISTORY, (space, key, after, limit + 1, waiting), limit, max_bytes)

    async def entries(self, space: str, keys: KeyRange, limit: int, max_bytes: int) -> Page:
        if not (waiting := self.new_keys.among(space, keys, limit + 1)):
            return await super().entries(space, keys, limit, max_bytes)
        indexed = await self.fetch(
            f"SELECT key, revision FROM entries WHERE {_IN_RANGE} ORDER BY key LIMIT ?",
            (space, *keys, limit + 1),
        )
        # Where both have a key the index is the later: a commit is in it a moment before it is heard of.
        merged = sorted({pair[0]: pair[1] for pair in (*waiting, *indexed)}.items())
        revisions = [revision for _, revision in merged[: limit + 1]]
        return await self.page(_AT_REVISIONS, (_json(revisions),), limit, max_bytes)

    async def spaces_with(self, spaces: Collection[str], keys: KeyRange) -> set[str]:
        waiting = {space for space in spaces if self.new_keys.among(space, keys, 1)}
        return waiting | await super().spaces_with(spaces, keys)

    def revisions_under(self, space: str, keys: KeyRange, *, roughly: bool = False) -> tuple[str, Parameters]:
        waiting = [] if roughly else [revision for _, revision in self.new_keys.among(space, keys)]
        return (
            f"SELECT revision FROM entries WHERE {_IN_RANGE} UNION ALL "
            f"SELECT revision FROM past WHERE {_IN_RANGE} UNION ALL SELECT value FROM json_each(?)",
            (space, *keys, space, *keys, _json(waiting)),
        )

    async def indexed_through(self) -> int:
        return int((await self.fetch("SELECT revision FROM indexed"))[0][0])


class Connected(_Dialect):
    """Indexed reads run on the event loop: they take less time than handing them to a thread would."""

    async def fetch(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        return select(self.connection, sql, parameters)

    async def fetch_each(self, sql: str, parameters: Collection[Parameters]) -> Sequence[Record]:
        try:
            return self.connection.executemany(sql, parameters).fetchall()
        except apsw.Error as error:
            raise StoreUnavailable(str(error)) from error

    async def page_each(
        self, sql: str, parameters: Collection[Parameters], limit: int, max_bytes: int
    ) -> Page:
        return _page(self.connection, sql, parameters, limit, max_bytes)


class Snapshot(_Dialect):
    def __init__(self, connection: apsw.Connection, new_keys: NewKeys, thread: Executor) -> None:
        super().__init__(connection, new_keys)
        self._thread = thread

    async def fetch(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        return await asyncio.wrap_future(self._thread.submit(select, self.connection, sql, parameters))

    async def fetch_each(self, sql: str, parameters: Collection[Parameters]) -> Sequence[Record]:
        return [record for each in parameters for record in await self.fetch(sql, each)]

    async def page_each(
        self, sql: str, parameters: Collection[Parameters], limit: int, max_bytes: int
    ) -> Page:
        job = self._thread.submit(_page, self.connection, sql, parameters, limit, max_bytes)
        return await asyncio.wrap_future(job)
