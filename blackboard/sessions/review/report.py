"""A review's report, as data."""

import hashlib
from collections.abc import Mapping
from typing import Literal

import msgspec
from msgspec import Struct

from blackboard.board import Caller, View
from blackboard.sessions.escalations import ESCALATIONS, Escalation, Ruling
from blackboard.sessions.grounding.grounds import Basis
from blackboard.sessions.panels.mediation import Recommendation
from blackboard.sessions.panels.opinions import Opinion
from blackboard.sessions.review.outcome import Outcome, outcome_of, signoff_of
from blackboard.sessions.review.reviews import GAPS, Asked, Concern, Review, document_of, progress_of
from blackboard.sessions.views import QuestionView, view_of
from blackboard.text import Document


class Quote(Struct, frozen=True, order=True):
    line: int
    text: str


class Voice(Struct, kw_only=True):
    """An opinion, with its quotes placed in the current version."""

    agent: str
    model: str | None
    answer: str | None
    confidence: float | None
    weight: float | None
    rationale: str
    quotes: list[Quote]
    followed: bool


class Finding(Struct, kw_only=True):
    check: str
    topic: str
    role: str
    ask: str
    question: str
    status: str
    """The answer; or `open`, `closed`, `undecided`, or `cannot_check` when every reviewer abstained."""
    decided_by: str | None
    reason: str | None
    support: dict[str, float]
    ruling: Ruling | None
    basis: Basis | None
    voices: list[Voice]
    mediation: Voice | None
    disputed: bool
    reopened: bool
    """False if it was kept from an earlier version."""
    change: Literal["resolved", "new"] | None


class PlacedConcern(Concern, kw_only=True):
    line: int | None


class Report(Struct, kw_only=True):
    outcome: Outcome
    id: str
    space: str
    session: str
    name: str
    owner: str
    version: int
    stage: str
    model: str | None
    """None for a coverage check."""
    progress: str
    """Changes whenever the review moves on."""
    opinions_given: int
    opinions_expected: int
    awaited: list[str]
    """The agents whose opinions are still to come."""
    awaited_people: list[str]
    """Those who have yet to join, or to give an opinion in person."""
    findings: list[Finding]
    concerns: list[PlacedConcern]
    resolved_concerns: list[Concern]
    unread_by: dict[str, str]
    waiting: list[Escalation]
    signoff: Escalation | None
    questions: list[QuestionView]


async def report_of(view: View, caller: Caller, review: Review) -> Report:
    progress, document = await progress_of(view, review), await document_of(view, review)
    signoff = await signoff_of(view, review)
    questions = {check: await view_of(view, caller, each) for check, each in progress.questions.items()}
    shown = [*questions.values(), *[await view_of(view, caller, each) for each in progress.added]]
    escalated = [each.escalation for each in shown if each.escalation]
    seats = [seat for each in shown for seat in each.seats if seat.agent in each.awaited]
    mediators = {each.mediator.agent for each in shown if each.mediator}
    guests = progress.session.wait_for if any(each.hearing and each.sealed for each in shown) else []
    escalations = [await view.load(review.space, ESCALATIONS + id, Escalation) for id in escalated]
    standing = [guests, signoff and signoff.state, *((q.id, q.state, q.round, q.awaited) for q in shown)]
    report = Report(
        outcome=outcome_of(progress, signoff),
        id=review.id,
        space=review.space,
        session=review.session,
        name=review.name,
        owner=review.owner,
        version=review.version,
        stage=review.stage,
        model=review.model,
        progress=hashlib.sha256(repr(standing).encode()).hexdigest()[:12],
        opinions_given=sum(len(each.answered) for each in shown),
        opinions_expected=sum(len(each.panel) for each in shown),
        awaited=sorted({seat.agent for seat in seats if not seat.in_person} | mediators),
        awaited_people=sorted({*guests, *(seat.agent for seat in seats if seat.in_person)}),
        findings=[
            _finding(asked, questions[asked.check], document, reopened=asked.version == review.version)
            for asked in review.asked
            if asked.check in questions
        ],
        concerns=[
            PlacedConcern(**msgspec.structs.asdict(each), line=_line(document, each.quote))
            for each in progress.concerns
        ],
        resolved_concerns=review.resolved_concerns,
        unread_by=progress.unread_by,
        waiting=[each for each in (*escalations, signoff) if each and each.state == "open"],
        signoff=signoff,
        questions=shown,
    )
    if report.awaited_people and not report.awaited:
        report.outcome = "waiting"
    return report


def _finding(asked: Asked, question: QuestionView, document: Document, *, reopened: bool) -> Finding:
    answers = {opinion.answer for opinion in question.opinions}
    if question.state == "decided":
        status = str(question.answer)
    elif question.state != "escalated":
        status = question.state
    else:
        status = "cannot_check" if answers <= {None} else "undecided"
    change: Literal["resolved", "new"] | None = None
    if reopened and asked.before and question.state == "decided":
        if status in GAPS and asked.before not in GAPS:
            change = "new"
        elif status not in GAPS and asked.before in (*GAPS, "undecided"):
            change = "resolved"
    weights = question.verdict.weights if question.verdict else {}
    return Finding(
        check=asked.check,
        topic=asked.topic,
        role=asked.role,
        ask=question.text,
        question=question.id,
        status=status,
        decided_by=question.decided_by,
        reason=question.reason,
        support=question.verdict.support if question.verdict else {},
        ruling=question.ruling,
        voices=[_voice(opinion, weights, document) for opinion in question.opinions],
        mediation=_voice(question.recommendation, {}, document) if question.recommendation else None,
        basis=question.basis,
        disputed=len(answers - {None}) > 1,
        reopened=reopened,
        change=change,
    )


def _voice(opinion: Opinion | Recommendation, weights: Mapping[str, float], document: Document) -> Voice:
    quotes = (item.quote for item in opinion.evidence if item.quote)
    return Voice(
        agent=opinion.agent,
        model=opinion.model,
        answer=None if opinion.answer is None else str(opinion.answer),
        confidence=opinion.confidence,
        weight=weights.get(opinion.agent),
        rationale=opinion.rationale,
        followed=isinstance(opinion, Opinion) and opinion.followed,
        quotes=[Quote(line, quote) for quote in quotes if (line := _line(document, quote))],
    )


def _line(document: Document, quote: str) -> int | None:
    """A kept finding cites an earlier version, where the quote may have been wrapped otherwise."""
    exact = document.exact(quote)
    return document.line_of(exact) if exact else None
