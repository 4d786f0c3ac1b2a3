"""Reading the board, the same way inside and outside a transaction. No rights are checked here."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Iterable
from typing import TypeVar

import msgspec

from blackboard.settings import Settings
from blackboard.store import Address, Event, KeyRange, Page, Row

T = TypeVar("T")

_STRIDE = 250


def value_of(event: Event, shape: type[T]) -> T:
    return msgspec.json.decode(event.value or b"null", type=shape)


async def in_turns(items: Iterable[T], stride: int = _STRIDE) -> AsyncIterator[T]:
    """Let other requests go on during a long loop. SQLite's reads never wait, and so give them no turn."""
    for position, item in enumerate(items, 1):
        yield item
        if position % stride == 0:
            await asyncio.sleep(0)


class View(ABC):
    settings: Settings

    @property
    @abstractmethod
    def now(self) -> float:
        """Seconds since the epoch."""

    @abstractmethod
    async def latest(self, space: str, key: str) -> Event | None:
        """The key's last change, which may be its deletion."""

    @abstractmethod
    async def prefetch(self, addresses: Collection[Address]) -> None:
        """Fetch many keys in one trip, up to a page of them, ahead of reading them one by one."""

    @abstractmethod
    async def version(self, space: str, key: str, version: int) -> Event | None: ...

    @abstractmethod
    async def page(self, space: str, keys: KeyRange, limit: int) -> Page:
        """Entries in key order. A page that says there is more is never empty."""

    @abstractmethod
    async def row(self, key: str) -> Row | None:
        """A row that has not expired."""

    @abstractmethod
    async def rows_at(self, keys: Collection[str]) -> dict[str, Row]:
        """As ``row``, for many keys in one trip."""

    @abstractmethod
    async def scan_rows(self, keys: KeyRange, limit: int) -> list[Row]:
        """Rows in key order, expired or not."""

    async def get(self, space: str, key: str) -> Event | None:
        event = await self.latest(space, key)
        return None if event is None or event.value is None else event

    async def load(self, space: str, key: str, shape: type[T]) -> T | None:
        event = await self.get(space, key)
        return None if event is None else value_of(event, shape)

    async def load_row(self, key: str, shape: type[T]) -> T | None:
        row = await self.row(key)
        return None if row is None else msgspec.json.decode(row.value, type=shape)

    async def entries(self, space: str, prefix: str, after: str | None = None) -> AsyncIterator[Event]:
        """Every entry under a prefix, in key order."""
        more = True
        while more:
            events, more = await self.page(space, KeyRange.under(prefix, after), _STRIDE)
            for event in events:
                after = event.key
                yield event
            if more:
                await asyncio.sleep(0)

    async def rows(self, prefix: str, after: str | None = None, stride: int = _STRIDE) -> AsyncIterator[Row]:
        """Every row under a prefix, in key order, fetched ``stride`` at a time."""
        while True:
            rows = await self.scan_rows(KeyRange.under(prefix, after), stride)
            for row in rows:
                after = row.key
                yield row
            if len(rows) < stride:
                return
