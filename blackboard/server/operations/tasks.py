"""Submitting, reading and steering tasks."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, TypeVar

from msgspec import Meta, Raw, Struct

from blackboard.access.names import Name
from blackboard.access.registry import agents_in
from blackboard.board import Origin, Transaction, View
from blackboard.board.limits import check_value
from blackboard.server import composed
from blackboard.server.call import Body, Call, Limit, Wait
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.server.operations.tasks_changes import Changes, patiently, whole
from blackboard.sessions.escalations import Escalation
from blackboard.tasks import listing, steering, views
from blackboard.tasks.changes import Survey
from blackboard.tasks.drafts import draft_of
from blackboard.tasks.flow import Flow
from blackboard.tasks.plans import NewStep, StepId, Text
from blackboard.tasks.records import TASKS, Task, find_task, may_see
from blackboard.tasks.slices import flow_of
from blackboard.tasks.states import PENDING, RUNNING, State
from blackboard.tasks.views import TaskSummary, TaskView

T = TypeVar("T")

feature = Feature("Tasks")

TaskId = Annotated[str, Meta(pattern=r"^t[0-9]{1,14}$(?!\n)", description="A task's id, such as t41.")]

_LONG_PLAN_STEPS = 100


class NewTask(Body):
    goal: Annotated[str, Meta(min_length=1, max_length=20_000)]
    steps: list[NewStep] | None = None
    """Leave them out, and an agent with the capability `plan` makes them."""
    agent: Name | None = None
    """The agent that is given the goal: it plans it, and is told how it ends."""
    review_plan: bool = False
    """Show a planner's steps to a person before they start."""
    sensitive: bool = False
    """Keep the work of this space away from models that are not local."""


class Submitted(Struct):
    id: str
    state: State
    trace_id: str
    warnings: list[str]
    """What no agent can do yet. Such steps wait for one that can."""


@feature.operation("POST S/tasks", "tasks.submit", action="ask")
async def submit(call: Call, space: str, body: NewTask) -> Submitted:
    """Submit a goal, with a graph of steps or for a planner to break down.

    Steps whose needs are met run side by side. One with a risk waits for a person first.
    """
    node, planned = call.node, body.steps
    if planned is None:
        draft = steering.planning(node.settings, body.agent, reviewed=body.review_plan)
    elif len(planned) < _LONG_PLAN_STEPS:
        draft = draft_of(planned, node.settings)
    else:
        draft = await asyncio.to_thread(draft_of, planned, node.settings)
    # The space must be marked before the first step is written, and not only with the sensitive one.
    sensitive = body.sensitive or any(step.sensitive for step in planned or ())
    agents = await agents_in(call.board, space)
    warnings = sorted(filter(None, {views.nobody_can(*each, agents) for each in draft.wanted}))

    async def change(tx: Transaction) -> Task:
        return await steering.submit(
            tx, node.rulebook, space, body.goal, draft, agent=body.agent, sensitive=sensitive
        )

    async def answer(_: View, task: Task) -> Submitted:
        return Submitted(task.id, task.state, task.trace_id, warnings)

    return await _write(call, change, answer)


async def _write(
    call: Call, change: Callable[[Transaction], Awaitable[Task]], answer: Callable[[View, Task], Awaitable[T]]
) -> T:
    """Change a task, and answer once all of that is written."""
    task: Task | None = None

    async def work(tx: Transaction) -> T:
        nonlocal task
        task = await change(tx)
        return await answer(tx, task)

    first = await patiently(call, lambda: call.write(work))
    if task is None or not task.changing:
        return first
    final = await answer(call.board, await whole(call, task))

    if once := call.once:

        async def remember(tx: Transaction) -> None:
            once.remember(tx, final)

        await call.board.write(Origin.of_server("tasks.answer"), remember)
    return final


class Tasks(Struct):
    tasks: list[TaskSummary]
    next: str | None
    """Pass as `after` for the next page."""


@feature.operation("GET S/tasks", "tasks.list", action="read")
async def list_tasks(
    call: Call, space: str, state: State | None = None, limit: Limit = 100, after: TaskId | None = None
) -> Tasks:
    """List tasks, the newest first, each with how many of its steps are in each state."""
    found, next, room = list[Task](), None, call.node.settings.page_bytes
    async for task in listing.newest_first(call.board, space, after):
        if may_see(call.caller, task) and state in (None, (task := await whole(call, task)).state):
            if len(found) == limit or room <= 0:
                next = found[-1].id
                break
            found.append(task)
            room -= len(task.goal)
    await composed.gave_all(call, found)
    return Tasks(await views.summaries_of(call.board, found), next)


async def _at_rest(call: Call, space: str, id: str, wait: float) -> Task:
    async def look() -> Task | None:
        task = await find_task(call.board, call.caller, space, id)
        return None if task.changing or task.state in (PENDING, RUNNING) else task

    key = TASKS + id
    watch = call.board.watch(space, key, wanted=lambda event: event.key == key)
    return await call.until(look, watch, wait) or await find_task(call.board, call.caller, space, id)


@feature.operation("GET S/tasks/{id}", "tasks.get", action="read")
async def get_task(call: Call, space: str, id: str, wait: Wait = 0) -> TaskView:
    """Read a task with its steps and their results, waiting while it is PENDING or RUNNING."""
    await _at_rest(call, space, id, wait)
    shown = await views.view_of(call.board, *await call.node.part(Changes).whole(space, id))
    return await composed.given(call, shown)


@feature.operation("GET S/tasks/{id}/progress", "tasks.progress", action="read")
async def get_progress(call: Call, space: str, id: str, wait: Wait = 0) -> TaskSummary:
    """Read a task's state and counts without its steps, waiting while it is PENDING or RUNNING."""
    task = await whole(call, await _at_rest(call, space, id, wait))
    return await views.summary_of(call.board, await composed.given(call, task))


async def _steer(call: Call, space: str, id: str, change: Callable[[Flow], Awaitable[None]]) -> TaskSummary:
    async def steer(tx: Transaction) -> Task:
        await steering.check_steering(tx, await find_task(tx, call.caller, space, id))
        async with flow_of(tx, call.node.rulebook, space, id, patient=True) as flow:
            await change(flow)
        return flow.task

    return await composed.given(call, await _write(call, steer, views.summary_of))


class Cancellation(Body):
    reason: Annotated[str, Meta(max_length=500)] = ""


@feature.operation("POST S/tasks/{id}/cancel", "tasks.cancel", action="ask")
async def cancel(call: Call, space: str, id: str, body: Cancellation) -> TaskSummary:
    """Stop a task. Its leases are lost, and its requests leave people's inboxes."""
    reason = f"Cancelled by {call.caller.actor}" + (f": {body.reason}" if body.reason else ".")
    return await _steer(call, space, id, lambda flow: steering.cancel(flow, reason))


class Retry(Body):
    steps: list[StepId] = []
    """Steps to do again, finished or not. Without any: those that failed or were cancelled."""
    feedback: Text = ""
    """What the agents should do differently."""


@feature.operation("POST S/tasks/{id}/retry", "tasks.retry", action="ask")
async def retry(call: Call, space: str, id: str, body: Retry) -> TaskSummary:
    """Do steps again, with all that rests on them. A risky step asks for approval again."""
    named, again = set(body.steps), set[str]()
    if named:
        await find_task(call.board, call.caller, space, id)
        task, revision = await call.node.part(Changes).whole(space, id)
        feeds = {step.id: step.feeds for step in await views.steps_at(call.board, task, revision)}
        again = steering.resting_on(task, feeds, named)
    return await _steer(call, space, id, lambda flow: steering.retry(flow, named, again, body.feedback))


@feature.operation("PUT S/tasks/{id}/steps/{step}/input", "tasks.change_input", action="ask")
async def change_input(call: Call, space: str, id: str, step: StepId, body: Raw) -> TaskSummary:
    """Replace the input of a step that is not running or completed. Any approval of the old one lapses."""
    check_value(bytes(body), call.node.settings)
    return await _steer(call, space, id, lambda flow: steering.change_input(flow, step, bytes(body)))


@feature.ruling("step")
async def ruled_on_step(node: Node, tx: Transaction, escalation: Escalation) -> None:
    async with flow_of(tx, node.rulebook, escalation.space, escalation.task or "", patient=True) as flow:
        await steering.apply_ruling(flow, escalation)


@feature.alarm("progress")
async def stalled(node: Node, tx: Transaction, name: str, progress: bytes) -> None:
    tx.set_row(f"progress/{name}", progress)
    space, id = name.split("/")
    async with flow_of(tx, node.rulebook, space, id) as flow:
        flow.change = Survey()


@feature.ruling("task")
async def ruled_on_stall(node: Node, tx: Transaction, escalation: Escalation) -> None:
    async with flow_of(tx, node.rulebook, escalation.space, escalation.question, patient=True) as flow:
        await steering.apply_stall_ruling(flow, escalation)
