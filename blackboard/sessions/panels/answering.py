"""Giving an opinion, or standing by one, and all that follows from it."""

from collections.abc import Sequence

from blackboard.arbiter import Seat
from blackboard.board import Event, Transaction
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.convening import charge, seat_on
from blackboard.sessions.grounding import citing
from blackboard.sessions.grounding.grounds import ground
from blackboard.sessions.panels.opinions import (
    NewOpinion,
    Opinion,
    check_seated,
    fill_slot,
    slot,
    spend_opinion,
)
from blackboard.sessions.panels.questions import Question, find_question
from blackboard.sessions.panels.rounds import has_followed
from blackboard.sessions.panels.settling import session_of, settle
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.sessions.session import tokens_in


async def _seat_participant(tx: Transaction, question: Question) -> None:
    """A person in a session need not have joined a question's panel to speak on it."""
    caller = tx.origin.caller
    if caller.is_agent or not question.hearing or question.seat_of(caller):
        return
    session = await session_of(tx, question)
    if session and caller.actor in session.participants:
        await seat_on(tx, question, [Seat(caller.actor, caller.actor, in_person=True)])


async def _go_on(tx: Transaction, rulebook: Rulebook, question: Question, tokens: int) -> Question:
    if await charge(tx, rulebook, question.space, question.session, tokens):
        return await find_question(tx, tx.origin.caller, question.space, question.id)
    await settle(tx, rulebook, question, deadline_passed=False)
    return question


async def give(
    tx: Transaction, rulebook: Rulebook, question: Question, new: NewOpinion, cited: Sequence[Event]
) -> tuple[Event, Question]:
    """Fill the caller's slot, and return it with the question after that. The opinion has been checked."""
    caller = tx.origin.caller
    await _seat_participant(tx, question)
    check_seated(caller, question)
    await spend_opinion(tx, question.space, question.id)
    opinion = Opinion(
        question=question.id,
        agent=caller.actor,
        person=caller.principal,
        answer=new.answer,
        confidence=new.confidence,
        rationale=new.rationale,
        evidence=new.evidence,
        model=tx.origin.model,
        veto=new.veto,
        round=question.round,
        rebuts=new.rebuts,
        final=new.final,
    )
    await ground(tx, opinion, caller, cited)
    await citing.index(tx, question.space, question.id, opinion.evidence)
    opinion.followed = await has_followed(tx, question, opinion)
    event = await fill_slot(tx, question, opinion, "opinion.given")
    tokens = tokens_in(new.tokens, new.rationale, *(item.quote or "" for item in new.evidence))
    return event, await _go_on(tx, rulebook, question, tokens)


async def stand(
    tx: Transaction, rulebook: Rulebook, question: Question, tokens: int
) -> tuple[Event, Question]:
    """Be heard in this round with the opinion of an earlier one."""
    caller = tx.origin.caller
    check_seated(caller, question)
    event = await tx.get(question.space, slot(question, caller.actor))
    if event is None:
        raise Problem(409, "no_opinion", f"You have no opinion on {question.id} to stand by. Give one.")
    if event.revision > question.since:
        return event, question
    event = await fill_slot(tx, question, value_of(event, Opinion), "opinion.kept")
    return event, await _go_on(tx, rulebook, question, tokens)
