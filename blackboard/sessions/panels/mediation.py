"""A mediator's recommendation, and whether it may stand."""

from typing import Annotated

from msgspec import Meta, Struct

from blackboard.arbiter import Answer, Case, Rules, decide_recommendation
from blackboard.board import Details, Reference, Transaction, View
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.grounding import citing
from blackboard.sessions.grounding.evidence import Citations, references
from blackboard.sessions.grounding.grounds import Claim
from blackboard.sessions.panels.answers import check_answer
from blackboard.sessions.panels.mediators import dismiss_mediator
from blackboard.sessions.panels.opinions import OPINIONS, Method, Prose, Tokens
from blackboard.sessions.panels.questions import QUESTIONS, Question, arbiter_of, save
from blackboard.sessions.panels.settling import give_up_mediation

MEDIATIONS = "_mediations/"


class NewRecommendation(Struct, kw_only=True, forbid_unknown_fields=True):
    """`answer: null` passes the question on to a person."""

    answer: Annotated[str, Meta(max_length=1000)] | float | None
    confidence: Annotated[float, Meta(ge=0, le=1)] = 0
    rationale: Prose = ""
    evidence: Citations = []
    model: Method | None = None
    tokens: Tokens = 0


class Recommendation(Claim, kw_only=True):
    question: str
    agent: str
    answer: Answer | None
    confidence: float
    rationale: str
    model: str | None


async def recommendation_on(view: View, question: Question) -> Recommendation | None:
    if question.mediation is None:
        return None
    event = await view.version(question.space, MEDIATIONS + question.id, question.mediation)
    return value_of(event, Recommendation) if event and event.value else None


def _fault(question: Question, case: Case, advice: Recommendation) -> str | None:
    """Why a recommendation settles nothing. A mediator chooses between the sides, and brings no third."""
    if advice.answer is None:
        return "could not settle it"
    if all(item.key.startswith((OPINIONS, QUESTIONS, MEDIATIONS)) for item in advice.evidence):
        return "cited no evidence that holds"
    if advice.outdated:
        return "cited evidence that has since changed"
    try:
        check_answer(advice.answer, question.options, question.range)
    except Problem:
        return "gave no clear answer"
    weights = question.verdict.weights if question.verdict else {}
    sides = [vote.answer for vote in case.votes if vote.answer is not None and weights.get(vote.agent)]
    if isinstance(advice.answer, str):
        between = advice.answer in sides
    else:
        between = bool(sides) and min(map(float, sides)) <= advice.answer <= max(map(float, sides))
    return None if between or not question.seats else "proposed what no side had"


async def recommend(tx: Transaction, rules: Rules, question: Question, advice: Recommendation) -> None:
    """Keep the recommendation either way, and decide by it or send the question on."""
    seat = question.mediator
    caller = tx.origin.caller
    if seat is None:
        raise Problem(409, "not_in_mediation", f"{question.id} is not with a mediator now.")
    if (caller.actor, caller.principal) != (seat.agent, seat.person):
        raise Problem(403, "not_the_mediator", f"Only {seat.agent} mediates {question.id}.")
    details = Details(inputs=references(advice.evidence))
    event = await tx.put(
        question.space, MEDIATIONS + question.id, advice, type="mediation.given", details=details
    )
    question.mediation, inputs = event.version, [Reference(event.key, event.version)]
    case = question.case or Case(
        question=question.id, options=tuple(question.options), domain=question.domain, panel=()
    )
    if (fault := _fault(question, case, advice)) or advice.answer is None:
        await give_up_mediation(tx, rules, question, f"The mediator {fault}.", inputs)
        return
    verdict = decide_recommendation(rules, case, advice.answer, advice.confidence)
    if verdict.outcome != "decided":
        await give_up_mediation(
            tx, rules, question, f"The mediator's answer cannot stand. {verdict.reason}", inputs
        )
        return
    dismiss_mediator(tx, question)
    question.state, question.answer, question.decided_by = "decided", advice.answer, "mediator"
    question.reason = f"{question.reason} {verdict.reason}"
    # A write conflict has no panel to ask again, and its outcome itself changes what was cited.
    if question.seats:
        await citing.index(tx, question.space, question.id, advice.evidence)
    with tx.acting_as(arbiter_of(question)):
        await save(tx, question, "question.decided", inputs)
