"""The agents of a space: joining, leaving and looking each other up."""

from collections.abc import AsyncIterator, Set
from typing import Literal

import msgspec
from msgspec import Struct

from blackboard.access import registry
from blackboard.access.names import Name
from blackboard.access.registry import SEEN_EVERY_SECONDS, Listed, Profile
from blackboard.board import Board, Origin, Transaction
from blackboard.board.limits import check_value
from blackboard.board.view import in_turns
from blackboard.risks import Risk
from blackboard.server.call import Call
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node
from blackboard.tasks.records import Holder
from blackboard.tasks.standings import standing_in, standing_row

feature = Feature("Registry")


class Presence:
    """Records that an agent is asking for work, seldom enough that polling stays a read."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._noted: dict[tuple[str, str], float] = {}

    def note(self, call: Call) -> None:
        who, now = (call.caller.actor, call.caller.principal), call.board.now
        if now - self._noted.get(who, 0) >= SEEN_EVERY_SECONDS:
            self._noted[who] = now
            self._node.spawn(self._record(call.origin))

    def forget(self, call: Call) -> None:
        self._noted.pop((call.caller.actor, call.caller.principal), None)

    async def _record(self, origin: Origin) -> None:
        async def work(tx: Transaction) -> None:
            registry.note_seen(tx)

        await self._node.board.write(origin, work)


@feature.service
async def keep_presence(node: Node) -> AsyncIterator[None]:
    node.provide(Presence(node))
    yield


class Registered(Listed, kw_only=True):
    holding: int
    """Steps that it holds now."""
    pass_rate: float
    breaker: Literal["closed", "open", "probing"]


class Registry(Struct):
    agents: list[Registered]


async def registered(board: Board, spaces: Set[str]) -> list[Registered]:
    agents, found = await registry.agents_across(board, spaces), []
    keys = [standing_row(space, Holder(agent.agent, agent.person or "")) for space, agent in agents]
    standings = await board.rows_at(keys)
    async for (_, agent), key in in_turns(zip(agents, keys, strict=True)):
        standing = standing_in(standings.get(key))
        if standing.held and agent.status != "away":
            agent.status = "busy"
        probe_at = standing.probe_at
        found.append(
            Registered(
                **msgspec.structs.asdict(agent),
                holding=standing.held,
                pass_rate=round(standing.pass_rate(board.now, board.settings), 3),
                breaker="closed" if probe_at is None else "open" if probe_at > board.now else "probing",
            )
        )
    return found


@feature.operation("GET S/registry", "registry.list", action="read")
async def list_agents(call: Call, space: str, capability: str | None = None) -> Registry:
    """List the agents in a space with their roles, capabilities, tools and status."""
    agents = await registered(call.board, {space})
    return Registry([agent for agent in agents if capability is None or capability in agent.capabilities])


class ToolRisk(Struct):
    risk: Risk | None


@feature.operation("GET S/tools/{name}", "registry.tool_risk", who=Who.AGENT)
async def tool_risk(call: Call, space: str, name: Name) -> ToolRisk:
    """Tell whether the rules, or any agent here, hold a tool of this name to need a person's approval."""
    rule = (await call.node.rulebook.in_force(call.board, space)).capabilities.get(name)
    return ToolRisk((rule and rule.risk) or await registry.declared_risk(call.board, space, name))


class Joined(Struct):
    capabilities: dict[str, float]
    """Those by which you are now given steps."""


@feature.operation("PUT S/registry/me", "registry.join", who=Who.AGENT, action="take")
async def join(call: Call, space: str, body: Profile) -> Joined:
    """Declare your role, capabilities, tools and status. Call it again to change them."""
    check_value(msgspec.json.encode(body), call.node.settings)

    async def work(tx: Transaction) -> Joined:
        await registry.join(tx, space, body)
        return Joined(await registry.capabilities_of(tx, call.caller, space))

    return await call.write(work)


@feature.operation("DELETE S/registry/me", "registry.leave", who=Who.AGENT, action="take")
async def leave(call: Call, space: str) -> None:
    """Withdraw what you declared, and show as offline until you next ask for work."""
    await call.write(lambda tx: registry.leave(tx, space, call.caller.actor, call.caller.principal))
    call.node.part(Presence).forget(call)
