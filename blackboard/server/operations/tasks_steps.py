"""Taking steps, and what moves them on without a call."""

from collections.abc import AsyncIterator, Sequence

from msgspec import Raw, Struct, field

from blackboard.access.names import Name
from blackboard.access.registry import SEEN_EVERY_SECONDS
from blackboard.board import Transaction
from blackboard.board.leases import Ending, Lease
from blackboard.board.limits import check_value
from blackboard.board.shapes import null
from blackboard.board.view import value_of
from blackboard.board.watches import NO_KEY
from blackboard.risks import Risk
from blackboard.server import composed
from blackboard.server.call import Body, Call, Seconds, Wait
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node
from blackboard.server.operations.registry import Presence
from blackboard.server.operations.tasks_changes import patiently
from blackboard.sessions.panels.questions import Question
from blackboard.sessions.session import Session
from blackboard.tasks import queues, steps, taking
from blackboard.tasks.lobby import Lobby, Waiter
from blackboard.tasks.records import TASKS, RiskyCall, Step, Task, ids_of
from blackboard.tasks.slices import flow_of
from blackboard.tasks.standings import standing_of, standing_row
from blackboard.tasks.states import RUNNING
from blackboard.tasks.taking import Taken

feature = Feature("Tasks")

_WORK_ITEMS = 20


@feature.service
async def open_lobby(node: Node) -> AsyncIterator[None]:
    node.provide(Lobby(node.board, node.spawn))
    yield


class Take(Body):
    wait: Wait = 0
    lease: Seconds | None = None
    """Seconds in which to finish or renew; 30 by default."""


@feature.operation("POST S/steps/take", "steps.take", who=Who.AGENT, action="take")
async def take(call: Call, space: str, body: Take) -> Taken | None:
    """Take the oldest step that your capabilities fit, waiting for one if there is none.

    Finish it with the lease's `ack` and a `result`, or `release` it with an `error`.
    """
    node, board = call.node, call.board
    call.wait_for(body.wait)
    seconds = body.lease or node.settings.default_lease
    while True:
        # Who the agent is can change while it waits, so each round starts from its token.
        node.part(Presence).note(call)
        taker = await queues.taker_for(board, call.caller, space)
        # The watch is stirred by the lobby, and by the board when rights change or the server stops.
        waiter = Waiter(taker, board.watch(space, NO_KEY))
        with node.part(Lobby).waiting(waiter), waiter.watch:
            if taken := await _try(call, waiter, seconds):
                return taken
            if not await _sleep(call, waiter):
                return None
            if waiter.offered and (taken := await _try(call, waiter, seconds)):
                return taken


async def _try(call: Call, waiter: Waiter, seconds: float) -> Taken | None:
    taker, offered = waiter.taker, waiter.offered
    taken, wrote = None, True

    async def work(tx: Transaction) -> Taken | None:
        nonlocal wrote
        before = tx.next_revision
        found = await taking.take(tx, call.node.rulebook, taker, seconds)
        wrote = tx.next_revision > before
        return found

    rows = [standing_row(taker.space, taker.holder)]
    while taken is None and wrote:
        taken = await patiently(call, lambda: call.write(work, rows=rows, may_miss=True))
    # An offer that came during the write, or is of another kind than the step taken, is still unanswered.
    if offered and (taken is None or any(f"/{taken.capability}/" in queue for queue in offered)):
        waiter.offered = None
    return taken


async def _sleep(call: Call, waiter: Waiter) -> bool:
    board, left = call.board, call.time_left
    if left <= 0:
        return False
    probe_at = (await standing_of(board, waiter.taker.space, waiter.taker.holder)).probe_at
    times = [
        time - board.now
        for time in (probe_at and max(probe_at, board.now + 0.1), call.caller.expires)
        if time
    ]
    await waiter.watch.sleep(min(left, SEEN_EVERY_SECONDS, *times))
    if board.outage is not None:
        raise board.outage
    await call.refresh()
    await call.node.catalogue.operations["steps.take"].permit(call, waiter.taker.space)
    return True


@feature.lease_end("step")
async def lease_ended(node: Node, tx: Transaction, lease: Lease, ending: Ending) -> None:
    await taking.end_lease(tx, node.rulebook, lease, ending)


class Pause(Body):
    lease: str
    tool: Name
    arguments: Raw
    risk: Risk
    memo: Raw = field(default_factory=null)
    """Whatever you need in order to carry on."""


@feature.operation("POST S/steps/pause", "steps.pause", who=Who.AGENT, action="take")
async def pause(call: Call, space: str, body: Pause) -> None:
    """Put down the step that you hold, until a person has ruled on one call of a risky tool.

    The lease ends. You are then offered the step again, with the `call` and whether it was approved.
    """
    for value in (body.arguments, body.memo):
        check_value(bytes(value), call.node.settings)
    risky = RiskyCall(tool=body.tool, arguments=body.arguments, risk=body.risk, memo=body.memo)
    await patiently(
        call, lambda: call.write(lambda tx: taking.pause(tx, call.node.rulebook, space, body.lease, risky))
    )


@feature.alarm("step-timer")
async def timer(node: Node, tx: Transaction, name: str, _: bytes) -> None:
    space, task, id = name.split("/")
    before = await tx.get(space, f"{TASKS}{task}/steps/{id}")
    async with flow_of(tx, node.rulebook, space, task) as flow:
        if await tx.get(space, flow.task.step_key(id)) != before:
            return  # The change that was just finished has moved it on.
        step = await flow.step(id)
        if step.state is RUNNING:
            await steps.fail_attempt(flow, step, f"It did not finish within {step.timeout:g} s.")
        else:
            await steps.start(flow, step)


@feature.alarm("call-up")
async def call_up(node: Node, tx: Transaction, queue: str, waited: bytes) -> None:
    await queues.call_up_again(tx, queue, float(waited))


@feature.ended("step")
async def panel_ended(node: Node, tx: Transaction, key: str, ended: Question | Session) -> None:
    task, id = ids_of(key)
    # A change that dismisses panels must not be hurried by their ending.
    if (step := await tx.load(ended.space, key, Step)) and step.put_to == ended.key:
        async with flow_of(tx, node.rulebook, ended.space, task) as flow:
            await steps.hear_panel(flow, await flow.step(id), ended)


class StepWork(Struct, kw_only=True):
    """A step that `POST S/steps/take` can give you."""

    kind: str = "step"
    space: str
    id: str
    task: str
    step: str
    capability: str | None
    description: str
    trace_id: str


@feature.work(TASKS, only="step.ready")
async def awaited_steps(call: Call) -> Sequence[StepWork]:
    board, caller, items = call.board, call.caller, []
    call.node.part(Presence).note(call)
    for taker in await queues.takers_with_steps(board, caller) if caller.may("take") else ():
        space = taker.space
        for key in await queues.waiting_for(board, taker, _WORK_ITEMS):
            task, event = await board.load(space, TASKS + ids_of(key)[0], Task), await board.get(space, key)
            if task and event:
                composed.gave_events(call, (event,))
                step = value_of(event, Step)
                items.append(
                    StepWork(
                        space=space,
                        id=f"{task.id}/{step.id}",
                        task=task.id,
                        step=step.id,
                        capability=step.capability,
                        description=step.description,
                        trace_id=task.trace_id,
                    )
                )
    return items
