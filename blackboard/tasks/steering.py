"""What people do to a task: submit it, rule on it, change it, send work back and cancel it."""

from collections.abc import AsyncIterator, Sequence

from blackboard.access.spaces import require_space
from blackboard.board import Transaction, View
from blackboard.board.shapes import moment
from blackboard.board.view import in_turns
from blackboard.errors import Problem
from blackboard.sessions.escalations import Escalation
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.store import KeyRange
from blackboard.tasks import asking, standings, steps
from blackboard.tasks.flow import Flow, flow_of
from blackboard.tasks.plans import PLAN, NewStep
from blackboard.tasks.records import TASKS, RiskyCall, Step, Task, agent_named, ids_of, steps_of
from blackboard.tasks.states import CANCELLED, COMPLETED, FAILED, PENDING, RUNNING, WAITING_DEPENDENCY

_LAST_REVISION = 16**12 - 1
_LISTING_STRIDE = 250


def listing_rows(space: str) -> str:
    return f"tasks/{space}/"


def listing_row(space: str, id: str) -> str:
    """The newest task sorts first."""
    return f"{listing_rows(space)}{_LAST_REVISION - int(id[1:]):012x}"


async def newest_first(view: View, space: str, after: str | None) -> AsyncIterator[Task]:
    start = listing_row(space, after) if after else None
    while rows := await view.scan_rows(KeyRange.under(listing_rows(space), start), _LISTING_STRIDE):
        start, addresses = rows[-1].key, [(space, TASKS + row.value.decode()) for row in rows]
        await view.prefetch(addresses)
        async for address in in_turns(addresses, _LISTING_STRIDE):
            if task := await view.load(*address, Task):
                yield task


async def submit(
    tx: Transaction,
    rulebook: Rulebook,
    space: str,
    goal: str,
    planned: Sequence[NewStep] | None,
    *,
    agent: str | None = None,
    review_plan: bool = False,
    sensitive: bool = False,
) -> Task:
    """With no steps, the task starts with one that plans the others."""
    caller = tx.origin.caller
    if agent:
        await agent_named(tx, space, agent, caller.principal)
    task = Task(
        id=f"t{tx.next_revision}",
        space=space,
        goal=goal,
        owner=caller.principal,
        submitted_by=caller.actor,
        agent=agent,
        sensitive=sensitive,
        chain=tx.origin.chain or tuple(dict.fromkeys((caller.principal, caller.actor))),
        depth=await _depth(tx),
        trace_id=tx.origin.trace_id,
        submitted_at=moment(tx.now),
    )
    tx.never_written(space, task.key)
    await tx.put(space, task.key, task, type="task.submitted")
    tx.set_row(listing_row(space, task.id), task.id.encode())
    planning = NewStep(id=PLAN, capability=PLAN, assignee=agent, checkpoint=review_plan)
    async with flow_of(tx, rulebook, space, task.id) as flow:
        await steps.add_steps(flow, planned or [planning], plans=not planned)
    return flow.task


async def _depth(tx: Transaction) -> int:
    """A step starts a new chain of hops, so tasks that beget tasks need a count of their own."""
    cause, parent = tx.origin.cause, None
    if cause and cause.type == "step.started":
        parent = await tx.load(cause.space, TASKS + ids_of(cause.key)[0], Task)
    if parent and parent.depth >= tx.settings.max_hops:
        raise Problem(
            409,
            "tasks_too_deep",
            f"Steps may submit tasks {tx.settings.max_hops} deep at most (max_hops). Do this one yourself.",
        )
    return parent.depth + 1 if parent else 0


async def check_steering(tx: Transaction, task: Task) -> None:
    caller = tx.origin.caller
    if caller.is_agent:
        allowed = caller.principal == task.owner and caller.actor in (task.submitted_by, task.agent)
    else:
        allowed = caller.admin or caller.actor in (task.owner, (await require_space(tx, task.space)).owner)
    if not allowed:
        raise Problem(403, "not_your_task", f"This task is {task.owner}'s. Ask them, or the space's owner.")


def _finished(task: Task) -> Problem:
    return Problem(409, "task_finished", f"The task {task.id} is already {task.state}.")


async def cancel(flow: Flow, reason: str) -> None:
    if flow.task.state is COMPLETED:
        raise _finished(flow.task)
    for step in await steps_of(flow.tx, flow.task):
        if step.state not in (COMPLETED, CANCELLED):
            await flow.let_go(step)
            step.reason, step.cleared, step.paused = reason, False, False
            await flow.move(step, "cancelled")


async def retry(flow: Flow, ids: Sequence[str], feedback: str) -> None:
    """Do the named steps again, with all that rests on them. With none named, those that did not finish."""
    every = {step.id: step for step in await steps_of(flow.tx, flow.task)}
    named = [(await flow.step(id)).id for id in ids]
    if planning := [id for id in named if every[id].plans and every[id].state is COMPLETED]:
        raise Problem(409, "already_planned", f"The step {planning[0]} made the plan. Submit a new task.")
    # A task is cancelled as a whole, so it resumes as a whole.
    stopped = (CANCELLED,) if named else (CANCELLED, FAILED)
    again = {*named, *(id for id, step in every.items() if step.state in stopped)}
    if not again:
        raise Problem(409, "nothing_to_retry", "No step has failed or was cancelled. Name one to redo it.")
    if feedback:
        for id in named or again:
            every[id].feedback.append(feedback)
    await _redo(flow, every, again)


async def _redo(flow: Flow, every: dict[str, Step], again: set[str]) -> None:
    unvisited = list(again)
    while unvisited:
        later = set(every[unvisited.pop()].feeds) - again
        again |= later
        unvisited += later
    for step in every.values():
        if step.id in again:
            await flow.let_go(step)
            _afresh(step)
            if unmet := sum(id in again or every[id].state is not COMPLETED for id in step.needs):
                await steps.wait_for(flow, step, unmet, "reset")
            else:
                await steps.start(flow, step)


def _afresh(step: Step) -> None:
    step.result = step.reason = step.approved_by = None
    step.degraded = step.cleared = step.paused = False
    step.attempts = 0


async def change_input(flow: Flow, id: str, input: bytes) -> None:
    """An approval, given or asked for, was for the old input. So it lapses, and the person is asked again."""
    step = await flow.step(id)
    if step.state in (RUNNING, COMPLETED):
        raise Problem(409, "step_begun", f"The step {id} is {step.state}, so its input can no longer change.")
    step.input = await flow.store(flow.task.input_key(id), input, "step.input")
    if step.state is WAITING_DEPENDENCY:
        await flow.move(step, "planned")
    elif step.state is CANCELLED:
        raise _finished(flow.task)
    else:
        await flow.let_go(step)
        _afresh(step)
        await steps.start(flow, step)


async def apply_ruling(flow: Flow, escalation: Escalation) -> None:
    ruling, step = escalation.ruling, await flow.step(escalation.question)
    assert ruling is not None and step.escalation == escalation.id
    await flow.let_go(step)
    said = f"{ruling.person}: {ruling.reason or 'no reason given'}"
    match escalation.code, ruling.answer:
        case "approval", "approve":
            step.approved_by, step.cleared = ruling.person, True
            await steps.start(flow, step)
        case "approval", _:
            step.reason = f"Rejected by {said}"
            await flow.move(step, "rejected")
        case "tool_approval", answer:
            key = flow.task.call_key(step.id)
            if call := await flow.tx.load(flow.space, key, RiskyCall):
                call.approved, call.reason = answer == "approve", ruling.reason
                await flow.store(key, call, "step.call_ruled")
            step.cleared = step.paused = True
            await steps.start(flow, step)
        case "checkpoint", "approve":
            await steps.complete(flow, step)
        case "checkpoint", _:
            if step.holder:
                await standings.note_try(flow.tx, flow.space, step.holder, passed=False)
            _afresh(step)
            step.feedback.append(f"Returned by {said}")
            await steps.start(flow, step)
        case _, "retry":
            _afresh(step)
            await steps.start(flow, step)
        case _, "skip":
            await steps.complete(flow, step, "skipped")
        case _:
            await flow.move(step, "failed")


async def _with_agents(view: View, task: Task) -> list[Step]:
    return [
        step for step in await steps_of(view, task) if step.capability and step.state in (PENDING, RUNNING)
    ]


async def report_stall(flow: Flow) -> None:
    """Nothing is stopped: the work may only be slow, and the request is withdrawn if it moves."""
    stuck, task = await _with_agents(flow.tx, flow.task), flow.task
    causes = [
        f"{step.holder.agent} still holds {step.id}"
        if step.lease and step.holder
        else f"no agent has taken {step.id} ({step.assignee or step.capability})"
        for step in stuck[:5]
    ]
    more = f", and {len(stuck) - 5} more steps wait" if len(stuck) > 5 else ""
    escalation = Escalation(
        space=task.space,
        kind="task",
        question=task.id,
        text=f"What should happen to task {task.id}, which has stalled? Its goal: {task.goal}",
        options=["wait", "retry", "cancel"],
        code="stalled",
        reason=f"It has made no progress for {flow.tx.settings.task_timeout:g} s: {'; '.join(causes)}{more}.",
    )
    flow.progress.stalled = await asking.ask_owner(flow, escalation)


async def apply_stall_ruling(flow: Flow, escalation: Escalation) -> None:
    assert escalation.ruling is not None
    flow.progress.stalled = None
    if escalation.ruling.answer == "cancel":
        await cancel(flow, f"Cancelled by {escalation.ruling.person} after a stall.")
    elif escalation.ruling.answer == "retry":
        await retry(flow, [step.id for step in await _with_agents(flow.tx, flow.task)], "")
