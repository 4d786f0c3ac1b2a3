"""Reading and writing entries."""

import asyncio
import re
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, field

from blackboard.board import Entry, Event, Reference, Transaction, as_entry
from blackboard.board.content.context_policy import as_written
from blackboard.board.content.entries import (
    ANY_VERSION,
    Draft,
    Guard,
    check_all_covered,
    check_all_writable,
    check_covered,
    check_guard,
    check_writable,
    delete_entry,
    expire_entry,
    write_entry,
)
from blackboard.board.cursors import cursor_at
from blackboard.board.limits import check_key_text
from blackboard.board.shapes import Version
from blackboard.errors import Problem
from blackboard.server.call import Body, Call, Limit, Seconds
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.settings import Settings
from blackboard.store import KeyRange

feature = Feature("Entries")

IfMatch = Annotated[str, Meta(description='The version to replace, as "3", or * for whichever is there.')]
_STRIDE = 1024
_STRIDE_BYTES = 512 * 1024
_ETAG = re.compile(r'"([0-9]{1,15})"|([0-9]{1,15})')


def guard_of(if_match: str | None) -> Guard:
    if if_match is None:
        return None
    if if_match == ANY_VERSION:
        return ANY_VERSION
    if found := _ETAG.fullmatch(if_match):
        return int(found[1] or found[2])
    raise Problem(400, "bad_if_match", 'If-Match takes one version, as in If-Match: "3", or *.')


def _not_found(key: str, version: int | None = None) -> Problem:
    what = "entry" if version is None else f"version {version} of"
    return Problem(404, "no_such_entry", f"There is no {what} {key}.")


def _check_count(call: Call, count: int) -> None:
    most = call.node.settings.max_writes
    if count > most:
        raise Problem(422, "too_many_keys", f"One call may name {most} keys at most (max_writes).")


class Written(Struct, gc=False):
    key: str
    version: int
    revision: int


def _written(event: Event) -> Written:
    return Written(event.key, event.version, event.revision)


@feature.operation("PUT S/entries/{key*}", "entries.put", action="write", versioned=True, withholds=True)
async def put_entry(
    call: Call, space: str, key: str, body: Raw, if_match: IfMatch | None = None, ttl: Seconds | None = None
) -> Written:
    """Create an entry, or replace the version that If-Match names.

    The body is the value. With `ttl`, this version is deleted after that many seconds.
    """
    guard = guard_of(if_match)
    check_writable(call.caller, key, call.node.settings)
    value = Draft.of(bytes(body), call.node.settings)
    await call.node.schemas.check(space, {key: value.json})

    async def work(tx: Transaction) -> Written:
        return _written(await write_entry(tx, space, key, value, guard, ttl))

    return await call.write(work, ((space, key),))


@feature.operation("GET S/entries/{key*}", "entries.get", action="read", versioned=True)
async def get_entry(call: Call, space: str, key: str, version: Version | None = None) -> Entry:
    """Read an entry, or one of its earlier versions."""
    check_covered(call.caller, key, call.node.settings)
    event = await (
        call.board.latest(space, key) if version is None else call.board.version(space, key, version)
    )
    event = event and await as_written(call.board, call.caller, event)
    if event and event.value is not None and await call.hand_over((event,)):
        return as_entry(event)
    raise _not_found(key, version)


@feature.operation("DELETE S/entries/{key*}", "entries.delete", action="write")
async def remove_entry(call: Call, space: str, key: str, if_match: IfMatch | None = None) -> Written:
    """Delete the version that If-Match names. Its history stays."""
    guard = guard_of(if_match)
    check_writable(call.caller, key, call.node.settings)

    async def work(tx: Transaction) -> Written:
        if event := await delete_entry(tx, space, key, guard):
            return _written(event)
        raise _not_found(key)

    return await call.write(work, ((space, key),))


@feature.alarm("expiry")
async def expire(node: Node, tx: Transaction, name: str, version: bytes) -> None:
    space, _, key = name.partition("/")
    await expire_entry(tx, space, key, int(version))


class Entries(Struct):
    entries: list[Entry]
    next: str | None
    """Pass as `after` for the next page."""
    cursor: str


@feature.operation("GET S/entries", "entries.list", action="read")
async def list_entries(
    call: Call, space: str, prefix: str = "", limit: Limit = 100, after: str | None = None
) -> Entries:
    """List entries in key order. Watch from the first page's `cursor` and miss nothing.

    The server's own entries are listed only under a prefix that starts with `_`.
    """
    board, revision = call.board, call.board.head.revision
    check_key_text(prefix, board.settings)
    check_key_text(after or "", board.settings)
    keys = KeyRange.under(prefix, after)
    ranges = [keys] if prefix else [KeyRange(keys.start, "_"), KeyRange(max(keys.start, "`"), keys.end)]
    # One more than a page is sought, so that `next` is only ever a key that the caller has been shown.
    found: list[Event] = []
    size = 0
    while ranges and len(found) <= limit and size < board.settings.page_bytes:
        events, more = await board.page(
            space, ranges[0], min(max(limit + 1 - len(found), 50), _STRIDE), revision
        )
        readable = call.caller.readable(events)
        found += readable
        size += sum(len(event.value or b"") for event in readable)
        ranges[:1] = [KeyRange(events[-1].key + "\x01", ranges[0].end)] if more else []
        if more and len(found) <= limit:
            await asyncio.sleep(0)
    next = found[:limit][-1].key if len(found) > limit or ranges else None
    return Entries(await call.show(found[:limit]), next, await cursor_at(board, revision))


class History(Struct):
    versions: list[Entry]
    next: int | None


@feature.operation("GET S/history/{key*}", "entries.history", action="read")
async def history(call: Call, space: str, key: str, limit: Limit = 100, after: Version = 0) -> History:
    """List a key's versions from the oldest, deletions included."""
    board = call.board
    check_covered(call.caller, key, board.settings)
    versions: list[Entry] = []
    first, more = after == 0, True
    while more and not versions:
        events, more = await board.store.history(space, key, after, limit, board.settings.page_bytes)
        versions = await call.show(event for event in events if event.revision <= board.head.revision)
        after = events[-1].version if events else after
    if first and not versions:
        raise _not_found(key)
    return History(versions, versions[-1].version if more else None)


class Keys(Body):
    keys: list[str]


class Found(Struct):
    entries: list[Entry]
    missing: list[str]
    cursor: str


@feature.operation("POST S/read", "entries.read", action="read")
async def read_entries(call: Call, space: str, body: Keys) -> Found:
    """Read many keys as of one moment."""
    board, keys = call.board, list(dict.fromkeys(body.keys))
    _check_count(call, len(keys))
    check_all_covered(call.caller, keys, board.settings)
    revision = board.head.revision
    events = await board.snapshot(space, keys)
    shown = await call.hand_over([event for event in events if event and event.value is not None])
    missing = []
    if len(shown) < len(keys):
        found = {event.key for event in shown}
        missing = [key for key in keys if key not in found]
    return Found(call.encoded(shown), missing, await cursor_at(board, revision))


class Write(Body, gc=False):
    key: str
    value: Raw = field(default_factory=Raw)
    delete: bool = False
    if_version: Version | Literal["*"] | None = None
    """Needed to change an entry, unless `checks` names its version."""
    ttl: Seconds | None = None


class Txn(Body):
    checks: list[Reference] = []
    writes: list[Write] = []


class Committed(Struct):
    writes: list[Written]
    revision: int


async def _drafts(writes: list[Write], settings: Settings) -> dict[str, Draft]:
    drafts: dict[str, Draft] = {}
    size = 0
    for write in writes:
        if write.key in drafts:
            raise Problem(422, "duplicate_key", f"{write.key} is written twice. Keep one of the writes.")
        json = bytes(write.value)
        if write.delete == bool(json):
            raise Problem(422, "invalid_request", f"Give {write.key} either a value or delete: true.")
        drafts[write.key] = Draft.of(json, settings)
        if (size := size + len(json)) > _STRIDE_BYTES:
            size = 0
            await asyncio.sleep(0)
    return drafts


@feature.operation("POST S/txn", "entries.txn", action="write", withholds=True)
async def transact(call: Call, space: str, body: Txn) -> Committed:
    """Check versions and write many keys, all or nothing. Version 0 means absent."""
    caller, settings = call.caller, call.node.settings
    _check_count(call, max(len(body.writes), len(body.checks)))
    check_all_covered(caller, [check.key for check in body.checks], settings)
    check_all_writable(caller, [write.key for write in body.writes], settings)
    values = await _drafts(body.writes, settings)
    await call.node.schemas.check(space, {key: value.json for key, value in values.items()})
    checked = {check.key: check.version for check in body.checks}
    inputs = tuple(check for check in body.checks if check.key not in values)

    async def work(tx: Transaction) -> Committed:
        for check in body.checks:
            current = await tx.get(space, check.key)
            check_guard(
                caller, check.key, current if current and caller.in_audience(current) else None, check.version
            )
        events: list[Event] = []
        for write in body.writes:
            guard = checked.get(write.key) if write.if_version is None else write.if_version
            # The checks are recorded once, on the first event: the others share its trace.
            rests_on = () if events else inputs
            if not write.delete:
                events.append(
                    await write_entry(tx, space, write.key, values[write.key], guard, write.ttl, rests_on)
                )
            elif event := await delete_entry(tx, space, write.key, guard, rests_on):
                events.append(event)
        return Committed(list(map(_written, events)), tx.next_revision - 1)

    return await call.write(work, [(space, key) for key in (*values, *checked)])
