"""One node's memory service: searching as a caller, and finding earlier rulings."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from blackboard.board import SYSTEM, Board, Caller, Event
from blackboard.memory.indexing import Indexer, search_terms
from blackboard.memory.items import (
    MEMORY,
    RULED,
    RULING_IDS,
    Recalled,
    Tier,
    may_see,
    read_item,
    recalled,
    scope,
)
from blackboard.memory.meaning import Meaning, Spawn
from blackboard.memory.search import rank
from blackboard.store import KeyRange

NO_EMBEDDER = "there is no embedder (install the `local` extra, or set BLACKBOARD_EMBEDDER)"
_PRECEDENTS, _RULING_SPACES = 3, 50
_SIMILAR_FROM = 0.5
"""The share of their terms that two questions must have in common."""


class Results(Struct):
    results: list[Recalled]
    method: str
    """`words`, or `words and meaning`."""
    notice: str | None = None


def scopes_of(caller: Caller, space: str, tiers: Collection[Tier], task: str | None) -> list[str]:
    holders = {"private": caller.principal, "task": task}
    rulings = [scope(space, tier, rulings=True) for tier in tiers if tier in ("project", "global")]
    return [scope(space, tier, holders.get(tier)) for tier in tiers] + rulings


class Memory:
    def __init__(self, board: Board, indexer: Indexer, meaning: Meaning | None, spawn: Spawn) -> None:
        self._board, self._spawn = board, spawn
        self.indexer, self.meaning = indexer, meaning
        self._in_use = self._updating = False
        board.listeners.append(self._notice)

    def use(self) -> None:
        """From now on, index and embed each item as it comes."""
        self._in_use = True
        if self.meaning:
            self.meaning.wake()

    def _notice(self, events: Sequence[Event]) -> None:
        changes = [event for event in events if event.key.startswith(MEMORY) and event.version]
        if not changes:
            return
        self.indexer.notice(changes[0].revision)
        if self.meaning and self.meaning.started:
            self.meaning.wake()
        # Old text leaves the index at once, even if nobody has searched since the server started.
        if not self._updating and (self._in_use or any(event.version > 1 for event in changes)):
            self._updating = True
            self._spawn(self._update())

    async def _update(self) -> None:
        try:
            await self.indexer.current()
        finally:
            self._updating = False
        await self.indexer.current()

    async def search(
        self, caller: Caller, space: str, scopes: Sequence[str], query: str, limit: int, wait: float | None
    ) -> Results:
        """``wait`` is how long the embedder may take, and None asks for words alone."""
        index = await self.indexer.current()
        self._in_use = True
        sizes = await index.holders(scopes)
        vector, notice = None, None
        if wait is not None and (sizes or not self.meaning):
            found = (
                await self.meaning.for_query(query, (space, caller.principal), list(sizes), wait)
                if self.meaning
                else NO_EMBEDDER
            )
            if isinstance(found, str):
                notice = f"Searched by words alone: {found}."
            else:
                vector = found
                if await index.unembedded(1, list(sizes)):
                    notice = "Some items are still being embedded, and were searched by words alone."
        ranked = await rank(index, sizes, query, vector, limit) if sizes else []
        await self._board.prefetch([(indexed.space, indexed.key) for indexed, _ in ranked])
        results = []
        for indexed, score in ranked:
            event = await self._board.get(indexed.space, indexed.key)
            if event and may_see(caller, event) and (item := read_item(event)):
                results.append(recalled(event, item, round(score, 6)))
        return Results(results, "words" if vector is None else "words and meaning", notice)

    async def ruling_scopes(self, spaces: Iterable[str]) -> list[str]:
        """The scopes of global rulings and of these spaces, if they have any. Earlier spaces win."""
        places = dict.fromkeys((SYSTEM, *spaces))
        ruled = await self._board.store.spaces_with(places, KeyRange.under(MEMORY + RULING_IDS))
        first = [place for place in places if place in ruled][:_RULING_SPACES]
        return [scope(place, "global" if place == SYSTEM else "project", rulings=True) for place in first]

    async def precedents(
        self, caller: Caller, space: str, question: str, scopes: Sequence[str] | None = None
    ) -> list[Recalled]:
        """Rulings on similar questions. Words are enough for that, and never make a person wait."""
        scopes = await self.ruling_scopes([space]) if scopes is None else scopes
        if not scopes:
            return []
        asked = set(search_terms(question))
        found = await self.search(caller, space, scopes, question, 50, None)

        def likeness(ruling: Recalled) -> float:
            ruled_on = set(search_terms(ruling.text.partition(RULED)[0]))
            return 2 * len(asked & ruled_on) / max(1, len(asked) + len(ruled_on))

        ranked = sorted(found.results, key=lambda ruling: (likeness(ruling), ruling.time), reverse=True)
        return [ruling for ruling in ranked[:_PRECEDENTS] if likeness(ruling) >= _SIMILAR_FROM]
