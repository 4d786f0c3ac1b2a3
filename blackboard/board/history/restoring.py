"""Checking a backup, and making a board hold just what the backup holds."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing
from hashlib import sha256
from time import time

import msgspec

from blackboard.board.cache import EntryCache
from blackboard.board.callers import SYSTEM, Origin
from blackboard.board.content.files import MARKER, OBJECTS, Stored, stored_objects
from blackboard.board.history.archive import Chunk, Events, OpenObjects, Parts, Rows
from blackboard.board.history.verifying import ERASED, Erased, Verification, Verifier, parse_head
from blackboard.board.transaction import Transaction
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.settings import Settings
from blackboard.store import Event, Head, Store
from blackboard.store.base import Queries

Source = Callable[[], Parts]
"""Gives the same parts each time it is called."""
Carry = Callable[[Transaction, Iterable[Event]], Awaitable[None]]
"""Redoes what must outlast a restore, given the last lost change of each of the server's own keys."""


class Contents(Verification):
    files: int


async def check(parts: Parts, heads: Iterable[Head] = ()) -> Contents:
    verifier, hash, files = Verifier(heads), sha256(), 0
    expected: dict[str, Stored] = {}
    async for part in parts:
        if isinstance(part, Events):
            verifier.feed(part.events)
        elif isinstance(part, Rows):
            for row in (row for row in part.rows if row.key.startswith(OBJECTS)):
                expected[row.key.removeprefix(OBJECTS)] = msgspec.json.decode(row.value, type=Stored)
        elif isinstance(part, Chunk) and part.data:
            hash.update(part.data)
        elif isinstance(part, Chunk):
            if part.name not in expected or not part.name.isalnum():
                raise Problem(422, "bad_backup", "The backup holds a file that is not the board's.")
            if hash.hexdigest() == expected[part.name].sha256:
                del expected[part.name]
            hash, files = sha256(), files + 1
    for stored in expected.values():
        verifier.fault(f"The file of revision {stored.revision} is missing or was altered.")
    return Contents(**msgspec.structs.asdict(verifier.result()), files=files)


async def _store_files(parts: Parts, open_objects: OpenObjects) -> set[str]:
    async def rest(chunk: object) -> AsyncIterator[bytes]:
        while isinstance(chunk, Chunk) and chunk.data:
            yield chunk.data
            chunk = await anext(parts)

    names = set()
    async for part in parts:
        if isinstance(part, Chunk):
            names.add(part.name)
            await (await open_objects()).put(part.name, rest(part))
    return names


class _Lost:
    """What has happened on a board since a backup of it. Of any other backup, nothing is known."""

    def __init__(self, backup: Head) -> None:
        self.changes: dict[str, Event] = {}
        self.erased = 0
        """Values and files that the backup still holds."""
        self._backup, self._read = backup, backup.revision

    async def read_on(self, source: Queries) -> None:
        more = await source.hash_at(self._backup.revision) == self._backup.hash
        while more:
            events, more = await source.log(self._read, 500, 1024 * 1024)
            for event in events:
                self._read = event.revision
                if event.space == SYSTEM and event.version:
                    self.changes[event.key] = event
                elif event.type == ERASED:
                    self.erased += value_of(event, Erased).revision <= self._backup.revision
                elif event.type == "file.erased":
                    version = value_of(event, dict[str, int])["version"]
                    file = await source.version(event.space, event.key, version)
                    self.erased += file is not None and file.revision <= self._backup.revision


async def restore(
    source: Source,
    store: Store,
    open_objects: OpenObjects,
    *,
    replace: bool,
    despite_faults: bool = False,
    record: Origin | None = None,
    carry: Carry | None = None,
    committed: Callable[[], object] = lambda: None,
) -> Contents:
    """All or nothing: the board changes in one commit, after the backup has been checked to its end."""
    contents = await check(source())
    if not contents.ok and not despite_faults:
        raise Problem(
            422,
            "backup_has_faults",
            f"{contents.faults[0]} Nothing was changed. To go on all the same, add --despite-faults.",
            faults=contents.faults,
        )
    _check_empty(await store.head(), replace)
    since = _Lost(parse_head(contents.head))
    await since.read_on(store)
    if since.erased and not despite_faults:
        raise Problem(
            422,
            "backup_has_secrets",
            "The backup holds a secret that has been erased since. Nothing was changed. "
            "To go on all the same, add --despite-faults, and then erase it again.",
        )
    kept = await _store_files(source(), open_objects) if contents.files else set()
    async with store.lock() as lock, aclosing(source()) as parts:
        _check_empty(lost := await lock.head(), replace)
        stale = {name async for name, _ in stored_objects(lock)} - kept
        marker = {row.key: row for row in await lock.rows((MARKER,))}
        await since.read_on(lock)
        await lock.clear()
        async for part in parts:
            if isinstance(part, Events):
                await lock.append(part.events, {})
            elif isinstance(part, Rows):
                await lock.append([], {row.key: row for row in part.rows})
            else:
                break
        settings = Settings()
        tx = Transaction(lock, EntryCache(settings.cache_bytes), await lock.head(), time(), settings)
        tx.origin = record or Origin.of_server("board.restore")
        if carry:
            await carry(tx, since.changes.values())
        if record:
            replaced = f"{lost.revision}-{lost.hash.hex()}" if lost.revision else None
            tx.note(SYSTEM, "", {"head": contents.head, "replaced": replaced}, type="board.restored")
        await lock.commit(tx.events, tx.changed_rows | marker)
        committed()
    for name in stale:
        await (await open_objects()).delete(name)
    return contents


def _check_empty(head: Head, replace: bool) -> None:
    if head.revision and not replace:
        raise Problem(
            409,
            "board_not_empty",
            f"There is a board here already, with {head.revision} events. To lose it, add --replace.",
        )
