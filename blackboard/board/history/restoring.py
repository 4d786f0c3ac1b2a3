"""Checking a backup, and making a board hold just what the backup holds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, AsyncExitStack, aclosing, nullcontext
from hashlib import sha256

import msgspec
from msgspec.structs import asdict

from blackboard.board.callers import SYSTEM, Origin
from blackboard.board.content.files import (
    MARKER,
    OBJECTS,
    SWEEP_SECONDS,
    SWEEPING,
    UNFINISHED,
    Stored,
    stored_objects,
)
from blackboard.board.history.archive import SECRETS, Chunk, Events, OpenObjects, Parts, Rows
from blackboard.board.history.arriving import ArrivingFiles, delete_lost, overtaken
from blackboard.board.history.lost import Appender, Lost
from blackboard.board.history.verifying import Verification, Verifier, parse_head
from blackboard.board.transaction import Transaction
from blackboard.errors import Problem
from blackboard.store import Event, Head, KeyRange, Store

Source = Callable[[], Parts]
"""Gives the same parts each time it is called."""


class Carrier(ABC):
    """Keeps what must outlast a restore."""

    guarded: tuple[str, ...]
    """The prefixes of the server's own keys whose versions clients name."""

    @abstractmethod
    def hear(self, event: Event) -> None:
        """Is shown each change that will be lost, in order."""

    @abstractmethod
    async def carry(self, tx: Transaction, known: bool) -> list[str]:
        """Write on the restored board, and say what the admin must do. ``known``: all since was heard."""


class Contents(Verification):
    files: int


class Restored(Contents):
    lost: int | None
    """How many events came after the backup. None if this board's log did not continue the backup's."""
    notes: list[str]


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
    return Contents(**asdict(verifier.result()), files=files)


async def restore(
    source: Source,
    store: Store,
    open_objects: OpenObjects,
    carrier: Carrier,
    *,
    replace: bool,
    despite_faults: bool = False,
    record: Origin | None = None,
    around_commit: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Restored:
    """All or nothing: the board changes in one commit, after the backup has been checked to its end."""
    before = await store.head()
    contents = await check(source())
    if not contents.ok and not despite_faults:
        raise Problem(
            422,
            "backup_has_faults",
            f"{contents.faults[0]} Nothing was changed. To go on all the same, add --despite-faults.",
            faults=contents.faults,
        )
    _check_empty(before, replace)
    since = Lost(parse_head(contents.head), carrier.guarded, carrier.hear)
    # Most of it is read before the lock is taken, and what came meanwhile after that.
    await since.read_on(store, before.revision)
    _check_nothing_erased(since, despite_faults)
    async with AsyncExitStack() as stack:
        arriving = await stack.enter_async_context(ArrivingFiles(store))
        if contents.files:
            await arriving.store(source(), open_objects)
        lock = await stack.enter_async_context(store.lock())
        parts = await stack.enter_async_context(aclosing(source()))
        _check_empty(lost := await lock.head(), replace)
        if await lock.hash_at(before.revision) != before.hash:
            raise overtaken()
        stale = {name async for name, _ in stored_objects(lock)} - arriving.names
        stale |= await arriving.settle(lock)
        await since.read_on(lock, lost.revision)
        _check_nothing_erased(since, despite_faults)
        staying = await lock.rows((MARKER,))
        if since.known:
            staying += await lock.scan_rows(KeyRange.under(SECRETS), 2**31)
        await lock.clear()
        async for part in parts:
            if isinstance(part, Events):
                await lock.append(part.events, {})
            elif isinstance(part, Rows):
                await lock.append([], {row.key: row for row in part.rows})
            else:
                break
        await lock.append([], {row.key: row for row in staying})
        log = Appender(lock, await lock.head(), record or Origin.of_server("board.restore"))
        await since.use_up_numbers(log)
        notes = await carrier.carry(tx := log.tx, since.known)
        for name in stale:
            tx.set_row(UNFINISHED + name, SWEEPING, due=tx.now + SWEEP_SECONDS)
        if record:
            replaced = f"{lost.revision}-{lost.hash.hex()}" if lost.revision else None
            tx.note(SYSTEM, "", {"head": contents.head, "replaced": replaced}, type="board.restored")
        with around_commit():
            await lock.commit(tx.events, tx.changed_rows)
    if stale:
        await delete_lost(store, open_objects, stale)
    return Restored(**asdict(contents), lost=since.events if since.known else None, notes=notes)


def _check_nothing_erased(since: Lost, despite_faults: bool) -> None:
    if since.erased and not despite_faults:
        raise Problem(
            422,
            "backup_has_secrets",
            "The backup holds a secret that has been erased since. Nothing was changed. "
            "To go on all the same, add --despite-faults, and then erase it again.",
        )


def _check_empty(head: Head, replace: bool) -> None:
    if head.revision and not replace:
        raise Problem(
            409,
            "board_not_empty",
            f"There is a board here already, with {head.revision} events. To lose it, add --replace.",
        )
