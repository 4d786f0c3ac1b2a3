"""One line for each agent, over all of the caller's spaces."""

from collections.abc import Sequence, Set
from typing import Literal

from msgspec import Struct

from blackboard.access.plugin_status import status_of
from blackboard.server.call import Call
from blackboard.server.operations.registry import Registered, registered
from blackboard.server.operations.usage import usage
from blackboard.server.overview.waits import Wait

_STATES = ("busy", "available", "away", "offline")
_BREAKERS = ("open", "probing", "closed")
"""Where an agent stands otherwise in two spaces, the earlier one is shown."""


class AgentStatus(Struct, kw_only=True):
    agent: str
    people: list[str]
    """Whom it acts for now. An installed agent that is idle acts for nobody."""
    state: str
    """busy, available, away or offline; for an installed agent also starting, stuck or failed."""
    queue: int
    """Questions, messages and steps that wait for it."""
    holding: int
    breaker: Literal["closed", "open", "probing"]
    tokens: int = 0
    cost: float = 0


def _line(name: str, listed: Sequence[Registered], waiting: Sequence[Wait]) -> AgentStatus:
    able = {capability for each in listed for capability in each.capabilities}
    return AgentStatus(
        agent=name,
        people=sorted({each.person for each in listed if each.person}),
        state=min((each.status for each in listed), key=_STATES.index),
        queue=sum(wait.count for wait in waiting if wait.on == name or wait.capability in able),
        holding=sum(each.holding for each in listed),
        breaker=min((each.breaker for each in listed), key=_BREAKERS.index),
    )


async def agents(call: Call, spaces: Set[str], waiting: Sequence[Wait]) -> list[AgentStatus]:
    """Those in trouble first, then those with work."""
    listed: dict[str, list[Registered]] = {}
    for agent in await registered(call.board, spaces) if spaces else ():
        listed.setdefault(agent.agent, []).append(agent)
    lines = {name: _line(name, each, waiting) for name, each in listed.items()}
    for plugin in await status_of(call.board):
        ailing = plugin.state in ("starting", "stuck", "failed")
        if line := lines.get(plugin.name or ""):
            line.state = plugin.state if ailing else "busy" if line.queue or line.holding else "available"
        elif ailing and call.caller.admin:
            name = plugin.name or plugin.plugin
            lines[name] = AgentStatus(
                agent=name, people=[], state=plugin.state, queue=0, holding=0, breaker="closed"
            )
    for used in (await usage(call, by="agent")).usage:
        if line := lines.get(used.name or ""):
            line.tokens, line.cost = used.input_tokens + used.output_tokens, used.cost
    return sorted(lines.values(), key=_urgency)


def _urgency(line: AgentStatus) -> tuple[bool, int, bool, str]:
    well = line.breaker == "closed" and line.state not in ("stuck", "failed")
    return well, -line.queue - line.holding, not line.people, line.agent
