"""People, spaces and their members."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from blackboard.access import leaving, people, spaces, tokens
from blackboard.access.names import Name
from blackboard.access.spaces import Space
from blackboard.access.tokens import Grant
from blackboard.board import SYSTEM, Transaction
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature, Who

feature = Feature("Access")

Names = Annotated[list[Name], Meta(max_length=1000)]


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


class Person(Struct):
    name: str
    spaces: list[str]
    agents: list[str]


class People(Struct):
    users: list[Person]


@feature.operation("GET /v1/users", "users.list", who=Who.PERSON)
async def list_users(call: Call) -> People:
    """List the people who share a space with you, or as the admin everyone."""
    caller = call.caller
    everyone = await people.all_people(call.board) if caller.admin else [caller.actor]
    found = {name: Person(name, [], []) for name in everyone}
    for space in await _visible_spaces(call):
        for name in space.members:
            found.setdefault(name, Person(name, [], [])).spaces.append(space.name)
    for agent in await people.all_agents(call.board):
        for name in agent.people:
            if name in found and (caller.admin or name == caller.actor):
                found[name].agents.append(agent.name)
    return People([found[name] for name in sorted(found)])


@feature.operation("DELETE /v1/users/{name}", "users.remove", who=Who.ADMIN)
async def remove_user(call: Call, name: Name) -> None:
    """Remove a person. Their tokens and their agents stop at once, and their spaces pass to the admin.

    What waited for them goes to their deputy, the asker or the owner of its space.
    """
    await call.write(lambda tx: leaving.remove_person(tx, name))


@feature.operation("POST /v1/users/{name}/token", "users.new_token", who=Who.PERSON, secret=True)
async def replace_token(call: Call, name: Name) -> AddedUser:
    """Replace your own token, or as the admin that of someone who has lost theirs. Agents' tokens stay."""

    async def work(tx: Transaction) -> AddedUser:
        if not (call.caller.admin or name == call.caller.actor):
            raise Problem(403, "admin_only", "Only the admin replaces another person's token.")
        return AddedUser(name, await leaving.replace_token(tx, name))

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
