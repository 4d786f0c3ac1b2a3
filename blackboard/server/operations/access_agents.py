"""A person's agents: starting one of their own, sharing a name, and removing either."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from blackboard.access import installed, leaving, people, tokens
from blackboard.access.installed import OwnAgent
from blackboard.access.names import Name
from blackboard.access.people import AgentName
from blackboard.board import Transaction
from blackboard.errors import Problem
from blackboard.server.call import Call
from blackboard.server.catalogue import Feature, Who
from blackboard.server.operations.access_tokens import Binding, bind
from blackboard.server.operations.plugins import check_model_name, check_settings

feature = Feature("Access")


class NewAgent(Binding, kw_only=True):
    runs: Name = "assistant"
    """The installed agent whose code it runs."""
    settings: Annotated[dict[str, Any], Meta(max_length=100)] = {}
    """Of those that its code leaves to a person: `role` and `model` for the assistant."""


class AgentView(Struct):
    name: str
    people: list[str]
    spaces: list[str]
    tokens: int
    runs: str | None = None
    """Set if the server runs it."""
    settings: dict[str, Any] = {}


_A_PERSONS_TO_SET = ("role", "model")
"""Other settings can name a folder or an address for the server to use, so they are the admin's."""


@feature.operation("POST /v1/agents", "agents.add", who=Who.PERSON)
async def add_agent(call: Call, body: NewAgent) -> AgentView:
    """Have the server run an agent under a name of yours, speaking for you. Call it again to change it."""
    if not call.caller.admin and (others := body.settings.keys() - set(_A_PERSONS_TO_SET)):
        raise Problem(
            403, "admin_only", f"Only the admin sets {min(others)}, with `blackboard plugins enable`."
        )
    if isinstance(model := body.settings.get("model"), str):
        await check_model_name(call, model)

    async def work(tx: Transaction) -> AgentView:
        agents = await installed.all_installed(tx)
        if body.agent in agents:
            raise Problem(409, "name_taken", f"{body.agent} is an installed agent. Choose another name.")
        if (code := agents.get(body.runs)) is None:
            raise Problem(
                409, "not_installed", f"No agent {body.runs} is installed. See `blackboard plugins list`."
            )
        check_settings(code, body.settings)
        grant, _ = await bind(call, tx, body)
        for space in body.spaces:
            if not code.works_in(space):
                raise Problem(403, "not_enabled", f"The admin has not enabled {body.runs} in {space}.")
            if model:
                await installed.permit_model(tx, space, model)
        own = OwnAgent(
            name=body.agent,
            agent=body.runs,
            person=grant.person,
            spaces=body.spaces,
            settings=body.settings,
            capabilities=code.manifest.capabilities | grant.capabilities,
            role=grant.role,
            actions=grant.actions,
            prefixes=grant.prefixes,
        )
        await installed.add_own_agent(tx, own)
        return AgentView(own.name, [own.person], own.spaces, 0, own.agent, own.settings)

    return await call.write(work)


class Agents(Struct):
    agents: list[AgentView]


@feature.operation("GET /v1/agents", "agents.list", who=Who.PERSON)
async def list_agents(call: Call) -> Agents:
    """List your agents, or as the admin everyone's. A space's registry lists who is at work there."""
    board, only = call.board, None if call.caller.admin else call.caller.actor
    found = {
        agent.name: AgentView(agent.name, agent.people, [], 0)
        for agent in await people.all_agents(board)
        if agent.people and only in (None, *agent.people)
    }
    for token in await (tokens.tokens_of(board, only) if only else tokens.all_tokens(board)):
        if agent := found.get(token.grant.agent or ""):
            agent.tokens += 1
            agent.spaces = sorted({*agent.spaces, *(token.grant.spaces or ())})
    for own in await installed.all_own_agents(board, only):
        if agent := found.get(own.name):
            agent.runs, agent.settings = own.agent, own.settings
            agent.spaces = sorted({*agent.spaces, *own.spaces})
    return Agents(list(found.values()))


async def _yours(tx: Transaction, name: str) -> AgentName:
    caller, agent = tx.origin.caller, await people.find_agent(tx, name)
    if agent and agent.people and (caller.admin or caller.actor in agent.people):
        return agent
    raise Problem(404, "no_such_agent", f"You have no agent {name}. See `blackboard agents list`.")


def _check_owner(call: Call, agent: AgentName) -> None:
    if not (call.caller.admin or call.caller.actor == agent.people[0]):
        raise Problem(
            403, "owner_only", f"Only {agent.people[0]}, who owns the name {agent.name}, shares it."
        )


@feature.operation("DELETE /v1/agents/{name}", "agents.remove", who=Who.PERSON)
async def remove_agent(call: Call, name: Name) -> None:
    """Stop an agent of yours and revoke its tokens. The admin stops another's for all who share it."""

    async def work(tx: Transaction) -> None:
        agent, person = await _yours(tx, name), call.caller.actor
        for each in [person] if person in agent.people else list(agent.people):
            await leaving.remove_agent(tx, agent, each)

    await call.write(work)


@feature.operation("PUT /v1/agents/{name}/people/{person}", "agents.share", who=Who.PERSON)
async def share_agent(call: Call, name: Name, person: Name) -> None:
    """Let another person make their own tokens under your agent's name. The admin assigns any name."""

    async def work(tx: Transaction) -> None:
        if not call.caller.admin:
            agent = await _yours(tx, name)
            _check_owner(call, agent)
            if agent.installed or name in await call.node.rulebook.named_agents(tx):
                raise Problem(
                    403, "admin_only", f"{name} is installed or weighed, so only the admin assigns it."
                )
        if not await people.is_person(tx, person):
            raise Problem(422, "unknown_user", f"There is no person {person}. An admin can add them.")
        await people.assign_agent(tx, name, person)

    await call.write(work)


@feature.operation("DELETE /v1/agents/{name}/people/{person}", "agents.unshare", who=Who.PERSON)
async def unshare_agent(call: Call, name: Name, person: Name) -> None:
    """Stop sharing your agent's name with a person, and revoke their tokens for it."""

    async def work(tx: Transaction) -> None:
        agent = await _yours(tx, name)
        _check_owner(call, agent)
        if person not in agent.people:
            raise Problem(404, "not_shared", f"{name} is not shared with {person}.")
        await leaving.remove_agent(tx, agent, person)

    await call.write(work)
