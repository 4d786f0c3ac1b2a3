"""A person's word that one version of an entry is right."""

from msgspec import Struct

from blackboard.board.shapes import details_of
from blackboard.board.transaction import Transaction
from blackboard.board.view import View
from blackboard.store import Event

CONFIRMATIONS = "_confirmations/"
RESTORED = "entry.restored"


class Confirmation(Struct):
    key: str
    version: int
    person: str


def confirmation_key(event: Event) -> str:
    return f"{CONFIRMATIONS}{event.revision}"


async def confirm(tx: Transaction, event: Event) -> Confirmation:
    """The first confirmation stands. Whoever may read the version may see it."""
    if earlier := await tx.load(event.space, confirmation_key(event), Confirmation):
        return earlier
    confirmation = Confirmation(event.key, event.version, tx.origin.caller.actor)
    audience = None if event.audience is None else event.audience.split()
    await tx.put(
        event.space, confirmation_key(event), confirmation, type="entry.confirmed", audience=audience
    )
    return confirmation


async def confirmed(view: View, event: Event) -> bool:
    return await view.get(event.space, confirmation_key(event)) is not None


async def restored_from(view: View, event: Event) -> Event | None:
    """The version that a rollback brought back with this event, or None if it brought back absence."""
    return await view.version(event.space, event.key, details_of(event).inputs[0].version)


async def vouched_for(view: View, event: Event) -> bool:
    """Whether a person wrote or confirmed this version. Restoring an agent's words is not writing them."""
    if await confirmed(view, event):
        return True
    if event.type == RESTORED:
        original = await restored_from(view, event)
        return original is not None and await vouched_for(view, original)
    return event.actor == event.principal
