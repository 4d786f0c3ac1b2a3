"""The queues in which steps wait to be taken.

A step stands in the queue of its capability, and in a second that holds only its owner's steps, because an
installed agent works for one asker at a time. A step that one agent must take stands in that agent's alone.
"""

from collections.abc import Collection, Sequence

from msgspec import Struct

from blackboard.access.installed import Installed, all_installed, summon
from blackboard.access.people import find_agent
from blackboard.access.registry import capabilities_in
from blackboard.board import Board, Caller, Row, Transaction, View
from blackboard.store import KeyRange
from blackboard.tasks.flow import Flow
from blackboard.tasks.records import Holder, Step

_FIRST_CALL_SECONDS = 1
_LAST_CALL_SECONDS = 30
"""Installed agents are called again while a queue waits: a summons lapses, and a plugin may start late."""


def _open_queue(space: str, capability: str) -> str:
    return f"queue/{space}/{capability}/*/"


def _owners_queue(space: str, capability: str, owner: str) -> str:
    return f"queue/{space}/{capability}/{owner}/"


def _own_queues(space: str) -> str:
    return f"queue/{space}/="


def _own_queue(space: str, holder: Holder) -> str:
    return f"{_own_queues(space)}{holder.agent}/{holder.person}/"


def queue_of(row: str) -> str:
    return row[: row.rindex("/") + 1]


class Taker(Struct, frozen=True):
    """An agent that asks for steps."""

    space: str
    holder: Holder
    queues: dict[str, float]
    """Those that it may take from, and its confidence in each."""


async def _takers(view: View, caller: Caller, spaces: Collection[str]) -> list[Taker]:
    holder, name = Holder(caller.actor, caller.principal), await find_agent(view, caller.actor)
    for_one_asker = name is not None and name.installed

    def taker(space: str, capabilities: dict[str, float]) -> Taker:
        queues = {
            _owners_queue(space, capability, holder.person)
            if for_one_asker
            else _open_queue(space, capability): confidence
            for capability, confidence in capabilities.items()
            if confidence > 0
        }
        return Taker(space, holder, queues | {_own_queue(space, holder): 1})

    return [taker(*each) for each in (await capabilities_in(view, caller, spaces)).items()]


async def taker_for(view: View, caller: Caller, space: str) -> Taker:
    return (await _takers(view, caller, [space]))[0]


async def takers_with_steps(board: Board, caller: Caller) -> list[Taker]:
    """The agent in each of its spaces where a step waits for it."""
    takers = await _takers(board, caller, caller.spaces or ())
    rows = await board.store.first_rows([KeyRange.under(queue) for each in takers for queue in each.queues])
    filled = {queue_of(row.key) for row in rows}
    return [taker for taker in takers if not filled.isdisjoint(taker.queues)]


async def enqueue(flow: Flow, step: Step, only: Holder | None) -> None:
    tx, task = flow.tx, flow.task
    if only:
        queues = [_own_queue(task.space, only)]
    else:
        capability = step.capability or ""
        queues = [_open_queue(task.space, capability), _owners_queue(task.space, capability, task.owner)]
    step.queued = [f"{queue}{tx.next_revision:012x}" for queue in queues]
    for row in step.queued:
        tx.set_row(row, task.step_key(step.id).encode())
    if await tx.row(f"call-up/{queues[-1]}") is None:
        await _call_up(tx, await flow.installed(), queues[-1], _FIRST_CALL_SECONDS)


async def _call_up(tx: Transaction, installed: dict[str, Installed], queue: str, again_in: float) -> None:
    """Summon the installed agents that can take from a queue."""
    _, space, wanted, person, _ = queue.split("/")
    for name, agent in installed.items():
        if wanted == f"={name}" or wanted in agent.manifest.capabilities:
            await summon(tx, name, person, space)
    tx.set_row(f"call-up/{queue}", again_in, due=tx.now + again_in)


async def call_up_again(tx: Transaction, queue: str, waited: float) -> None:
    if await tx.scan_rows(KeyRange.under(queue), 1):
        await _call_up(tx, await all_installed(tx), queue, min(2 * waited, _LAST_CALL_SECONDS))


async def waiting_for(view: View, taker: Taker, limit: int) -> Sequence[str]:
    """The keys of the steps that the agent could take, the oldest first."""
    rows: list[Row] = []
    # Most spaces have no step for one agent alone, and that question is the same for a whole batch of takers.
    assigned = _own_queues(taker.space)
    any_assigned = await view.scan_rows(KeyRange.under(assigned), 1)
    for queue in taker.queues:
        if any_assigned or not queue.startswith(assigned):
            rows += await view.scan_rows(KeyRange.under(queue), limit)
    rows.sort(key=lambda row: row.key[-12:])
    return [row.value.decode() for row in rows[:limit]]
