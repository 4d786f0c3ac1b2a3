"""Invitations, which add a person or give one a new token."""

import msgspec
from msgspec import Struct

from blackboard.access import leaving, people, spaces
from blackboard.access.passes import holder_of, make_pass, pass_row
from blackboard.access.tokens import find_token
from blackboard.board import SYSTEM, Caller, Origin, Transaction, View
from blackboard.board.history.archive import SECRETS
from blackboard.errors import Problem

_INVITATIONS = f"{SECRETS}invitation/"


class Invitation(Struct, kw_only=True):
    id: str = ""
    token: str
    name: str
    spaces: list[str]
    recover: bool
    invited_by: str


async def _admit(tx: Transaction, invitation: Invitation) -> str:
    """Gives the person's token."""
    name = invitation.name
    if not invitation.recover:
        await people.add_user(tx, name)
    token = await leaving.replace_token(tx, name)
    for space_name in invitation.spaces:
        space = await spaces.require_space(tx, space_name)
        await spaces.set_members(tx, space, [*space.members, name])
    return token


async def invite(tx: Transaction, invitation: Invitation) -> str:
    """Nobody is added until it is accepted, but what would fail then is refused now."""
    before = tx.savepoint()
    await _admit(tx, invitation)
    tx.roll_back(before)
    tx.note(SYSTEM, people.user_key(invitation.name), {"spaces": invitation.spaces}, type="invitation.made")
    return make_pass(tx, "invitation", invitation, tx.settings.invitation_seconds)


async def open_invitations(view: View) -> list[tuple[Invitation, float]]:
    """Each with the time at which it expires."""
    found = []
    async for row in view.rows(_INVITATIONS):
        invitation = msgspec.json.decode(row.value, type=Invitation)
        invitation.id = row.key.removeprefix(_INVITATIONS)
        if row.expires and row.expires > view.now and await find_token(view, invitation.token):
            found.append((invitation, row.expires))
    return found


async def withdraw_invitation(tx: Transaction, id: str) -> None:
    if (invitation := await tx.load_row(_INVITATIONS + id, Invitation)) is None:
        raise Problem(404, "no_such_invitation", "That invitation has been used or has expired.")
    tx.note(SYSTEM, people.user_key(invitation.name), None, type="invitation.withdrawn")
    tx.drop_row(_INVITATIONS + id)


async def find_invitation(view: View, secret: str) -> tuple[Invitation, Caller]:
    """The invitation, and whoever made it."""
    gone = Problem(404, "invitation_gone", "This invitation has been used or has expired. Ask for a new one.")
    if (invitation := await view.load_row(pass_row("invitation", secret), Invitation)) is None:
        raise gone
    return invitation, await holder_of(view, invitation.token, gone)


async def accept(tx: Transaction, secret: str) -> tuple[str, str]:
    """Use up an invitation, on the authority of whoever made it. Gives the person's name and token."""
    invitation, inviter = await find_invitation(tx, secret)
    tx.drop_row(pass_row("invitation", secret))
    with tx.acting_as(Origin(inviter, tx.origin.action, tx.origin.trace_id)):
        return invitation.name, await _admit(tx, invitation)
