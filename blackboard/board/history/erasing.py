"""Erasing a secret from every value, row and file.

Each changed event gets a new salt and keeps its old digest, so the chain holds and the digest can no longer
be tried against guesses. A record in the same commit says what the event's digest is now.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence, Set
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from blackboard.board import chain
from blackboard.board.board import Board
from blackboard.board.callers import Origin
from blackboard.board.content.files import OBJECTS, stored_objects
from blackboard.board.history.redacting import Redactor
from blackboard.board.history.verifying import ERASED, Erased
from blackboard.board.transaction import Transaction
from blackboard.board.tuplespace.tuple_index import TUPLES
from blackboard.board.tuplespace.tuples import RESULTS
from blackboard.store import Event, Row
from blackboard.store.audit import overwrite, rows_with_values
from blackboard.store.objects import Objects

UNSETTLED = "erasing/"
"""Rows: the revisions whose change has not yet reached what other features derive from them."""

_STRIDE = 500
_PAGE_BYTES = 1024 * 1024


class Place(Struct):
    space: str
    key: str
    version: int
    revision: int


def _place(event: Event) -> Place:
    return Place(event.space, event.key, event.version, event.revision)


class Erasure(Struct):
    dry_run: bool
    values: list[Place] = []
    """Where the secret is, or would be, replaced."""
    files: list[Place] = []
    """Deleted whole."""
    remains: list[int] = []
    """Revisions that have it in a key or a name. The chain covers those as they are, so they stay."""


class Eraser:
    def __init__(
        self,
        board: Board,
        origin: Origin,
        secret: str,
        ids: Set[str],
        dry_run: bool,
        rewritten: Callable[[Transaction, Sequence[Event]], Awaitable[None]],
    ) -> None:
        self.erasure = Erasure(dry_run)
        self.redactor = Redactor(secret, ids)
        self._board = board
        self._origin = origin
        self._secret = secret
        self._rewritten = rewritten

    def _holders(self, events: Sequence[Event]) -> list[Event]:
        """Those that have the secret in their value, as they would be without it."""
        changed = []
        for event in events:
            if event.value is not None and event.type != ERASED:
                own = event.key.startswith("_") and not event.key.startswith((TUPLES, RESULTS))
                left = self.redactor.json(event.value, by_server=own or not event.version)
                if left != event.value:
                    changed.append(replace(event, value=left, salt=os.urandom(chain.SALT_BYTES)))
        return changed

    def _named_in(self, event: Event) -> bool:
        names = event.space, event.key, event.actor, event.principal, event.model or "", event.trace_id
        return self._secret in "\0".join(names) or self._secret.encode() in (event.details or b"")

    async def from_log(self) -> None:
        """This reads on to the log's end, so it also meets the copies that others make meanwhile."""
        after, more = 0, True
        while more:
            events, more = await self._board.store.log(after, _STRIDE, _PAGE_BYTES)
            after = events[-1].revision if events else after
            self.erasure.remains += [e.revision for e in events if e.type != ERASED and self._named_in(e)]
            changed = await asyncio.to_thread(self._holders, events)
            self.erasure.values += map(_place, changed)
            if changed and not self.erasure.dry_run:
                await self._board.write(self._origin, partial(self._rewrite, events, changed))
                more = True

    async def _rewrite(self, seen: Sequence[Event], changed: list[Event], tx: Transaction) -> None:
        stored = await tx.lock.at_revisions([event.revision for event in changed])
        salts = {event.revision: event.salt for event in seen}
        if any(event.salt != salts[event.revision] for event in stored):
            changed = self._holders(stored)  # Another erasure came between, and must not be undone.
        for event in changed:
            record = Erased(event.revision, chain.digest(event.salt, event.value).hex())
            audience = None if event.audience is None else event.audience.split()
            tx.note(event.space, event.key, record, type=ERASED, audience=audience)
            tx.set_row(f"{UNSETTLED}{event.revision}")
        await self._rewritten(tx, changed)
        # Last, because a write that fails takes back only what it has staged.
        await overwrite(tx.lock, changed)

    def _row_holders(self, rows: Sequence[Row]) -> list[str]:
        return [row.key for row in rows if self.redactor.json(row.value, by_server=True) != row.value]

    async def from_rows(self) -> None:
        async def rewrite(keys: list[str], tx: Transaction) -> None:
            for key in keys:
                if row := await tx.row(key):
                    left = self.redactor.json(row.value, by_server=True)
                    tx.set_row(key, left, expires=row.expires, due=row.due)
                else:
                    tx.drop_row(key)

        async for rows in rows_with_values(self._board.store, _PAGE_BYTES):
            if keys := await asyncio.to_thread(self._row_holders, rows):
                await self._board.write(self._origin, partial(rewrite, keys), rows=keys)

    async def from_files(self, open_objects: Callable[[], Awaitable[Objects]]) -> None:
        async def drop(name: str, event: Event, tx: Transaction) -> None:
            tx.drop_row(OBJECTS + name)
            tx.note(event.space, event.key, {"version": event.version}, type="file.erased")

        async for name, stored in stored_objects(self._board.store):
            objects = await open_objects()
            if await self._is_in_file(objects, name):
                (event,) = await self._board.store.at_revisions([stored.revision])
                self.erasure.files.append(_place(event))
                if not self.erasure.dry_run:
                    await objects.delete(name)
                    await self._board.write(self._origin, partial(drop, name, event))

    async def _is_in_file(self, objects: Objects, name: str) -> bool:
        patterns, tail = self.redactor.patterns, b""
        with suppress(FileNotFoundError):
            async for chunk in await objects.open(name):
                tail += chunk
                if any(pattern in tail for pattern in patterns):
                    return True
                tail = tail[-max(map(len, patterns)) :]
        return False
