"""A lease is one holder's right to finish something, for a while. Tuples and steps both use it."""

import secrets
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from blackboard.board.transaction import Transaction
from blackboard.errors import Problem


class Lease(Struct):
    id: str
    kind: str
    """Which feature is told when it ends."""
    space: str
    key: str
    actor: str
    principal: str
    trace_id: str
    seconds: float


class Ending(Struct):
    how: Literal["acked", "released", "expired"]
    result: Raw = Raw(b"null")
    error: str | None = None
    final: bool = False
    digested: object = None
    """What the feature made of a long result ahead of the write."""


def grant(tx: Transaction, kind: str, space: str, key: str, seconds: float) -> Lease:
    """Give the caller a lease. The feature marks ``key`` as held in the same transaction."""
    caller = tx.origin.caller
    id = f"{tx.next_revision:x}-{secrets.token_hex(8)}"
    lease = Lease(id, kind, space, key, caller.actor, caller.principal, tx.origin.trace_id, seconds)
    extend(tx, lease)
    return lease


def row_key(id: str) -> str:
    return f"lease/{id}"


def extend(tx: Transaction, lease: Lease) -> None:
    tx.set_row(row_key(lease.id), lease, due=tx.now + lease.seconds)


def revoke(tx: Transaction, id: str) -> None:
    tx.drop_row(row_key(id))


async def held(tx: Transaction, id: str) -> Lease:
    """The caller's lease. One that ran out is lost even before its alarm has rung."""
    row = await tx.row(row_key(id))
    if row is None or row.due is None or row.due <= tx.now:
        raise Problem(
            409,
            "lease_lost",
            "This lease has run out or ended, and someone else may hold the work. Take again.",
        )
    lease = msgspec.json.decode(row.value, type=Lease)
    caller = tx.origin.caller
    if (lease.actor, lease.principal) != (caller.actor, caller.principal) or not caller.may_enter(
        lease.space
    ):
        raise Problem(403, "not_holder", "This lease is held by someone else.")
    return lease
