"""What a store holds: events, which last, and rows, which are housekeeping."""

from typing import NamedTuple

from msgspec import Struct

Address = tuple[str, str]
"""A space and a key in it."""


class Event(Struct, gc=False, eq=False):
    """One record of the log. An entry is the latest event of its key."""

    revision: int
    space: str
    key: str
    version: int
    """Counts the key's changes from 1. Zero marks a record for the audit alone, such as a refusal."""
    type: str
    actor: str
    principal: str
    model: str | None
    action: str
    trace_id: str
    time: float
    audience: str | None
    """Who may read it, separated by spaces. None is everyone in the space."""
    details: bytes | None
    salt: bytes
    digest: bytes
    hash: bytes
    value: bytes | None
    """The JSON text exactly as it was sent, or None for a deletion."""


class Row(Struct, gc=False):
    """State outside the log: an index, a lease, a counter or a timer."""

    key: str
    value: bytes
    expires: float | None = None
    """When it is forgotten."""
    due: float | None = None
    """When it rings as an alarm."""
    revision: int = 0
    """How far the log reached with the commit that set it."""


class Head(NamedTuple):
    revision: int
    hash: bytes


class Page(NamedTuple):
    events: list[Event]
    more: bool


class KeyRange(NamedTuple):
    """Keys from ``start`` up to but not including ``end``, in code point order."""

    start: str
    end: str

    @classmethod
    def under(cls, prefix: str, after: str | None = None) -> "KeyRange":
        # No key holds U+0000 or U+10FFFF, which makes both bounds exact.
        start = prefix if after is None else max(prefix, after + "\x01")
        return cls(start, prefix + "\U0010ffff")
