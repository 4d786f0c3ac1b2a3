"""Message delay, time in each task state, and the rate at which tokens are used."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from blackboard.access.budgets import Used
from blackboard.board import Board, Caller
from blackboard.board.view import value_of
from blackboard.store import landmarks
from blackboard.tasks.states import CANCELLED, COMPLETED, FAILED, PENDING, State

MESSAGES, TASKS, CALLS = 500, 200, 2000
"""How many of the latest are measured."""

_HOUR = 3600
_TAKEN_UP = ("message.accepted", "message.answered", "message.done")
_ENTERS = {"task.submitted": PENDING} | {f"task.{state.lower()}": state for state in State}


class Spread(Struct):
    """Of some durations, in seconds."""

    count: int
    median: float
    p95: float


def _spread(seconds: Sequence[float]) -> Spread:
    ordered = sorted(seconds)
    return Spread(len(ordered), *(round(ordered[int(len(ordered) * rank)], 3) for rank in (0.5, 0.95)))


async def _lives(
    board: Board, caller: Caller, type: landmarks.Type, limit: int
) -> list[list[tuple[str, float]]]:
    begun = await landmarks.latest(board.store, type, caller.spaces, limit)
    return await landmarks.lives(board.store, {(each.space, each.key) for each in begun})


async def message_delay(board: Board, caller: Caller) -> Spread | None:
    """From sending a message until its recipient takes it up."""
    delays = []
    for life in await _lives(board, caller, "message.sent", MESSAGES):
        if taken_up := next((time for type, time in life if type in _TAKEN_UP), None):
            delays.append(taken_up - life[0][1])
    return _spread(delays) if delays else None


async def task_states(board: Board, caller: Caller) -> dict[State, Spread]:
    """How long a task spends in each state that is not an end, its present one included."""
    spent: dict[State, list[float]] = defaultdict(list)
    for life in await _lives(board, caller, "task.submitted", TASKS):
        own: dict[State, float] = defaultdict(float)
        moves = [(_ENTERS[type], time) for type, time in life if type in _ENTERS]
        for (state, entered), (_, left) in pairwise([*moves, (COMPLETED, board.now)]):
            own[state] += left - entered
        for state in own.keys() - {COMPLETED, FAILED, CANCELLED}:
            spent[state].append(own[state])
    return {state: _spread(spent[state]) for state in State if state in spent}


async def token_rate(board: Board, caller: Caller, owned: frozenset[str]) -> float:
    """Tokens a minute over the last hour, or over the latest calls if there were more than can be read."""
    latest = await landmarks.latest(board.store, "model.called", caller.spaces, CALLS)
    calls = await board.store.at_revisions([each.revision for each in latest])
    calls = [call for call in calls if call.time > board.now - _HOUR]
    seconds = max(board.now - min(call.time for call in calls), 1) if len(calls) == CALLS else _HOUR
    used = [
        value_of(call, Used)
        for call in calls
        if caller.admin or call.principal == caller.actor or call.space in owned
    ]
    return round(sum(each.input_tokens + each.output_tokens for each in used) * 60 / seconds, 1)
