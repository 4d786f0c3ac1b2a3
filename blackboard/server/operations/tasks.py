"""Submitting, reading and steering tasks."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from msgspec import Meta, Raw, Struct

from blackboard.access.names import Name
from blackboard.access.registry import agents_in
from blackboard.board import Transaction
from blackboard.board.limits import check_value
from blackboard.server.call import Body, Call, Limit, Wait
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.sessions.escalations import Escalation
from blackboard.tasks import steering, views
from blackboard.tasks.flow import Flow, flow_of
from blackboard.tasks.plans import PLAN, NewStep, StepId, Text, check_plan
from blackboard.tasks.records import TASKS, Task, find_task, may_see
from blackboard.tasks.states import PENDING, RUNNING, State
from blackboard.tasks.views import TaskSummary, TaskView

feature = Feature("Tasks")

TaskId = Annotated[str, Meta(pattern=r"^t[0-9]{1,14}$(?!\n)", description="A task's id, such as t41.")]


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
    wanted: set[tuple[str | None, str | None]] = {(PLAN, body.agent)}
    if body.steps is not None:
        check_plan(body.steps, call.node.settings)
        wanted = {(step.capability, step.assignee) for step in body.steps}
    agents = await agents_in(call.board, space)
    warnings = sorted(filter(None, {views.nobody_can(*each, agents) for each in wanted}))

    async def work(tx: Transaction) -> Submitted:
        task = await steering.submit(
            tx,
            call.node.rulebook,
            space,
            body.goal,
            body.steps,
            agent=body.agent,
            review_plan=body.review_plan,
            sensitive=body.sensitive,
        )
        return Submitted(task.id, task.state, task.trace_id, warnings)

    return await call.write(work)


class Tasks(Struct):
    tasks: list[TaskSummary]
    next: str | None
    """Pass as `after` for the next page."""


@feature.operation("GET S/tasks", "tasks.list", action="read")
async def list_tasks(
    call: Call, space: str, state: State | None = None, limit: Limit = 100, after: TaskId | None = None
) -> Tasks:
    """List tasks, the newest first, each with how many of its steps are in each state."""
    found: list[Task] = []
    async for task in steering.newest_first(call.board, space, after):
        if may_see(call.caller, task) and state in (None, task.state):
            if len(found) == limit:
                return Tasks(await views.summaries_of(call.board, found), found[-1].id)
            found.append(task)
    return Tasks(await views.summaries_of(call.board, found), None)


async def _at_rest(call: Call, space: str, id: str, wait: float) -> Task:
    async def look() -> Task | None:
        task = await find_task(call.board, call.caller, space, id)
        return None if task.state in (PENDING, RUNNING) else task

    key = TASKS + id
    watch = call.board.watch(space, key, wanted=lambda event: event.key == key)
    return await call.until(look, watch, wait) or await find_task(call.board, call.caller, space, id)


@feature.operation("GET S/tasks/{id}", "tasks.get", action="read")
async def get_task(call: Call, space: str, id: str, wait: Wait = 0) -> TaskView:
    """Read a task with its steps and their results, waiting while it is PENDING or RUNNING."""
    return await views.view_of(call.board, await _at_rest(call, space, id, wait))


@feature.operation("GET S/tasks/{id}/progress", "tasks.progress", action="read")
async def get_progress(call: Call, space: str, id: str, wait: Wait = 0) -> TaskSummary:
    """Read a task's state and counts without its steps, waiting while it is PENDING or RUNNING."""
    return await views.summary_of(call.board, await _at_rest(call, space, id, wait))


async def _steer(call: Call, space: str, id: str, change: Callable[[Flow], Awaitable[None]]) -> TaskSummary:
    async def work(tx: Transaction) -> TaskSummary:
        await steering.check_steering(tx, await find_task(tx, call.caller, space, id))
        async with flow_of(tx, call.node.rulebook, space, id) as flow:
            await change(flow)
        return await views.summary_of(tx, flow.task)

    return await call.write(work)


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
    return await _steer(call, space, id, lambda flow: steering.retry(flow, body.steps, body.feedback))


@feature.operation("PUT S/tasks/{id}/steps/{step}/input", "tasks.change_input", action="ask")
async def change_input(call: Call, space: str, id: str, step: StepId, body: Raw) -> TaskSummary:
    """Replace the input of a step that is not running or completed. Any approval of the old one lapses."""
    check_value(bytes(body), call.node.settings)
    return await _steer(call, space, id, lambda flow: steering.change_input(flow, step, bytes(body)))


@feature.ruling("step")
async def ruled_on_step(node: Node, tx: Transaction, escalation: Escalation) -> None:
    async with flow_of(tx, node.rulebook, escalation.space, escalation.task or "") as flow:
        await steering.apply_ruling(flow, escalation)


@feature.alarm("progress")
async def stalled(node: Node, tx: Transaction, name: str, progress: bytes) -> None:
    tx.set_row(f"progress/{name}", progress)
    space, id = name.split("/")
    async with flow_of(tx, node.rulebook, space, id) as flow:
        await steering.report_stall(flow)


@feature.ruling("task")
async def ruled_on_stall(node: Node, tx: Transaction, escalation: Escalation) -> None:
    async with flow_of(tx, node.rulebook, escalation.space, escalation.question) as flow:
        await steering.apply_stall_ruling(flow, escalation)
