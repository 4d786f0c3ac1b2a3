"""Waking those who wait for a change.

A watch holds no events, only the revision of the first that concerns it. However slow its owner is, it
costs a writer one flag and takes no more memory.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from blackboard.store import Event

EVERY_SPACE = "*"
NO_KEY = "\0"
"""The prefix of a watch that no event sets off, and so costs writers nothing. It is only stirred."""


class Watch:
    """Open it before looking at the board, so that no change falls between the look and the sleep."""

    __slots__ = ("_sleeper", "_watches", "first", "prefixes", "space", "stirred", "wanted")

    def __init__(
        self, watches: "Watches", space: str, prefixes: Sequence[str], wanted: Callable[[Event], bool] | None
    ) -> None:
        self._watches = watches
        self.space = space
        self.prefixes = prefixes
        self.wanted = wanted
        self.first: int | None = None
        """The revision of the first wanted event since the last reset."""
        self.stirred = False
        self._sleeper: asyncio.Future[None] | None = None

    def __enter__(self) -> Self:
        self._watches.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._watches.remove(self)

    def reset(self) -> None:
        self.first, self.stirred = None, False

    def stir(self) -> None:
        self.stirred = True
        if self._sleeper and not self._sleeper.done():
            self._sleeper.set_result(None)

    async def sleep(self, seconds: float) -> None:
        """Return once stirred, or after that long."""
        if self.stirred:
            return
        loop = asyncio.get_running_loop()
        self._sleeper = loop.create_future()
        timer = loop.call_later(seconds, self.stir)
        try:
            await self._sleeper
        finally:
            timer.cancel()


class _SpaceWatches:
    """An event is looked up once for each length of prefix in use, however many watches there are."""

    def __init__(self) -> None:
        self.by_prefix: dict[str, dict[Watch, None]] = {}
        self.lengths: Counter[int] = Counter()

    def notify(self, event: Event) -> None:
        for length in self.lengths:
            for watch in self.by_prefix.get(event.key[:length], ()):
                if watch.first is None and (watch.wanted is None or watch.wanted(event)):
                    watch.first = event.revision
                    watch.stir()


class Watches:
    def __init__(self) -> None:
        self._spaces: dict[str, _SpaceWatches] = {}
        self._all: set[Watch] = set()

    def __len__(self) -> int:
        return len(self._all)

    def add(self, watch: Watch) -> None:
        self._all.add(watch)
        space = self._spaces.get(watch.space) or self._spaces.setdefault(watch.space, _SpaceWatches())
        for prefix in set(watch.prefixes):
            space.by_prefix.setdefault(prefix, {})[watch] = None
            space.lengths[len(prefix)] += 1

    def remove(self, watch: Watch) -> None:
        self._all.remove(watch)
        space = self._spaces[watch.space]
        for prefix in set(watch.prefixes):
            del space.by_prefix[prefix][watch]
            if not space.by_prefix[prefix]:
                del space.by_prefix[prefix]
            space.lengths[len(prefix)] -= 1
            if not space.lengths[len(prefix)]:
                del space.lengths[len(prefix)]
        if not space.by_prefix:
            del self._spaces[watch.space]

    def notify(self, events: Iterable[Event]) -> None:
        if not self._spaces:
            return
        everywhere = self._spaces.get(EVERY_SPACE)
        for event in events:
            if event.version:
                if space := self._spaces.get(event.space):
                    space.notify(event)
                if everywhere:
                    everywhere.notify(event)

    def stir_all(self) -> None:
        """Make every sleeper look again, because rights have changed or the server is stopping."""
        for watch in self._all:
            watch.stir()
