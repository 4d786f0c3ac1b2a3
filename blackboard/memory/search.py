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

_QUERY_TERMS = 200
_SCORED_BY_DATABASE = 2500
"""How many matches of the rarest terms the database ranks. Commoner terms count only in the final ranking."""
_CANDIDATES = 50
_UNRELATED_BELOW = 0.25
"""Every query has a nearest item. Under this cosine it is not worth showing."""


async def rank(
    index: MemoryIndex, sizes: Mapping[str, int], query: str, vector: Vector | None, limit: int
) -> list[tuple[Indexed, float]]:
    """``sizes`` says how many items each scope has."""
    depth = max(limit, _CANDIDATES)
    words, meaning = await asyncio.gather(
        by_words(index, sizes, query, depth), by_meaning(index, sizes, vector, depth)
    )
    best = fuse(words, meaning)[:limit]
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


async def by_words(index: MemoryIndex, sizes: Mapping[str, int], query: str, limit: int) -> Ranking:
    wanted = list(dict.fromkeys(search_terms(query)))[:_QUERY_TERMS]
    holders = await index.holders([scope + term for scope in sizes for term in wanted])
    overall = Counter({term: sum(holders.get(scope + term, 0) for scope in sizes) for term in wanted})
    rarities = {term: rarity(count, sum(sizes.values())) for term, count in overall.items() if count}
    ids: set[int] = set()
    for scope in sizes:
        held = sorted(
            (term for term in rarities if scope + term in holders), key=lambda t: holders[scope + t]
        )
        ids.update(await _candidates(index, scope, held, holders, rarities, limit))
    # The newer of two equal matches comes first.
    candidates = sorted(await index.items(ids), reverse=True)
    ranking = rank_by_terms(rarities, [item.terms.split() for item in candidates])
    return [(candidates[position].id, score) for position, score in ranking[:limit]]


async def _candidates(
    index: MemoryIndex,
    scope: str,
    rarest_first: Sequence[str],
    holders: Mapping[str, int],
    rarities: Mapping[str, float],
    limit: int,
) -> list[int]:
    """The best holders of the rare terms and, where others are too common to rank, holders of several."""
    scoped = [scope + term for term in rarest_first]
    rare = sum(total <= _SCORED_BY_DATABASE for total in accumulate(holders[term] for term in scoped))
    found: list[int] = []
    if rare:
        found += await index.holding_any(
            {scope + term: rarities[term] for term in rarest_first[:rare]}, limit
        )
    if rare < len(scoped):
        for count in sorted({len(scoped), min(len(scoped), 3), min(len(scoped), 2), 1}, reverse=True):
            together = await index.holding_all(scoped[:count], limit)
            found += together
            if len(together) == limit:
                break
    return found
