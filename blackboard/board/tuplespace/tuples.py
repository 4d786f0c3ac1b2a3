"""A tuple's life: put, taken under a lease, and then finished, returned or set aside.

A tuple is the entry ``_tuples/ID`` until it is finished. It is free while it has rows in the index.
"""

from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct

from blackboard.board import leases
from blackboard.board.leases import Ending, Lease
from blackboard.board.shapes import Details, Reference
from blackboard.board.transaction import Transaction
from blackboard.board.tuplespace import tuple_index
from blackboard.board.tuplespace.tuple_index import TUPLES
from blackboard.board.view import View
from blackboard.store import Event

LEASE_KIND = "tuple"
RESULTS = "_results/"
FREED = frozenset({"tuple.put", "tuple.returned"})
"""The types of event that make a tuple free."""


class Standing(Struct, omit_defaults=True):
    terms: Sequence[str]
    person: str
    """Who is asked about it if it keeps failing."""
    failures: int = 0
    releases: int = 0


def standing_row(space: str, key: str) -> str:
    return f"standing/{space}/{key}"


async def standing_of(view: View, space: str, key: str) -> Standing:
    row = await view.row(standing_row(space, key))
    assert row is not None
    return msgspec.json.decode(row.value, type=Standing)


async def _current(tx: Transaction, space: str, key: str) -> Event:
    event = await tx.get(space, key)
    assert event is not None
    return event


async def _free(tx: Transaction, space: str, key: str, value: object, standing: Standing, type: str) -> Event:
    event = await tx.put(space, key, value, type=type)
    tx.set_row(standing_row(space, key), standing)
    tuple_index.add(tx, event, standing.terms)
    return event


def next_key(tx: Transaction) -> str:
    return f"{TUPLES}{tx.next_revision:012}"


async def put(tx: Transaction, space: str, value: bytes, terms: Sequence[str]) -> Event:
    standing = Standing(terms, tx.origin.caller.principal)
    tx.never_written(space, next_key(tx))
    return await _free(tx, space, next_key(tx), value, standing, "tuple.put")


async def withhold(tx: Transaction, event: Event) -> bool:
    """Take this version out of the index, if it is still free."""
    if await tx.row(tuple_index.free_row(event)) is None:
        return False
    tuple_index.remove(tx, event, (await standing_of(tx, event.space, event.key)).terms)
    return True


async def take(tx: Transaction, event: Event, seconds: float) -> Lease | None:
    if not await withhold(tx, event):
        return None
    lease = leases.grant(tx, LEASE_KIND, event.space, event.key, seconds)
    tx.note(event.space, event.key, {"version": event.version, "seconds": seconds}, type="tuple.taken")
    return lease


async def remove(tx: Transaction, space: str, key: str, type: str) -> None:
    """End a tuple that is not free."""
    tx.drop_row(standing_row(space, key))
    await tx.delete(space, key, type=type)


async def finish(tx: Transaction, lease: Lease, result: Raw) -> None:
    if bytes(result) != b"null":
        done = Reference(lease.key, (await _current(tx, lease.space, lease.key)).version)
        key = RESULTS + lease.key.removeprefix(TUPLES)
        tx.never_written(lease.space, key)
        await tx.put(lease.space, key, bytes(result), type="tuple.result", details=Details(inputs=(done,)))
    await remove(tx, lease.space, lease.key, "tuple.finished")


async def put_back(tx: Transaction, space: str, key: str, standing: Standing) -> None:
    """It goes behind the others, so that one which fails holds up none."""
    await _free(tx, space, key, (await _current(tx, space, key)).value, standing, "tuple.returned")


async def give_back(tx: Transaction, lease: Lease, ending: Ending) -> Event | None:
    """Return an unfinished tuple. If it has come back too often, set it aside and give that version."""
    space, key = lease.space, lease.key
    standing = await standing_of(tx, space, key)
    if ending.how == "expired" or ending.error is not None:
        standing.failures += 1
    else:
        standing.releases += 1
    if standing.failures < tx.settings.tuple_failures and standing.releases < tx.settings.tuple_releases:
        await put_back(tx, space, key, standing)
        return None
    tx.set_row(standing_row(space, key), standing)
    return await tx.put(space, key, (await _current(tx, space, key)).value, type="tuple.set_aside")


async def retry(tx: Transaction, space: str, key: str) -> None:
    """Free one that was set aside, with a clean record."""
    standing = await standing_of(tx, space, key)
    await put_back(tx, space, key, Standing(standing.terms, standing.person))


async def reindex(tx: Transaction, event: Event, terms: Sequence[str]) -> None:
    """Give a tuple whose value was changed in place its new terms."""
    standing = await standing_of(tx, event.space, event.key)
    if await withhold(tx, event):
        tuple_index.add(tx, event, terms)
    standing.terms = terms
    tx.set_row(standing_row(event.space, event.key), standing)
