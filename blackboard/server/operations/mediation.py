"""Mediating a disagreement or a write conflict."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec import Meta, Raw

from blackboard.access.names import Name
from blackboard.board import Transaction
from blackboard.board.content.entries import check_guard, check_writable
from blackboard.board.limits import check_value
from blackboard.board.shapes import Version
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.server import composed
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node
from blackboard.sessions.convening import charge
from blackboard.sessions.grounding.evidence import check_evidence
from blackboard.sessions.grounding.grounds import ground
from blackboard.sessions.panels import conflicts, mediation
from blackboard.sessions.panels.conflicts import Proposal
from blackboard.sessions.panels.mediation import MEDIATIONS, NewRecommendation, Recommendation
from blackboard.sessions.panels.mediators import attendance_row
from blackboard.sessions.panels.opinions import Prose, spend_opinion
from blackboard.sessions.panels.questions import QUESTIONS, Question, find_question
from blackboard.sessions.session import Id, Session, tokens_in
from blackboard.sessions.views import QuestionView, Side, sides_of, view_of
from blackboard.sessions.work import work_of

feature = Feature("Mediation")


class Attendance(Body):
    seconds: Annotated[float, Meta(gt=0, le=3600, description="Call again before they are up.")] = 60


@feature.operation("PUT S/mediator", "mediation.attend", who=Who.AGENT, action="answer")
async def attend(call: Call, space: str, body: Attendance) -> None:
    """Say that you, the mediator that the rules name, are running. An installed one need not."""
    caller = call.caller

    async def work(tx: Transaction) -> None:
        name = (await call.node.rulebook.in_force(tx, space)).mediator
        if caller.actor != name:
            raise Problem(403, "not_the_mediator", f"The rules of {space} name {name} as the mediator.")
        tx.set_row(attendance_row(space, name), caller.principal.encode(), expires=tx.now + body.seconds)

    await call.write(work)


@feature.operation("PUT S/questions/{id}/mediation", "mediation.recommend", who=Who.AGENT, action="answer")
async def recommend(call: Call, space: str, id: Id, body: NewRecommendation) -> QuestionView:
    """Recommend one side's answer, citing evidence. An unclear or uncited one goes on to a person."""
    caller, rulebook = call.caller, call.node.rulebook
    call.origin.model = body.model or call.origin.model
    try:
        evidence, cited = body.evidence, await check_evidence(call.board, caller, space, body.evidence)
    except Problem:
        evidence, cited = [], []
    advice = Recommendation(
        question=id,
        agent=caller.actor,
        answer=body.answer,
        confidence=body.confidence,
        rationale=body.rationale,
        evidence=evidence,
        model=call.origin.model,
    )

    async def work(tx: Transaction) -> QuestionView:
        question = await find_question(tx, caller, space, id)
        await ground(tx, advice, caller, cited)
        await mediation.recommend(tx, await rulebook.in_force(tx, space), question, advice)
        await charge(tx, rulebook, space, question.session, tokens_in(body.tokens, body.rationale))
        return await view_of(tx, caller, question)

    return await composed.given(call, await call.write(work))


class MediationWork(QuestionView, kw_only=True):
    kind: str = "mediation"
    sides: list[Side]


@feature.work(MEDIATIONS)
async def awaited_mediations(call: Call) -> Sequence[MediationWork]:
    items = []
    async for event in work_of(call.board, call.caller, "mediation", QUESTIONS):
        question = value_of(event, Question)
        if question.mediator:
            shown = await composed.given(call, await view_of(call.board, call.caller, question))
            items.append(MediationWork(**msgspec.structs.asdict(shown), sides=sides_of(shown)))
    return items


class Conflict(Body):
    key: str
    version: Annotated[Version, Meta(description="The current version, which you could not reconcile with.")]
    value: Raw
    reason: Prose = ""
    domain: Name | None = None


@feature.operation("POST S/conflicts", "conflicts.report", action="write")
async def report_conflict(call: Call, space: str, body: Conflict) -> QuestionView:
    """Ask the mediator, and then a person, whether your value should replace another's.

    The answer is a question to wait on. If it is decided `replace`, the server writes your value.
    """
    caller = call.caller
    check_writable(caller, body.key, call.node.settings)
    value = bytes(body.value)
    check_value(value, call.node.settings)
    await call.node.schemas.check(space, {body.key: value})

    async def work(tx: Transaction) -> QuestionView:
        current = await tx.get(space, body.key)
        check_guard(caller, body.key, current, body.version)
        if current is None or current.audience is not None or not caller.may_read(current):
            raise Problem(404, "no_such_entry", f"There is no entry {body.key} that all in {space} may read.")
        await spend_opinion(tx, space, "/conflicts")
        rules = await call.node.rulebook.in_force(tx, space)
        question = await conflicts.report(tx, rules, current, Proposal(body.value, body.reason), body.domain)
        return await view_of(tx, caller, question)

    return await call.write(work, [(space, body.key)])


@feature.ended("conflict")
async def resolved(node: Node, tx: Transaction, name: str, ended: Question | Session) -> None:
    assert isinstance(ended, Question)
    await conflicts.resolve(tx, ended)
