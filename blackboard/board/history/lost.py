"""The part of a log that a restore loses, and using up its numbers so that none means two things.

A client may still hold a version from that part, and a chat message an id that was made from a revision.
So the restore writes an empty event for each. Versions and revisions stay consecutive, and no later write
has to know that there was a restore.
"""

from collections.abc import Callable
from time import time

from blackboard.board.cache import EntryCache
from blackboard.board.callers import SYSTEM, Origin
from blackboard.board.content.entries import expire_entry
from blackboard.board.history.rollback import bring_back
from blackboard.board.history.verifying import ERASED, Erased
from blackboard.board.shapes import details_of
from blackboard.board.transaction import Transaction
from blackboard.board.view import value_of
from blackboard.settings import Settings
from blackboard.store import Address, Event, Head, Lock, Queries

LOST = "lost"

_NOBODY = ("server",)
"""A reserved name, so no caller is in this audience."""
_STRIDE = 500
_PAGE_BYTES = 1024 * 1024


class Appender:
    """Writes too many to stage at once, which still share one commit."""

    def __init__(self, lock: Lock, head: Head, origin: Origin) -> None:
        self._lock, self._origin = lock, origin
        self.tx = self._begin(head)

    def _begin(self, head: Head) -> Transaction:
        settings = Settings(max_write_bytes=2**53)
        tx = Transaction(self._lock, EntryCache(settings.cache_bytes), head, time(), settings)
        tx.origin = self._origin
        return tx

    async def with_room(self) -> Transaction:
        if len(self.tx.events) >= _STRIDE:
            await self._lock.append(self.tx.events, self.tx.changed_rows)
            self.tx = self._begin(await self._lock.head())
        return self.tx


class Lost:
    """What has happened on a board since a backup of it."""

    def __init__(self, backup: Head, guarded: tuple[str, ...], hear: Callable[[Event], None]) -> None:
        """Clients name the versions of their own keys, and of the server's under the ``guarded`` prefixes."""
        self.known = False
        """Whether the board's log continues the backup's. If not, nothing is known."""
        self.erased = 0
        """Values and files that the backup still holds."""
        self._backup, self._read = backup, backup.revision
        self._guarded, self._hear = guarded, hear
        self._versions: dict[Address, int] = {}

    @property
    def events(self) -> int:
        return self._read - self._backup.revision

    async def read_on(self, source: Queries, through: int) -> None:
        self.known = more = await source.hash_at(self._backup.revision) == self._backup.hash
        while more and self._read < through:
            events, more = await source.log(self._read, min(_STRIDE, through - self._read), _PAGE_BYTES)
            for event in events:
                self._read = event.revision
                if event.version:
                    self._hear(event)
                    if event.key[0] != "_" or event.key.startswith(self._guarded):
                        self._versions[event.space, event.key] = event.version
                elif event.type == ERASED:
                    self.erased += value_of(event, Erased).revision <= self._backup.revision
                elif event.type == "file.erased":
                    version = value_of(event, dict[str, int])["version"]
                    file = await source.version(event.space, event.key, version)
                    self.erased += file is not None and file.revision <= self._backup.revision

    async def use_up_numbers(self, log: Appender) -> None:
        for (space, key), last in self._versions.items():
            kept = await _unless_expired(await log.with_room(), space, key)
            for _ in range(kept.version if kept else 0, last):
                await (await log.with_room()).put(space, key, None, type=LOST, audience=_NOBODY)
            await bring_back(log.tx, space, key, kept)
        while log.tx.next_revision <= self._read:
            (await log.with_room()).note(SYSTEM, "", None, type=LOST)


async def _unless_expired(tx: Transaction, space: str, key: str) -> Event | None:
    """The key's last change. Its watchers must see it expire, and would not once a lost version hid it."""
    entry = await tx.get(space, key)
    if entry and (end := details_of(entry).expires_at) and end.timestamp() <= tx.now:
        await expire_entry(tx, space, key, entry.version)
    return await tx.latest(space, key)
