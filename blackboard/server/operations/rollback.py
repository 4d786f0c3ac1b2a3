"""Confirming a version, and rolling back a trace."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from blackboard.access.spaces import find_space
from blackboard.board import SYSTEM, Event, Reference, Transaction, View
from blackboard.board.callers import new_trace_id
from blackboard.board.content import confirming
from blackboard.board.content.confirming import RESTORED, Confirmation, confirmation_key
from blackboard.board.content.context_policy import ORIGINALS
from blackboard.board.content.entries import check_covered
from blackboard.board.history.audit import concerns
from blackboard.board.history.rollback import ROLLBACKS, Change, Kept, overtaken, restore, unwind
from blackboard.board.shapes import Details, Version
from blackboard.errors import Problem
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature, Undo, Who
from blackboard.store import Address
from blackboard.store.audit import Selection, select

feature = Feature("Confirming and rolling back")

_READ_AHEAD, _TURN = 250, 25

TraceId = Annotated[str, Meta(max_length=100, description="32 hexadecimal digits, as in the audit.")]


class Cited(Body):
    key: str
    version: Version


@feature.operation("POST S/confirmations", "entries.confirm", who=Who.PERSON, action="write")
async def confirm(call: Call, space: str, body: Cited) -> Confirmation:
    """Confirm one version of an entry. No rollback undoes it after that."""
    check_covered(call.caller, body.key, call.node.settings)

    async def work(tx: Transaction) -> Confirmation:
        event = await tx.version(space, body.key, body.version)
        if event is None or not call.caller.may_read(event):
            raise Problem(404, "no_such_entry", f"There is no version {body.version} of {body.key}.")
        return await confirming.confirm(tx, event)

    return await call.write(work, [(space, body.key)])


class Undone(Struct):
    space: str
    key: str
    versions: list[int]
    restores: int | None
    """The version whose value comes back; null if the key is left absent."""


class Citing(Struct):
    space: str
    key: str
    version: int
    cites: list[Reference]


class Rollback(Struct):
    trace_id: str
    dry_run: bool
    undone: list[Undone]
    kept: list[Kept]
    citing: list[Citing]
    """What rests on an undone version. It is kept, and may need another look."""


class HowToRollBack(Body):
    dry_run: bool = False


@feature.operation("POST /v1/traces/{trace_id}/rollback", "traces.rollback", who=Who.PERSON, action="write")
async def roll_back(call: Call, trace_id: TraceId, body: HowToRollBack) -> Rollback:
    """Undo a trace's unconfirmed writes by appending new versions, and list what is kept.

    You may undo your own and your agents' writes, and any in a space that you own.
    """
    if call.once:
        await call.once.check(call.board)
    trace_id = trace_id.lower()
    if call.origin.trace_id == trace_id:
        call.origin.trace_id = new_trace_id()  # Or doing it again would undo the undoing.
    written, first = await _written(call, trace_id)
    changes, kept = await _plan(call, trace_id, written)
    citing = await _citing(call, changes, first)
    so_far = Rollback(trace_id, body.dry_run, [], kept, [])

    async def apply(some: Sequence[Change], last: bool, tx: Transaction) -> Rollback:
        before = tx.savepoint()
        undone, kept = await _undo(call, tx, trace_id, some)
        if body.dry_run:
            tx.roll_back(before)
        undone = so_far.undone + undone
        affected = _affected(citing, undone) if last else []
        return Rollback(trace_id, body.dry_run, undone, so_far.kept + kept, affected)

    size = call.node.settings.max_writes
    while True:
        some, changes = changes[:size], changes[size:]
        keys = [(c.current.space, key) for c in some for key in (c.current.key, *c.confirmations)]
        if not changes:
            return await call.write(partial(apply, some, True), keys)
        so_far = await call.board.write(call.origin, partial(apply, some, False), keys)


async def _written(call: Call, trace_id: str) -> tuple[dict[Address, list[int]], int]:
    """The versions of each key that the trace wrote, and the revision at which it began."""
    board = call.board
    written: dict[Address, list[int]] = defaultdict(list)
    first = None
    pages = select(
        board.store, Selection(trace_id=trace_id), 0, board.head.revision, board.settings.page_bytes
    )
    async for events in pages:
        for event in events:
            seen = concerns(call.caller, event) if event.space == SYSTEM else call.caller.may_read(event)
            if seen:
                first = first or event.revision
            if seen and event.version and not event.key.startswith(ORIGINALS):
                written[event.space, event.key].append(event.version)
    if first is None:
        raise Problem(404, "no_such_trace", "You can see nothing of such a trace. Find its id in the audit.")
    return written, first


def _undo_for(call: Call, key: str) -> Undo | None:
    return next((undo for prefix, undo in call.node.catalogue.undos.items() if key.startswith(prefix)), None)


async def _read_ahead(view: View, addresses: Sequence[Address]) -> None:
    await view.prefetch(addresses)
    latest = [event for address in addresses if (event := await view.latest(*address))]
    await view.prefetch([(event.space, confirmation_key(event)) for event in latest])


async def _plan(
    call: Call, trace_id: str, written: dict[Address, list[int]]
) -> tuple[list[Change], list[Kept]]:
    board, caller = call.board, call.caller
    spaces = [await find_space(board, name) for name in {space for space, _ in written}]
    owned = {space.name for space in spaces if space and (caller.admin or space.owner == caller.actor)}

    def may_undo(event: Event) -> bool:
        return caller.may_read(event) and (event.principal == caller.actor or event.space in owned)

    changes: list[Change] = []
    kept: list[Kept] = []
    addresses = list(written)
    for position, ((space, key), versions) in enumerate(written.items()):
        if position % _READ_AHEAD == 0:
            await _read_ahead(board, addresses[position : position + _READ_AHEAD])
        if position % _TURN == 0:
            await asyncio.sleep(0)
        if space == SYSTEM or (key.startswith("_") and not _undo_for(call, key)):
            detail = "The server's own records, such as tokens, rules, rulings and finished work, stay."
            kept.append(Kept(space, key, versions[-1], "never_undone", detail))
        elif current := await board.latest(space, key):
            change, left = await unwind(board, current, trace_id, versions, may_undo)
            if change and (misfit := await _misfit(call, change)):
                change, left = None, misfit
            changes += [change] if change else []
            kept += [left] if left else []
    reasons = {each.reason for each in kept}
    if not changes and "not_yours" in reasons and reasons <= {"not_yours", "never_undone"}:
        raise Problem(403, "not_yours_to_undo", "Only their person or the space's owner undoes these writes.")
    return changes, kept


async def _misfit(call: Call, change: Change) -> Kept | None:
    target = change.target
    try:
        if target and target.value and not target.key.startswith("_"):
            await call.node.schemas.check(target.space, {target.key: target.value})
    except Problem as problem:
        if problem.status != 422:
            raise
        return change.kept("schema", f"The earlier value cannot come back. {problem}")
    return None


async def _citing(call: Call, changes: Sequence[Change], after: int) -> list[Citing]:
    board = call.board
    planned = {(c.current.space, c.current.key, version) for c in changes for version in c.versions}

    def cited(space: str, details: bytes | None) -> list[Reference]:
        inputs = msgspec.json.decode(details or b"{}", type=Details).inputs
        return [r for r in inputs if (space, r.key, r.version) in planned]

    found = []
    for space in sorted({space for space, _, _ in planned}):
        selection = Selection(space=space, details=partial(cited, space))
        async for events in select(
            board.store, selection, after, board.head.revision, board.settings.page_bytes
        ):
            for event in filter(call.caller.may_read, events):
                if event.type != RESTORED and not event.key.startswith(ORIGINALS):
                    found.append(Citing(space, event.key, event.version, cited(space, event.details)))
    return found


def _affected(citing: Sequence[Citing], undone: Sequence[Undone]) -> list[Citing]:
    gone = {(each.space, each.key, version) for each in undone for version in each.versions}
    return [
        Citing(each.space, each.key, each.version, cites)
        for each in citing
        if (each.space, each.key, each.version) not in gone
        and (cites := [r for r in each.cites if (each.space, r.key, r.version) in gone])
    ]


class RolledBack(Struct):
    trace_id: str
    undone: list[Reference]


async def _undo(
    call: Call, tx: Transaction, trace_id: str, changes: Sequence[Change]
) -> tuple[list[Undone], list[Kept]]:
    undone, kept = [], []
    gone: dict[tuple[str, str | None], list[Reference]] = defaultdict(list)
    for change in changes:
        current, target = change.current, change.target
        refusal = await overtaken(tx, change)
        undo = None if refusal else _undo_for(call, current.key)
        if undo and (why := await undo(call.node, tx, change)):
            refusal = change.kept("never_undone", why)
        if refusal:
            kept.append(refusal)
            continue
        await restore(tx, change)
        back = target.version if target and await tx.get(current.space, current.key) else None
        undone.append(Undone(current.space, current.key, change.versions, back))
        gone[current.space, current.audience] += [Reference(current.key, each) for each in change.versions]
    for (space, audience), versions in gone.items():
        readers = None if audience is None else audience.split()
        record = RolledBack(trace_id, versions)
        await tx.put(
            space, f"{ROLLBACKS}{tx.next_revision}", record, type="trace.rolled_back", audience=readers
        )
        for hook in call.node.catalogue.after_undos:
            await hook(call.node, tx, space, versions)
    return undone, kept
