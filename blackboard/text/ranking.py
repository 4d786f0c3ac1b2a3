"""Ranking texts by words, headings and meaning, and grouping those that say the same."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from blackboard.text.document import Passage
from blackboard.text.words import terms

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Key = TypeVar("Key", bound=Hashable)
Ranking = list[tuple[int, float]]
"""Pairs of a position among the ranked texts and its score, best first."""

# The customary constants of BM25 and of reciprocal rank fusion.
_SATURATION, _LENGTH_PENALTY, _FUSION_DAMPING = 1.2, 0.75, 60


def _best_first(scores: dict[Key, float]) -> list[tuple[Key, float]]:
    return sorted(scores.items(), key=lambda scored: -scored[1])


def rarity(holders: int, total: int) -> float:
    return math.log(1 + (total - holders + 0.5) / (holders + 0.5))


def _prominence(count: int, relative_length: float) -> float:
    length = 1 - _LENGTH_PENALTY + _LENGTH_PENALTY * relative_length
    return count * (_SATURATION + 1) / (count + _SATURATION * length)


def rank_by_terms(rarities: Mapping[str, float], texts: Sequence[Sequence[str]]) -> Ranking:
    """BM25 over a few texts, already split into terms, out of a collection too large to hold in memory."""
    mean_length = sum(map(len, texts)) / max(1, len(texts))
    scores: dict[int, float] = defaultdict(float)
    for position, held in enumerate(texts):
        for term in rarities.keys() & held:
            scores[position] += rarities[term] * _prominence(held.count(term), len(held) / mean_length)
    return _best_first(scores)


class WordIndex:
    """BM25 over a fixed list of texts."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)
        self._lengths: list[int] = []
        for position, text in enumerate(texts):
            held = terms(text)
            self._lengths.append(len(held))
            for term, count in Counter(held).items():
                self._counts[term][position] = count
        self._mean_length = sum(self._lengths) / max(1, len(self._lengths))

    def rank(self, query: str) -> Ranking:
        """The texts that share a term with ``query``."""
        scores: dict[int, float] = defaultdict(float)
        for term in dict.fromkeys(terms(query)):
            holders = self._counts.get(term, {})
            weight = rarity(len(holders), len(self._lengths))
            for position, count in holders.items():
                scores[position] += weight * _prominence(count, self._lengths[position] / self._mean_length)
        return _best_first(scores)


def rank_by_headings(query: str, passages: Sequence[Passage]) -> Ranking:
    """The passages under a heading that shares a term with ``query``, whatever they say themselves."""
    titles = list(dict.fromkeys(title for passage in passages for title in passage.headings))
    matching = {titles[position]: score for position, score in WordIndex(titles).rank(query)}
    scores = (max((matching.get(title, 0) for title in each.headings), default=0) for each in passages)
    return _best_first({position: score for position, score in enumerate(scores) if score})


def rank_by_meaning(query: "ArrayLike", vectors: "ArrayLike") -> Ranking:
    """Every row of ``vectors``, by its cosine with the vector ``query``."""
    import numpy as np  # Most callers rank by words alone, and should not wait for this import.

    rows, wanted = np.asarray(vectors, dtype=np.float32), np.asarray(query, dtype=np.float32)
    if not len(rows):
        return []
    cosines = rows @ wanted / np.maximum(np.linalg.norm(rows, axis=1) * np.linalg.norm(wanted), 1e-12)
    return _best_first(dict(enumerate(cosines.tolist())))


def fuse(*rankings: Sequence[tuple[Key, float]]) -> list[tuple[Key, float]]:
    """One ranking from several, by rank alone, since their scores have different scales."""
    scores: dict[Key, float] = defaultdict(float)
    for ranking in rankings:
        for rank, (key, _) in enumerate(ranking, 1):
            scores[key] += 1 / (_FUSION_DAMPING + rank)
    return _best_first(scores)


def near_duplicates(texts: Sequence[str], threshold: float = 0.6) -> list[list[int]]:
    """Group the positions of texts that share at least ``threshold`` of their terms (Jaccard).

    Every text is in one group, in order. A text is compared with each group's first member only, so
    a chain of small differences does not join texts that have nothing in common.
    """
    groups: list[list[int]] = []
    sizes: list[int] = []
    holders: dict[str, list[int]] = defaultdict(list)
    for position, text in enumerate(texts):
        held = sorted(set(terms(text))) or [text.strip()]
        shared = Counter(group for term in held for group in holders[term])
        likeness = {group: count / (len(held) + sizes[group] - count) for group, count in shared.items()}
        closest = max(likeness, key=likeness.__getitem__, default=None)
        if closest is not None and likeness[closest] >= threshold:
            groups[closest].append(position)
            continue
        for term in held:
            holders[term].append(len(groups))
        groups.append([position])
        sizes.append(len(held))
    return groups
