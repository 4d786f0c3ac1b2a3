"""A step's way from planned to completed, and what happens when an attempt fails."""

import random

from blackboard.errors import Problem
from blackboard.sessions.panels.questions import Question
from blackboard.sessions.panels.seating import seats_for
from blackboard.sessions.session import Session
from blackboard.tasks import asking, panels, queues, standings
from blackboard.tasks.changes import Lay, Redo, Release
from blackboard.tasks.drafts import Draft, DraftStep, draft_in
from blackboard.tasks.flow import Flow
from blackboard.tasks.records import Holder, Step, agent_named
from blackboard.tasks.states import CANCELLED, COMPLETED, RUNNING, WAITING_DEPENDENCY

_LONGEST_PAUSE = 300
_FETCHED_AHEAD = 100


async def keep_draft(flow: Flow, draft: Draft) -> None:
    """Put it where a ``Lay`` will find it. This is the last point at which a plan can be refused."""
    tx, task = flow.tx, flow.task
    if draft.requests * len(task.goal.encode()) > (most := tx.settings.max_write_bytes):
        detail = f"Each approval and question shows the goal, and these would pass {most} bytes in all"
        raise Problem(413, "write_too_large", f"{detail} (max_write_bytes). Shorten the goal.")
    for name in {assignee for _, assignee in draft.wanted if assignee}:
        await agent_named(tx, flow.space, name, task.owner)
    if draft.seated:
        await seats_for(tx, flow.space, sorted(draft.seated), task.owner)
    for number, part in enumerate(draft.parts):
        tx.set_row(task.row("draft", str(number)), part)


async def drop_draft(flow: Flow) -> None:
    """A plan that a person was to review will not be carried out."""
    async for row in flow.tx.rows(flow.task.row("draft", "")):
        flow.tx.drop_row(row.key)


async def add(flow: Flow, drafted: DraftStep) -> None:
    step, input, task = drafted.step, bytes(drafted.input), flow.task
    flow.progress.counts[WAITING_DEPENDENCY] = flow.progress.count(WAITING_DEPENDENCY) + 1
    flow.tx.never_written(flow.space, task.step_key(step.id))
    if input != b"null":
        flow.tx.never_written(flow.space, task.input_key(step.id))
        step.input = await flow.store(task.input_key(step.id), input, "step.input")
    if step.needs:
        await wait_for(flow, step, len(step.needs), "planned")
    else:
        await start(flow, step)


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


async def deliver(flow: Flow, step: Step, result: bytes, draft: Draft | None = None) -> None:
    """Take a running step's result. A long plan comes with its ``draft``, made ahead of this write."""
    if step.plans:
        await keep_draft(flow, draft or draft_in(result, flow.tx.settings))
    if step.lease and step.holder:
        unmet = (flow.task.row("unmet", id) for id in step.feeds[:_FETCHED_AHEAD])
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


async def complete(flow: Flow, step: Step, move: str = "completed") -> None:
    await flow.let_go(step)
    await flow.move(step, move)
    if step.plans and step.result:
        flow.change = Lay()
    elif step.feeds:
        flow.change = Release(left=list(step.feeds))


async def meet_need(flow: Flow, id: str) -> None:
    row = await flow.tx.row(flow.task.row("unmet", id))
    if row and int(row.value) > 1:
        flow.tx.set_row(row.key, int(row.value) - 1)
        return
    if row:
        flow.tx.drop_row(row.key)
    await start(flow, await flow.step(id))


async def cancel(flow: Flow, step: Step, reason: str) -> None:
    if step.state not in (COMPLETED, CANCELLED):
        await flow.let_go(step)
        if step.plans:
            await drop_draft(flow)
        step.reason, step.cleared, step.paused = reason, False, False
        await flow.move(step, "cancelled")


async def afresh(flow: Flow, step: Step) -> None:
    """Forget a step's result, its failures and its approval."""
    await flow.let_go(step)
    if step.plans:
        await drop_draft(flow)
    step.capability, step.assignee = step.fell_back_from or (step.capability, step.assignee)
    step.result = step.reason = step.approved_by = step.fell_back_from = None
    step.degraded = step.cleared = step.paused = False
    step.attempts = 0


async def redo(flow: Flow, step: Step, redo: Redo) -> None:
    by_state = step.state in redo.states and bool(step.capability or not redo.spare_panels)
    if not by_state and step.id not in redo.again:
        return
    await afresh(flow, step)
    if redo.feedback and (step.id in redo.named or not redo.named):
        step.feedback.append(redo.feedback)
    needs = (await flow.needs_of(step)).items()
    if unmet := sum(id in redo.again or need.state is not COMPLETED for id, need in needs):
        await wait_for(flow, step, unmet, "reset")
    else:
        await start(flow, step)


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
        step.fell_back_from = step.capability, step.assignee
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
