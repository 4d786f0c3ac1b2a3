"""The store's interface, and the queries that every database shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from blackboard.errors import Problem
from blackboard.store.records import Address, Event, Head, KeyRange, Page, Row

FORMAT_VERSION = 1
"""Stamped on every board. A change to the stored form raises it and comes with a migration."""

EVENT_COLUMNS = ", ".join(f"e.{name}" for name in Event.__struct_fields__)
ROW_COLUMNS = ", ".join(Row.__struct_fields__)
GENESIS = Head(0, bytes(32))

Parameters = Sequence[Any]
Record = Sequence[Any]


class StoreUnavailable(Problem):
    """The database failed. Driver errors become this at the store's edge."""

    def __init__(self, cause: str, *, private: bool = False) -> None:
        """A private cause, which may name the database's host or user, is for the log and not for callers."""
        why = "" if private else f" ({cause})"
        super().__init__(
            503, "store_unavailable", f"The database is not available{why}. Try again.", retry_after=1
        )
        self.cause = cause


def outcome_unknown(cause: str) -> Problem:
    return Problem(
        503,
        "outcome_unknown",
        f"The database failed during the commit ({cause}), so this may or may not have been written. "
        "Repeat it with the same Idempotency-Key, or read it back.",
        retry_after=1,
    )


def not_scrubbed() -> Problem:
    return Problem(
        503,
        "not_scrubbed",
        "The secret is erased, but old copies may lie in the database's files, which a backup or a long "
        "query is using. Erase it again when that has ended.",
    )


def check_format(found: int) -> None:
    if found != FORMAT_VERSION:
        raise Problem(
            500,
            "unknown_format",
            f"This board is stored in format {found}, and this release reads format {FORMAT_VERSION}. "
            "Upgrade Blackboard to open it.",
        )


class Queries(ABC):
    """Reads of committed state. SQL marks its parameters with ``?``."""

    @abstractmethod
    async def fetch(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        """Run a query that an index answers at once."""

    @abstractmethod
    async def fetch_each(self, sql: str, parameters: Collection[Parameters]) -> Sequence[Record]:
        """Run such a query once for each set of parameters, and join the results."""

    @abstractmethod
    async def page(self, source: str, parameters: Parameters, limit: int, max_bytes: int) -> Page:
        """Select events, named ``e`` in ``source``, until either bound is reached."""

    async def head(self) -> Head:
        found = await self.fetch("SELECT revision, hash FROM events ORDER BY revision DESC LIMIT 1")
        return Head(*found[0]) if found else GENESIS

    async def hash_at(self, revision: int) -> bytes:
        found = await self.fetch("SELECT hash FROM events WHERE revision = ?", (revision,))
        return bytes(found[0][0]) if found else GENESIS.hash

    @abstractmethod
    async def latest(self, addresses: Collection[Address], max_bytes: int) -> Page:
        """The last change of each key that has one, deletions included, until the bound is reached."""

    async def version(self, space: str, key: str, version: int) -> Event | None:
        found = await self.fetch(
            f"SELECT {EVENT_COLUMNS} FROM events e "
            "WHERE space = ? AND key = ? AND version = ? AND version > 0",
            (space, key, version),
        )
        return Event(*found[0]) if found else None

    async def at_revisions(self, revisions: Collection[int]) -> list[Event]:
        """In the order given."""
        query = f"SELECT {EVENT_COLUMNS} FROM events e WHERE revision = ?"
        return [Event(*record) for record in await self.fetch_each(query, [(each,) for each in revisions])]

    async def history(self, space: str, key: str, after: int, limit: int, max_bytes: int) -> Page:
        source = "events e WHERE space = ? AND key = ? AND version > ? ORDER BY version"
        return await self.page(source, (space, key, after), limit, max_bytes)

    async def entries(self, space: str, keys: KeyRange, limit: int, max_bytes: int) -> Page:
        source = (
            "entries n JOIN events e ON e.revision = n.revision "
            "WHERE n.space = ? AND n.key >= ? AND n.key < ? ORDER BY n.key"
        )
        return await self.page(source, (space, *keys), limit, max_bytes)

    async def spaces_with(self, spaces: Collection[str], keys: KeyRange) -> set[str]:
        """Those of the spaces that have an entry among these keys."""
        found = await self.fetch_each(
            "SELECT space FROM entries WHERE space = ? AND key >= ? AND key < ? LIMIT 1",
            [(space, *keys) for space in spaces],
        )
        return {space for (space,) in found}

    async def changes(
        self, space: str, keys: KeyRange, after: int, through: int, limit: int, max_bytes: int
    ) -> Page:
        source = (
            "events e WHERE revision > ? AND revision <= ? AND version > 0 "
            "AND space = ? AND key >= ? AND key < ? ORDER BY revision"
        )
        return await self.page(source, (after, through, space, *keys), limit, max_bytes)

    def revisions_under(self, space: str, keys: KeyRange, *, roughly: bool = False) -> tuple[str, Parameters]:
        """A query for the revision of every change to these keys, which an index of keys answers.

        Asked ``roughly``, it may leave out recent ones.
        """
        query = "SELECT revision FROM events WHERE space = ? AND key >= ? AND key < ? AND version > 0"
        return query, (space, *keys)

    async def indexed_through(self) -> int:
        """Beyond this revision, the table of entries may lack keys that have only their first version."""
        return (await self.head()).revision

    async def log(self, after: int, limit: int, max_bytes: int) -> Page:
        """Every record of every space, in order."""
        return await self.page("events e WHERE revision > ? ORDER BY revision", (after,), limit, max_bytes)

    async def rows(self, keys: Collection[str]) -> list[Row]:
        found = await self.fetch_each(
            f"SELECT {ROW_COLUMNS} FROM side_rows WHERE key = ?", [(key,) for key in keys]
        )
        return [Row(*record) for record in found]

    async def scan_rows(self, keys: KeyRange, limit: int) -> list[Row]:
        found = await self.fetch(
            f"SELECT {ROW_COLUMNS} FROM side_rows WHERE key >= ? AND key < ? ORDER BY key LIMIT ?",
            (*keys, limit),
        )
        return [Row(*record) for record in found]

    async def first_rows(self, ranges: Collection[KeyRange]) -> list[Row]:
        """The first row of each range that has any."""
        query = f"SELECT {ROW_COLUMNS} FROM side_rows WHERE key >= ? AND key < ? ORDER BY key LIMIT 1"
        return [Row(*record) for record in await self.fetch_each(query, ranges)]

    async def next_alarms(self, limit: int) -> list[tuple[str, float]]:
        found = await self.fetch(
            "SELECT key, due FROM side_rows WHERE due IS NOT NULL ORDER BY due LIMIT ?", (limit,)
        )
        return [(key, due) for key, due in found]

    async def expired_rows(self, now: float, limit: int) -> list[str]:
        found = await self.fetch("SELECT key FROM side_rows WHERE expires <= ? LIMIT ?", (now, limit))
        return [key for (key,) in found]


class Lock(Queries):
    """The right to append, which one node holds at a time. Its reads see everything committed."""

    @abstractmethod
    async def execute_each(self, sql: str, parameters: Collection[Parameters]) -> None:
        """Run a statement once for each set of parameters, as part of the coming commit."""

    @abstractmethod
    async def append(self, events: Sequence[Event], rows: Mapping[str, Row | None]) -> None:
        """All of a commit but its end, so that one transaction can take many."""

    @abstractmethod
    async def clear(self) -> None:
        """Remove every event and row, as part of the coming commit."""

    @abstractmethod
    async def commit(self, events: Sequence[Event], rows: Mapping[str, Row | None]) -> None:
        """Append the events and set or drop the rows, all or nothing. Return once that is durable."""


class Store(Queries):
    shared: bool
    """Whether other nodes append too."""

    @abstractmethod
    def lock(self) -> AbstractAsyncContextManager[Lock]:
        """Leaving the block without a commit changes nothing."""

    @abstractmethod
    async def scan(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        """Run a query that may take long, without holding up anything else."""

    @abstractmethod
    def snapshot(self) -> AbstractAsyncContextManager[Queries]:
        """Reads that all see one moment, may take long, and hold up no write."""

    @abstractmethod
    async def scrub(self) -> None:
        """Write the tables anew, so that their files keep nothing that was changed or removed."""

    async def sparse_changes(
        self, space: str, keys: KeyRange, after: int, through: int, limit: int, max_bytes: int, most: int
    ) -> Page | None:
        """As ``changes``, but found by key. None if these keys have changed about ``most`` times or more."""
        under, parameters = self.revisions_under(space, keys, roughly=True)
        ((count,),) = await self.scan(f"SELECT count(*) FROM ({under} LIMIT ?) u", (*parameters, most))
        if count >= most:
            return None
        under, parameters = self.revisions_under(space, keys)
        # The first LIMIT keeps a planner from answering this by walking the log instead.
        found = await self.scan(
            f"SELECT DISTINCT revision FROM ({under} LIMIT ?) u WHERE revision > ? AND revision <= ? "
            "ORDER BY revision LIMIT ?",
            (*parameters, 2**62, after, through, limit + 1),
        )
        revisions = ", ".join(str(int(revision)) for (revision,) in found) or "0"
        return await self.page(
            f"events e WHERE revision IN ({revisions}) ORDER BY revision", (), limit, max_bytes
        )

    @abstractmethod
    async def follow(self, appended: Callable[[], object]) -> None:
        """Call ``appended`` whenever another node may have appended, until cancelled."""

    @abstractmethod
    async def close(self) -> None: ...
