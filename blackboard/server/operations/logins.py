"""Links that sign a person in to the console, and links that invite a new one."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from blackboard.access import invitations, logins
from blackboard.access.invitations import Invitation
from blackboard.access.names import Name
from blackboard.board import Transaction
from blackboard.board.shapes import moment
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature, Who

feature = Feature("Signing in")

Page = Annotated[
    str,
    Meta(pattern=r"^[a-z][!-~]{0,2000}$(?!\n)", description="What follows /console/ in the page's address."),
]


class NewLogin(Body):
    page: Page = "inbox"


class SecretLink(Struct):
    """The only time that it is shown."""

    url: str
    expires_at: datetime


@feature.operation("POST /v1/logins", "logins.create", who=Who.PERSON, secret=True)
async def create_login(call: Call, body: NewLogin) -> SecretLink:
    """Get a link that opens the console as you, once. The sign-in ends if this token is revoked."""

    async def work(tx: Transaction) -> SecretLink:
        url = f"{call.node.public_url}/console/enter/{logins.make_link(tx, body.page)}"
        return SecretLink(url, moment(tx.now + tx.settings.login_seconds))

    return await call.write(work)


class NewInvitation(Body):
    name: Name
    spaces: Annotated[list[Name], Meta(max_length=100)] = []
    recover: Annotated[
        bool, Meta(description="For a person who has lost their token. Accepting it revokes the old one.")
    ] = False


@feature.operation("POST /v1/invitations", "invitations.create", who=Who.ADMIN, secret=True)
async def create_invitation(call: Call, body: NewInvitation) -> SecretLink:
    """Get a link with which someone becomes a person of this name, and a member of these spaces."""
    invitation = Invitation(
        token=call.caller.token_id,
        name=body.name,
        spaces=body.spaces,
        recover=body.recover,
        invited_by=call.caller.actor,
    )

    async def work(tx: Transaction) -> SecretLink:
        url = f"{call.node.public_url}/console/join/{await invitations.invite(tx, invitation)}"
        return SecretLink(url, moment(tx.now + tx.settings.invitation_seconds))

    return await call.write(work)


class Invited(Struct):
    name: str
    spaces: list[str]
    invited_by: str


class Pending(Invited):
    id: str
    expires_at: datetime


class Invitations(Struct):
    invitations: list[Pending]


@feature.operation("GET /v1/invitations", "invitations.list", who=Who.ADMIN)
async def list_invitations(call: Call) -> Invitations:
    """List the invitations that can still be accepted."""
    found = [
        Pending(each.name, each.spaces, each.invited_by, each.id, moment(expires))
        for each, expires in await invitations.open_invitations(call.board)
    ]
    return Invitations(sorted(found, key=lambda each: each.expires_at))


@feature.operation("DELETE /v1/invitations/{id}", "invitations.withdraw", who=Who.ADMIN)
async def withdraw_invitation(call: Call, id: Name) -> None:
    """Make an invitation's link stop working."""
    await call.write(lambda tx: invitations.withdraw_invitation(tx, id))


class Presented(Body):
    secret: Annotated[str, Meta(max_length=200, description="The last part of the invitation's link.")]


@feature.operation("POST /v1/invitation/preview", "invitations.preview", who=Who.PUBLIC)
async def preview_invitation(call: Call, body: Presented) -> Invited:
    """Read what an invitation offers, without using it up."""
    if call.board.store.shared:
        await call.board.sync()
    invitation, _ = await invitations.find_invitation(call.board, body.secret)
    return Invited(invitation.name, invitation.spaces, invitation.invited_by)


class Accepted(Struct):
    name: str
    token: str


@feature.operation("POST /v1/invitation/acceptance", "invitations.accept", who=Who.PUBLIC, secret=True)
async def accept_invitation(call: Call, body: Presented) -> Accepted:
    """Use up an invitation, and get your token."""
    await preview_invitation(call, body)

    async def work(tx: Transaction) -> Accepted:
        return Accepted(*await invitations.accept(tx, body.secret))

    return await call.write(work)
