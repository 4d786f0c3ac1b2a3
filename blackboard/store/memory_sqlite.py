"""The memory index on FTS5 and sqlite-vec, in a file of its own so that it never holds up the board."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Self, TypeVar

import apsw
import sqlite_vec

from blackboard.store.base import Parameters, Record, StoreUnavailable
from blackboard.store.memory import SHARED_SCHEMA, Indexed, Session, marks
from blackboard.store.memory_signs import SignedIndex, Vector

log = logging.getLogger(__name__)

T = TypeVar("T")

INDEX_FILE = "memory-index.sqlite"
_LAYOUT = 2
_BUSY_MILLISECONDS = 5000
_SCHEMA = (
    SHARED_SCHEMA.format(integer="INTEGER", blob="BLOB", keyed="WITHOUT ROWID")
    + """
INSERT INTO memory_state VALUES (0, '', '');
CREATE VIRTUAL TABLE memory_words USING fts5(terms, content='', contentless_delete=1, tokenize=ascii);
CREATE TABLE memory_vectors (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
"""
)


class _Connection:
    """A connection and its thread, on which it is opened, used and closed, in that order."""

    def __init__(self) -> None:
        self.damage: str | None = None
        self._thread = ThreadPoolExecutor(1, "memory-index")
        self._opened = ExitStack()
        self._closing: Future[None] | None = None

    async def open(self, path: Path) -> None:
        await self._run(lambda: self._connect(path))

    def _connect(self, path: Path) -> None:
        path.touch(mode=0o600)
        self.sqlite = apsw.Connection(str(path))
        self._opened.callback(self.sqlite.close)
        self.sqlite.set_busy_timeout(_BUSY_MILLISECONDS)
        self.sqlite.enable_load_extension(True)
        self.sqlite.load_extension(sqlite_vec.loadable_path())
        self.sqlite.enable_load_extension(False)
        self.sqlite.pragma("page_size", 8192)
        self.sqlite.pragma("journal_mode", "wal")
        # A commit lost to a power cut is made again from the log.
        self.sqlite.pragma("synchronous", "normal")
        self.sqlite.pragma("secure_delete", True)
        self.sqlite.pragma("cache_size", -32_000)
        with self.sqlite:
            if self.sqlite.pragma("user_version") == 0:
                self.sqlite.execute(_SCHEMA)
                self.sqlite.pragma("user_version", _LAYOUT)
        if self.sqlite.pragma("user_version") != _LAYOUT:
            raise apsw.NotADBError("another release wrote it")

    async def _run(self, work: Callable[[], T]) -> T:
        if self._closing:
            raise StoreUnavailable(f"{INDEX_FILE} has been closed")
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except (apsw.Error, OSError) as error:
            # A lock or a full disk passes, and is no reason to pay for every vector again.
            if isinstance(error, apsw.CorruptError | apsw.NotADBError):
                self.damage = str(error)
            raise StoreUnavailable(f"{INDEX_FILE}: {error}") from error

    async def fetch(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        return await self._run(lambda: self.sqlite.execute(sql, parameters).fetchall())

    async def execute_each(self, sql: str, parameters: Collection[Parameters]) -> None:
        if parameters:
            await self._run(lambda: self.sqlite.executemany(sql, parameters).fetchall())

    async def abandon(self) -> None:
        await self._run(lambda: self.sqlite.in_transaction and self.sqlite.execute("ROLLBACK"))

    async def close(self) -> None:
        if not self._closing:
            self._closing = self._thread.submit(self._opened.close)
            self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(self._closing))


class SqliteMemoryIndex(SignedIndex):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._path = folder / INDEX_FILE
        self._turn = asyncio.Lock()
        # One search looks up words and vectors side by side.
        self._connections = _Connection(), _Connection(), _Connection()
        self._writer, self._words, self._vectors = self._connections

    @classmethod
    async def open(cls, folder: Path) -> Self:
        """If this is cancelled it still waits for its threads, which the next to open the file would meet."""
        index = cls(folder)
        try:
            await index._connect()
        except StoreUnavailable:
            if not index.damage:
                raise
            index = cls(folder)
            await index._connect()
        return index

    async def _connect(self) -> None:
        try:
            for connection in self._connections:
                await connection.open(self._path)
        except BaseException:
            await self.close()
            raise

    @property
    def damage(self) -> str | None:
        return next((each.damage for each in self._connections if each.damage), None)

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
        for connection in self._connections:
            await connection.close()
        if self.damage:
            log.warning("Rebuilding %s from the board: %s", self._path, self.damage)
            for file in self._path.parent.glob(f"{INDEX_FILE}*"):
                file.unlink()

    async def _add_words(self, session: Session, items: Sequence[Indexed]) -> None:
        rows = [(item.id, " ".join(item.scoped_terms())) for item in items]
        await session.execute_each("INSERT INTO memory_words (rowid, terms) VALUES (?, ?)", rows)

    async def _store_vectors(self, session: Session, vectors: Sequence[tuple[int, Vector]]) -> None:
        rows = [(id, vector.tobytes()) for id, vector in vectors]
        await session.execute_each("INSERT INTO memory_vectors VALUES (?, ?)", rows)

    async def _drop_words(self, session: Session, items: Sequence[Indexed]) -> None:
        await session.execute_each("DELETE FROM memory_words WHERE rowid = ?", [(item.id,) for item in items])
