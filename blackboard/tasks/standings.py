"""Keeping each agent's standing on the board."""

import msgspec

from blackboard.board import Row, Transaction, View
from blackboard.tasks.records import Holder
from blackboard.tasks.routing import Standing

BREAKERS = "_breakers/"

_decode = msgspec.json.Decoder(Standing).decode


def standing_row(space: str, holder: Holder) -> str:
    return f"standing/{space}/{holder.agent}/{holder.person}"


def standing_in(row: Row | None) -> Standing:
    return _decode(row.value) if row else Standing()


async def standing_of(view: View, space: str, holder: Holder) -> Standing:
    return standing_in(await view.row(standing_row(space, holder)))


async def note_held(tx: Transaction, space: str, holder: Holder, change: int) -> None:
    standing = await standing_of(tx, space, holder)
    standing.held += change
    if change > 0:
        standing.given_at = tx.now
    tx.set_row(standing_row(space, holder), standing)


async def note_try(tx: Transaction, space: str, holder: Holder, *, passed: bool) -> None:
    standing = await standing_of(tx, space, holder)
    was_open = standing.probe_at is not None
    standing.note_try(passed, tx.now, tx.settings)
    tx.set_row(standing_row(space, holder), standing)
    if (is_open := standing.probe_at is not None) != was_open:
        await tx.put(
            space,
            f"{BREAKERS}{holder.agent}/{holder.person}",
            {"agent": holder.agent, "person": holder.person, "open": is_open},
            type="breaker.opened" if is_open else "breaker.closed",
        )
