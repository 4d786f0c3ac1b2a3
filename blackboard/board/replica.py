"""One node's knowledge of the log: reads as of its head, and catching up with other nodes."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from blackboard.board import chain
from blackboard.board.cache import EntryCache, Renderings, Tail, size_of
from blackboard.board.clock import Clock
from blackboard.board.view import View
from blackboard.board.watches import Watch, Watches
from blackboard.errors import Problem
from blackboard.settings import Settings
from blackboard.store import Address, Event, Head, KeyRange, Page, Queries, Row, Store

log = logging.getLogger(__name__)

_SCAN_WINDOW = 5000
"""Revisions examined at a stretch for a watcher that is behind, before others get their turn."""
_SPARSE_CHANGES = 20_000
"""A prefix with fewer changes than this is caught up by key, however long the log around them is."""


def _restarting() -> Problem:
    return Problem(503, "restarting", "The database was restored, so this server restarts.", retry_after=1)


class Replica(View):
    """The store may be ahead of ``head`` for a moment. Whatever is read is as of the head."""

    def __init__(self, store: Store, head: Head, settings: Settings) -> None:
        self.store = store
        self.head = head
        self.settings = settings
        self.watches = Watches()
        self._clock = Clock()
        self.listeners: list[Callable[[Sequence[Event]], None]] = []
        """Told of all durable events, in order, on every node, before any watcher wakes."""
        self._cache = EntryCache(settings.cache_bytes)
        self._tail = Tail(settings.cache_bytes // 4)
        self.rendered = Renderings(settings.cache_bytes // 4)
        self.outage: Exception | None = None
        """Why the last try to catch up with other nodes failed."""
        self.superseded = asyncio.Event()
        """Set when the store turns out to hold another history than the one this node has read."""
        self._being_replaced = False
        self._sync_waiters: list[asyncio.Future[None]] = []
        self._sync_wanted = False
        self._syncer: asyncio.Task[None] | None = None

    @property
    def now(self) -> float:
        return self._clock.now()

    # Advancing

    def _apply(self, events: Sequence[Event]) -> None:
        # A commit and a catch-up can both bring the same events.
        if events and events[0].revision <= self.head.revision:
            events = events[self.head.revision + 1 - events[0].revision :]
        if not events:
            return
        size = size_of(events)
        self._cache.add(events, size)
        self._tail.extend(events, size)
        self.head = Head(events[-1].revision, events[-1].hash)
        for listener in self.listeners:
            try:
                listener(events)
            except Exception:
                log.exception("A listener failed")
        self.watches.notify(events)

    async def _catch_up(self, source: Queries) -> None:
        known = self.head
        stored = await source.head()
        if stored.revision <= known.revision and stored != known:
            self.superseded.set()
        while self.head.revision < stored.revision and not self.superseded.is_set():
            known = self.head
            events, _ = await source.log(known.revision, 1000, self.settings.page_bytes)
            if events and events[0].hash == chain.link(known.hash, events[0]):
                self._apply(events)
            else:
                self.superseded.set()
        if self.superseded.is_set():
            # Nothing in this node's memory can be trusted now, and what it appended would break the chain.
            raise _restarting()

    @contextmanager
    def being_replaced(self) -> Iterator[None]:
        """Around a restore's commit, which readers can see before it returns."""
        self._being_replaced = True
        try:
            yield
            self.superseded.set()
        finally:
            self._being_replaced = False

    def check_not_replaced(self) -> None:
        """After reading: a part of what was read may be of the old board, and a part of the restored one."""
        if self._being_replaced or self.superseded.is_set():
            raise _restarting()

    def sync(self) -> asyncio.Future[None]:
        """Learn all that other nodes had committed when this was called. Callers share one query."""
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._sync_waiters.append(done)
        self.sync_soon()
        return done

    def sync_soon(self) -> None:
        self._sync_wanted = True
        if self._syncer is None:
            self._syncer = asyncio.create_task(self._sync_while_wanted())

    async def _sync_while_wanted(self) -> None:
        while self._sync_wanted:
            waiters, self._sync_waiters, self._sync_wanted = self._sync_waiters, [], False
            failure = None
            try:
                await self._catch_up(self.store)
            except Exception as error:
                failure = error
            # Only a shared store is asked again and again, which is what ends an outage.
            self.outage = failure if self.store.shared else None
            if self.outage is not None:
                # A parked watcher would hear nothing more. Told so, it can go to a node that still does.
                self.watches.stir_all()
            for waiter in waiters:
                if waiter.cancelled():
                    continue
                if failure is None:
                    waiter.set_result(None)
                else:
                    waiter.set_exception(failure)
        self._syncer = None

    def forget(self) -> None:
        """Drop what is held in memory, after stored values were erased."""
        self._cache.clear()
        self._tail.clear()
        self.rendered.clear()

    # Entries and rows

    async def _as_of(self, revision: int, event: Event | None) -> Event | None:
        if self.store.shared and event is not None and event.revision > self.head.revision:
            await self.sync()  # It may be of a board that another node has just restored.
        while event is not None and event.revision > revision:
            event = await self.store.version(event.space, event.key, event.version - 1)
        return event

    async def _fetch(self, addresses: Collection[Address]) -> dict[Address, Event | None]:
        """What the store says of these keys: of all, unless their values are more than a page."""
        revision, generation = self.head.revision, self._cache.generation
        events, more = await self.store.latest(addresses, self.settings.page_bytes)
        found: dict[Address, Event | None] = {} if more else dict.fromkeys(addresses)
        for event in events:
            found[event.space, event.key] = await self._as_of(revision, event)
        for address, latest in found.items():
            # A change that came meanwhile is in the cache, unless the cache has turned over since.
            if self._cache.generation == generation and address not in self._cache:
                self._cache[address] = latest
        return found

    async def prefetch(self, addresses: Collection[Address]) -> None:
        if missing := self._cache.lacking(addresses):
            await self._fetch(missing)

    async def latest(self, space: str, key: str) -> Event | None:
        address = space, key
        try:
            return self._cache[address]
        except KeyError:
            return (await self._fetch((address,)))[address]

    async def snapshot(self, space: str, keys: Sequence[str]) -> list[Event | None]:
        """The last change of each key, all as of one revision."""
        revision = self.head.revision
        addresses = [(space, key) for key in keys]
        with suppress(KeyError):
            return self._cache.all_of(addresses)
        found, missing = self._cache.sort_out(addresses)
        while missing:
            for address, event in (await self._fetch(missing)).items():
                found[address] = await self._as_of(revision, event)
                missing.remove(address)
            if missing and size_of([*filter(None, found.values())]) > (most := self.settings.max_read_bytes):
                raise Problem(
                    413,
                    "read_too_large",
                    f"One call may read {most} bytes at most (max_read_bytes). Name fewer keys.",
                )
        return [found[address] for address in addresses]

    async def version(self, space: str, key: str, version: int) -> Event | None:
        latest = await self.latest(space, key)
        if latest is None or not 0 < version <= latest.version:
            return None
        return latest if latest.version == version else await self.store.version(space, key, version)

    async def page(self, space: str, keys: KeyRange, limit: int, revision: int | None = None) -> Page:
        revision = self.head.revision if revision is None else revision
        events: list[Event] = []
        more = True
        while more and not events:
            stored, more = await self.store.entries(space, keys, limit, self.settings.page_bytes)
            for event in stored:
                then = event if event.revision <= revision else await self._as_of(revision, event)
                if then is not None and then.value is not None:
                    events.append(then)
            if more:
                keys = KeyRange(stored[-1].key + "\x01", keys.end)
        return Page(events, more)

    async def row(self, key: str) -> Row | None:
        return (await self.rows_at((key,))).get(key)

    async def rows_at(self, keys: Collection[str]) -> dict[str, Row]:
        rows = await self._caught_up_with(await self.store.rows(keys)) if keys else ()
        return {row.key: row for row in rows if row.expires is None or row.expires > self.now}

    async def scan_rows(self, keys: KeyRange, limit: int) -> list[Row]:
        return await self._caught_up_with(await self.store.scan_rows(keys, limit))

    async def _caught_up_with(self, rows: list[Row]) -> list[Row]:
        """A row often points to an entry of its own commit, which its reader must then find."""
        if rows and max([row.revision for row in rows]) > self.head.revision:
            await self.sync()
        return rows

    # Events

    def watch(self, space: str, *prefixes: str, wanted: Callable[[Event], bool] | None = None) -> Watch:
        return Watch(self.watches, space, prefixes or ("",), wanted)

    async def hash_at(self, revision: int) -> bytes:
        if revision == self.head.revision:
            return self.head.hash
        if self._tail.holds(revision):
            return self._tail.starting_at(revision, 1)[0].hash
        return await self.store.hash_at(revision)

    async def changes(
        self, space: str, prefix: str, after: int, limit: int, wanted: Callable[[Event], bool]
    ) -> tuple[list[Event], int]:
        """The next wanted changes and the revision read through. None come back only at the head."""
        head, keys, max_bytes = self.head.revision, KeyRange.under(prefix), self.settings.page_bytes
        sparse = True
        while after < head:
            if self._tail.holds(after + 1):
                window = self._tail.starting_at(after + 1, _SCAN_WINDOW)
                through = window[-1].revision
                candidates = [
                    e for e in window if e.version and e.space == space and e.key.startswith(prefix)
                ]
            else:
                page, through = None, head
                if sparse and head - after > 2 * _SCAN_WINDOW:
                    most = min(head - after, _SPARSE_CHANGES)
                    page = await self.store.sparse_changes(space, keys, after, head, limit, max_bytes, most)
                    sparse = page is not None
                if page is None:
                    through = min(after + _SCAN_WINDOW, head)
                    page = await self.store.changes(space, keys, after, through, limit, max_bytes)
                candidates, more = page
                through = candidates[-1].revision if more else through
            found: list[Event] = []
            room = max_bytes
            for event in filter(wanted, candidates):
                found.append(event)
                room -= len(event.value or b"")
                if len(found) == limit or room <= 0:
                    return found, event.revision
            if found:
                return found, through
            after = through
            await asyncio.sleep(0)
        return [], after
