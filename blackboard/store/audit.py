"""Searching the log, checking the table of entries against it, and erasing from it."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from blackboard.store.base import Lock, Queries, Record, Store
from blackboard.store.records import Address, Event, KeyRange, Row

READ = "read"
"""The type of a record of versions read. Its key is what all their keys start with."""

_FIRST_STRIDE, _LONGEST_STRIDE = 250, 4000
"""Matches sought at once. Most readers want one page, and the rest usually want all."""
_PAGE = 500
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
    details: Callable[[bytes], object] | None = None
    """Tried before an event's value is fetched. One without details is left out."""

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
        if self.details:
            clauses.append("details IS NOT NULL")
        return "".join(f" AND {clause}" for clause in clauses), parameters


async def select(
    store: Store, selection: Selection, after: int, through: int, max_bytes: int
) -> AsyncIterator[list[Event]]:
    """Pages of the selected events, in order."""
    tests, parameters = selection.sql()
    columns = "revision, length(value)" + (", details" if selection.details else "")
    query = f"SELECT {columns} FROM events WHERE revision > ? AND revision <= ?{tests} "
    stride = _FIRST_STRIDE
    while after < through:
        end = through if selection.trace_id else min(after + _WINDOW, through)
        found = await store.scan(f"{query} ORDER BY revision LIMIT {stride}", (after, end, *parameters))
        after = found[-1][0] if len(found) == stride else end
        if selection.details:
            found = [(revision, size) for revision, size, details in found if selection.details(details)]
        for revisions in _in_pages(found, max_bytes):
            yield await store.at_revisions(revisions)
        stride = min(4 * stride, _LONGEST_STRIDE)


async def rows_with_values(store: Store, max_bytes: int) -> AsyncIterator[list[Row]]:
    """Pages of every row that holds more than its key."""
    query = "SELECT key, length(value) FROM side_rows WHERE key > ? AND length(value) > 0 ORDER BY key"
    after = ""
    while found := await store.scan(f"{query} LIMIT {_LONGEST_STRIDE}", (after,)):
        after = found[-1][0]
        for keys in _in_pages(found, max_bytes):
            yield await store.rows(keys)


def _in_pages(sized: Sequence[Record], max_bytes: int) -> Iterator[list[Any]]:
    """Of pairs of a name and its value's size, the names whose values can be fetched at once."""
    page, size = [], 0
    for name, length in sized:
        page.append(name)
        size += length or 0
        if size >= max_bytes or len(page) == _PAGE:
            yield page
            page, size = [], 0
    if page:
        yield page


async def stray_entries(snapshot: Queries, limit: int) -> list[Address]:
    """Keys that are listed otherwise than the log says."""
    found = await snapshot.fetch(
        """
        SELECT e.space, e.key
        FROM (SELECT max(revision) AS revision FROM events WHERE version > 0 GROUP BY space, key) latest
        JOIN events e ON e.revision = latest.revision
        LEFT JOIN entries n ON n.space = e.space AND n.key = e.key
        WHERE coalesce(n.revision, 0) <> CASE WHEN e.value IS NULL THEN 0 ELSE e.revision END
            AND NOT (n.revision IS NULL AND e.version = 1 AND e.revision > ?)
        UNION
        SELECT n.space, n.key FROM entries n
        LEFT JOIN events e ON e.revision = n.revision AND e.space = n.space AND e.key = n.key
        WHERE e.revision IS NULL
        LIMIT ?
        """,
        (await snapshot.indexed_through(), limit),
    )
    return [(space, key) for space, key in found]


async def overwrite(lock: Lock, events: Sequence[Event]) -> None:
    """The one change that is ever made to stored events."""
    await lock.execute_each(
        "UPDATE events SET salt = ?, value = ? WHERE revision = ?",
        [(event.salt, event.value, event.revision) for event in events],
    )
