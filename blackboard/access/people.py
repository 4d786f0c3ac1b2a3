"""People, and the agents' names that belong to them."""

from collections.abc import Container

from msgspec import Struct

from blackboard.access.names import ADMIN, RESERVED
from blackboard.board import SYSTEM, Transaction, View
from blackboard.board.view import value_of
from blackboard.errors import Problem


class User(Struct):
    name: str


class AgentName(Struct):
    """Who may make tokens under an agent's name."""

    name: str
    people: list[str] = []
    """Its owner first, then those whom it is shared with."""
    installed: bool = False
    """An installed agent acts for whoever asks it."""
    former: list[str] = []
    """Who have given it up. It is not free for others, since audiences and the log still speak of it."""


def user_key(name: str) -> str:
    return f"_users/{name}"


def agent_key(name: str) -> str:
    return f"_agents/{name}"


async def is_person(view: View, name: str) -> bool:
    return name == ADMIN or await view.get(SYSTEM, user_key(name)) is not None


async def find_agent(view: View, name: str) -> AgentName | None:
    return await view.load(SYSTEM, agent_key(name), AgentName)


async def _check_unused(tx: Transaction, name: str) -> None:
    # A removed person's name is never given out again: audiences and the log still speak of it.
    if name in RESERVED or await tx.latest(SYSTEM, user_key(name)) or await find_agent(tx, name):
        raise Problem(409, "name_taken", f"The name {name} is taken by a person or an agent. Choose another.")


async def add_user(tx: Transaction, name: str) -> None:
    await _check_unused(tx, name)
    await tx.put(SYSTEM, user_key(name), User(name), type="user.added")


async def assign_agent(tx: Transaction, name: str, person: str) -> None:
    """Let a person use an agent's name, beside anyone who already may."""
    agent = await find_agent(tx, name)
    if agent is None:
        await _check_unused(tx, name)
        agent = AgentName(name)
    if person not in agent.people:
        agent.people.append(person)
        await tx.put(SYSTEM, agent_key(name), agent, type="agent.assigned")


async def claim_agent(tx: Transaction, name: str, weighed: Container[str]) -> None:
    """Check that the caller may use an agent's name, and make it theirs if it is free for the taking."""
    caller = tx.origin.caller
    agent = await find_agent(tx, name)
    if agent and caller.principal in agent.people:
        return
    if agent and (agent.people or (agent.former and caller.principal not in agent.former)):
        raise Problem(
            403,
            "agent_of_another",
            f"The name {name} is someone else's. Ask them to share it, or pick another.",
        )
    if (name in weighed or (agent and agent.installed)) and not caller.admin:
        raise Problem(
            403,
            "agent_not_assigned",
            f"The name {name} is installed or has a weight in the rules, so an admin must assign it to you.",
        )
    await assign_agent(tx, name, caller.principal)


async def release_agent(tx: Transaction, agent: AgentName, person: str) -> None:
    agent.people.remove(person)
    agent.former = sorted({*agent.former, person})
    await tx.put(SYSTEM, agent_key(agent.name), agent, type="agent.released")


async def all_agents(view: View) -> list[AgentName]:
    return [value_of(event, AgentName) async for event in view.entries(SYSTEM, agent_key(""))]


async def all_people(view: View) -> list[str]:
    return [value_of(event, User).name async for event in view.entries(SYSTEM, user_key(""))]
