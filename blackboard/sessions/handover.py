"""What waited for a person who has left goes to someone who is still there."""

from blackboard.access.spaces import require_space
from blackboard.board import Transaction
from blackboard.board.view import value_of
from blackboard.sessions.escalations import ESCALATIONS, Escalation, space_of, withdraw


async def hand_over(tx: Transaction, person: str, space: str | None = None) -> None:
    """To the space's owner. What was private to the person is withdrawn, since nobody else may see it."""
    prefix = f"inbox/{person}/"
    for id in [row.key.removeprefix(prefix) async for row in tx.rows(prefix)]:
        event = await tx.get(space_of(id), ESCALATIONS + id) if space in (None, space_of(id)) else None
        if event is None:
            continue
        escalation, heir = value_of(event, Escalation), (await require_space(tx, event.space)).owner
        if escalation.person == person and event.audience is not None:
            await withdraw(tx, id)
            continue
        if escalation.person == person:
            escalation.person = heir
            escalation.reason += f" It was sent to {person}, who has left."
            tx.set_row(f"inbox/{heir}/{id}")
        if escalation.deputy in (person, escalation.person):
            escalation.deputy = escalation.deputy_from = None
        tx.drop_row(prefix + id)
        audience = None if event.audience is None else event.audience.split()
        await tx.put(event.space, event.key, escalation, type="escalation.handed_over", audience=audience)
