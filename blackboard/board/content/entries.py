"""The entries that clients write themselves, each change guarded by a version."""

from collections.abc import Collection
from typing import Final, Literal

from msgspec import Struct

from blackboard.board import chain
from blackboard.board.callers import Caller, Origin
from blackboard.board.content.context_policy import keep_original, shared_part
from blackboard.board.limits import check_keys, check_value
from blackboard.board.shapes import Details, Reference, as_entry, moment
from blackboard.board.transaction import Transaction
from blackboard.errors import Problem
from blackboard.settings import Settings
from blackboard.store import Event

ANY_VERSION: Final = "*"
Guard = int | Literal["*"] | None
"""The version that a writer believes current: 0 for absent, ``*`` for whichever, None if it named none."""


def check_all_covered(caller: Caller, keys: Collection[str], settings: Settings) -> None:
    check_keys(keys, settings)
    if caller.prefixes is not None and not all(map(caller.covers, keys)):
        raise Problem(
            403, "outside_prefixes", f"This token is limited to keys that start with {caller.prefixes}."
        )


def check_covered(caller: Caller, key: str, settings: Settings) -> None:
    check_all_covered(caller, (key,), settings)


def check_all_writable(caller: Caller, keys: Collection[str], settings: Settings) -> None:
    check_all_covered(caller, keys, settings)
    for key in keys:
        if key[0] == "_":
            raise Problem(
                403,
                "reserved_key",
                "Keys that start with _ are written by the server. Use the operation for it, or another key.",
            )


def check_writable(caller: Caller, key: str, settings: Settings) -> None:
    check_all_writable(caller, (key,), settings)


def check_guard(caller: Caller, key: str, current: Event | None, guard: Guard) -> None:
    version = current.version if current else 0
    if guard in (version, ANY_VERSION) or (guard is None and current is None):
        return
    shown = as_entry(current) if current and caller.may_read(current) else None
    if guard is None:
        raise Problem(
            428,
            "version_required",
            f'{key} exists. To change it, name its version (If-Match: "{version}"), or * to overwrite.',
            key=key,
            current=shown,
        )
    state = f"is at version {version}" if current else "does not exist"
    raise Problem(
        412,
        "version_conflict",
        f"{key} {state}, and you named version {guard}. Start again from the current entry.",
        key=key,
        current=shown,
    )


class Draft(Struct, gc=False):
    """A value with all the work done on it that grows with its size, and that needs no lock."""

    json: bytes
    shared: bytes
    """Without its private paragraphs."""
    seal: chain.Seal

    @classmethod
    def of(cls, json: bytes, settings: Settings) -> "Draft":
        check_value(json, settings)
        shared = shared_part(json)
        return cls(json, shared, chain.seal(shared))


async def write_entry(
    tx: Transaction,
    space: str,
    key: str,
    value: Draft,
    guard: Guard,
    ttl: float | None = None,
    inputs: tuple[Reference, ...] = (),
    file: str | None = None,
) -> Event:
    previous = await tx.latest(space, key)
    current = previous if previous and previous.value is not None else None
    check_guard(tx.origin.caller, key, current, guard)
    details = None
    if ttl or inputs or file:
        details = Details(inputs=inputs, expires_at=moment(tx.now + ttl) if ttl else None, file=file)
    kind = "entry.updated" if current else "entry.created"
    version = previous.version + 1 if previous else 1
    event = tx.append(space, key, version, kind, value.shared, None, details, value.seal)
    if value.shared is not value.json:
        await keep_original(tx, event, value.json)
    if ttl:
        expire_at(tx, event, tx.now + ttl)
    return event


def expire_at(tx: Transaction, event: Event, time: float) -> None:
    tx.set_row(f"expiry/{event.space}/{event.key}", event.version, due=time)


async def delete_entry(
    tx: Transaction, space: str, key: str, guard: Guard, inputs: tuple[Reference, ...] = ()
) -> Event | None:
    check_guard(tx.origin.caller, key, await tx.get(space, key), guard)
    return await tx.delete(
        space, key, type="entry.deleted", details=Details(inputs=inputs) if inputs else None
    )


async def expire_entry(tx: Transaction, space: str, key: str, version: int) -> None:
    """A time to live belongs to one version: any later write has ended it."""
    current = await tx.get(space, key)
    if current and current.version == version:
        with tx.acting_as(Origin.of_server("expire", principal=current.principal, trace_id=current.trace_id)):
            await tx.delete(space, key, type="entry.expired")
