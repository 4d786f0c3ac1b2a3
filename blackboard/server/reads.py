"""Recording an agent's first read of each version.

What an agent has read is a set of revisions, kept as bits in rows. A node remembers the bits that it has
seen set, so a repeated read costs one look-up. New ones are gathered for a moment and then written together,
one record for each call: a reader never waits for the disk, and a list is one record however long it is.
"""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from blackboard.board import Board, Event, Origin, Reference, Transaction
from blackboard.board.history.audit import VersionsRead
from blackboard.errors import Problem
from blackboard.store.audit import READ

_BLOCK = 1024
"""Revisions to a row."""
_GATHER_SECONDS = 0.1
_VERSIONS_TO_A_WRITE = 500
_MOST_WAITING = 50_000
_MOST_REMEMBERED = 50_000


class _Read(NamedTuple):
    revision: int
    space: str
    audience: str | None
    version: Reference


_Call = tuple[Origin, list[_Read]]


def _row(origin: Origin, revision: int) -> str:
    return f"read/{origin.caller.principal}/{origin.caller.actor}/{revision // _BLOCK:x}"


async def _record(calls: Sequence[_Call], tx: Transaction) -> None:
    bits: dict[str, int] = {}
    for origin, reads in calls:
        first: dict[tuple[str, str | None], list[Reference]] = defaultdict(list)
        for read in reads:
            key, bit = _row(origin, read.revision), 1 << read.revision % _BLOCK
            if key not in bits:
                row = await tx.row(key)
                bits[key] = int(row.value, 16) if row else 0
            if not bits[key] & bit:
                bits[key] |= bit
                first[read.space, read.audience].append(read.version)
        with tx.acting_as(origin):
            for (space, audience), versions in first.items():
                shared = os.path.commonprefix([each.key for each in versions])  # noqa: RUF071
                readers = None if audience is None else audience.split()
                tx.note(space, shared, VersionsRead(versions), type=READ, audience=readers)
    for key, value in bits.items():
        tx.set_row(key, b"%x" % value)


class Reads:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._seen: dict[tuple[str, str, int], int] = {}
        self._waiting: list[_Call] = []
        self._count = 0
        self._news = asyncio.Event()
        self._writing = asyncio.Lock()

    @property
    def backed_up(self) -> bool:
        """Readers then wait for a flush, so that none outruns the record."""
        return self._count > _MOST_WAITING

    def notice(self, origin: Origin, events: Iterable[Event]) -> None:
        caller, seen, new = origin.caller, self._seen, []
        for event in events:
            block, bit = divmod(event.revision, _BLOCK)
            name = caller.principal, caller.actor, block
            bits = seen.get(name, 0)
            if not bits >> bit & 1:
                seen[name] = bits | 1 << bit
                new.append(
                    _Read(event.revision, event.space, event.audience, Reference(event.key, event.version))
                )
        if new:
            size = _VERSIONS_TO_A_WRITE
            self._waiting += [(origin, new[start : start + size]) for start in range(0, len(new), size)]
            self._count += len(new)
            self._news.set()
            if len(seen) > _MOST_REMEMBERED:
                seen.clear()

    async def flush(self) -> None:
        """Write all that was noticed before now. What fails to be written stays for the next try."""
        async with self._writing:
            left = len(self._waiting)
            while left:
                calls = count = 0
                while calls < left and count < _VERSIONS_TO_A_WRITE:
                    count += len(self._waiting[calls][1])
                    calls += 1
                some = self._waiting[:calls]
                rows = {_row(origin, read.revision) for origin, reads in some for read in reads}
                await self._board.write(Origin.of_server("reads"), partial(_record, some), rows=rows)
                del self._waiting[:calls]
                self._count -= count
                left -= calls

    async def run(self) -> None:
        while await self._news.wait():
            await asyncio.sleep(_GATHER_SECONDS)
            with suppress(Problem):
                await self.flush()
            if not self._waiting:
                self._news.clear()
