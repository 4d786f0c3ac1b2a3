"""An agent takes a step, and its lease ends."""

from msgspec import Raw, Struct

from blackboard.board import Reference, Transaction, leases
from blackboard.board.causes import cause_name
from blackboard.board.history.audit import VersionsRead
from blackboard.board.leases import Ending, Lease
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.store.audit import READ
from blackboard.tasks import asking, queues, standings, steps
from blackboard.tasks.drafts import Draft
from blackboard.tasks.flow import Flow
from blackboard.tasks.queues import Taker
from blackboard.tasks.records import RiskyCall, Step, ids_of, value_at
from blackboard.tasks.slices import flow_of

_MOST_GATED = 50


class Taken(Struct, kw_only=True):
    task: str
    step: str
    input: Raw
    lease: str
    capability: str | None
    goal: str
    description: str
    owner: str
    submitted_by: str
    needs: dict[str, Reference]
    """The results of the steps that it needs. Read those that you use."""
    attempt: int
    feedback: list[str]
    """Why people sent it back."""
    previous: Reference | None
    """The result that they sent back."""
    approved_by: str | None
    call: RiskyCall | None
    """The call that you paused before, and the person's answer."""
    trace_id: str
    key: str
    cause: str
    """Send it as the header Blackboard-Cause, and what you write records whose work it is part of."""


async def take(tx: Transaction, rulebook: Rulebook, taker: Taker, seconds: float) -> Taken | None:
    """None if no step waits, or if this write was spent on sending steps to people."""
    if not (await standings.standing_of(tx, taker.space, taker.holder)).may_take(tx.now):
        return None
    for _ in range(_MOST_GATED):
        if not (oldest := await queues.waiting_for(tx, taker, 1)):
            break
        task_id, step_id = ids_of(oldest[0])
        async with flow_of(tx, rulebook, taker.space, task_id, patient=True) as flow:
            step = await flow.step(step_id)
            if step.cleared or not await asking.risk_of(flow, step):
                return await _hand_over(flow, step, taker, seconds)
            # A rule or a tool has made it risky since it joined the queue.
            await steps.start(flow, step)
    return None


async def _hand_over(flow: Flow, step: Step, taker: Taker, seconds: float) -> Taken:
    tx, task, key = flow.tx, flow.task, flow.task.step_key(step.id)
    await flow.let_go(step)
    call = await tx.get(flow.space, task.call_key(step.id)) if step.paused else None
    step.approved_by = step.approved_by if step.cleared else None
    step.holder, step.cleared, step.paused = taker.holder, False, False
    step.lease = leases.grant(tx, "step", flow.space, key, seconds).id
    await standings.note_held(tx, flow.space, taker.holder, 1)
    if step.timeout:
        tx.set_row(task.row("step-timer", step.id), due=tx.now + step.timeout)
    started = await flow.move(step, "started")
    previous = await tx.get(flow.space, task.result_key(step.id)) if step.feedback else None
    shown = [Reference(e.key, e.version) for e in (await tx.get(flow.space, task.key), call) if e]
    given = [*shown, Reference(key, started.version - 1), *filter(None, [step.input])]
    # In the take's own commit, so that the record also covers an answer that is lost and then repeated.
    tx.note(flow.space, task.key, VersionsRead(given), type=READ)
    return Taken(
        task=task.id,
        step=step.id,
        input=await value_at(tx, flow.space, step.input),
        lease=step.lease,
        capability=step.capability,
        goal=task.goal,
        description=step.description,
        owner=task.owner,
        submitted_by=task.submitted_by,
        needs=await flow.results_for(step),
        attempt=step.attempts + 1,
        feedback=step.feedback,
        previous=Reference(previous.key, previous.version) if previous else None,
        approved_by=step.approved_by,
        call=value_of(call, RiskyCall) if call else None,
        trace_id=task.trace_id,
        key=key,
        cause=cause_name(started),
    )


async def end_lease(tx: Transaction, rulebook: Rulebook, lease: Lease, ending: Ending) -> None:
    task_id, step_id = ids_of(lease.key)
    async with flow_of(tx, rulebook, lease.space, task_id, patient=ending.how != "expired") as flow:
        step = await flow.step(step_id)
        if step.lease != lease.id:
            return  # The change that was just finished had ended it.
        if ending.how == "acked":
            draft = ending.digested if isinstance(ending.digested, Draft) else None
            await steps.deliver(flow, step, bytes(ending.result), draft)
        elif ending.how == "expired":
            # The lease has been the pause.
            await steps.fail_attempt(flow, step, f"The lease of {lease.actor} ran out.", pause=False)
        elif ending.final:
            await steps.give_up(flow, step, f"{lease.actor} cannot do it: {ending.error}")
        elif ending.error:
            await steps.fail_attempt(flow, step, f"{lease.actor} failed: {ending.error}")
        else:
            await steps.fail_attempt(flow, step, f"{lease.actor} gave it back.", blame=False, pause=False)


async def pause(tx: Transaction, rulebook: Rulebook, space: str, lease_id: str, call: RiskyCall) -> None:
    """Put a step down until a person has ruled on a call. Nothing runs, and no time-out counts, meanwhile."""
    lease = await leases.held(tx, lease_id)
    if (lease.kind, lease.space) != ("step", space):
        raise Problem(422, "not_a_step", f"That lease is not on a step in {space}.")
    task_id, step_id = ids_of(lease.key)
    async with flow_of(tx, rulebook, space, task_id, patient=True) as flow:
        step = await flow.step(step_id)
        await flow.let_go(step)
        await flow.store(flow.task.call_key(step.id), call, "step.call_proposed")
        await asking.ask_to_call(flow, step, call)
        await flow.move(step, "paused")
