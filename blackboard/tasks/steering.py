"""What people do to a task: submit it, rule on it, change it, send work back and cancel it."""

from collections.abc import Mapping, Sequence

from blackboard.access.spaces import require_space
from blackboard.board import Transaction
from blackboard.board.shapes import moment
from blackboard.errors import Problem
from blackboard.sessions.escalations import Escalation
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.settings import Settings
from blackboard.tasks import standings, steps
from blackboard.tasks.changes import Cancel, Lay, Redo
from blackboard.tasks.drafts import Draft, draft_of
from blackboard.tasks.flow import Flow
from blackboard.tasks.listing import listing_row
from blackboard.tasks.plans import PLAN, NewStep
from blackboard.tasks.records import TASKS, RiskyCall, Task, agent_named, ids_of, no_such_step
from blackboard.tasks.slices import flow_of
from blackboard.tasks.states import CANCELLED, COMPLETED, FAILED, PENDING, RUNNING, WAITING_DEPENDENCY


def planning(settings: Settings, agent: str | None, *, reviewed: bool) -> Draft:
    """A goal that comes with no steps starts with one that plans the others."""
    step = NewStep(id=PLAN, capability=PLAN, assignee=agent, checkpoint=reviewed)
    return draft_of([step], settings, plans=True)


async def submit(
    tx: Transaction,
    rulebook: Rulebook,
    space: str,
    goal: str,
    draft: Draft,
    *,
    agent: str | None = None,
    sensitive: bool = False,
) -> Task:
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
    async with flow_of(tx, rulebook, space, task.id) as flow:
        await steps.keep_draft(flow, draft)
        flow.change = Lay()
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
    flow.change = Cancel(reason=reason)


def resting_on(task: Task, feeds: Mapping[str, Sequence[str]], named: set[str]) -> set[str]:
    """The named steps and all that need them. A task's graph never changes, so no lock is needed."""
    if unknown := named - feeds.keys():
        raise no_such_step(task, min(unknown))
    again, unvisited = set(named), list(named)
    while unvisited:
        later = set(feeds[unvisited.pop()]) - again
        again |= later
        unvisited += later
    return again


async def retry(flow: Flow, named: set[str], again: set[str], feedback: str) -> None:
    """Do the named steps ``again``, with what rests on them. With none named, those that did not finish."""
    if PLAN in named and (step := await flow.step(PLAN)).plans and step.state is COMPLETED:
        raise Problem(409, "already_planned", f"The step {PLAN} made the plan. Submit a new task.")
    # A task is cancelled as a whole, so it resumes as a whole.
    stopped = {CANCELLED} if named else {CANCELLED, FAILED}
    if not named and not any(map(flow.progress.count, stopped)):
        raise Problem(409, "nothing_to_retry", "No step has failed or was cancelled. Name one to redo it.")
    flow.change = Redo(named=named, again=again, states=stopped, feedback=feedback)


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
        await steps.afresh(flow, step)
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
            await steps.afresh(flow, step)
            step.feedback.append(f"Returned by {said}")
            await steps.start(flow, step)
        case _, "retry":
            await steps.afresh(flow, step)
            await steps.start(flow, step)
        case _, "skip":
            await steps.complete(flow, step, "skipped")
        case _:
            await flow.move(step, "failed")


async def apply_stall_ruling(flow: Flow, escalation: Escalation) -> None:
    assert escalation.ruling is not None
    flow.progress.stalled = None
    if escalation.ruling.answer == "cancel":
        await cancel(flow, f"Cancelled by {escalation.ruling.person} after a stall.")
    elif escalation.ruling.answer == "retry":
        flow.change = Redo(states={PENDING, RUNNING}, spare_panels=True)
