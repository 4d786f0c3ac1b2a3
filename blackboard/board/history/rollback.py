"""Undoing a trace's writes by appending new versions.

A key is unwound from its latest version for as long as that is the trace's, unconfirmed, and the caller's
to undo. An earlier rollback is seen through, so traces can be undone one after another, latest first.
"""

from collections.abc import Callable, Collection
from typing import Literal

from msgspec import Struct

from blackboard.board.content.confirming import RESTORED, confirmation_key, confirmed, restored_from
from blackboard.board.content.context_policy import carry_original
from blackboard.board.content.entries import expire_at
from blackboard.board.shapes import Details, Reference, details_of
from blackboard.board.transaction import Transaction
from blackboard.board.view import View
from blackboard.store import Event

ROLLBACKS = "_rollbacks/"

Reason = Literal["confirmed", "changed", "not_yours", "never_undone", "schema"]


class Kept(Struct):
    space: str
    key: str
    version: int
    reason: Reason
    detail: str


class Change(Struct):
    """How one key is undone."""

    current: Event
    target: Event | None
    """The version that comes back. None if the trace created the key."""
    versions: list[int]
    """Those that are undone, latest first."""
    confirmations: list[str]
    """The keys that would exist if a person had confirmed what is undone."""

    def kept(self, reason: Reason, detail: str) -> Kept:
        return Kept(self.current.space, self.current.key, self.versions[0], reason, detail)


async def unwind(
    view: View,
    current: Event,
    trace_id: str,
    written: Collection[int],
    may_undo: Callable[[Event], bool],
) -> tuple[Change | None, Kept | None]:
    """What can be undone of the versions that the trace has ``written`` of a key, and what cannot."""
    change = Change(current, current, [], [])
    reason: Reason = "changed"
    while event := change.target:
        ours = event.trace_id == trace_id
        if not ours and event.type != RESTORED:
            break
        if await confirmed(view, event):
            reason = "confirmed"
            break
        if ours and not may_undo(event):
            reason = "not_yours"
            break
        change.confirmations.append(confirmation_key(event))
        if ours:
            change.versions.append(event.version)
            change.target = await view.version(event.space, event.key, event.version - 1)
        else:
            change.target = await restored_from(view, event)
    kept = None
    if event and (left := [version for version in written if version <= event.version]):
        detail = {
            "confirmed": f"A person confirmed version {event.version}.",
            "changed": "It has been changed since, outside this trace.",
            "not_yours": f"Only {event.principal} or the space's owner may undo it.",
        }[reason]
        kept = Kept(current.space, current.key, max(left), reason, detail)
    return change if change.versions else None, kept


async def overtaken(tx: Transaction, change: Change) -> Kept | None:
    """Why a change that was planned before this transaction no longer holds."""
    space = change.current.space
    latest = await tx.latest(space, change.current.key)
    if latest is None or latest.version != change.current.version:
        return change.kept("changed", "It was changed during the rollback.")
    for key in change.confirmations:
        if await tx.get(space, key):
            return change.kept("confirmed", "A person confirmed it during the rollback.")
    return None


async def restore(tx: Transaction, change: Change) -> None:
    space, key = change.current.space, change.current.key
    # Read again, because an erasure may have changed it since the plan was made.
    await bring_back(tx, space, key, change.target and await tx.version(space, key, change.target.version))


async def bring_back(tx: Transaction, space: str, key: str, target: Event | None) -> None:
    """Write a version again as it was, with its file, its private paragraphs and its time to live."""
    source = (Reference(key, target.version if target else 0),)
    before = details_of(target) if target else Details()
    expires = before.expires_at.timestamp() if before.expires_at else None
    if target is None or target.value is None or (expires is not None and expires <= tx.now):
        await tx.delete(space, key, type=RESTORED, details=Details(inputs=source))
        return
    details = Details(inputs=source, expires_at=before.expires_at, file=before.file)
    audience = None if target.audience is None else target.audience.split()
    event = await tx.put(space, key, target.value, type=RESTORED, audience=audience, details=details)
    await carry_original(tx, target, event)
    if expires is not None:
        expire_at(tx, event, expires)
