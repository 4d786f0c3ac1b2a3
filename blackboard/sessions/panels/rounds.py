"""Rounds: who has been heard, who moved and on what, and whether another round is worth holding."""

from collections.abc import Collection, Sequence

from blackboard.arbiter import Verdict
from blackboard.board import Event, Transaction, View
from blackboard.board.view import value_of
from blackboard.sessions.grounding.evidence import Evidence
from blackboard.sessions.panels.opinions import OPINIONS, Opinion, agent_in, slot
from blackboard.sessions.panels.questions import QUESTIONS, Position, Question, Round, call_on, due
from blackboard.sessions.session import Session


def unheard(question: Question, slots: Sequence[Event]) -> list[str]:
    """Who is still waited for in the present round."""
    heard = {agent_in(event) for event in slots if event.revision > question.since}
    heard.update(question.excused)
    return [agent for agent in question.panel if agent not in heard]


async def anyone_unheard(view: View, question: Question, after: str) -> bool:
    """Going round from the last speaker finds someone in a step or two, however large the panel is."""
    panel = question.panel
    start = panel.index(after) + 1 if after in panel else 0
    for agent in panel[start:] + panel[:start]:
        if agent not in question.excused:
            event = await view.get(question.space, slot(question, agent))
            if event is None or event.revision <= question.since:
                return True
    return False


def _earlier_positions(question: Question, agent: str) -> list[Position]:
    rounds = (past for past in question.rounds if past.number < question.round)
    return [position for past in rounds for position in past.positions if position.agent == agent]


def _repeats(item: Evidence, earlier: Evidence) -> bool:
    if item.key != earlier.key:
        return False
    if item.quote is None:
        return item.version == earlier.version
    return item.quote in (earlier.quote or "")


async def _has_new_evidence(view: View, question: Question, opinion: Opinion, past: list[Position]) -> bool:
    """What others think is no evidence, and neither is a part of what the agent has quoted before."""
    cited: list[Evidence] = []
    for version in {position.version for position in past}:
        event = await view.version(question.space, slot(question, opinion.agent), version)
        if event and event.value:
            cited += value_of(event, Opinion).evidence
    return any(
        not item.key.startswith((OPINIONS, QUESTIONS)) and not any(_repeats(item, old) for old in cited)
        for item in opinion.evidence
    )


async def has_followed(view: View, question: Question, opinion: Opinion) -> bool:
    """Whether an agent has left its earlier answer with nothing new to show for it."""
    past = _earlier_positions(question, opinion.agent)
    if not past or opinion.answer is None or opinion.agent == opinion.person:
        return False
    changed = opinion.answer != past[-1].answer or past[-1].followed
    lost_its_ground = any(stale.void and stale.agent == opinion.agent for stale in question.stale)
    return changed and not lost_its_ground and not await _has_new_evidence(view, question, opinion, past)


async def record_round(view: View, question: Question, slots: Sequence[Event]) -> None:
    """Add the present round to the question's history. One that is held again replaces its first try."""
    positions = []
    for event in slots:
        opinion = value_of(event, Opinion)
        position = Position(
            agent=opinion.agent,
            answer=opinion.answer,
            confidence=opinion.confidence,
            version=event.version,
            veto=opinion.veto,
            followed=opinion.followed,
        )
        past = _earlier_positions(question, opinion.agent) if question.round > 1 else []
        if past and past[-1].version != event.version:
            position.moved = (opinion.answer, opinion.veto) != (past[-1].answer, past[-1].veto)
            position.new_evidence = await _has_new_evidence(view, question, opinion, past)
        positions.append(position)
    earlier = [past for past in question.rounds if past.number < question.round]
    question.rounds = [*earlier, Round(question.round, positions)]


def worth_another(question: Question, verdict: Verdict, opinions: Sequence[Opinion]) -> bool:
    """Only if the panel disagrees, someone would reconsider, and the last round brought something new."""
    if verdict.missing or all(opinion.final for opinion in opinions):
        return False
    answers = {opinion.answer for opinion in opinions} - {None}
    near_enough = question.numeric and verdict.outcome == "decided"
    disagree = bool(verdict.dissent) or (len(answers) > 1 and not near_enough)
    positions = question.rounds[-1].positions
    return disagree and (question.round == 1 or any(p.moved or p.new_evidence for p in positions))


async def begin_round(
    tx: Transaction,
    question: Question,
    session: Session | None,
    seconds: float,
    excused: Collection[str] = (),
) -> None:
    """Call on the panel again. The opinion of anyone who stays silent stands."""
    question.since, question.excused = tx.next_revision - 1, sorted(excused)
    question.deadline = due(tx, seconds, session)
    await call_on(tx, question, [seat for seat in question.seats if seat.agent not in excused])
