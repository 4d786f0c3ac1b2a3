"""Searching the log, checking the table of entries against it, and erasing from it."""

from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any

from msgspec import Struct

from blackboard.store.base import EVENT_COLUMNS, Lock, Queries, Store
from blackboard.store.records import Address, Event, KeyRange

READ = "read"
"""The type of a record of versions read. Its key is what all their keys start with."""

_STRIDE = 250
_WINDOW = 250_000
"""Revisions searched at a stretch, so that searches take turns."""


class Selection(Struct, kw_only=True):
    """Events for which all that is given holds."""

    trace_id: str | None = None
    actor: str | None = None
    principal: str | None = None
    space: str | None = None
    type: str | None = None
    keys: KeyRange | None = None
    since: float | None = None
    until: float | None = None
    with_details: bool = False

    def sql(self) -> tuple[str, list[Any]]:
        tests = {
            f"{name} = ?": getattr(self, name) for name in ("trace_id", "actor", "principal", "space", "type")
        }
        tests |= {"time >= ?": self.since, "time < ?": self.until}
        clauses = [test for test, value in tests.items() if value is not None]
        parameters = [value for value in tests.values() if value is not None]
        if self.keys:
            clauses.append(f"(key >= ? AND key < ? OR type = '{READ}' AND key = substr(?, 1, length(key)))")
            parameters += [*self.keys, self.keys.start]
        if self.with_details:
            clauses.append("details IS NOT NULL")
        return "".join(f" AND {clause}" for clause in clauses), parameters


async def select(
    store: Store, selection: Selection, after: int, through: int, max_bytes: int
) -> AsyncIterator[list[Event]]:
    """Pages of the selected events, in order."""
    tests, parameters = selection.sql()
    query = f"SELECT revision, length(value) FROM events WHERE revision > ? AND revision <= ?{tests} "
    while after < through:
        end = through if selection.trace_id else min(after + _WINDOW, through)
        found = await store.scan(f"{query} ORDER BY revision LIMIT {_STRIDE}", (after, end, *parameters))
        after = found[-1][0] if len(found) == _STRIDE else end
        page: list[int] = []
        size = 0
        for revision, length in found:
            page.append(revision)
            size += length or 0
            if size >= max_bytes or revision == found[-1][0]:
                yield await at_revisions(store, page)
                page, size = [], 0


async def at_revisions(source: Queries, revisions: Collection[int]) -> list[Event]:
    query = f"SELECT {EVENT_COLUMNS} FROM events e WHERE revision = ?"
    return [Event(*record) for record in await source.fetch_each(query, [(each,) for each in revisions])]


async def stray_entries(snapshot: Queries, limit: int) -> list[Address]:
    """Keys that are listed otherwise than the log says."""
    found = await snapshot.fetch(
        """
        SELECT e.space, e.key
        FROM (SELECT max(revision) AS revision FROM events WHERE version > 0 GROUP BY space, key) latest
        JOIN events e ON e.revision = latest.revision
        LEFT JOIN entries n ON n.space = e.space AND n.key = e.key
        WHERE coalesce(n.revision, 0) <> CASE WHEN e.value IS NULL THEN 0 ELSE e.revision END
        UNION
        SELECT n.space, n.key FROM entries n
        LEFT JOIN events e ON e.revision = n.revision AND e.space = n.space AND e.key = n.key
        WHERE e.revision IS NULL
        LIMIT ?
        """,
        (limit,),
    )
    return [(space, key) for space, key in found]


async def overwrite(lock: Lock, events: Sequence[Event]) -> None:
    """The one change that is ever made to stored events."""
    await lock.execute_each(
        "UPDATE events SET salt = ?, value = ? WHERE revision = ?",
        [(event.salt, event.value, event.revision) for event in events],
    )
