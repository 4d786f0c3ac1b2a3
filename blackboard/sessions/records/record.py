"""The decision record of a session: what was decided, by whom, on what grounds, and what is left to do."""

from datetime import datetime

from msgspec import Struct

from blackboard.arbiter import Answer
from blackboard.board import Caller, Reference, View
from blackboard.sessions.brainstorm.ideas import critiques_of, ideas_of
from blackboard.sessions.brainstorm.ranking import Group, ranked
from blackboard.sessions.escalations import ESCALATIONS, Escalation, Ruling
from blackboard.sessions.grounding.grounds import Basis
from blackboard.sessions.panels.mediation import Recommendation
from blackboard.sessions.panels.opinions import Opinion
from blackboard.sessions.panels.questions import Reopening
from blackboard.sessions.review.outcome import Outcome
from blackboard.sessions.review.report import Report, report_of
from blackboard.sessions.review.reviews import GAPS, REVIEWS, Review
from blackboard.sessions.session import Session
from blackboard.sessions.views import QuestionView, session_view


class Citation(Struct):
    key: str
    version: int
    quote: str | None
    basis: Basis
    changed_since: bool
    line: int | None = None
    """In the latest version of a document under review."""


class Statement(Struct, kw_only=True):
    by: str
    person: str | None
    """Whom it spoke for. None for the mediator."""
    model: str | None
    answer: Answer | None
    confidence: float | None
    rationale: str
    evidence: list[Citation]
    veto: bool = False
    followed: bool = False
    suggestion: bool = False
    """It spoke outside its domain, and was not counted."""


class Decision(Struct, kw_only=True):
    question: str
    text: str
    state: str
    answer: Answer | None
    decided_by: str | None
    reason: str | None
    """Why the arbiter decided, or why it did not."""
    ruling: Ruling | None
    rule: str | None
    rules_hash: str | None
    basis: Basis | None
    rests_on: Basis | None
    reasons: list[Statement]
    """Of those who backed the answer; or, while there is none, of everyone."""
    dissent: list[Statement]
    abstentions: list[Statement]
    silent: list[str]
    mediation: Statement | None
    reopenings: list[Reopening]


class Action(Struct):
    who: str
    what: str


class Record(Struct, kw_only=True):
    session: str
    space: str
    kind: str
    topic: str
    state: str
    owner: str
    participants: list[str]
    about: list[Reference]
    opened_at: datetime
    ended_at: datetime | None
    outcome: Outcome | None = None
    """Of the document's review, if this is its latest session."""
    signoff: Ruling | None = None
    decisions: list[Decision]
    ideas: list[Group]
    """The best first."""
    open_actions: list[Action]


async def record_of(view: View, caller: Caller, session: Session) -> Record:
    report = await _review_in(view, caller, session)
    questions = report.questions if report else (await session_view(view, caller, session)).questions
    actions = [action for question in questions if (action := await _action(view, session, question))]
    decisions = [_decision(question) for question in questions]
    if report:
        _add_lines(decisions, report)
    return Record(
        session=session.id,
        space=session.space,
        kind=session.kind,
        topic=session.topic,
        state=session.state,
        owner=session.owner,
        participants=session.participants,
        about=session.about,
        opened_at=session.opened_at,
        ended_at=session.ended_at,
        outcome=report.outcome if report else None,
        signoff=report.signoff.ruling if report and report.signoff else None,
        decisions=decisions,
        ideas=ranked(await ideas_of(view, caller, session), await critiques_of(view, session)),
        open_actions=actions + (_review_actions(report) if report else []),
    )


async def _review_in(view: View, caller: Caller, session: Session) -> Report | None:
    """A review's latest session stands for all of it, with the findings kept from earlier ones."""
    review = await view.load(session.space, REVIEWS + session.id.rpartition(".")[0], Review)
    if review and review.session == session.id and caller.covers(review.document.key):
        return await report_of(view, caller, review)
    return None


def _add_lines(decisions: list[Decision], report: Report) -> None:
    voices = [voice for finding in report.findings for voice in finding.voices]
    lines = {quote.text: quote.line for voice in voices for quote in voice.quotes}
    for decision in decisions:
        for statement in (*decision.reasons, *decision.dissent):
            for citation in statement.evidence:
                citation.line = lines.get(citation.quote or "")


def _decision(question: QuestionView) -> Decision:
    verdict, advice = question.verdict, question.recommendation

    def dissents(opinion: Opinion) -> bool:
        if question.state != "decided":
            return False
        if question.numeric and question.decided_by == "arbiter":
            return verdict is not None and opinion.agent in verdict.dissent
        return opinion.veto or opinion.answer not in (None, question.answer)

    dissent = [each for each in question.opinions if dissents(each)]
    others = [each for each in question.opinions if not dissents(each)]
    return Decision(
        question=question.id,
        text=question.text,
        state=question.state,
        answer=question.answer,
        decided_by=question.decided_by,
        reason=question.reason,
        ruling=question.ruling,
        rule=verdict.rule if verdict else None,
        rules_hash=verdict.rules_hash if verdict else None,
        basis=question.basis,
        rests_on=question.rests_on,
        reasons=[_statement(each, question) for each in others if each.answer is not None],
        dissent=[_statement(each, question) for each in dissent],
        abstentions=[_statement(each, question) for each in others if each.answer is None],
        silent=list(verdict.missing) if verdict else [],
        mediation=_statement(advice, question) if advice else None,
        reopenings=question.reopenings,
    )


def _statement(claim: Opinion | Recommendation, question: QuestionView) -> Statement:
    inferred = {(each.key, each.version) for each in claim.inferences}
    changed = {(each.key, each.version) for each in claim.outdated}
    changed |= {(each.key, each.version) for each in question.stale if each.agent == claim.agent}
    statement = Statement(
        by=claim.agent,
        person=None,
        model=claim.model,
        answer=claim.answer,
        confidence=claim.confidence,
        rationale=claim.rationale,
        evidence=[
            Citation(
                each.key,
                each.version,
                each.quote,
                "inferred" if (each.key, each.version) in inferred else "confirmed",
                (each.key, each.version) in changed,
            )
            for each in claim.evidence
        ],
    )
    if isinstance(claim, Opinion):
        statement.person, statement.veto, statement.followed = claim.person, claim.veto, claim.followed
        statement.suggestion = question.verdict is not None and claim.agent in question.verdict.suggestions
    return statement


async def _action(view: View, session: Session, question: QuestionView) -> Action | None:
    escalation = await view.load(session.space, ESCALATIONS + (question.escalation or ""), Escalation)
    if escalation and escalation.state == "open":
        verb = "Look again, as its evidence has changed" if question.state == "decided" else "Rule"
        return Action(escalation.person, f"{verb}: {question.text}")
    if question.state == "open":
        awaited = question.awaited or ([question.mediator.agent] if question.mediator else session.wait_for)
        return Action(", ".join(awaited), f"Answer: {question.text}")
    return None


def _review_actions(report: Report) -> list[Action]:
    actions = [
        Action(report.owner, f"{'Add' if each.status == 'missing' else 'Improve'} “{each.topic}”: {each.ask}")
        for each in report.findings
        if each.status in GAPS
    ]
    if not (report.signoff and report.signoff.ruling and report.outcome == "approved"):
        actions += [
            Action(
                report.owner, f"Answer {each.raised_by} ({each.severity}, line {each.line}): {each.concern}"
            )
            for each in report.concerns
        ]
    if report.signoff and report.signoff.state == "open":
        actions.append(Action(report.signoff.person, f"Rule: {report.signoff.text}"))
    return actions
