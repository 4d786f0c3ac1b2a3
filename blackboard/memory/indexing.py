"""Keeping the index in step with the log. Corrections, forgetting and rollback are all just events to it."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence

from blackboard.board import Board, Event
from blackboard.memory.items import MEMORY, read_item, scope_of
from blackboard.store import Address, Head, KeyRange
from blackboard.store.memory import Indexed, MemoryIndex, changes_under
from blackboard.text import terms

_BATCH = 500
_LONGEST_TERM = 60


def search_terms(text: str) -> list[str]:
    """A text of nothing but common words is still found by them."""
    return [term[:_LONGEST_TERM] for term in terms(text) or terms(text, stop_words=True)]


def _indexed(events: Sequence[Event]) -> dict[Address, Indexed | None]:
    return {(event.space, event.key): _row(event) for event in events}


def _row(event: Event) -> Indexed | None:
    if (item := read_item(event)) is None:
        return None
    held = " ".join(search_terms(item.text))
    return Indexed(event.revision, scope_of(event, item), event.space, event.key, held)


class Indexer:
    """The index is opened on first use, so a server that has no memory pays nothing for it."""

    def __init__(self, board: Board, open_index: Callable[[], Awaitable[MemoryIndex]]) -> None:
        self._board = board
        self._open = open_index
        self._index: MemoryIndex | None = None
        self._turn = asyncio.Lock()
        self._unread_from: int | None = 0
        """No event before this revision has yet to be indexed. None if there is no such event at all."""
        self._reached = 0
        """Where this node last left the index."""

    def notice(self, revision: int) -> None:
        if self._unread_from is None:
            self._unread_from = revision

    async def current(self) -> MemoryIndex:
        """The index, holding every item that this node has acknowledged."""
        async with self._turn:
            if self._index and self._index.damage:
                await self._index.close()
                self._index, self._unread_from = None, 0
            if self._index is None:
                self._index = await self._open()
            if self._unread_from is not None:
                start, self._unread_from = self._unread_from, None
                try:
                    await self._catch_up(self._index, start)
                except BaseException:
                    self._unread_from = start
                    raise
            return self._index

    async def _catch_up(self, index: MemoryIndex, start: int) -> None:
        store, head = self._board.store, self._board.head
        after, known = await index.position()
        if start == 0 and await store.hash_at(after) != known:
            # The board was restored from a backup, and the index describes another history.
            await index.clear()
            after = 0
        while after < head.revision:
            # Another node may have cleared the index, or its database may have lost the last commits.
            read_from = max(after, start - 1) if after >= self._reached else after
            events = await changes_under(store, KeyRange.under(MEMORY), read_from, head.revision, _BATCH)
            reached = Head(events[-1].revision, events[-1].hash) if len(events) == _BATCH else head
            after = await index.apply(await asyncio.to_thread(_indexed, events), after, reached)
        self._reached = after

    async def reread(self, addresses: Sequence[Address]) -> None:
        """Index these items again after an erasure changed them in place, and leave no trace of the old."""
        index = await self.current()
        async with self._turn:
            events, _ = await self._board.store.latest(addresses, sys.maxsize)
            await index.replace(await asyncio.to_thread(_indexed, events))
        await index.scrub()

    async def close(self) -> None:
        async with self._turn:
            if self._index:
                await self._index.close()
