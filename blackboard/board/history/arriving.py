"""A restore's files: those stored ahead of its commit, and those it loses. Alarms sweep up what it leaves."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from types import TracebackType

from blackboard.board.content.files import OBJECTS, SWEEPING, UNFINISHED, UNFINISHED_SECONDS
from blackboard.board.history.archive import Chunk, OpenObjects, Parts, Rows
from blackboard.errors import Problem
from blackboard.store import KeyRange, Queries, Row, Store

_LOOK_SECONDS = 0.2


def overtaken() -> Problem:
    return Problem(
        409,
        "restore_overtaken",
        "Another restore came between, or the files took over a day. This one changed nothing.",
    )


class ArrivingFiles:
    """A retry uses the same names. So each attempt signs its alarms, and touches only those."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._signature = secrets.token_hex(16).encode()
        self._claimed: set[str] = set()
        self.names: set[str] = set()

    async def __aenter__(self) -> "ArrivingFiles":
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error and self._claimed:
            with suppress(Problem):  # The store is away. The alarms ring in a day all the same.
                async with self._store.lock() as lock:
                    # A restore that overtook this one may have dropped an alarm before its file came.
                    rows = await _unfinished(lock)
                    own = self._claimed - {row.key for row in rows if row.value != self._signature}
                    await lock.commit([], {key: Row(key, self._signature, due=time.time()) for key in own})

    async def store(self, parts: Parts, open_objects: OpenObjects) -> None:
        async def rest(chunk: object) -> AsyncIterator[bytes]:
            while isinstance(chunk, Chunk) and chunk.data:
                yield chunk.data
                chunk = await anext(parts)

        async for part in parts:
            if isinstance(part, Rows):
                names = [row.key.removeprefix(OBJECTS) for row in part.rows if row.key.startswith(OBJECTS)]
                while names and not await self._claim([UNFINISHED + name for name in names]):
                    await asyncio.sleep(_LOOK_SECONDS)
            elif isinstance(part, Chunk):
                self.names.add(part.name)
                await (await open_objects()).put(part.name, rest(part))

    async def _claim(self, keys: list[str]) -> bool:
        """Not while an earlier attempt's copy is being deleted, which could take the new one with it."""
        async with self._store.lock() as lock:
            now = time.time()
            if any(row.value == SWEEPING and (row.due or 0) > now for row in await lock.rows(keys)):
                return False
            self._claimed.update(keys)
            due = now + UNFINISHED_SECONDS
            await lock.commit([], {key: Row(key, self._signature, due=due) for key in keys})
            return True

    async def settle(self, lock: Queries) -> set[str]:
        """Check that none has been swept, and name the unfinished objects of others."""
        rows = await _unfinished(lock)
        if self._claimed - {row.key for row in rows if row.value == self._signature}:
            raise overtaken()
        return {row.key.removeprefix(UNFINISHED) for row in rows if row.key not in self._claimed}


async def delete_lost(store: Store, open_objects: OpenObjects, names: Collection[str]) -> None:
    """Their alarms say that they are being swept, so the next restore stores none of them until this ends."""
    with suppress(Problem):  # The restore is done all the same, and the alarms ring soon.
        for name in names:
            await (await open_objects()).delete(name)
        async with store.lock() as lock:
            rows = await lock.rows([UNFINISHED + name for name in names])
            swept = [Row(row.key, b"", due=time.time()) for row in rows if row.value == SWEEPING]
            await lock.commit([], {row.key: row for row in swept})


async def _unfinished(source: Queries) -> list[Row]:
    return list(await source.scan_rows(KeyRange.under(UNFINISHED), 2**31))
