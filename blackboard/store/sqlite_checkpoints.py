"""Copying SQLite's journal into the database, beside the writes.

Left to itself SQLite does this inside a commit, and every writer waits for tens of milliseconds.
"""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

import apsw

from blackboard.store.base import StoreUnavailable
from blackboard.store.sqlite_queries import select, to_its_end

log = logging.getLogger(__name__)

_EVERY_PAGES = 4000
_FEW_PAGES = 200
_CHASES = 3
_KEPT_BYTES = 256 * 1024 * 1024
"""A backup or a restore can make the journal's file far longer than writes need. It is cut back to this."""


class Checkpoints:
    def __init__(self, writing: apsw.Connection, copying: apsw.Connection, turn: asyncio.Lock) -> None:
        self._connection = copying
        self._turn = turn
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._journal_pages = 0
        self._new_pages = 0
        self._task: asyncio.Task[None] | None = None
        writing.pragma("journal_size_limit", _KEPT_BYTES)
        writing.set_wal_hook(self._written)

    def _written(self, connection: apsw.Connection, database: str, pages: int) -> int:
        self._new_pages += pages - self._journal_pages if pages > self._journal_pages else pages
        self._journal_pages = pages
        return apsw.SQLITE_OK

    def start_if_due(self) -> None:
        if self._new_pages >= _EVERY_PAGES and self._task is None:
            self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            for _ in range(_CHASES):
                await self._copy()
                if self._new_pages <= _FEW_PAGES:
                    break
            # The journal starts again only if a write finds all of it copied, so writers wait for the rest.
            async with self._turn:
                await self._copy()
        except StoreUnavailable as error:
            log.warning(
                "The journal could not be copied into the database (%s). Nothing is lost.", error.cause
            )
        finally:
            self._task = None

    async def _copy(self) -> None:
        self._new_pages = 0
        await self._checkpoint("PASSIVE")

    async def empty_journal(self) -> bool:
        """For one who has the turn to write. False if a reader still needs the journal."""
        return await self._checkpoint("TRUNCATE")

    async def _checkpoint(self, mode: str) -> bool:
        ((busy, *_),) = await to_its_end(
            self._thread.submit(select, self._connection, f"PRAGMA wal_checkpoint({mode})")
        )
        return not busy

    async def close(self) -> None:
        if self._task is not None:
            await asyncio.wait([self._task])
        self._thread.shutdown()
