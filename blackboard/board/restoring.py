"""Checking a backup, and making a board hold just what the backup holds."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing
from hashlib import sha256
from time import time

import msgspec

from blackboard.board.archive import Chunk, Events, OpenObjects, Parts, Rows
from blackboard.board.cache import EntryCache
from blackboard.board.callers import SYSTEM, Origin
from blackboard.board.files import MARKER, OBJECTS, Stored, stored_objects
from blackboard.board.transaction import Transaction
from blackboard.board.verifying import Verification, Verifier
from blackboard.errors import Problem
from blackboard.settings import Settings
from blackboard.store import Head, Store

Source = Callable[[], Parts]
"""Gives the same parts each time it is called."""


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


async def restore(
    source: Source,
    store: Store,
    open_objects: OpenObjects,
    *,
    replace: bool,
    despite_faults: bool = False,
    record: Origin | None = None,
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
    kept = await _store_files(source(), open_objects) if contents.files else set()
    async with store.lock() as lock, aclosing(source()) as parts:
        _check_empty(lost := await lock.head(), replace)
        stale = {name async for name, _ in stored_objects(lock)} - kept
        marker = {row.key: row for row in await lock.rows((MARKER,))}
        await lock.clear()
        async for part in parts:
            if isinstance(part, Events):
                await lock.append(part.events, {})
            elif isinstance(part, Rows):
                await lock.append([], {row.key: row for row in part.rows})
            else:
                break
        tx = Transaction(lock, EntryCache(0), await lock.head(), time(), Settings())
        if record:
            tx.origin = record
            replaced = f"{lost.revision}-{lost.hash.hex()}" if lost.revision else None
            tx.note(SYSTEM, "", {"head": contents.head, "replaced": replaced}, type="board.restored")
        await lock.commit(tx.events, marker)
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
