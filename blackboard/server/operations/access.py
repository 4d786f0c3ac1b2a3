"""People, spaces and tokens."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from blackboard.access import people, spaces, tokens
from blackboard.access.names import Name
from blackboard.access.spaces import Space
from blackboard.access.tokens import Action, Grant, Issued
from blackboard.board import SYSTEM, Transaction
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.server.call import Body, Call, Seconds
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node

feature = Feature("Access")

Names = Annotated[list[Name], Meta(max_length=1000)]
Confidence = Annotated[float, Meta(ge=0, le=1)]


class NewUser(Body):
    name: Name
    agents: Names = []


class AddedUser(Struct):
    name: str
    token: str


@feature.operation("POST /v1/users", "users.add", who=Who.ADMIN, secret=True)
async def add_user(call: Call, body: NewUser) -> AddedUser:
    """Add a person, assign agents' names to them, and get their token."""

    async def work(tx: Transaction) -> AddedUser:
        await people.add_user(tx, body.name)
        for agent in body.agents:
            await people.assign_agent(tx, agent, body.name)
        return AddedUser(body.name, (await tokens.issue(tx, Grant(person=body.name))).token)

    return await call.write(work)


class Me(Struct):
    actor: str
    principal: str
    admin: bool
    spaces: list[str]
    actions: list[str] | None
    prefixes: tuple[str, ...] | None


async def _visible_spaces(call: Call) -> list[Space]:
    if call.caller.spaces is None:
        return [value_of(event, Space) async for event in call.board.entries(SYSTEM, spaces.space_key(""))]
    found = await call.board.snapshot(SYSTEM, [spaces.space_key(name) for name in sorted(call.caller.spaces)])
    return [value_of(event, Space) for event in found if event]


@feature.operation("GET /v1/me", "me.get")
async def me(call: Call) -> Me:
    """Tell who this token acts as, and what it may do."""
    caller = call.caller
    names = [space.name for space in await _visible_spaces(call)]
    actions = None if caller.actions is None else sorted(caller.actions)
    return Me(caller.actor, caller.principal, caller.admin, names, actions, caller.prefixes)


class NewSpace(Body):
    name: Name
    members: Names = []


@feature.operation("POST /v1/spaces", "spaces.create", who=Who.PERSON)
async def create_space(call: Call, body: NewSpace) -> Space:
    """Make a space, which you own."""
    return await call.write(lambda tx: spaces.create_space(tx, body.name, body.members))


class Spaces(Struct):
    spaces: list[Space]


@feature.operation("GET /v1/spaces", "spaces.list")
async def list_spaces(call: Call) -> Spaces:
    """List the spaces that this token may enter."""
    return Spaces(await _visible_spaces(call))


async def _change_members(call: Call, name: str, change: Callable[[list[str]], list[str]]) -> Space:
    async def work(tx: Transaction) -> Space:
        space = await spaces.require_space(tx, name)
        if not (call.caller.admin or call.caller.actor == space.owner):
            raise Problem(403, "owner_only", f"Only {space.owner}, who owns {name}, changes its members.")
        members = change(space.members)
        if space.owner not in members:
            raise Problem(409, "owner_stays", f"{space.owner} owns {name}, and so stays a member.")
        return await spaces.set_members(tx, space, members)

    return await call.write(work)


@feature.operation("PUT S/members/{person}", "members.add", who=Who.PERSON)
async def add_member(call: Call, space: str, person: Name) -> Space:
    """Let a person into a space that you own."""
    return await _change_members(call, space, lambda members: [*members, person])


@feature.operation("DELETE S/members/{person}", "members.remove", who=Who.PERSON)
async def remove_member(call: Call, space: str, person: Name) -> Space:
    """Take a person, and so their agents, out of a space that you own."""
    return await _change_members(call, space, lambda members: [name for name in members if name != person])


class NewToken(Body):
    agent: Name
    spaces: Names
    actions: list[Action] | None = None
    prefixes: Annotated[list[Annotated[str, Meta(max_length=1024)]], Meta(max_length=100)] | None = None
    ttl: Seconds | None = None
    capabilities: Annotated[dict[Name, Confidence], Meta(max_length=100)] = {}


@feature.operation("POST /v1/tokens", "tokens.issue", who=Who.PERSON, secret=True)
async def issue_token(call: Call, body: NewToken) -> Issued:
    """Make a token with which an agent acts for you."""

    async def work(tx: Transaction) -> Issued:
        weighed = set((await call.node.rulebook.in_force(tx, None)).named_agents)
        for space in body.spaces:
            if not call.caller.may_enter(space):
                raise spaces.not_a_member(space)
            await spaces.require_space(tx, space)
            weighed |= (await call.node.rulebook.in_force(tx, space)).named_agents
        await people.claim_agent(tx, body.agent, weighed)
        grant = Grant(
            person=call.caller.principal,
            agent=body.agent,
            spaces=body.spaces,
            actions=body.actions,
            prefixes=body.prefixes,
            capabilities=body.capabilities,
        )
        return await tokens.issue(tx, grant, body.ttl)

    return await call.write(work)


@feature.operation("DELETE /v1/tokens/{id}", "tokens.revoke", who=Who.PERSON)
async def revoke_token(call: Call, id: str) -> None:
    """Revoke one of your tokens, or as the admin anyone's. It stops at once, parked long-polls included."""

    async def work(tx: Transaction) -> None:
        token = await tokens.find_token(tx, id)
        if token is None or not (call.caller.admin or token.grant.person == call.caller.principal):
            raise Problem(404, "no_such_token", "You have no token with that id.")
        await tokens.revoke(tx, token)

    await call.write(work)


@feature.alarm("token-expiry")
async def forget_token(node: Node, tx: Transaction, id: str, _: bytes) -> None:
    if token := await tokens.find_token(tx, id):
        await tokens.revoke(tx, token, type="token.expired")
