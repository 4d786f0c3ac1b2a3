"""Sign-in links, the sign-ins that they open, and invitations.

Each is an expiring row named by its secret's hash, and holds the id of the token that it was made with. It
has no rights of its own: it has that token's, for as long as the token lasts.
"""

import secrets

import msgspec
from msgspec import Struct

from blackboard.access import leaving, people, spaces
from blackboard.access.gate import caller_for
from blackboard.access.tokens import find_token, fingerprint
from blackboard.board import SYSTEM, Board, Caller, Origin, Transaction, View
from blackboard.board.callers import new_trace_id
from blackboard.board.history.archive import SECRETS
from blackboard.errors import Problem

_INVITATIONS = f"{SECRETS}invitation/"


class Link(Struct):
    token: str
    page: str


class Invitation(Struct, kw_only=True):
    id: str = ""
    token: str
    name: str
    spaces: list[str]
    recover: bool
    invited_by: str


def _row(kind: str, secret: str) -> str:
    return f"{SECRETS}{kind}/{fingerprint(secret)[1]}"


def _keep(tx: Transaction, kind: str, value: object, seconds: float) -> str:
    secret = secrets.token_urlsafe(32)
    tx.set_row(_row(kind, secret), value, expires=tx.now + seconds)
    return secret


async def _holder(view: View, token_id: str, gone: Problem) -> Caller:
    try:
        return await caller_for(view, await find_token(view, token_id))
    except Problem as problem:
        raise gone if problem.status == 401 else problem from None


def make_link(tx: Transaction, page: str) -> str:
    caller = tx.origin.caller
    tx.note(SYSTEM, people.user_key(caller.actor), {"page": page}, type="login.made")
    return _keep(tx, "login", Link(caller.token_id, page), tx.settings.login_seconds)


def _sign_in(tx: Transaction, caller: Caller) -> str:
    if caller.is_agent:
        raise Problem(403, "person_only", "That is an agent's token. The console is for people.")
    with tx.acting_as(Origin(caller, "console.sign_in", tx.origin.trace_id)):
        tx.note(SYSTEM, people.user_key(caller.actor), None, type="login.used")
    return _keep(tx, "sign-in", caller.token_id.encode(), tx.settings.sign_in_seconds)


async def sign_in(board: Board, caller: Caller) -> str:
    """The secret of a new sign-in for someone who has shown their token."""

    async def work(tx: Transaction) -> str:
        return _sign_in(tx, caller)

    return await board.write(Origin(caller, "console.sign_in", new_trace_id()), work)


async def follow_link(board: Board, secret: str) -> tuple[str, str]:
    """Use up a link. Gives the secret of its sign-in, and the page to go to."""
    gone = Problem(401, "link_gone", "This sign-in link has been used or has expired.")

    async def work(tx: Transaction) -> tuple[str, str]:
        if (row := await tx.row(_row("login", secret))) is None:
            raise gone
        tx.drop_row(row.key)
        link = msgspec.json.decode(row.value, type=Link)
        return _sign_in(tx, await _holder(tx, link.token, gone)), link.page

    # Looked for first, so that a made-up link never waits in the queue of writes.
    if await board.row(_row("login", secret)) is None:
        raise gone
    return await board.write(Origin.of_server("console.sign_in"), work)


async def signed_in(board: Board, secret: str) -> Caller:
    """Whose sign-in this is. One that is in use is kept from expiring."""
    gone = Problem(401, "signed_out", "You are not signed in.")
    if (row := await board.row(_row("sign-in", secret))) is None:
        raise gone
    caller, seconds = await _holder(board, row.value.decode(), gone), board.settings.sign_in_seconds

    async def prolong(tx: Transaction) -> None:
        if await tx.row(row.key):
            tx.set_row(row.key, row.value, expires=tx.now + seconds)

    if row.expires and row.expires - board.now < 0.9 * seconds:
        await board.write(Origin.of_server("console.sign_in"), prolong)
    return caller


async def sign_out(board: Board, secret: str) -> None:
    async def work(tx: Transaction) -> None:
        tx.drop_row(_row("sign-in", secret))

    await board.write(Origin.of_server("console.sign_out"), work)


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
    return _keep(tx, "invitation", invitation, tx.settings.invitation_seconds)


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
    if (row := await tx.row(_INVITATIONS + id)) is None:
        raise Problem(404, "no_such_invitation", "That invitation has been used or has expired.")
    name = msgspec.json.decode(row.value, type=Invitation).name
    tx.note(SYSTEM, people.user_key(name), None, type="invitation.withdrawn")
    tx.drop_row(row.key)


async def find_invitation(view: View, secret: str) -> tuple[Invitation, Caller]:
    """The invitation, and whoever made it."""
    gone = Problem(404, "invitation_gone", "This invitation has been used or has expired. Ask for a new one.")
    if (row := await view.row(_row("invitation", secret))) is None:
        raise gone
    invitation = msgspec.json.decode(row.value, type=Invitation)
    return invitation, await _holder(view, invitation.token, gone)


async def accept(tx: Transaction, secret: str) -> tuple[str, str]:
    """Use up an invitation, on the authority of whoever made it. Gives the person's name and token."""
    invitation, inviter = await find_invitation(tx, secret)
    tx.drop_row(_row("invitation", secret))
    with tx.acting_as(Origin(inviter, tx.origin.action, tx.origin.trace_id)):
        return invitation.name, await _admit(tx, invitation)
