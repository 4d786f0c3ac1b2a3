"""Recording an agent's first read of each version.

What an agent has read is a set of revisions, kept as bits in rows. A node remembers the bits that it has
seen set, so a repeated read costs one look-up. New ones are gathered for a moment and then written together,
one record for each call: a reader never waits for the disk, and a list is one record however long it is.
"""

import asyncio
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from blackboard.board import Board, Event, Origin, Reference, Transaction
from blackboard.board.history.audit import VersionsRead
from blackboard.errors import to_be_retried
from blackboard.store.audit import READ
from blackboard.tasks.records import Holder

log = logging.getLogger(__name__)

_BLOCK = 1024
"""Revisions to a row."""
_GATHER_SECONDS = 0.1
_VERSIONS_TO_A_WRITE = 500
_FEW_VERSIONS = 6
_PARTS = 10
_MOST_WAITING = 50_000
_MOST_BLOCKS = 10_000


class _Read(NamedTuple):
    revision: int
    space: str
    audience: str | None
    version: Reference


_Call = tuple[Origin, list[_Read]]


def _row_of(person: str, agent: str, revision: int) -> str:
    return f"read/{person}/{agent}/{revision // _BLOCK:x}"


def _row(origin: Origin, revision: int) -> str:
    return _row_of(origin.caller.principal, origin.caller.actor, revision)


async def were_read(board: Board, agent: Holder, revisions: Iterable[int]) -> list[int]:
    """Those that the agent is recorded to have read, on any node."""
    keys = {revision: _row_of(agent.person, agent.agent, revision) for revision in revisions}
    bits = {key: int(row.value, 16) for key, row in (await board.rows_at(set(keys.values()))).items()}
    return [revision for revision, key in keys.items() if bits.get(key, 0) >> revision % _BLOCK & 1]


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
        self._seen: defaultdict[tuple[str, str], defaultdict[int, bytearray]] = defaultdict(
            partial(defaultdict, self._new_block)
        )
        """By reader and block, a byte for each revision."""
        self._blocks = 0
        self._waiting: list[_Call] = []
        self._count = 0
        self._news = asyncio.Event()
        self._writing = asyncio.Lock()

    @property
    def backed_up(self) -> bool:
        """Readers then wait for a flush, so that none outruns the record."""
        return self._count > _MOST_WAITING

    def notice(self, origin: Origin, events: Iterable[Event]) -> None:
        seen = self._seen[origin.caller.principal, origin.caller.actor]
        if unseen := [e for e in events if not seen[e.revision // _BLOCK][e.revision % _BLOCK]]:
            for event in unseen:
                seen[event.revision // _BLOCK][event.revision % _BLOCK] = 1
            new = [_Read(e.revision, e.space, e.audience, Reference(e.key, e.version)) for e in unseen]
            size = _VERSIONS_TO_A_WRITE
            self._waiting += [(origin, new[start : start + size]) for start in range(0, len(new), size)]
            self._count += len(new)
            self._news.set()
            if self._blocks > _MOST_BLOCKS:
                self._seen.clear()
                self._blocks = 0

    def _new_block(self) -> bytearray:
        self._blocks += 1
        return bytearray(_BLOCK)

    async def flush(self, at_a_time: int = _VERSIONS_TO_A_WRITE) -> None:
        """Write all that was noticed before now. What fails to be written stays for the next try."""
        async with self._writing:
            left = len(self._waiting)
            while left:
                calls = count = 0
                while calls < left and count < at_a_time:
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
            with to_be_retried(log, "Recording what agents have read"):
                # Nobody waits for this, so it goes in small parts, which hold up no other write for long.
                await self.flush(min(max(self._count // _PARTS, _FEW_VERSIONS), _VERSIONS_TO_A_WRITE))
            if not self._waiting:
                self._news.clear()
