"""Staging writes.

The writes of a batch run one after another against one Transaction, while this node holds the store's
lock. Each sees all that came before it, so nothing can change between what it reads and what it writes,
and no feature needs a retry loop. The price is that a write must be quick: whatever is slow (a model, a
schema, a file) is done before it is submitted.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

import msgspec

from blackboard.board import chain
from blackboard.board.cache import EntryCache
from blackboard.board.callers import Origin
from blackboard.board.shapes import Details
from blackboard.board.view import View
from blackboard.errors import Problem
from blackboard.settings import Settings
from blackboard.store import Address, Event, Head, KeyRange, Lock, Page, Row

_encode = msgspec.json.Encoder().encode

_LONGEST_KEY_BYTES = 2500
_ROWS_AHEAD = 32

Savepoint = tuple[int, int]


class _Scan(msgspec.Struct):
    start: str
    rows: list[Row]
    whole: bool


def _json(value: object) -> bytes:
    return value if isinstance(value, bytes) else _encode(value)


def storable(key: str) -> str:
    """What PostgreSQL cannot index must fail its own write here, and not the whole batch there."""
    if "\0" in key or (len(key) > _LONGEST_KEY_BYTES // 4 and len(key.encode()) > _LONGEST_KEY_BYTES):
        raise Problem(422, "bad_key", "A name in this request holds U+0000 or is too long.")
    return key


def _too_much(settings: Settings) -> Problem:
    most = settings.max_write_bytes
    return Problem(
        413, "write_too_large", f"One call may create {most} bytes at most (max_write_bytes). Do it in parts."
    )


class Transaction(View):
    origin: Origin
    """Whose write is being staged."""

    def __init__(self, lock: Lock, cache: EntryCache, head: Head, now: float, settings: Settings) -> None:
        self.settings = settings
        self.lock = lock
        self.events: list[Event] = []
        self.changed_rows: dict[str, Row | None] = {}
        self.room = settings.max_write_bytes
        """Bytes that the write being staged may still create. A short request can ask for many copies."""
        self._cache = cache
        self._head = head
        self._now = now
        self._staged: dict[Address, Event] = {}
        self._unwritten: set[Address] = set()
        self._read_rows: dict[str, Row | None] = {}
        self._row_changes: list[tuple[str, Row | None]] = []
        self._scans: dict[str, _Scan] = {}
        """The last scan of rows that had each end."""

    @property
    def now(self) -> float:
        return self._now

    @property
    def next_revision(self) -> int:
        """The revision that the next event gets: unique and rising, so it can name or order things."""
        return self._head.revision + len(self.events) + 1

    # Reading

    async def expect(self, addresses: Iterable[Address]) -> set[Address]:
        """Fetch keys that are about to be written. Gives the new ones, whose absence is not worth caching."""
        missing = self._cache.lacking(addresses) - self._unwritten
        events, more = await self.lock.latest(missing, self.settings.page_bytes) if missing else ((), False)
        for event in events:
            missing.remove((event.space, event.key))
            self._learn((event.space, event.key), event)
        if more:
            return set()
        self._unwritten |= missing
        return missing

    async def prefetch(self, addresses: Collection[Address]) -> None:
        for address in await self.expect(addresses):
            self._learn(address, None)

    def _learn(self, address: Address, event: Event | None) -> None:
        # If the lock was lost meanwhile, the cache may have learnt of a later change.
        if address not in self._cache:
            self._cache[address] = event

    def never_written(self, space: str, key: str) -> None:
        """Vouch that a key is new, as one named after a revision is. That saves a trip to the store."""
        self._unwritten.add((space, key))

    async def latest(self, space: str, key: str) -> Event | None:
        address = space, key
        if address in self._staged:
            return self._staged[address]
        if address in self._unwritten:
            return None
        if address not in self._cache:
            await self.prefetch((address,))
        return self._cache[address]

    async def version(self, space: str, key: str, version: int) -> Event | None:
        latest = await self.latest(space, key)
        if latest is None or not 0 < version <= latest.version:
            return None
        if latest.version == version:
            return latest
        staged = (e for e in self.events if (e.space, e.key, e.version) == (space, key, version))
        return next(staged, None) or await self.lock.version(space, key, version)

    async def page(self, space: str, keys: KeyRange, limit: int) -> Page:
        stored, more = await self.lock.entries(space, keys, limit, self.settings.page_bytes)
        end = stored[-1].key + "\x01" if more else keys.end
        merged = {event.key: event for event in stored}
        for key, event in merged.items():
            self._learn((space, key), event)
        merged |= {k: e for (s, k), e in self._staged.items() if s == space and keys.start <= k < end}
        events = [event for _, event in sorted(merged.items()) if event.value is not None]
        if more and not events:
            return await self.page(space, KeyRange(end, keys.end), limit)
        return Page(events[:limit], more or len(events) > limit)

    async def spaces_with(self, spaces: Collection[str], prefix: str) -> set[str]:
        """Those of the spaces that have an entry under a prefix, or had one before this batch."""
        staged = {space for space, key in self._staged if key.startswith(prefix)}
        return await self.lock.spaces_with(spaces, KeyRange.under(prefix)) | staged.intersection(spaces)

    async def prefetch_rows(self, keys: Iterable[str], likely: Iterable[str] = ()) -> None:
        """If that takes a trip, it also brings the rows that later writes are ``likely`` to read."""
        if missing := {key for key in keys if key not in self._read_rows}:
            missing.update(key for key in likely if key not in self._read_rows)
            found = {row.key: row for row in await self.lock.rows(missing)}
            self._read_rows |= dict.fromkeys(missing) | found

    async def row(self, key: str) -> Row | None:
        if key in self.changed_rows:
            row = self.changed_rows[key]
        else:
            await self.prefetch_rows((key,))
            row = self._read_rows[key]
        return None if row is None or (row.expires is not None and row.expires <= self._now) else row

    async def rows_at(self, keys: Collection[str]) -> dict[str, Row]:
        await self.prefetch_rows(keys)
        return {key: row for key in keys if (row := await self.row(key))}

    async def scan_rows(self, keys: KeyRange, limit: int) -> list[Row]:
        changed = {key: row for key, row in self.changed_rows.items() if keys.start <= key < keys.end}
        dropped = sum(row is None for row in changed.values())
        merged = {row.key: row for row in await self._stored_rows(keys, limit + dropped)} | changed
        return [row for _, row in sorted(merged.items()) if row is not None][:limit]

    async def _stored_rows(self, keys: KeyRange, limit: int) -> list[Row]:
        """The takers of a batch read the same queue, one after another. Under the lock it cannot change."""
        wanted = limit
        if (earlier := self._scans.get(keys.end)) and earlier.start <= keys.start:
            rows = [row for row in earlier.rows if row.key >= keys.start]
            if earlier.whole or len(rows) >= limit:
                return rows[:limit]
            wanted += _ROWS_AHEAD
        rows = await self.lock.scan_rows(keys, wanted)
        self._scans[keys.end] = _Scan(keys.start, rows, whole=len(rows) < wanted)
        return rows[:limit]

    # Writing

    async def put(
        self,
        space: str,
        key: str,
        value: object,
        *,
        type: str,
        audience: Iterable[str] | None = None,
        details: Details | None = None,
    ) -> Event:
        """Write a key's next version. Bytes are taken as JSON text, and anything else is encoded."""
        previous = await self.latest(space, key)
        readers = None if audience is None else " ".join(sorted(set(audience)))
        version = previous.version + 1 if previous else 1
        return self.append(space, key, version, type, _json(value), readers, details)

    async def delete(
        self, space: str, key: str, *, type: str, details: Details | None = None
    ) -> Event | None:
        """Delete a key if it exists. Whoever could read the entry sees it go."""
        previous = await self.get(space, key)
        if previous is None:
            return None
        return self.append(space, key, previous.version + 1, type, None, previous.audience, details)

    def note(
        self, space: str, key: str, value: object, *, type: str, audience: Iterable[str] | None = None
    ) -> Event:
        """Record something for the audit alone. It changes no entry and reaches no watcher."""
        readers = None if audience is None else " ".join(audience)
        return self.append(space, key, 0, type, _json(value), readers, None)

    def append(
        self,
        space: str,
        key: str,
        version: int,
        type: str,
        value: bytes | None,
        audience: str | None,
        details: Details | None,
        seal: chain.Seal | None = None,
    ) -> Event:
        """For a caller that has just read the key's latest version, and so knows the next."""
        origin, previous = self.origin, self.events[-1] if self.events else self._head
        caller = origin.caller
        if origin.hops or origin.chain:
            details = msgspec.structs.replace(details or Details(), hops=origin.hops, chain=origin.chain)
        if value and version == 1:
            self.room -= len(value)
            if self.room < 0 and caller.token_id:
                raise _too_much(self.settings)
        salt, digest = seal or chain.seal(value)
        event = Event(
            previous.revision + 1,
            space,
            storable(key),
            version,
            type,
            caller.actor,
            caller.principal,
            origin.model,
            origin.action,
            origin.trace_id,
            self._now,
            audience,
            None if details is None else _encode(details),
            salt,
            digest,
            b"",
            value,
        )
        event.hash = chain.link(previous.hash, event)
        self.events.append(event)
        if version:
            self._staged[space, key] = event
        return event

    def set_row(
        self, key: str, value: object = b"", *, expires: float | None = None, due: float | None = None
    ) -> None:
        """With ``due``, the row rings then as an alarm of the kind that its key's first part names."""
        row = self.changed_rows[key] = Row(storable(key), _json(value), expires, due)
        self._row_changes.append((key, row))

    def drop_row(self, key: str) -> None:
        self.changed_rows[storable(key)] = None
        self._row_changes.append((key, None))

    @contextmanager
    def acting_as(self, origin: Origin) -> Iterator[None]:
        """Stamp what is written in the block with another origin, such as the arbiter's."""
        outer, self.origin = self.origin, origin
        try:
            yield
        finally:
            self.origin = outer

    def savepoint(self) -> Savepoint:
        return len(self.events), len(self._row_changes)

    def roll_back(self, savepoint: Savepoint) -> None:
        events, row_changes = savepoint
        if len(self.events) > events:
            del self.events[events:]
            self._staged = {(event.space, event.key): event for event in self.events if event.version}
        if len(self._row_changes) > row_changes:
            del self._row_changes[row_changes:]
            self.changed_rows = dict(self._row_changes)
