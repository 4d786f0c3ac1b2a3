"""Taking a question up again, or off the table."""

from collections.abc import Collection

from blackboard.board import Caller, Transaction
from blackboard.board.shapes import moment
from blackboard.errors import Problem
from blackboard.sessions.escalations import withdraw
from blackboard.sessions.panels.mediators import dismiss_mediator
from blackboard.sessions.panels.questions import Question, Reopening, arbiter_of, save
from blackboard.sessions.panels.rounds import begin_round
from blackboard.sessions.panels.settling import end_round, session_of
from blackboard.sessions.session import check_allowed, move, store

MOST_REOPENINGS = 20
"""A question carries all of its past, and each opinion on it reads that under the write lock."""


async def hear_again(tx: Transaction, question: Question, reason: str, excused: Collection[str] = ()) -> None:
    """Set the outcome aside and call on the panel, with a new deadline."""
    session = await session_of(tx, question)
    if session:
        check_allowed(session, "asked")
        await move(tx, session, "asked")
        if session.deadline < (needed := moment(tx.now + question.seconds)):
            session.deadline = needed
            await store(tx, session, "session.extended")
    if question.escalation:
        await withdraw(tx, question.escalation)
    dismiss_mediator(tx, question)
    by, now = tx.origin.caller.actor, moment(tx.now)
    question.reopenings.append(
        Reopening(by, reason, now, question.answer, question.decided_by, tx.next_revision - 1)
    )
    question.state, question.reason = "open", reason
    question.answer = question.decided_by = question.case = question.verdict = None
    question.escalation = question.ruling = question.mediation = None
    await begin_round(tx, question, session, question.seconds, excused)
    await save(tx, question, "question.reopened")


async def reopen_question(tx: Transaction, question: Question, reason: str) -> None:
    """Everyone is asked again, under a fresh budget of rounds."""
    if question.state == "open":
        raise Problem(409, "still_open", f"{question.id} is still open.")
    if len(question.reopenings) >= MOST_REOPENINGS:
        detail = f"{question.id} has been reopened {MOST_REOPENINGS} times. Ask it anew, under another id."
        raise Problem(409, "reopened_too_often", detail)
    session = await session_of(tx, question)
    question.last_round = question.round + (session.rounds if session else 1)
    question.round += 1
    await hear_again(tx, question, reason or f"{tx.origin.caller.actor} reopened it.")


def check_may_drop(caller: Caller, question: Question) -> None:
    if caller.is_agent and question.undecided and question.asked_by != caller.actor:
        detail = f"{question.asked_by} asked {question.id}, which is undecided. Only a person may drop it."
        raise Problem(403, "person_only", detail)


async def close_question(tx: Transaction, question: Question, reason: str) -> None:
    """End it with no answer, and take it out of any inbox. One that is decided stays so."""
    if question.escalation:
        await withdraw(tx, question.escalation)
    if not question.undecided:
        return
    if question.hearing:
        with tx.acting_as(arbiter_of(question)):
            await end_round(tx, question)
    dismiss_mediator(tx, question)
    question.state, question.reason = "closed", reason or f"{tx.origin.caller.actor} closed it."
    await save(tx, question, "question.closed")
