"""Removing a person or an agent, with everything that acts in their name."""

from collections.abc import Mapping

from blackboard.access import installed, people, registry, spaces, tokens
from blackboard.access.names import ADMIN
from blackboard.access.people import AgentName
from blackboard.board import SYSTEM, Transaction, View
from blackboard.errors import Problem


async def require_person(view: View, name: str) -> None:
    if name == ADMIN:
        raise Problem(409, "admin_stays", "The admin stays, and their token is set when the server starts.")
    if not await people.is_person(view, name):
        raise Problem(404, "no_such_user", f"There is no person {name}.")


async def replace_token(tx: Transaction, name: str) -> str:
    """Revoke a person's own tokens, and give a new one. Their agents' tokens stay."""
    await require_person(tx, name)
    for token in await tokens.tokens_of(tx, name):
        if token.grant.agent is None:
            await tokens.revoke(tx, token)
    return (await tokens.issue(tx, tokens.Grant(person=name))).token


async def remove_agent(tx: Transaction, agent: AgentName, person: str) -> None:
    """End one person's use of an agent. Others who share its name keep theirs."""
    await _remove_agents(tx, {agent.name: agent}, person)


async def _remove_agents(tx: Transaction, agents: Mapping[str, AgentName], person: str) -> None:
    entered = set(await spaces.spaces_of(tx, person))
    for token in await tokens.tokens_of(tx, person):
        if token.grant.agent in agents:
            entered.update(token.grant.spaces or ())
            await tokens.revoke(tx, token)
    await registry.forget_agents(tx, entered, list(agents), person)
    for agent in agents.values():
        await installed.remove_own_agent(tx, person, agent.name)
        await people.release_agent(tx, agent, person)


async def remove_person(tx: Transaction, name: str) -> None:
    await require_person(tx, name)
    if theirs := {agent.name: agent for agent in await people.all_agents(tx) if name in agent.people}:
        await _remove_agents(tx, theirs, name)
    for token in await tokens.tokens_of(tx, name):
        await tokens.revoke(tx, token)
    for joined in sorted(await spaces.spaces_of(tx, name)):
        space = await spaces.require_space(tx, joined)
        if space.owner == name:
            space.owner = ADMIN
        await spaces.set_members(tx, space, set(space.members) - {name})
    await tx.delete(SYSTEM, people.user_key(name), type="user.removed")
