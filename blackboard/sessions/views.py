"""Questions, sessions and escalations as a caller sees them."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict

from blackboard.arbiter import Answer
from blackboard.board import Caller, View
from blackboard.memory.items import Recalled
from blackboard.sessions.escalations import ESCALATIONS, Escalation
from blackboard.sessions.grounding.evidence import Evidence
from blackboard.sessions.grounding.grounds import Basis, refresh
from blackboard.sessions.panels import rounds
from blackboard.sessions.panels.conflicts import comparison
from blackboard.sessions.panels.mediation import Recommendation, recommendation_on
from blackboard.sessions.panels.opinions import Opinion, agent_in, filled_slots, slot, visible
from blackboard.sessions.panels.questions import (
    QUESTIONS,
    Question,
    Stale,
    find_question,
    load_questions,
    may_see,
)
from blackboard.sessions.session import SESSIONS, Progress, Session, load_session, progress_in, progress_row


class QuestionView(Question, kw_only=True):
    """A question with the opinions that you may see."""

    opinions: list[Opinion]
    answered: list[str]
    awaited: list[str]
    """Who has yet to be heard in the present round."""
    recommendation: Recommendation | None
    basis: Basis | None
    """Of the answer: confirmed if a person ruled."""
    rests_on: Basis | None
    """Inferred if any evidence given for the answer is."""


def _rests_on(question: Question, claims: Sequence[Opinion | Recommendation]) -> Basis | None:
    if question.state != "decided":
        return None
    backing = [
        c for c in claims if c.answer is not None and (question.numeric or c.answer == question.answer)
    ]
    grounds = {claim.rests_on for claim in backing}
    return "inferred" if "inferred" in grounds else "confirmed" if "confirmed" in grounds else None


async def read_ahead(view: View, questions: Sequence[tuple[str, str]]) -> None:
    """Fetch questions, each named by space and id, with what they refer to, in two trips."""
    addresses = [(space, QUESTIONS + id) for space, id in questions]
    await view.prefetch(addresses)
    found = [question for address in addresses if (question := await view.load(*address, Question))]
    await view.prefetch(
        [(each.space, slot(each, agent)) for each in found for agent in each.panel]
        + [(each.space, SESSIONS + each.session) for each in found if each.session]
        + [(each.space, ESCALATIONS + each.escalation) for each in found if each.escalation]
    )


async def view_of(view: View, caller: Caller, question: Question) -> QuestionView:
    slots = await filled_slots(view, question)
    opinions, advice = visible(caller, slots), await recommendation_on(view, question)
    claims: list[Opinion | Recommendation] = [*opinions]
    if advice:
        advice.limit_to(caller)
        claims.append(advice)
    await refresh(view, question.space, claims)
    basis: Basis = "confirmed" if question.decided_by == "person" else "inferred"
    return QuestionView(
        **asdict(question),
        opinions=opinions,
        answered=[agent_in(event) for event in slots],
        awaited=rounds.unheard(question, slots) if question.hearing else [],
        recommendation=advice,
        basis=basis if question.state == "decided" else None,
        rests_on=_rests_on(question, claims),
    )


class SessionSummary(Session, kw_only=True):
    spent: Progress


async def summaries_of(view: View, sessions: Sequence[Session]) -> list[SessionSummary]:
    keys = [progress_row(session.space, session.id) for session in sessions]
    rows = await view.rows_at(keys)
    return [
        SessionSummary(**asdict(session), spent=progress_in(rows.get(key)))
        for session, key in zip(sessions, keys, strict=True)
    ]


async def summary_of(view: View, session: Session) -> SessionSummary:
    return (await summaries_of(view, [session]))[0]


class SessionView(SessionSummary, kw_only=True):
    """A session with its questions in full."""

    questions: list[QuestionView]  # type: ignore[assignment]


async def session_view(view: View, caller: Caller, session: Session) -> SessionView:
    questions = await load_questions(view, session.space, session.questions)
    await view.prefetch([(each.space, slot(each, agent)) for each in questions for agent in each.panel])
    shown = [await view_of(view, caller, question) for question in questions if may_see(caller, question)]
    fields = asdict(await summary_of(view, session))
    fields["questions"] = shown
    return SessionView(**fields)


class Side(Struct, kw_only=True):
    """Those who gave one answer, and the reason of whichever of them counts for most."""

    answer: Answer
    backers: list[str]
    support: float | None
    speaker: str
    reason: str
    evidence: list[Evidence]


def sides_of(question: QuestionView) -> list[Side]:
    """The strongest first."""
    weights = question.verdict.weights if question.verdict else {}
    support = question.verdict.support if question.verdict else {}

    def strength(opinion: Opinion) -> float:
        return weights.get(opinion.agent, 0 if weights else 1) * opinion.vote.certainty

    backers: dict[Answer, list[Opinion]] = {}
    for opinion in question.opinions:
        if opinion.answer is not None:
            backers.setdefault(opinion.answer, []).append(opinion)
    sides = []
    for answer, opinions in sorted(backers.items(), key=lambda side: -sum(map(strength, side[1]))):
        best = max(opinions, key=lambda o: (bool(o.rationale), o.veto, not o.followed, strength(o)))
        sides.append(
            Side(
                answer=answer,
                backers=[opinion.agent for opinion in opinions],
                support=support.get(answer) if isinstance(answer, str) else None,
                speaker=best.agent,
                reason=best.rationale,
                evidence=best.evidence,
            )
        )
    # An audit asks for the person's own view, so not even the order may hint at the panel's.
    audited = question.verdict is not None and question.verdict.code == "audit"
    return sorted(sides, key=lambda side: side.answer) if audited else sides


class EscalationView(Escalation, kw_only=True):
    """An escalation with each side's reasons and evidence."""

    topic: str | None = None
    """Of its session."""
    sides: list[Side] = []
    opinions: list[Opinion] = []
    weights: dict[str, float] = {}
    support: dict[str, float] = {}
    stale: list[Stale] = []
    recommendation: Recommendation | None = None
    precedents: list[Recalled] = []
    """Earlier rulings on similar questions."""


async def escalation_view(view: View, caller: Caller, escalation: Escalation) -> EscalationView:
    shown = EscalationView(**asdict(escalation))
    if escalation.kind != "question":
        return shown
    space = escalation.space
    question = await view_of(view, caller, await find_question(view, caller, space, escalation.question))
    shown.sides, shown.opinions, shown.stale = sides_of(question), question.opinions, question.stale
    shown.recommendation = question.recommendation
    if question.parent and question.parent.kind == "conflict":
        shown.subject = await comparison(view, question)
    if question.verdict:
        shown.weights, shown.support = question.verdict.weights, question.verdict.support
    if question.session:
        shown.topic = (await load_session(view, space, question.session)).topic
    return shown
