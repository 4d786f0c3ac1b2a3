"""New keys wait in memory before they enter SQLite's index.

A commit writes out every page that it touched, and each new key touches a page of the index at random. That
costs more than all the rest of the write. So a key's first version is at first only in the log and here.
When enough have gathered they are indexed in key order, a few with each commit, and then share pages.

Nothing is lost in a crash: the database says how far the log is indexed, and the rest is read again.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

import apsw

from blackboard.store.records import Address, Event, KeyRange
from blackboard.store.sqlite_inserts import insert

_FEW = 256
"""Up to this many keys are put in order one by one. For more, a sort is quicker."""
_PACE = 2
"""Keys indexed for each event committed, so that one round is over before the next is due."""

_INDEX = "INSERT OR IGNORE INTO entries"
_CHANGE = "INSERT OR FAIL INTO changes VALUES (?, ?, ?, ?, ?)"


class Indexing(NamedTuple):
    """What one commit does to the keys that wait."""

    created: dict[Address, int]
    indexed: list[Address]
    left_in_round: int


class NewKeys:
    def __init__(self, connection: apsw.Connection, round_events: int) -> None:
        self.revisions: dict[Address, int] = {}
        """The keys that wait. Each has just one version, at this revision."""
        self._ordered: list[Address] = []
        """It may still hold keys that wait no longer."""
        self._unordered: list[Address] = []
        self._round: list[Address] = []
        """Keys being indexed, from the end. With the last of them the log is indexed ``_round_through``."""
        self._round_through = 0
        self._round_events = round_events
        self._connection = connection
        self.load()

    def load(self) -> None:
        through, waiting = self._connection.execute("SELECT revision FROM indexed").get, {}
        for space, key, version, revision in self._connection.execute(
            "SELECT space, key, version, revision FROM events WHERE revision > ?", (through,)
        ):
            if version == 1:
                waiting[space, key] = revision
            elif version:
                waiting.pop((space, key), None)
        self.revisions, self._ordered, self._unordered = waiting, [], list(waiting)
        self._round, self._round_through = [], through

    def among(self, space: str, keys: KeyRange, limit: int | None = None) -> list[tuple[str, int]]:
        """The first waiting keys of a range, with their revisions."""
        ordered = self._ordered
        if len(self._unordered) > _FEW:
            ordered += self._unordered
            ordered.sort()
        else:
            for address in self._unordered:
                insort(ordered, address)
        self._unordered = []
        start = stop = bisect_left(ordered, (space, keys.start))
        end = bisect_left(ordered, (space, keys.end))
        found: list[Address] = []
        while stop < end and len(found) != limit:
            if ordered[stop] in self.revisions:
                found.append(ordered[stop])
            stop += 1
        ordered[start:stop] = found
        return [(address[1], self.revisions[address]) for address in found]

    def index(self, events: Sequence[Event]) -> Indexing:
        """Index what must be with these events, in the open transaction. Tell ``committed`` if it holds."""
        behind = events[0].revision - self._round_through
        if not self._round and behind > self._round_events:
            self._begin_round(events[0].revision - 1)
        # Each start begins the round anew, so a board that is only opened briefly would never end one.
        overdue = behind > 2 * self._round_events
        left = 0 if overdue else max(len(self._round) - _PACE * len(events), 0)
        created = {(event.space, event.key): event.revision for event in events if event.version == 1}
        changes = [event for event in events if event.version > 1]
        due = self._round[left:] + [(event.space, event.key) for event in changes]
        firsts = {each: first for each in due if (first := self.revisions.get(each) or created.get(each))}
        self._write(firsts, changes)
        if self._round and not left:
            self._connection.execute("UPDATE indexed SET revision = ?", (self._round_through,))
        return Indexing(created, list(firsts), left)

    def committed(self, indexing: Indexing) -> None:
        self.revisions |= indexing.created
        self._unordered += indexing.created
        for address in indexing.indexed:
            del self.revisions[address]
        del self._round[indexing.left_in_round :]

    def index_all(self, events: Sequence[Event]) -> "NewKeys":
        """Leave no key waiting, for a transaction that reads what it appends.

        That transaction goes on with the keys that this gives. Other readers still need these.
        """
        created = {(event.space, event.key): event.revision for event in events if event.version == 1}
        self._write(self.revisions | created, [event for event in events if event.version > 1])
        self._connection.execute(
            "UPDATE indexed SET revision = (SELECT coalesce(max(revision), 0) FROM events)"
        )
        return NewKeys(self._connection, self._round_events)

    def take_over(self, appended: "NewKeys") -> None:
        """Once that transaction is committed. It reads nothing, since it must not fail then."""
        vars(self).update(vars(appended))

    def _begin_round(self, through: int) -> None:
        # Two sorts of strings are quicker than one of pairs.
        self._ordered = sorted(sorted(self.revisions, key=itemgetter(1)), key=itemgetter(0))
        self._unordered = []
        # A round with no keys must still end, to move the mark.
        self._round, self._round_through = self._ordered[::-1] or [("", "")], through

    def _write(self, firsts: dict[Address, int], changes: Iterable[Event]) -> None:
        insert(self._connection, _INDEX, [(space, key, first) for (space, key), first in firsts.items()])
        if rows := [(e.space, e.key, e.version, e.revision, e.value is None) for e in changes]:
            self._connection.executemany(_CHANGE, rows)
