"""The store's queries in PostgreSQL's dialect."""

import itertools
import re
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from blackboard.errors import Problem
from blackboard.store.base import EVENT_COLUMNS, ROW_COLUMNS, Parameters, Queries, Record, StoreUnavailable
from blackboard.store.connections import Connection, patiently
from blackboard.store.records import Address, Event, KeyRange, Page, Row

T = TypeVar("T")

_LATEST = f"""
unnest(?::text[], ?::text[]) AS wanted (space, key), LATERAL (
    SELECT {EVENT_COLUMNS} FROM events e WHERE space = wanted.space AND key = wanted.key AND version > 0
    ORDER BY version DESC LIMIT 1
) e
"""

# Selects one event past the page, to show that there is more.
_PAGE = f"""
SELECT {EVENT_COLUMNS} FROM (
    SELECT *, sum(octet_length(value)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS spent
    FROM (SELECT {EVENT_COLUMNS} FROM {{source}} LIMIT ?) e
) e WHERE coalesce(spent, 0) < ?
"""


@lru_cache(512)
def _numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


def columns(records: Collection[Sequence[Any]], width: int) -> list[Sequence[Any]]:
    """Records as one array for each column, which is how one statement takes many."""
    return list(zip(*records, strict=True)) or [()] * width


def _checked(parameters: Parameters) -> Parameters:
    """PostgreSQL would answer U+0000 by failing the transaction, and with it everyone else's writes."""
    if any(isinstance(parameter, str) and "\0" in parameter for parameter in parameters):
        raise Problem(422, "bad_key", "A name or key cannot hold U+0000.")
    return parameters


class Connected(Queries):
    @abstractmethod
    async def run(self, query: Callable[[Connection], Awaitable[T]]) -> T:
        """Use the driver's connection, for what the other methods cannot say."""

    async def fetch(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        _checked(parameters)
        found: Sequence[Record] = await self.run(
            lambda connection: connection.fetch(_numbered(sql), *parameters)
        )
        return found

    async def fetch_each(self, sql: str, parameters: Collection[Parameters]) -> Sequence[Record]:
        if not (each := list(map(_checked, parameters))):
            return []
        found: Sequence[Record] = await self.run(
            lambda connection: connection.fetchmany(_numbered(sql), each)
        )
        return found

    async def page(self, source: str, parameters: Parameters, limit: int, max_bytes: int) -> Page:
        events: list[Event] = []
        for record in await self.fetch(_PAGE.format(source=source), (*parameters, limit + 1, max_bytes)):
            if len(events) == limit or max_bytes <= 0:
                return Page(events, more=True)
            events.append(Event(*record))
            max_bytes -= len(record[-1] or b"")
        return Page(events, more=False)

    async def latest(self, addresses: Collection[Address], max_bytes: int) -> Page:
        possible = [(space, key) for space, key in addresses if "\0" not in space + key]
        return await self.page(_LATEST, columns(possible, 2), len(possible), max_bytes)

    async def at_revisions(self, revisions: Collection[int]) -> list[Event]:
        found = await self.fetch(
            f"SELECT {EVENT_COLUMNS} FROM unnest(?::int8[]) AS wanted (revision), "
            "LATERAL (SELECT * FROM events WHERE revision = wanted.revision LIMIT 1) e",
            (list(revisions),),
        )
        return [Event(*record) for record in found]

    async def entries(self, space: str, keys: KeyRange, limit: int, max_bytes: int) -> Page:
        # The inner LIMIT makes this a look-up for each key, whatever the planner thinks of the tables' sizes.
        source = (
            "entries n, LATERAL (SELECT * FROM events WHERE revision = n.revision LIMIT 1) e "
            "WHERE n.space = ? AND n.key >= ? AND n.key < ? ORDER BY n.key"
        )
        return await self.page(source, (space, *keys), limit, max_bytes)

    async def rows(self, keys: Collection[str]) -> list[Row]:
        found = await self.fetch(
            f"SELECT {ROW_COLUMNS} FROM side_rows WHERE key = ANY(?)",
            ([key for key in keys if "\0" not in key],),
        )
        return [Row(*record) for record in found]


class Link(Connected):
    """Statements on one connection, as a transaction needs."""

    def __init__(self, connection: Connection, timeout: float | None) -> None:
        self._connection = connection
        self._timeout = timeout

    async def run(self, query: Callable[[Connection], Awaitable[T]]) -> T:
        if self._connection.is_closed():
            raise StoreUnavailable("the connection was lost")
        return await patiently(self._connection, query(self._connection), self._timeout)

    async def execute(self, script: str) -> str:
        """Run statements that take no parameters in one trip, and give the status of the last."""
        return str(await self.run(lambda connection: connection.execute(script)))

    async def execute_each(self, sql: str, parameters: Collection[Parameters]) -> None:
        await self.fetch_each(sql, parameters)
