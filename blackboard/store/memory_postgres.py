"""The memory index on PostgreSQL: a GIN index for words and pgvector for meaning, shared by all nodes."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from hashlib import blake2b
from typing import Self

from blackboard.errors import Problem
from blackboard.store.base import Parameters, Record, StoreUnavailable
from blackboard.store.connections import Connection, Pool
from blackboard.store.memory import SHARED_SCHEMA, Indexed, Session
from blackboard.store.memory_signs import SignedIndex, Vector
from blackboard.store.postgres_queries import Link

_TIMEOUT = 120
_READERS = 4
_VACUUM_AFTER = 2000
_SCHEMA = (
    SHARED_SCHEMA.format(integer="BIGINT", blob="BYTEA", keyed="").replace(" TEXT", ' TEXT COLLATE "C"')
    + """
INSERT INTO memory_state VALUES (0, '', '');
CREATE TABLE memory_words (id bigint PRIMARY KEY, terms bigint[] NOT NULL);
CREATE INDEX memory_words_by_term ON memory_words USING gin (terms) WITH (gin_pending_list_limit = 256);
CREATE TABLE memory_vectors (id bigint PRIMARY KEY, vector vector NOT NULL);
"""
)
# Statistics lag behind a bulk load, and until they catch up the planner would read whole tables.
_PLANNING = """
SET plan_cache_mode = force_custom_plan; SET enable_seqscan = off; SET max_parallel_workers_per_gather = 0;
"""


def _digests(terms: Iterable[str]) -> list[int]:
    """Ranking visits the row of every match, and with these in place of text the rows are a third as wide."""
    return [int.from_bytes(blake2b(term.encode(), digest_size=8).digest(), signed=True) for term in terms]


async def _create(connection: Connection) -> None:
    await connection.execute("BEGIN; SELECT pg_advisory_xact_lock(hashtext('blackboard memory'))")
    tables = "SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'memory_state'"
    if not await connection.fetch(tables):
        await connection.execute("CREATE EXTENSION IF NOT EXISTS vector;" + _SCHEMA)
    await connection.execute("COMMIT")


class PostgresMemoryIndex(SignedIndex):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._settled = 0
        self._writer, self._readers = (
            Pool(url, 1, _TIMEOUT, _PLANNING),
            Pool(url, _READERS, _TIMEOUT, _PLANNING),
        )

    @classmethod
    async def open(cls, url: str) -> Self:
        index = cls(url)
        try:
            await index._writer.run(_create, _TIMEOUT)
        except StoreUnavailable as error:
            if "vector" not in error.cause:
                raise
            raise Problem(
                501,
                "no_pgvector",
                f"Searching memory needs pgvector 0.7 or later ({error.cause}). "
                "Install it, and run CREATE EXTENSION vector in this database as a superuser.",
            ) from None
        return index

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[Session]:
        connection = await self._writer.take()
        try:
            link = Link(connection, _TIMEOUT)
            # A commit lost to a power cut is made again from the log.
            await link.execute(
                "BEGIN; SET LOCAL synchronous_commit = off; LOCK memory_state IN EXCLUSIVE MODE"
            )
            yield link
            await link.execute("COMMIT")
        except BaseException:
            connection.terminate()
            raise
        finally:
            self._writer.give_back(connection)

    async def fetch(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        return await self._readers.run(
            lambda connection: Link(connection, _TIMEOUT).fetch(sql, parameters), None
        )

    async def holding_any(self, rarity: Mapping[str, float], limit: int) -> list[int]:
        found = await self.fetch(
            "SELECT id FROM unnest(?::int8[], ?::float8[]) AS wanted (term, rarity), LATERAL ("
            "SELECT id, cardinality(terms) AS length FROM memory_words WHERE terms @> ARRAY[term] OFFSET 0"
            ") held GROUP BY id, length ORDER BY sum(rarity) DESC, length, id DESC LIMIT ?",
            (_digests(rarity), list(rarity.values()), limit),
        )
        return [id for (id,) in found]

    async def holding_all(self, terms: Sequence[str], limit: int) -> list[int]:
        # Without the fence, the planner would walk the table in order and hope to meet matches soon.
        found = await self.fetch(
            "WITH held AS MATERIALIZED (SELECT id FROM memory_words WHERE terms @> ?::int8[]) "
            "SELECT id FROM held LIMIT ?",
            (_digests(terms), limit),
        )
        return [id for (id,) in found]

    async def _compare(self, ids: Sequence[int], vector: Vector, limit: int) -> list[tuple[int, float]]:
        found = await self.fetch(
            "SELECT id, -(vector <#> ?::real[]::vector) AS cosine FROM memory_vectors "
            "WHERE id = ANY(?::int8[]) ORDER BY cosine DESC LIMIT ?",
            (vector.tolist(), ids, limit),
        )
        return [(id, cosine) for id, cosine in found]

    async def set_vectors(self, embedder: str, vectors: Mapping[int, Vector | None]) -> None:
        await super().set_vectors(embedder, vectors)
        self._settled += len(vectors)
        if self._settled >= _VACUUM_AFTER:
            # Every search looks for items without a vector, past all the dead rows of those that got one.
            self._settled = 0
            await self.fetch("VACUUM (SKIP_LOCKED, TRUNCATE false) memory_unembedded")

    async def scrub(self) -> None:
        await self.fetch("VACUUM memory_items, memory_terms, memory_words, memory_vectors, memory_signs")

    async def close(self) -> None:
        for pool in (self._writer, self._readers):
            pool.refuse("the server is stopping")

    async def _add_words(self, session: Session, items: Sequence[Indexed]) -> None:
        rows = [(item.id, _digests(set(item.scoped_terms()))) for item in items]
        await session.execute_each("INSERT INTO memory_words VALUES (?, ?)", rows)

    async def _store_vectors(self, session: Session, vectors: Sequence[tuple[int, Vector]]) -> None:
        rows = [(id, vector.tolist()) for id, vector in vectors]
        await session.execute_each("INSERT INTO memory_vectors VALUES (?, ?::real[]::vector)", rows)

    async def _drop_words(self, session: Session, items: Sequence[Indexed]) -> None:
        await session.execute_each("DELETE FROM memory_words WHERE id = ?", [(item.id,) for item in items])
