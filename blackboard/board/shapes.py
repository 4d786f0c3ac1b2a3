"""How an event looks to a client."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from blackboard.store import Event

Version = Annotated[int, Meta(ge=0, le=2**53)]


def null() -> Raw:
    """The default of a field that holds JSON text. A JSON Schema can be drawn only if that is a factory."""
    return Raw(b"null")


class Reference(Struct, frozen=True, forbid_unknown_fields=True):
    """One version of an entry."""

    key: str
    version: Version


class Details(Struct, kw_only=True, omit_defaults=True):
    """What only some events have. Stored with the event and covered by the hash chain."""

    inputs: tuple[Reference, ...] = ()
    """What the write rested on, besides the key's previous version."""
    expires_at: datetime | None = None
    file: str | None = None
    """The stored object, if this entry describes a file."""
    hops: int = 0
    """How many messages or triggered writes in a row led to this one."""
    chain: tuple[str, ...] = ()
    """The delegation behind it: the person it began with, then each agent that the work passed through."""


class Entry(Details, kw_only=True, omit_defaults=True):
    """A version of a key: its value, who wrote it and on whose authority. Events have the same shape."""

    key: str
    value: Raw
    version: int
    revision: int
    type: str
    space: str
    actor: str
    principal: str
    model: str | None
    action: str
    trace_id: str
    time: datetime
    deleted: bool = False


_details = msgspec.json.Decoder(Details)


def details_of(event: Event) -> Details:
    return _details.decode(event.details or b"{}")


@lru_cache(1024)
def moment(seconds: float) -> datetime:
    """Cached, because all the events of a commit share one time."""
    return datetime.fromtimestamp(seconds, UTC)


def as_entry(event: Event) -> Entry:
    entry = Entry(
        key=event.key,
        value=Raw(event.value or b"null"),
        version=event.version,
        revision=event.revision,
        type=event.type,
        space=event.space,
        actor=event.actor,
        principal=event.principal,
        model=event.model,
        action=event.action,
        trace_id=event.trace_id,
        time=moment(event.time),
        deleted=event.value is None,
    )
    if event.details:
        return msgspec.structs.replace(entry, **msgspec.structs.asdict(details_of(event)))
    return entry
