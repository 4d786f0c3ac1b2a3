"""The memory index on FTS5 and sqlite-vec, in a file of its own so that it never holds up the board."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import apsw
import sqlite_vec

from blackboard.store.base import Parameters, Record, StoreUnavailable
from blackboard.store.memory import SHARED_SCHEMA, Indexed, Session, marks
from blackboard.store.memory_signs import SignedIndex, Vector

log = logging.getLogger(__name__)

T = TypeVar("T")

INDEX_FILE = "memory-index.sqlite"
_LAYOUT = 2
_SCHEMA = (
    SHARED_SCHEMA.format(integer="INTEGER", blob="BLOB", keyed="WITHOUT ROWID")
    + """
INSERT INTO memory_state VALUES (0, '', '');
CREATE VIRTUAL TABLE memory_words USING fts5(terms, content='', contentless_delete=1, tokenize=ascii);
CREATE TABLE memory_vectors (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
"""
)


class _Connection:
    """A connection and the thread that uses it."""

    def __init__(self, path: Path) -> None:
        self._thread = ThreadPoolExecutor(1, "memory-index")
        self.sqlite = apsw.Connection(str(path))
        self.sqlite.set_busy_timeout(5000)
        self.sqlite.enable_load_extension(True)
        self.sqlite.load_extension(sqlite_vec.loadable_path())
        self.sqlite.enable_load_extension(False)
        self.sqlite.pragma("page_size", 8192)
        self.sqlite.pragma("journal_mode", "wal")
        # A commit lost to a power cut is made again from the log.
        self.sqlite.pragma("synchronous", "normal")
        self.sqlite.pragma("secure_delete", True)
        self.sqlite.pragma("cache_size", -32_000)

    async def _run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except apsw.Error as error:
            raise StoreUnavailable(f"{INDEX_FILE}: {error}") from error

    async def fetch(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        return await self._run(lambda: self.sqlite.execute(sql, parameters).fetchall())

    async def execute_each(self, sql: str, parameters: Collection[Parameters]) -> None:
        if parameters:
            await self._run(lambda: self.sqlite.executemany(sql, parameters).fetchall())

    async def abandon(self) -> None:
        await self._run(lambda: self.sqlite.in_transaction and self.sqlite.execute("ROLLBACK"))

    async def close(self) -> None:
        await self._run(self.sqlite.close)
        self._thread.shutdown()


class SqliteMemoryIndex(SignedIndex):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        path = folder / INDEX_FILE
        try:
            self._writer = _open(path)
        except apsw.Error as error:
            log.warning("Rebuilding %s from the board: %s", path, error)
            for file in folder.glob(f"{INDEX_FILE}*"):
                file.unlink()
            self._writer = _open(path)
        self._turn = asyncio.Lock()
        # One search looks up words and vectors side by side.
        self._words, self._vectors = _Connection(path), _Connection(path)

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[Session]:
        async with self._turn:
            try:
                await self._writer.fetch("BEGIN IMMEDIATE")
                yield self._writer
                await self._writer.fetch("COMMIT")
            finally:
                await self._writer.abandon()

    async def fetch(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        return await self._words.fetch(sql, parameters)

    async def holding_any(self, rarity: Mapping[str, float], limit: int) -> list[int]:
        return await self._matching(" OR ".join(f'"{term}"' for term in rarity), "rank", limit)

    async def holding_all(self, terms: Sequence[str], limit: int) -> list[int]:
        return await self._matching(" AND ".join(f'"{term}"' for term in terms), "rowid DESC", limit)

    async def _matching(self, expression: str, order: str, limit: int) -> list[int]:
        query = f"SELECT rowid FROM memory_words WHERE memory_words MATCH ? ORDER BY {order} LIMIT ?"
        return [id for (id,) in await self.fetch(query, (expression, limit))]

    async def _compare(self, ids: Sequence[int], vector: Vector, limit: int) -> list[tuple[int, float]]:
        found = await self._vectors.fetch(
            "SELECT id, 1 - vec_distance_cosine(vector, ?) AS cosine FROM memory_vectors "
            f"WHERE id IN ({marks(ids)}) ORDER BY cosine DESC LIMIT ?",
            (vector.tobytes(), *ids, limit),
        )
        return [(id, cosine or 0) for id, cosine in found]

    async def scrub(self) -> None:
        async with self._turn:
            await self._writer.fetch("INSERT INTO memory_words (memory_words) VALUES ('optimize')")
            await self._writer.fetch("PRAGMA wal_checkpoint(TRUNCATE)")

    async def close(self) -> None:
        for connection in (self._words, self._vectors, self._writer):
            await connection.close()

    async def _add_words(self, session: Session, items: Sequence[Indexed]) -> None:
        rows = [(item.id, " ".join(item.scoped_terms())) for item in items]
        await session.execute_each("INSERT INTO memory_words (rowid, terms) VALUES (?, ?)", rows)

    async def _store_vectors(self, session: Session, vectors: Sequence[tuple[int, Vector]]) -> None:
        rows = [(id, vector.tobytes()) for id, vector in vectors]
        await session.execute_each("INSERT INTO memory_vectors VALUES (?, ?)", rows)

    async def _drop_words(self, session: Session, items: Sequence[Indexed]) -> None:
        await session.execute_each("DELETE FROM memory_words WHERE rowid = ?", [(item.id,) for item in items])


def _open(path: Path) -> _Connection:
    path.touch(mode=0o600)
    connection = _Connection(path)
    with connection.sqlite as sqlite:
        if sqlite.pragma("user_version") == 0:
            sqlite.execute(_SCHEMA)
            sqlite.pragma("user_version", _LAYOUT)
    if sqlite.pragma("user_version") != _LAYOUT:
        sqlite.close()
        raise apsw.Error("another release wrote it")
    return connection
