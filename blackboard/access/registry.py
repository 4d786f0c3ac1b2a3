"""Which agents are in a space, and what each says of itself."""

from collections.abc import Collection, Mapping, Sequence, Set
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from blackboard.access.installed import Installed, all_own_agents, all_running
from blackboard.access.names import Name
from blackboard.access.spaces import require_space, space_key
from blackboard.access.tokens import Grant, find_token, tokens_for_spaces
from blackboard.board import SYSTEM, Caller, Row, Transaction, View
from blackboard.board.shapes import moment
from blackboard.board.view import in_turns
from blackboard.errors import Problem
from blackboard.risks import Risk

REGISTRY = "_registry/"

SEEN_EVERY_SECONDS = 20
"""How often an agent that keeps asking for work is recorded as seen."""
_ONLINE_SECONDS = 75

Capabilities = Annotated[dict[Name, Annotated[float, Meta(ge=0, le=1)]], Meta(max_length=100)]
Status = Literal["available", "busy", "away"]


class Tool(Struct, kw_only=True, forbid_unknown_fields=True):
    name: Name
    description: Annotated[str, Meta(max_length=4000)] = ""
    schema: dict[str, Any] = {}
    """The JSON Schema of its arguments."""
    risk: Risk | None = None
    """Every step whose capability has this name then waits for a person."""
    timeout: Annotated[float, Meta(gt=0)] | None = None


class Profile(Struct, kw_only=True, forbid_unknown_fields=True):
    role: Annotated[str, Meta(max_length=4000)] = ""
    capabilities: Capabilities | None = None
    """Those of your token unless given. If it lists any, you may only choose among them."""
    tools: Annotated[list[Tool], Meta(max_length=100)] = []
    status: Status = "available"


class Listed(Struct, kw_only=True):
    agent: str
    person: str | None
    """None for an installed agent that nobody has asked for yet. It works for whoever does."""
    role: str = ""
    capabilities: dict[str, float] = {}
    tools: list[Tool] = []
    status: Status | Literal["offline"] = "offline"
    last_seen: datetime | None = None


def _profile_key(agent: str, person: str) -> str:
    return f"{REGISTRY}{agent}/{person}"


def _seen_row(agent: str, person: str) -> str:
    return f"seen/{agent}/{person}"


def note_seen(tx: Transaction) -> None:
    caller = tx.origin.caller
    tx.set_row(_seen_row(caller.actor, caller.principal), tx.now, expires=tx.now + 30 * 86_400)


def _in_effect(grant: Grant, profile: Profile | None) -> dict[str, float]:
    """A step shows its input, so only an agent that may read all tasks chooses its own capabilities."""
    granted = grant.capabilities
    if grant.actions is not None and "take" not in grant.actions:
        return {}
    if profile is None or profile.capabilities is None:
        return granted
    if granted:
        return {
            name: min(own, granted[name]) for name, own in profile.capabilities.items() if name in granted
        }
    reads_tasks = "_tasks/".startswith(tuple([""] if grant.prefixes is None else grant.prefixes))
    return profile.capabilities if reads_tasks and (grant.actions is None or "read" in grant.actions) else {}


async def capabilities_in(view: View, caller: Caller, spaces: Collection[str]) -> dict[str, dict[str, float]]:
    """By space, in order."""
    token, key = await find_token(view, caller.token_id), _profile_key(caller.actor, caller.principal)
    await view.prefetch([(space, key) for space in spaces])
    return {
        space: _in_effect(token.grant, await view.load(space, key, Profile)) if token else {}
        for space in sorted(spaces)
    }


async def capabilities_of(view: View, caller: Caller, space: str) -> dict[str, float]:
    return (await capabilities_in(view, caller, [space]))[space]


async def join(tx: Transaction, space: str, profile: Profile) -> None:
    caller = tx.origin.caller
    key = _profile_key(caller.actor, caller.principal)
    note_seen(tx)
    before = await tx.load(space, key, Profile)
    if before != profile:
        await tx.put(space, key, profile, type="agent.updated" if before else "agent.joined")
    if beyond := sorted((profile.capabilities or {}).keys() - await capabilities_of(tx, caller, space)):
        raise Problem(
            403,
            "capability_not_granted",
            f"This token does not allow the capability {beyond[0]}. Ask your person for a grant.",
        )
    # A risk outlasts the tool that declared it, so that leaving and joining again sheds no approval.
    for tool in profile.tools:
        if tool.risk:
            row = f"risk/{space}/{tool.name}"
            tx.set_row(row, _risks_in(await tx.row(row)) | {f"{caller.actor}/{caller.principal}": tool.risk})


async def leave(tx: Transaction, space: str, agent: str, person: str) -> None:
    await tx.delete(space, _profile_key(agent, person), type="agent.left")
    tx.drop_row(_seen_row(agent, person))


async def forget_agents(tx: Transaction, spaces: Collection[str], agents: Sequence[str], person: str) -> None:
    """Their person has removed them, and with them whatever they declared."""
    for agent in agents:
        tx.drop_row(_seen_row(agent, person))
    for space in sorted(await tx.spaces_with(spaces, REGISTRY)):
        await tx.prefetch([(space, _profile_key(agent, person)) for agent in agents])
        for agent in agents:
            await leave(tx, space, agent, person)
    gone = {f"{agent}/{person}" for agent in agents}
    for row in [row async for row in tx.rows("risk/") if row.key.split("/")[1] in spaces]:
        if not gone.isdisjoint(risks := _risks_in(row)):
            tx.set_row(row.key, {who: risk for who, risk in risks.items() if who not in gone})


def _risks_in(row: Row | None) -> dict[str, Risk]:
    return msgspec.json.decode(row.value, type=dict[str, Risk]) if row else {}


async def declared_risk(view: View, space: str, tool: str) -> Risk | None:
    """What any agent in the space has declared of a tool of this name."""
    return next(iter(_risks_in(await view.row(f"risk/{space}/{tool}")).values()), None)


async def agents_in(view: View, space: str) -> list[Listed]:
    return [agent for _, agent in await agents_across(view, {space})]


async def agents_across(view: View, spaces: Set[str]) -> list[tuple[str, Listed]]:
    """Each agent in each of its spaces, in as many trips as one space takes.

    An installed agent that nobody has asked for is the same everywhere, so it is given for one space only.
    """
    await view.prefetch([(SYSTEM, space_key(space)) for space in spaces])
    members = {space: await require_space(view, space) for space in sorted(spaces)}
    running = await all_running(view)
    grants = [
        (space, grant.agent, grant)
        for space, grant in await _grants(view, spaces, running)
        if grant.agent and members[space].admits(grant.person)
    ]
    await view.prefetch([(space, _profile_key(name, grant.person)) for space, name, grant in grants])
    seen = await view.rows_at({_seen_row(name, grant.person) for _, name, grant in grants})
    listed: dict[tuple[str, str, str], Listed] = {}
    async for space, name, grant in in_turns(grants):
        who = name, grant.person
        profile = await view.load(space, _profile_key(*who), Profile)
        agent = listed.setdefault((space, *who), _listed(*who, profile, seen.get(_seen_row(*who)), view.now))
        agent.role = agent.role or grant.role or ""
        agent.capabilities |= _in_effect(grant, profile)
    asked = {(space, name) for space, name, _ in listed}
    for name, installed in running.items():
        if idle := next((s for s in members if installed.works_in(s) and (s, name) not in asked), None):
            role, capabilities = installed.manifest.description, installed.manifest.capabilities
            listed[idle, name, ""] = Listed(
                agent=name, person=None, role=role, capabilities=capabilities, status="available"
            )
    return [(place[0], listed[place]) for place in sorted(listed)]


async def _grants(view: View, spaces: Set[str], running: Mapping[str, Installed]) -> list[tuple[str, Grant]]:
    tokens = await tokens_for_spaces(view, spaces)
    grants = [(space, each.grant) for each in tokens for space in spaces & set(each.grant.spaces or ())]
    for own in await all_own_agents(view):
        if installed := running.get(own.agent):
            grant = own.grant(installed.manifest)
            grants += [(space, grant) for space in spaces & set(own.spaces) if installed.works_in(space)]
    return grants


def _listed(agent: str, person: str, profile: Profile | None, seen: Row | None, now: float) -> Listed:
    profile = profile or Profile()
    listed = Listed(agent=agent, person=person, role=profile.role, tools=profile.tools)
    if seen:
        listed.last_seen = moment(float(seen.value))
        listed.status = profile.status if now - float(seen.value) < _ONLINE_SECONDS else "offline"
    return listed
