"""Ranking the items of given scopes. Nothing outside them is read, so it can neither leak nor crowd out."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

from blackboard.memory.indexing import search_terms
from blackboard.store.memory import EXACT_UP_TO, Indexed, MemoryIndex
from blackboard.text import fuse
from blackboard.text.ranking import rank_by_terms, rarity

if TYPE_CHECKING:
    from blackboard.store.memory import Vector

Ranking = list[tuple[int, float]]

_QUERY_TERMS, _SCOPED_TERMS = 200, 500
_SCORED_BY_DATABASE = 2500
"""How many matches of the rarest terms the database ranks. Commoner terms count only in the final ranking."""
_CANDIDATES = 50
_GOOD_MATCH = 0.75
"""Of the best cosine, or of the query's terms."""
_UNRELATED_BELOW = 0.25
"""Every query has a nearest item. Under this cosine it is not worth showing."""


async def rank(
    index: MemoryIndex, sizes: Mapping[str, int], query: str, vector: Vector | None, limit: int
) -> list[tuple[Indexed, float]]:
    """``sizes`` says how many items each scope has."""
    depth = max(limit, _CANDIDATES)
    (words, covering), meaning = await asyncio.gather(
        by_words(index, sizes, query, depth), by_meaning(index, sizes, vector, depth)
    )
    # Ranks alone would put a poor match of both kinds above a good match of one, so good ones count twice.
    close = [pair for pair in meaning if pair[1] >= _GOOD_MATCH * meaning[0][1]]
    best = fuse(words, covering, meaning, close)[:limit]
    found = {item.id: item for item in await index.items([id for id, _ in best])}
    return [(found[id], score) for id, score in best if id in found]


async def by_meaning(
    index: MemoryIndex, sizes: Mapping[str, int], vector: Vector | None, limit: int
) -> Ranking:
    if vector is None:
        return []
    near: Ranking = []
    for scope, size in sizes.items():
        near += await index.nearest(scope, vector, limit, exact=size <= EXACT_UP_TO)
    return sorted((pair for pair in near if pair[1] >= _UNRELATED_BELOW), key=lambda pair: -pair[1])[:limit]


async def by_words(
    index: MemoryIndex, sizes: Mapping[str, int], query: str, limit: int
) -> tuple[Ranking, Ranking]:
    """The best matches, and those of them that hold most of the query."""
    wanted = list(dict.fromkeys(search_terms(query)))[:_QUERY_TERMS]
    holders = await index.holders([scope + term for scope in sizes for term in wanted])
    overall = Counter({term: sum(holders.get(scope + term, 0) for scope in sizes) for term in wanted})
    rarities = {term: rarity(count, sum(sizes.values())) for term, count in overall.items() if count}
    rare: dict[str, float] = {}
    ids: set[int] = set()
    for scope in sizes:
        held = sorted((holders[scope + term], term) for term in rarities if scope + term in holders)
        cheap = sum(total <= _SCORED_BY_DATABASE for total in accumulate(count for count, _ in held))
        rare |= {scope + term: rarities[term] for _, term in held[:cheap]}
        if cheap < len(held):
            ids.update(await _holding_several(index, [scope + term for _, term in held], limit))
    if rare:
        rarest = sorted(rare, key=rare.__getitem__, reverse=True)[:_SCOPED_TERMS]
        ids.update(await index.holding_any({term: rare[term] for term in rarest}, limit))
    # The newer of two equal matches comes first.
    candidates = sorted(await index.items(ids), reverse=True)
    texts = [item.terms.split() for item in candidates]
    ranking: Ranking = []
    covering: Ranking = []
    for n, score in rank_by_terms(rarities, texts)[:limit]:
        ranking.append((candidates[n].id, score))
        if len(rarities.keys() & texts[n]) >= _GOOD_MATCH * len(wanted):
            covering.append(ranking[-1])
    return ranking, covering


async def _holding_several(index: MemoryIndex, rarest_first: Sequence[str], limit: int) -> list[int]:
    """Where terms are too common to rank all their holders: the holders of all, then of ever fewer."""
    found: list[int] = []
    for count in sorted({min(len(rarest_first), most) for most in (_QUERY_TERMS, 3, 2, 1)}, reverse=True):
        together = await index.holding_all(rarest_first[:count], limit)
        found += together
        if len(together) == limit:
            break
    return found
