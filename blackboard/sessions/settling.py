"""Putting a question to the arbiter, and acting on its verdict or on a person's ruling."""

import random
from collections.abc import Sequence

from blackboard.arbiter import Case, Rules, decide
from blackboard.board import Details, Event, Origin, Reference, Transaction
from blackboard.board.view import value_of
from blackboard.sessions.escalations import Escalation, escalate
from blackboard.sessions.opinions import Opinion, filled_slots, unseal
from blackboard.sessions.questions import QUESTIONS, Question
from blackboard.sessions.rulebook import Rulebook


def _case(question: Question, slots: Sequence[Event], deadline_passed: bool) -> Case:
    return Case(
        question=question.id,
        options=tuple(question.options),
        numeric=question.numeric,
        range=question.range,
        domain=question.domain,
        risk=question.risk,
        panel=tuple(question.seats),
        votes=tuple(value_of(event, Opinion).vote for event in slots),
        deadline_passed=deadline_passed,
        draw=random.random(),
    )


async def settle(tx: Transaction, rulebook: Rulebook, question: Question, *, deadline_passed: bool) -> None:
    """Close an open question if its whole panel has answered or its time is up."""
    slots = await filled_slots(tx, question)
    if len(slots) < len(question.seats) and not deadline_passed:
        return
    rules = await rulebook.in_force(tx, question.space)
    question.case = _case(question, slots, deadline_passed)
    verdict = question.verdict = decide(rules, question.case)
    question.reason = verdict.reason
    arbiter = Origin.of_server(
        "questions.settle", actor="arbiter", principal=question.asker, trace_id=question.trace_id
    )
    with tx.acting_as(arbiter):
        inputs = tuple(Reference(event.key, event.version) for event in await unseal(tx, slots))
        if verdict.outcome == "decided":
            question.state, question.answer, question.decided_by = "decided", verdict.answer, "arbiter"
        else:
            await _send_to_person(tx, rules, question, verdict.code, verdict.would_change)
        await tx.put(
            question.space,
            question.key,
            question,
            type=f"question.{question.state}",
            details=Details(inputs=inputs),
        )
    tx.drop_row(question.deadline_row)
    answered = {vote.agent for vote in question.case.votes}
    for seat in question.seats:
        if seat.agent not in answered:
            tx.drop_row(question.work_row(seat))


async def _send_to_person(
    tx: Transaction, rules: Rules, question: Question, code: str, would_change: str
) -> None:
    escalation = Escalation(
        space=question.space,
        question=question.id,
        text=question.text,
        options=question.options,
        numeric=question.numeric,
        range=question.range,
        domain=question.domain,
        risk=question.risk,
        code=code,
        reason=question.reason or "",
        would_change=would_change,
    )
    question.state, question.escalation = (
        "escalated",
        (await escalate(tx, rules, escalation, question.asker)).id,
    )


async def apply_ruling(tx: Transaction, escalation: Escalation) -> None:
    question = await tx.load(escalation.space, QUESTIONS + escalation.question, Question)
    assert question is not None and escalation.ruling is not None
    question.state, question.decided_by = "decided", "person"
    question.answer, question.ruling = escalation.ruling.answer, escalation.ruling
    await tx.put(question.space, question.key, question, type="question.ruled")
