"""A step's way from planned to completed, and what happens when an attempt fails."""

import random
from collections.abc import Sequence

import msgspec

from blackboard.errors import Problem
from blackboard.sessions.panels.questions import Question
from blackboard.sessions.panels.seating import seats_for
from blackboard.sessions.session import Session
from blackboard.tasks import asking, panels, queues, standings
from blackboard.tasks.flow import Flow
from blackboard.tasks.plans import PLAN, NewStep, Plan, StepPlan, bad_plan, check_plan
from blackboard.tasks.records import Holder, Step, agent_named
from blackboard.tasks.states import RUNNING, WAITING_DEPENDENCY

_LONGEST_PAUSE = 300


async def add_steps(flow: Flow, planned: Sequence[NewStep], *, plans: bool = False) -> None:
    """The plan has passed ``check_plan``."""
    tx, task, counts = flow.tx, flow.task, flow.progress.counts
    first, steps = sum(counts.values()), {}
    for position, new in enumerate(planned, first):
        fields = {name: getattr(new, name) for name in StepPlan.__struct_fields__}
        fields["needs"] = list(dict.fromkeys(new.needs))
        steps[new.id] = Step(**fields, position=position, plans=plans)
    for step in steps.values():
        for needed in step.needs:
            steps[needed].feeds.append(step.id)
    await _check_names(flow, planned)
    inputs = {new.id: bytes(new.input) for new in planned if bytes(new.input) != b"null"}
    for key in (*map(task.step_key, steps), *map(task.input_key, inputs)):
        tx.never_written(flow.space, key)
    counts[WAITING_DEPENDENCY] = counts.get(WAITING_DEPENDENCY, 0) + len(steps)
    for step in steps.values():
        if step.id in inputs:
            step.input = await flow.store(task.input_key(step.id), inputs[step.id], "step.input")
        if step.needs:
            await wait_for(flow, step, len(step.needs), "planned")
        else:
            await start(flow, step)


async def _check_names(flow: Flow, planned: Sequence[NewStep]) -> None:
    for name in {step.assignee for step in planned if step.assignee}:
        await agent_named(flow.tx, flow.space, name, flow.task.owner)
    if seated := {
        name for step in planned if (asked := step.question or step.session) for name in asked.panel
    }:
        await seats_for(flow.tx, flow.space, sorted(seated), flow.task.owner)


async def wait_for(flow: Flow, step: Step, unmet: int, move: str) -> None:
    # The count is a row, so that a step with many needs is not rewritten as each is met.
    if len(step.needs) > 1:
        flow.tx.set_row(flow.task.row("unmet", step.id), unmet)
    await flow.move(step, move)


async def start(flow: Flow, step: Step) -> None:
    """Send a step whose needs are met on its way: to a person, a panel or a queue."""
    await flow.let_go(step)
    if not step.cleared and (risk := await asking.risk_of(flow, step)):
        await asking.ask_to_run(flow, step, risk)
        await flow.move(step, "gated")
        return
    savepoint = flow.tx.savepoint()
    try:
        if step.capability is None:
            await panels.put_to_panel(flow, step)
        else:
            await queues.enqueue(flow, step, await _only_taker(flow, step))
    except Problem as problem:
        # Someone that the plan names has gone. That must not undo the step that has just finished.
        flow.tx.roll_back(savepoint)
        step.reason = problem.detail
        await flow.move(step, "failed")
    else:
        await flow.move(step, "ready" if step.capability else "asked")


async def _only_taker(flow: Flow, step: Step) -> Holder | None:
    if step.paused:
        return step.holder
    if step.assignee:
        return await agent_named(flow.tx, flow.space, step.assignee, flow.task.owner)
    return None


async def deliver(flow: Flow, step: Step, result: bytes) -> None:
    """Take a running step's result."""
    if step.plans:
        await _check_names(flow, _plan_in(flow, result))
    if step.lease and step.holder:
        unmet = (flow.task.row("unmet", id) for id in step.feeds)
        await flow.tx.prefetch_rows([standings.standing_row(flow.space, step.holder)], unmet)
        await standings.note_try(flow.tx, flow.space, step.holder, passed=True)
    await flow.let_go(step)
    rests_on = (*filter(None, [step.input]), *(await flow.results_for(step)).values())
    step.result = await flow.store(flow.task.result_key(step.id), result, "step.result", rests_on)
    step.reason = None
    if step.checkpoint or flow.rule_for(step).checkpoint:
        await asking.ask_to_accept(flow, step)
        await flow.move(step, "delivered")
    else:
        await complete(flow, step)


async def hear_panel(flow: Flow, step: Step, ended: Question | Session) -> None:
    if step.state is not RUNNING or step.put_to != ended.key:
        return  # It was taken up again after the step had its answer, or the step has moved on.
    outcome = await panels.outcome_of(flow.tx, ended)
    if outcome is not None:
        await deliver(flow, step, outcome)
    elif not await panels.awaits_ruling(flow.tx, ended):
        await flow.let_go(step)
        step.reason = f"The panel ended without an answer: {ended.reason}"
        await flow.move(step, "failed")


def _plan_in(flow: Flow, result: bytes) -> list[NewStep]:
    try:
        steps = msgspec.json.decode(result, type=Plan).steps
    except msgspec.DecodeError as error:
        raise bad_plan(f"The result must be a plan, as {{steps: [...]}}: {error}.") from error
    check_plan(steps, flow.tx.settings)
    if any(step.id == PLAN for step in steps):
        raise bad_plan(f"The id {PLAN} belongs to the step that makes the plan. Choose another.")
    return steps


async def complete(flow: Flow, step: Step, move: str = "completed") -> None:
    tx = flow.tx
    await flow.let_go(step)
    await flow.move(step, move)
    if step.plans and step.result and (plan := await tx.get(flow.space, step.result.key)):
        await add_steps(flow, _plan_in(flow, plan.value or b""))
    rows = {id: flow.task.row("unmet", id) for id in step.feeds}
    await tx.prefetch_rows(rows.values())
    met = []
    for id, key in rows.items():
        row = await tx.row(key)
        if row and int(row.value) > 1:
            tx.set_row(key, int(row.value) - 1)
            continue
        if row:
            tx.drop_row(key)
        met.append(id)
    for next in await flow.steps(met):
        await start(flow, next)


async def fail_attempt(
    flow: Flow, step: Step, reason: str, *, blame: bool = True, pause: bool = True
) -> None:
    tx, settings = flow.tx, flow.tx.settings
    if blame and step.holder:
        await standings.note_try(tx, flow.space, step.holder, passed=False)
    await flow.let_go(step)
    step.reason = reason
    step.attempts += 1
    if step.attempts > settings.step_retries:
        await _degrade(flow, step)
    elif not pause or await asking.risk_of(flow, step):
        await start(flow, step)
    else:
        seconds = min(settings.retry_seconds * 2 ** min(step.attempts - 1, 30), _LONGEST_PAUSE)
        tx.set_row(flow.task.row("step-timer", step.id), due=tx.now + seconds * random.uniform(1, 1.25))
        await flow.move(step, "delayed")


async def give_up(flow: Flow, step: Step, reason: str) -> None:
    await flow.let_go(step)
    step.reason = reason
    step.attempts += 1
    await _degrade(flow, step)


async def _degrade(flow: Flow, step: Step) -> None:
    rule = flow.rule_for(step)
    if rule.fallback and not step.degraded:
        # What bound the step under its own capability binds it under the other.
        step.risk, step.checkpoint = await asking.risk_of(flow, step), step.checkpoint or rule.checkpoint
        step.domain = rule.domain or step.domain
        step.degraded, step.capability, step.assignee, step.attempts = True, rule.fallback, None, 0
        await start(flow, step)
        return
    step.degraded = True
    # To skip a checkpoint would let the steps after it start on a failure, in place of a person's word.
    if rule.degraded == "skip" and not (step.plans or step.checkpoint or rule.checkpoint):
        await complete(flow, step, "skipped")
        return
    if rule.degraded != "fail":
        await asking.ask_what_now(flow, step)
    await flow.move(step, "degraded")
