"""Finding near vectors: a shortlist by their signs, which the database then compares exactly.

A node keeps the signs of each large scope that it searches, a bit for each dimension, and scans them far
quicker than a database can. They are stored in blocks of item numbers. Any change gives its block a new
random stamp, so a search learns in one small query what to read again, whichever node changed it.
"""

import asyncio
import secrets
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blackboard.store.memory import Indexed, MemoryIndex, Session

Vector = NDArray[np.float32]

SHORTLIST = 400
"""How many items the signs let through to be compared exactly."""
_BLOCK = 4096


def _signs_of(vector: Vector) -> bytes:
    """Padded to whole machine words."""
    packed = np.packbits(vector > 0).tobytes()
    return packed + bytes(-len(packed) % 8)


class _Signs(NamedTuple):
    stamps: dict[int, int]
    ids: NDArray[np.int64]
    words: NDArray[np.uint64]
    """A column for each item."""

    def closest(self, wanted: bytes) -> list[int]:
        distances = np.zeros(len(self.ids), np.uint16)
        for row, word in zip(self.words, np.frombuffer(wanted, np.uint64), strict=True):
            distances += np.bitwise_count(row ^ word)
        best = np.argpartition(distances, SHORTLIST)[:SHORTLIST] if len(self.ids) > SHORTLIST else slice(None)
        return [int(id) for id in self.ids[best]]


class SignedIndex(MemoryIndex):
    def __init__(self) -> None:
        self._signs: dict[tuple[str, int], _Signs] = {}
        """By scope and size."""
        self._reading_signs = asyncio.Lock()

    @abstractmethod
    async def _compare(self, ids: Sequence[int], vector: Vector, limit: int) -> list[tuple[int, float]]:
        """The nearest of these items and their cosines, best first."""

    @abstractmethod
    async def _store_vectors(self, session: Session, vectors: Sequence[tuple[int, Vector]]) -> None: ...

    async def nearest(
        self, scope: str, vector: Vector, limit: int, *, exact: bool
    ) -> list[tuple[int, float]]:
        if exact:
            ids = [id for (id,) in await self.fetch("SELECT id FROM memory_items WHERE scope = ?", (scope,))]
        else:
            wanted = _signs_of(vector)
            async with self._reading_signs:
                signs = await self._current_signs(scope, len(wanted))
            ids = await asyncio.to_thread(signs.closest, wanted)
        return await self._compare(ids, vector, limit)

    async def _current_signs(self, scope: str, size: int) -> _Signs:
        # The stamps are read first, so signs that change meanwhile are read again by the next search.
        found = await self.fetch("SELECT block, stamp FROM memory_blocks WHERE scope = ?", (scope,))
        stamps = {block: int(stamp) for block, stamp in found}
        none = _Signs({}, np.empty(0, np.int64), np.empty((size // 8, 0), np.uint64))
        known = self._signs.get((scope, size), none)
        if stamps == known.stamps:
            return known
        same = {block for block, _ in stamps.items() & known.stamps.items()}
        kept = np.isin(known.ids // _BLOCK, list(same))
        ids, words = [known.ids[kept]], [known.words.compress(kept, axis=1)]
        for block in stamps.keys() - same:
            rows = await self.fetch(
                "SELECT id, signs FROM memory_signs "
                "WHERE scope = ? AND id >= ? AND id < ? AND length(signs) = ?",
                (scope, block * _BLOCK, (block + 1) * _BLOCK, size),
            )
            ids.append(np.array([id for id, _ in rows], np.int64))
            words.append(
                np.frombuffer(b"".join([row[1] for row in rows]), np.uint64).reshape(-1, size // 8).T
            )
        signs = _Signs(stamps, np.concatenate(ids), np.ascontiguousarray(np.concatenate(words, axis=1)))
        self._signs[scope, size] = signs
        return signs

    async def _add_vectors(self, session: Session, rows: Sequence[tuple[int, str, Vector]]) -> None:
        await self._store_vectors(session, [(id, vector) for id, _, vector in rows])
        signs = [(scope, id, _signs_of(vector)) for id, scope, vector in rows]
        await session.execute_each("INSERT INTO memory_signs VALUES (?, ?, ?)", signs)
        await _stamp(session, (row[:2] for row in rows))

    async def _drop_vectors(self, session: Session, items: Sequence[Indexed]) -> None:
        places = [(item.id, item.scope) for item in items]
        await session.execute_each("DELETE FROM memory_vectors WHERE id = ?", [(item.id,) for item in items])
        await session.execute_each("DELETE FROM memory_signs WHERE id = ? AND scope = ?", places)
        await _stamp(session, places)


async def _stamp(session: Session, changed: Iterable[tuple[int, str]]) -> None:
    blocks = {(scope, id // _BLOCK) for id, scope in changed}
    await session.execute_each(
        "INSERT INTO memory_blocks VALUES (?, ?, ?) "
        "ON CONFLICT (scope, block) DO UPDATE SET stamp = excluded.stamp",
        [(*block, secrets.randbits(63)) for block in blocks],
    )
