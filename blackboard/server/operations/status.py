"""The overview of a board."""

from msgspec import Struct

from blackboard.server.call import Call
from blackboard.server.catalogue import Feature, Who
from blackboard.server.operations.access import list_spaces
from blackboard.server.overview import timings
from blackboard.server.overview.agents import AgentStatus, agents
from blackboard.server.overview.timings import Spread
from blackboard.server.overview.waits import Wait, waits
from blackboard.tasks.states import State

feature = Feature("Overview")


class Status(Struct, kw_only=True):
    agents: list[AgentStatus]
    stuck: list[Wait]
    """Whatever waits for a ruling, and whatever else has waited longer than `stuck_seconds`."""
    message_delay: Spread | None
    task_states: dict[State, Spread]
    tokens_per_minute: float


@feature.operation("GET /v1/status", "status.get", who=Who.PERSON, action="read")
async def get_status(call: Call) -> Status:
    """Read how agents and work stand in your spaces. Tokens and cost are those that /v1/usage shows you."""
    board, caller = call.board, call.caller
    spaces, waiting = (await list_spaces(call)).spaces, await waits(board, caller)
    owned = frozenset(space.name for space in spaces if space.owner == caller.actor)
    lately = board.now - board.settings.stuck_seconds
    return Status(
        agents=await agents(call, {space.name for space in spaces}, waiting),
        stuck=[wait for wait in waiting if wait.kind == "ruling" or wait.since.timestamp() < lately],
        message_delay=await timings.message_delay(board, caller),
        task_states=await timings.task_states(board, caller),
        tokens_per_minute=await timings.token_rate(board, caller, owned),
    )
