"""The memory index on FTS5 and sqlite-vec, in a file of its own so that it never holds up the board."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import apsw
import numpy as np
import sqlite_vec

from blackboard.store.base import Parameters, Record, StoreUnavailable
from blackboard.store.memory import SHARED_SCHEMA, SHORTLIST, Indexed, MemoryIndex, Session

if TYPE_CHECKING:
    from blackboard.store.memory import Vector

log = logging.getLogger(__name__)

T = TypeVar("T")

INDEX_FILE = "memory-index.sqlite"
_LAYOUT = 1
_SCHEMA = (
    SHARED_SCHEMA.format(integer="INTEGER", keyed="WITHOUT ROWID")
    + """
INSERT INTO memory_state VALUES (0, '', '');
CREATE VIRTUAL TABLE memory_words USING fts5(terms, content='', contentless_delete=1, tokenize=ascii);
CREATE TABLE memory_vectors (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE memory_signs (scope TEXT, id INTEGER, signs BLOB, PRIMARY KEY (scope, id)) WITHOUT ROWID;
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


class SqliteMemoryIndex(MemoryIndex):
    def __init__(self, folder: Path) -> None:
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

    async def nearest(
        self, scope: str, vector: "Vector", limit: int, *, exact: bool
    ) -> list[tuple[int, float]]:
        among: Parameters = (scope,)
        shortlist = "SELECT id FROM memory_items WHERE scope = ?"
        if not exact:
            among = (scope, _signs(vector), SHORTLIST)
            # For a list this long, a plain table is scanned about twice as fast as a vec0 one.
            shortlist = (
                "SELECT id FROM memory_signs WHERE scope = ? "
                "ORDER BY vec_distance_hamming(vec_bit(signs), vec_bit(?)) LIMIT ?"
            )
        found = await self._vectors.fetch(
            "SELECT id, 1 - vec_distance_cosine(vector, ?) AS cosine FROM memory_vectors "
            f"WHERE id IN ({shortlist}) ORDER BY cosine DESC LIMIT ?",
            (vector.tobytes(), *among, limit),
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

    async def _add_vectors(self, session: Session, rows: Sequence[tuple[int, str, "Vector"]]) -> None:
        whole = [(id, vector.tobytes()) for id, _, vector in rows]
        await session.execute_each("INSERT INTO memory_vectors VALUES (?, ?)", whole)
        signs = [(scope, id, _signs(vector)) for id, scope, vector in rows]
        await session.execute_each("INSERT INTO memory_signs VALUES (?, ?, ?)", signs)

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


def _signs(vector: "Vector") -> bytes:
    """Padded to whole machine words, which sqlite-vec compares fastest."""
    packed = np.packbits(vector > 0).tobytes()
    return packed + bytes(-len(packed) % 8)
