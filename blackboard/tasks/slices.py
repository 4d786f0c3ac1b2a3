"""Opening a task for a write, and carrying out a large change to it in slices.

One write that reached 10,000 steps would hold up every other. So it does a slice, and commits the rest as a
row that rings until it is done, after a crash too. Nothing in a slice can be refused, and meanwhile the task
is ``changing``: nothing else happens to it, and its readers wait. To them the change is one write.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blackboard.board import Origin, Transaction
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.store import KeyRange
from blackboard.tasks import asking, steps
from blackboard.tasks.changes import Cancel, Change, Lay, Redo, Release, Survey, Visit
from blackboard.tasks.drafts import DraftStep, Part
from blackboard.tasks.flow import Flow, progress_in
from blackboard.tasks.records import TASKS, Step, Task, no_such_task

CHANGE = "task-change"
"""The kind of the row, and so of its alarm."""

_AT_ONCE = 1.0
"""A time that is past whatever the clock says."""
_STRIDE = 250
_CAUSES_SHOWN = 5


class Changing(Problem):
    """Whoever meets this lets the change end, and writes again."""

    def __init__(self, task: Task) -> None:
        super().__init__(503, "task_changing", f"The task {task.id} is changing. Try again.", retry_after=1)
        self.task = task


class _Rest(Struct):
    change: Change
    actor: str
    principal: str
    action: str
    model: str | None


@asynccontextmanager
async def flow_of(
    tx: Transaction, rulebook: Rulebook, space: str, id: str, *, patient: bool = False
) -> AsyncIterator[Flow]:
    """If the task is changing, a ``patient`` write gets ``Changing``, and any other finishes the change."""
    while (task := await _load(tx, space, id)).changing:
        if patient:
            raise Changing(task)
        await carry_on(tx, rulebook, space, id)
    with tx.acting_as(_within(task, tx.origin)):
        flow = await _open(tx, rulebook, task)
        yield flow
        await _close(flow)


async def carry_on(tx: Transaction, rulebook: Rulebook, space: str, id: str) -> None:
    """Do the next slice of the task's change, if it has one, in the name of whoever began it."""
    task = await _load(tx, space, id)
    if task.changing:
        row = await tx.row(task.row(CHANGE))
        assert row is not None
        rest = msgspec.json.decode(row.value, type=_Rest)
        origin = Origin.of_server(rest.action, actor=rest.actor, principal=rest.principal)
        with tx.acting_as(_within(task, replace(origin, model=rest.model))):
            flow = await _open(tx, rulebook, task)
            flow.change = rest.change
            await _close(flow)


async def _load(tx: Transaction, space: str, id: str) -> Task:
    if task := await tx.load(space, TASKS + id, Task):
        return task
    raise no_such_task(space, id)


def _within(task: Task, origin: Origin) -> Origin:
    """What is written to a task joins its trace and delegation chain, and starts no hop."""
    caller, chain = origin.caller, task.chain
    if caller.actor == "server":
        caller = replace(caller, principal=task.owner)
    elif caller.is_agent and caller.actor != chain[-1]:
        chain = (*chain, caller.actor)
    return replace(origin, caller=caller, trace_id=task.trace_id, hops=0, chain=chain)


async def _open(tx: Transaction, rulebook: Rulebook, task: Task) -> Flow:
    rules = await rulebook.in_force(tx, task.space)
    return Flow(tx, rules, task, progress_in(await tx.row(task.row("progress"))))


async def _close(flow: Flow) -> None:
    tx, change = flow.tx, flow.change
    if change and not await (_lay(flow, change) if isinstance(change, Lay) else _visit(flow, change)):
        origin = tx.origin
        rest = _Rest(change, origin.caller.actor, origin.caller.principal, origin.action, origin.model)
        tx.set_row(flow.task.row(CHANGE), rest, due=_AT_ONCE)
        await flow.save(changing=True)
        return
    if flow.task.changing:
        tx.drop_row(flow.task.row(CHANGE))
    await flow.save(changing=False)


async def _lay(flow: Flow, lay: Lay) -> bool:
    """True once all is done."""
    while row := await flow.tx.row(flow.task.row("draft", str(lay.part))):
        part = msgspec.json.decode(row.value, type=Part)
        for encoded in part.steps[lay.done :]:
            if flow.is_full():
                return False
            await steps.add(flow, msgspec.json.decode(encoded, type=DraftStep))
            lay.done += 1
        flow.tx.drop_row(row.key)
        lay.part, lay.done = lay.part + 1, 0
        if part.last:
            break
    return True


async def _visit(flow: Flow, visit: Visit) -> bool:
    """True once all is done."""
    while visit.left or visit.listed_to is not None:
        if not visit.left:
            await _list_more(flow, visit)
        ids = visit.left[:_STRIDE]
        if isinstance(visit, Release):
            await flow.tx.prefetch_rows(flow.task.row("unmet", id) for id in ids)
        await flow.prefetch(ids)
        for id in ids:
            await _apply(flow, visit, id)
            del visit.left[0]
            flow.effort += 1
            if flow.is_full() and (visit.left or visit.listed_to is not None):
                return False
    if isinstance(visit, Survey):
        await asking.ask_after_stall(flow, visit.causes)
    return True


async def _list_more(flow: Flow, visit: Visit) -> None:
    keys = KeyRange.under(flow.task.step_key(""), visit.listed_to or None)
    events, more = await flow.tx.page(flow.space, keys, _STRIDE)
    listed = sorted((value_of(event, Step) for event in events), key=lambda step: step.position)
    visit.left, visit.listed_to = [step.id for step in listed], events[-1].key if more else None


async def _apply(flow: Flow, visit: Visit, id: str) -> None:
    match visit:
        case Release():
            await steps.meet_need(flow, id)
        case Cancel():
            await steps.cancel(flow, await flow.step(id), visit.reason)
        case Redo():
            await steps.redo(flow, await flow.step(id), visit)
        case Survey() if len(visit.causes) < _CAUSES_SHOWN:
            if cause := asking.hold_up_in(await flow.step(id)):
                visit.causes.append(cause)
            if len(visit.causes) == min(_CAUSES_SHOWN, flow.progress.with_agents):
                visit.listed_to = None
