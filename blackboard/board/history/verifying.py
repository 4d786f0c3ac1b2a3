"""Checking that the log is as it was written, apart from the erasures that it records."""

import asyncio
import re
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct

from blackboard.board import chain
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.store import Event, Head, Queries
from blackboard.store.audit import stray_entries
from blackboard.store.base import GENESIS

ERASED = "erased"

_MOST_FAULTS = 100
_PAGE_BYTES = 4 * 1024 * 1024
_HEAD = re.compile(r"([0-9]{1,18})-((?:[0-9a-f]{2}){6,32})")


class Erased(Struct):
    """The record of one changed value. It puts the digest of what is left under the chain's protection."""

    revision: int
    digest: str


class Verification(Struct):
    ok: bool
    events: int
    erased: int
    head: str
    """Keep it elsewhere, and pass it to a later check: that shows a log cut short or written anew."""
    faults: list[str]


def parse_head(text: str) -> Head:
    if not (parts := _HEAD.fullmatch(text.strip())):
        raise Problem(
            422, "bad_head", "That is not a head. Pass one that an earlier check gave, or a cursor."
        )
    return Head(int(parts[1]), bytes.fromhex(parts[2]))


class Verifier:
    """Is fed the whole log in order. Each of ``heads`` must lie on it."""

    def __init__(self, heads: Iterable[Head] = ()) -> None:
        self.head = GENESIS
        self._heads = [head for head in heads if head.revision]
        self._events = 0
        self._faults: list[str] = []
        self._changed: dict[int, str] = {}
        self._recorded: dict[int, str] = {}

    def fault(self, text: str) -> None:
        if len(self._faults) < _MOST_FAULTS:
            self._faults.append(text)

    def feed(self, events: Sequence[Event]) -> None:
        for event in events:
            try:
                self._check(event)
            except (TypeError, ValueError, OverflowError, msgspec.DecodeError):
                self.fault(f"Revision {event.revision} is damaged.")
            self.head = Head(event.revision, event.hash if isinstance(event.hash, bytes) else b"")
        self._events += len(events)

    def _check(self, event: Event) -> None:
        revision, expected = event.revision, self.head.revision + 1
        if revision != expected:
            self.fault(f"The log lacks revisions {expected} to {revision - 1}.")
        elif event.hash != chain.link(self.head.hash, event):
            self.fault(f"Revision {revision} does not follow from the one before it: it was altered.")
        # Bytes could move between the salt and the value, or a deletion become an empty value, unseen by it.
        if len(event.salt) != chain.SALT_BYTES or event.value == b"":
            self.fault(f"The value of revision {revision} was altered.")
        elif (digest := chain.digest(event.salt, event.value)) != event.digest:
            self._changed[revision] = digest.hex()
        elif event.type == ERASED:
            erased = value_of(event, Erased)
            self._recorded[erased.revision] = erased.digest
        for head in self._heads:
            if head.revision == revision and not event.hash.startswith(head.hash):
                self.fault(f"The log up to revision {revision} is not the one that was seen before.")

    def result(self) -> Verification:
        for revision in sorted(self._changed.keys() | self._recorded.keys()):
            if revision not in self._recorded:
                self.fault(f"The value of revision {revision} was changed or erased, with no record of it.")
            elif self._changed.get(revision) != self._recorded[revision]:
                self.fault(f"The value of revision {revision} is not what its erasure left.")
        last = self.head.revision
        if (known := max((head.revision for head in self._heads), default=0)) > last:
            self.fault(f"The log ends at revision {last}, but once reached {known}: it was cut short.")
        head = f"{last}-{self.head.hash.hex()}"
        return Verification(not self._faults, self._events, len(self._recorded), head, self._faults)


async def verify(snapshot: Queries, heads: Iterable[Head] = ()) -> Verification:
    verifier, more = Verifier(heads), True
    while more:
        events, more = await snapshot.log(verifier.head.revision, 500, _PAGE_BYTES)
        verifier.feed(events)
        await asyncio.sleep(0)
    for space, key in await stray_entries(snapshot, _MOST_FAULTS):
        verifier.fault(f"The entry {key} in {space} is not listed as the log has it.")
    return verifier.result()
