"""What a node keeps in memory: the latest event of keys in use, their JSON, and the end of the log."""

from collections.abc import Iterable, Sequence

import msgspec

from blackboard.board.shapes import as_entry
from blackboard.store import Address, Event

_OVERHEAD_BYTES = 700
"""About what an event costs besides its value."""

_encode = msgspec.json.Encoder().encode


def size_of(events: Sequence[Event]) -> int:
    return _OVERHEAD_BYTES * len(events) + sum([len(event.value) for event in events if event.value])


class EntryCache:
    """Two generations, the older dropped whole: close to least-recently-used, with no work on a hit.

    None is cached too, for a key that was never written.
    """

    def __init__(self, max_bytes: int) -> None:
        self.generation = 0
        self._half = max_bytes // 2
        self._room = self._half
        self._young: dict[Address, Event | None] = {}
        self._old: dict[Address, Event | None] = {}

    def __contains__(self, address: Address) -> bool:
        return address in self._young or address in self._old

    def __getitem__(self, address: Address) -> Event | None:
        if address in self._young:
            return self._young[address]
        event = self[address] = self._old[address]
        return event

    def __setitem__(self, address: Address, event: Event | None) -> None:
        self._make_room(size_of((event,)) if event else _OVERHEAD_BYTES)
        self._young[address] = event

    def add(self, events: Sequence[Event], size: int) -> None:
        self._make_room(size)
        self._young.update({(event.space, event.key): event for event in events if event.version})

    def lacking(self, addresses: Iterable[Address]) -> set[Address]:
        """Those of the keys of which nothing is known. The others are about to be read, so they stay."""
        rest = set(addresses).difference(self._young)
        aged = {address: self._old[address] for address in self._old.keys() & rest}
        for address, event in aged.items():
            self[address] = event
        return rest.difference(aged)

    def all_of(self, addresses: Iterable[Address]) -> list[Event | None]:
        """The quick way for keys that are all in use. KeyError if one is not."""
        return list(map(self._young.__getitem__, addresses))

    def sort_out(self, addresses: Sequence[Address]) -> tuple[dict[Address, Event | None], set[Address]]:
        """What is known of these keys, and the keys of which nothing is."""
        found = {address: self[address] for address in addresses if address in self}
        return found, set(addresses).difference(found)

    def _make_room(self, size: int) -> None:
        if size > self._room:
            self._turn()
        self._room -= size

    def _turn(self) -> None:
        self._old, self._young, self._room = self._young, {}, self._half
        self.generation += 1

    def clear(self) -> None:
        self._turn()
        self._turn()


class Renderings(dict[Event, msgspec.Raw]):
    """Each event as a client sees it, encoded once for all who read or watch it.

    Events are told apart by identity, so a copy that has another value never gets this one's.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = self._room = max_bytes

    def __missing__(self, event: Event) -> msgspec.Raw:
        json = _encode(as_entry(event))
        self._room -= _OVERHEAD_BYTES + 2 * len(json)
        if self._room < 0:
            self.clear()
            self._room = self._max_bytes
            return msgspec.Raw(json)
        rendering = self[event] = msgspec.Raw(json)
        return rendering


class Tail:
    """The latest events, without a gap, so that watchers who keep up never touch the store."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._events: list[Event] = []

    def extend(self, events: Sequence[Event], size: int) -> None:
        self._events += events
        self._bytes += size
        while self._bytes > self._max_bytes:
            del self._events[: len(self._events) // 2 + 1]
            self._bytes = size_of(self._events)

    def holds(self, revision: int) -> bool:
        return bool(self._events) and self._events[0].revision <= revision <= self._events[-1].revision

    def starting_at(self, revision: int, limit: int) -> list[Event]:
        start = revision - self._events[0].revision
        return self._events[start : start + limit]

    def clear(self) -> None:
        self._events, self._bytes = [], 0
