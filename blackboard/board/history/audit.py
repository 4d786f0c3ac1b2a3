"""Who did what: the log as a person may see it."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime

import msgspec
from msgspec import Raw, Struct

from blackboard.board.callers import SYSTEM, Caller
from blackboard.board.history.verifying import ERASED
from blackboard.board.shapes import Entry, Reference, as_entry
from blackboard.board.view import in_turns, value_of
from blackboard.store import Event, KeyRange, Store
from blackboard.store.audit import READ, Selection, select

_TO_A_TURN = 100
_PAGE_BYTES = 1024 * 1024
_NEVER_PRIVATE = ("refused", READ, ERASED)
"""These records hold nobody's words."""
_CREDENTIALS = ("hash", "secret")


class VersionsRead(Struct):
    versions: list[Reference]


class Filters(Struct, kw_only=True):
    trace: str | None = None
    actor: str | None = None
    person: str | None = None
    space: str | None = None
    key: str | None = None
    prefix: str | None = None
    type: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def selection(self) -> Selection:
        keys = None if self.prefix is None else KeyRange.under(self.prefix)
        return Selection(
            trace_id=self.trace and self.trace.lower(),
            actor=self.actor,
            principal=self.person,
            space=self.space,
            type=self.type,
            keys=keys if self.key is None else KeyRange(self.key, self.key + "\x01"),
            since=_seconds(self.since),
            until=_seconds(self.until),
        )

    def wants(self, key: str) -> bool:
        return self.key in (None, key) and key.startswith(self.prefix or "")


def _seconds(time: datetime | None) -> float | None:
    """A time is shown rounded to a microsecond, and must select the event that it was copied from."""
    return None if time is None else time.replace(tzinfo=time.tzinfo or UTC).timestamp() - 5e-7


class Record(Entry, kw_only=True, omit_defaults=True):
    """An event. Its output is `value`; its input is `inputs`, the version before it and what it rested on."""

    hash: str = ""
    withheld: bool = False
    """The value is not for you, and is given as null."""


def concerns(caller: Caller, event: Event) -> bool:
    """Whether a person may know that this happened. What they did outside any space is theirs to see."""
    return (
        caller.admin or caller.may_read(event) or (event.space == SYSTEM and event.principal == caller.actor)
    )


def _value(caller: Caller, event: Event) -> bytes | None:
    """None if it is withheld."""
    value = event.value or b"null"
    if event.type in _NEVER_PRIVATE or (not event.version and caller.in_audience(event)):
        return value
    if event.space != SYSTEM:
        return value if caller.may_read(event) else None
    if not caller.admin or not caller.in_audience(event):
        return None
    if not value.startswith(b"{"):
        return value
    # An export is passed around, so it holds nothing that a token or a signature could be tried against.
    fields = value_of(event, dict[str, Raw])
    return msgspec.json.encode({name: part for name, part in fields.items() if name not in _CREDENTIALS})


def _record(caller: Caller, filters: Filters, event: Event) -> Record | None:
    value = _value(caller, event)
    if event.type == READ:
        versions = value_of(event, VersionsRead).versions
        if not (versions := [each for each in versions if filters.wants(each.key)]):
            return None
        value = msgspec.json.encode(VersionsRead(versions))
    elif not filters.wants(event.key):
        return None
    record = Record(**msgspec.structs.asdict(as_entry(event)), hash=event.hash.hex(), withheld=value is None)
    record.value = Raw(value or b"null")
    if event.version > 1:
        record.inputs = (Reference(event.key, event.version - 1), *record.inputs)
    return record


async def records(
    store: Store, caller: Caller, filters: Filters, after: int, through: int
) -> AsyncIterator[list[Record]]:
    """In pages, oldest first. A page may be empty."""
    async for events in select(store, filters.selection(), after, through, _PAGE_BYTES):
        yield [
            record
            async for event in in_turns(events, _TO_A_TURN)
            if concerns(caller, event) and (record := _record(caller, filters, event))
        ]


def json_lines(page: list[Record]) -> bytes:
    # Outside strings a line end is only white space, and inside them it is always escaped.
    lines = (msgspec.json.encode(record).translate(None, b"\r\n") for record in page)
    return b"".join(line + b"\n" for line in lines)
