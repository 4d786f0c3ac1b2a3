"""The search index of memory: what both databases share.

The index is derived from the log and can be rebuilt from it at any time. An item's number is the revision
that wrote it, so a vector computed for an older text can never attach to a newer one. Every term is stored
with its scope in front: a search reads only the lists of the scopes it may see, and counts rarity within
them.
"""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol

from blackboard.store.base import EVENT_COLUMNS, GENESIS, Parameters, Record, Store
from blackboard.store.records import Address, Event, Head, KeyRange

if TYPE_CHECKING:
    from blackboard.store.memory_signs import Vector as Vector

EXACT_UP_TO = 2000
"""A scope with more items is first narrowed by the signs of its vectors."""

SHARED_SCHEMA = """
CREATE TABLE memory_state (revision BIGINT NOT NULL, hash TEXT NOT NULL, embedder TEXT NOT NULL);
CREATE TABLE memory_items (
    id {integer} PRIMARY KEY, scope TEXT NOT NULL, space TEXT NOT NULL, key TEXT NOT NULL, terms TEXT NOT NULL
);
CREATE UNIQUE INDEX memory_items_by_key ON memory_items (space, key);
CREATE INDEX memory_items_by_scope ON memory_items (scope, id);
CREATE TABLE memory_terms (term TEXT PRIMARY KEY, holders INTEGER NOT NULL) {keyed};
CREATE TABLE memory_unembedded (id {integer} PRIMARY KEY, scope TEXT NOT NULL);
CREATE INDEX memory_unembedded_by_scope ON memory_unembedded (scope, id);
CREATE TABLE memory_signs (scope TEXT, id BIGINT, signs {blob} NOT NULL, PRIMARY KEY (scope, id)) {keyed};
CREATE TABLE memory_blocks (scope TEXT, block BIGINT, stamp BIGINT NOT NULL, PRIMARY KEY (scope, block));
"""


class Indexed(NamedTuple):
    id: int
    scope: str
    space: str
    key: str
    terms: str
    """In order, separated by spaces."""

    def scoped_terms(self) -> list[str]:
        return [self.scope + term for term in self.terms.split()]


class Session(Protocol):
    async def fetch(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]: ...

    async def execute_each(self, sql: str, parameters: Collection[Parameters]) -> None: ...


def scope_tag(*parts: str) -> str:
    """Letters and digits of a fixed length, so that a tag and a term form one unambiguous word."""
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=8).hexdigest()


def marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


class MemoryIndex(ABC):
    @property
    def damage(self) -> str | None:
        """What a query found broken. Closing such an index deletes it, so the next one opens empty."""
        return None

    @abstractmethod
    def writing(self) -> AbstractAsyncContextManager[Session]:
        """One transaction, exclusive among all nodes, that holds up no write to the board."""

    @abstractmethod
    async def fetch(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]: ...

    @abstractmethod
    async def holding_any(self, rarity: Mapping[str, float], limit: int) -> list[int]:
        """The items that match these scoped terms best."""

    @abstractmethod
    async def holding_all(self, terms: Sequence[str], limit: int) -> list[int]:
        """Items that hold every one of these scoped terms."""

    @abstractmethod
    async def nearest(
        self, scope: str, vector: Vector, limit: int, *, exact: bool
    ) -> list[tuple[int, float]]:
        """Items of one scope and their cosines with a unit vector, best first."""

    @abstractmethod
    async def scrub(self) -> None:
        """Leave no trace in the index's files of what has been removed."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _add_words(self, session: Session, items: Sequence[Indexed]) -> None: ...

    @abstractmethod
    async def _add_vectors(self, session: Session, rows: Sequence[tuple[int, str, Vector]]) -> None: ...

    @abstractmethod
    async def _drop_words(self, session: Session, items: Sequence[Indexed]) -> None: ...

    @abstractmethod
    async def _drop_vectors(self, session: Session, items: Sequence[Indexed]) -> None: ...

    # Following the log

    async def position(self, session: Session | None = None) -> Head:
        found = await (session or self).fetch("SELECT revision, hash FROM memory_state")
        return Head(found[0][0], bytes.fromhex(found[0][1])) if found[0][0] else GENESIS

    async def apply(self, changes: Mapping[Address, Indexed | None], after: int, reached: Head) -> int:
        """Take in the changes between two revisions, unless another node has moved the index meanwhile.

        Gives the revision at which the index then stands.
        """
        async with self.writing() as session:
            if (moved := (await self.position(session)).revision) != after:
                return moved
            await self._replace(session, changes)
            await self._move(session, reached)
        return reached.revision

    async def replace(self, changes: Mapping[Address, Indexed | None]) -> None:
        async with self.writing() as session:
            await self._replace(session, changes)

    async def clear(self) -> None:
        async with self.writing() as session:
            while found := await session.fetch("SELECT space, key FROM memory_items LIMIT 1000"):
                await self._replace(session, dict.fromkeys((space, key) for space, key in found))
            await self._move(session, GENESIS)

    async def _move(self, session: Session, head: Head) -> None:
        await session.execute_each(
            "UPDATE memory_state SET revision = ?, hash = ?", [(head.revision, head.hash.hex())]
        )

    async def _replace(self, session: Session, changes: Mapping[Address, Indexed | None]) -> None:
        old: list[Indexed] = []
        for space in {space for space, _ in changes}:
            keys = [key for place, key in changes if place == space]
            query = f"SELECT * FROM memory_items WHERE space = ? AND key IN ({marks(keys)})"
            old += [Indexed(*record) for record in await session.fetch(query, (space, *keys))]
        new = [item for item in changes.values() if item]
        await self._drop_words(session, old)
        await self._drop_vectors(session, old)
        for table in ("memory_items", "memory_unembedded"):
            await session.execute_each(f"DELETE FROM {table} WHERE id = ?", [(item.id,) for item in old])
        await session.execute_each("INSERT INTO memory_items VALUES (?, ?, ?, ?, ?)", new)
        await session.execute_each("INSERT INTO memory_unembedded VALUES (?, ?)", [item[:2] for item in new])
        await self._add_words(session, new)
        holders = _holders(new)
        holders.subtract(_holders(old))
        await self._count(session, {term: change for term, change in sorted(holders.items()) if change})
        fewer = [(term,) for term, change in holders.items() if change < 0]
        await session.execute_each("DELETE FROM memory_terms WHERE term = ? AND holders = 0", fewer)

    async def _count(self, session: Session, changes: Mapping[str, int]) -> None:
        pairs = list(changes.items())
        for start in range(0, len(pairs), 500):
            some = pairs[start : start + 500]
            await session.execute_each(
                f"INSERT INTO memory_terms VALUES {', '.join(['(?, ?)'] * len(some))} "
                "ON CONFLICT (term) DO UPDATE SET holders = memory_terms.holders + excluded.holders",
                [[part for pair in some for part in pair]],
            )

    # Vectors

    async def embedder(self, session: Session | None = None) -> str:
        """The model, and the size, of every vector in the index."""
        return str((await (session or self).fetch("SELECT embedder FROM memory_state"))[0][0])

    async def use_embedder(self, embedder: str) -> None:
        async with self.writing() as session:
            if await self.embedder(session) != embedder:
                for table in ("memory_vectors", "memory_signs", "memory_blocks", "memory_unembedded"):
                    await session.fetch(f"DELETE FROM {table}")
                await session.fetch("INSERT INTO memory_unembedded SELECT id, scope FROM memory_items")
                await session.execute_each("UPDATE memory_state SET embedder = ?", [(embedder,)])

    async def unembedded(self, limit: int, scopes: Sequence[str] = ()) -> list[Indexed]:
        """The newest items that have no vector yet."""
        where = f"WHERE scope IN ({marks(scopes)})" if scopes else ""
        # No join: with statistics from a long backlog, PostgreSQL would walk every item to find none left.
        found = await self.fetch(
            f"SELECT id FROM memory_unembedded {where} ORDER BY id DESC LIMIT ?", (*scopes, limit)
        )
        return sorted(await self.items([id for (id,) in found]), reverse=True)

    async def set_vectors(self, embedder: str, vectors: Mapping[int, Vector | None]) -> None:
        """``None`` settles that an item gets no vector from this embedder."""
        async with self.writing() as session:
            if await self.embedder(session) != embedder:
                return
            waiting = await session.fetch(
                f"DELETE FROM memory_unembedded WHERE id IN ({marks(vectors)}) RETURNING id, scope",
                list(vectors),
            )
            rows = [(id, scope, vector) for id, scope in waiting if (vector := vectors[id]) is not None]
            await self._add_vectors(session, rows)

    # Searching

    async def holders(self, terms: Sequence[str]) -> dict[str, int]:
        """How many items hold each scoped term. A scope's bare tag counts all its items."""
        if not terms:
            return {}
        query = f"SELECT term, holders FROM memory_terms WHERE term IN ({marks(terms)})"
        return {term: int(holders) for term, holders in await self.fetch(query, terms)}

    async def items(self, ids: Collection[int]) -> list[Indexed]:
        if not ids:
            return []
        found = await self.fetch(f"SELECT * FROM memory_items WHERE id IN ({marks(ids)})", list(ids))
        return [Indexed(*record) for record in found]


def _holders(items: Sequence[Indexed]) -> Counter[str]:
    return Counter(term for item in items for term in {item.scope, *item.scoped_terms()})


async def changes_under(store: Store, keys: KeyRange, after: int, through: int, limit: int) -> list[Event]:
    """The log's changes to these keys in every space."""
    found = await store.scan(
        f"SELECT {EVENT_COLUMNS} FROM events e WHERE revision > ? AND revision <= ? AND version > 0 "
        "AND key >= ? AND key < ? ORDER BY revision LIMIT ?",
        (after, through, *keys, limit),
    )
    return [Event(*record) for record in found]
