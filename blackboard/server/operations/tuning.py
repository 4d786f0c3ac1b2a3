"""Judging rules by past questions, and what the arbiter has learnt from them."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

import msgspec
from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from blackboard.arbiter import Layer, Rules, load_rules
from blackboard.arbiter.hindsight.explanation import Explanation, explain
from blackboard.arbiter.hindsight.past import Past
from blackboard.arbiter.hindsight.proposal import Proposal
from blackboard.arbiter.hindsight.replay import Replay, ReplayReport
from blackboard.arbiter.learning.history import WINDOW
from blackboard.arbiter.learning.learnt import Learnt
from blackboard.arbiter.learning.progress import Progress, progress_of
from blackboard.arbiter.sections.section import ErrorRate
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.server import composed
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node
from blackboard.server.operations.rules import RuleFile, vet
from blackboard.sessions.panels.questions import QUESTIONS, Question, find_question
from blackboard.sessions.rules.decisions import Decisions
from blackboard.sessions.rules.learner import Learner
from blackboard.sessions.rules.rulebook import LEARNT, learnt_domain

feature = Feature("Tuning")

_CATCH_UP_SECONDS = 10


@feature.operation("GET S/questions/{id}/explanation", "rules.explain", action="read")
async def explain_question(call: Call, space: str, id: str) -> Explanation:
    """A decision's arithmetic, the rule that fired, and the smallest changes that would have turned it."""
    question = await find_question(call.board, call.caller, space, id)
    event = await call.board.get(space, QUESTIONS + id)
    past = await Decisions(call.board, call.caller.in_audience).read(event) if event else None
    if past is None:
        raise Problem(409, "not_weighed", f"The arbiter has not weighed {id} yet. Wait for its panel.")
    if past.verdict.code == "audit" and past.ruling is None:
        raise Problem(
            409, "audit_open", f"{id} is an audit, so it is explained only after a person has ruled."
        )
    composed.gave_events(call, (event,))
    return replace(await asyncio.to_thread(explain, past), afterwards=_afterwards(question, past))


def _afterwards(question: Question, past: Past) -> str:
    remarks = (question.reason or "").replace(past.verdict.reason, "").strip()
    if question.escalation and past.verdict.outcome != "escalated":
        return f"It went to a person. {remarks}".strip()
    return remarks


class Trial(Body):
    """With no draft, each question is decided again under the rules that were in force for it."""

    draft: RuleFile | None = None


async def _vetted(call: Call, space: str | None, draft: RuleFile | None) -> tuple[Layer | None, list[str]]:
    return (draft.layer, await vet(call, space, draft.layer)) if draft else (None, [])


async def _replay(
    call: Call,
    space: str | None,
    draft: Layer | None,
    warnings: list[str],
    reached: Callable[[float], Awaitable[None]] | None = None,
) -> ReplayReport:
    board, rulebook, replay = call.board, call.node.rulebook, Replay()
    drafts: dict[str, Rules] = {}

    def add(page: list[Past]) -> None:
        for past in page:
            replay.add(past, drafts.get(past.space, past.rules))

    head = board.head.revision
    async for page, revision in Decisions(board, call.caller.in_audience).pages(space):
        for name in {past.space for past in page} - drafts.keys() if draft else ():
            drafts[name] = await rulebook.load(await rulebook.layers_with(board, space, draft, name))
        await asyncio.to_thread(add, page)
        if reached:
            await reached(min(revision / head, 1.0))
    return replace(replay.report(), warnings=warnings)


@feature.operation("POST /v1/rules/replay", "rules.replay", who=Who.ADMIN)
async def replay(call: Call, body: Trial, space: str | None = None) -> ReplayReport:
    """Run a draft over past questions: what would change, and how often it agrees with people's rulings."""
    return await _replay(call, space, *await _vetted(call, space, body.draft))


@feature.operation("POST /v1/rules/replay/stream", "rules.replay_stream", who=Who.ADMIN)
async def replay_with_progress(call: Call, body: Trial, space: str | None = None) -> web.StreamResponse:
    """The same replay as JSON lines: `{done}` from 0 to 1 as it goes, and then `{report}` or `{problem}`."""
    if call.request is None:
        raise Problem(400, "http_only", "This streams over HTTP. Use rules.replay.")
    draft, warnings = await _vetted(call, space, body.draft)
    response = web.StreamResponse(headers={"Content-Type": "application/jsonl"})
    await response.prepare(call.request)

    async def send(**line: object) -> None:
        await response.write(msgspec.json.encode(line) + b"\n")

    try:
        await send(report=await _replay(call, space, draft, warnings, lambda done: send(done=done)))
    except Problem as problem:
        await send(problem=problem.document())
    return response


class Tuning(Body):
    """With no draft, the proposal edits the file in force. The target defaults to a rule's, or 0.1."""

    draft: RuleFile | None = None
    domain: str | None = None
    target_error: ErrorRate | None = None


def _tune(layers: list[Layer], file: Layer, history: list[Past], body: Tuning) -> Proposal:
    from blackboard.arbiter.hindsight.tuning import tune_file

    return tune_file(load_rules(layers), file, history, body.domain, body.target_error)


@feature.operation("POST /v1/rules/tune", "rules.tune", who=Who.ADMIN)
async def tune(call: Call, body: Tuning, space: str | None = None) -> Proposal:
    """Propose weights and thresholds from past rulings, with the trade-off curve and each agent's record."""
    board, rulebook = call.board, call.node.rulebook
    draft, _ = await _vetted(call, space, body.draft)
    file = draft or await rulebook.file(board, space) or Layer("rules.yaml", "")
    history: dict[int, Past] = {}
    order: deque[int] = deque()
    # Only so that a refusal can say which domains do have rulings.
    elsewhere: deque[Past] = deque(maxlen=1000)
    async for page, _ in Decisions(board, call.caller.in_audience).pages(space):
        for past in page:
            if body.domain not in (None, past.case.domain):
                if past.ruling is not None:
                    elsewhere.append(past)
            elif not past.case.numeric:
                history[past.key] = past
                order.append(past.key)
                if len(order) > 4 * WINDOW:
                    history.pop(order.popleft(), None)
    layers = await rulebook.layers_with(board, space, file, space)
    return await asyncio.to_thread(_tune, layers, file, [*elsewhere, *history.values()], body)


class Learning(Struct):
    domains: list[Progress]


@feature.operation("GET S/learning", "rules.learning", action="read")
async def learning(call: Call, space: str) -> Learning:
    """For each domain and error target: how much is decided alone, what audits found, and who is trusted."""
    with suppress(TimeoutError):
        await asyncio.wait_for(call.node.part(Learner).catch_up(space), _CATCH_UP_SECONDS)
    await call.refresh()
    rules = await call.node.rulebook.in_force(call.board, space)
    events = [event async for event in call.board.entries(space, LEARNT) if call.caller.may_read(event)]
    learnt = {learnt_domain(event.key): value_of(event, Learnt) for event in events}
    return Learning(progress_of(rules, learnt or {None: Learnt()}))


@feature.service
async def learn(node: Node) -> AsyncIterator[None]:
    learner = node.provide(Learner(node.board, node.rulebook))
    node.board.listeners.append(learner.hear)
    node.spawn(learner.run())
    yield
