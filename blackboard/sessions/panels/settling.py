"""Closing a round, putting the question to the arbiter, and passing on what it cannot decide."""

import random
from collections.abc import Sequence

from blackboard.arbiter import Case, Rules, decide
from blackboard.board import Event, Reference, Transaction
from blackboard.board.view import value_of
from blackboard.sessions.escalations import Escalation, escalate
from blackboard.sessions.panels import reserving, rounds
from blackboard.sessions.panels.mediators import call_mediator, dismiss_mediator
from blackboard.sessions.panels.opinions import Opinion, filled_slots, unseal
from blackboard.sessions.panels.questions import QUESTIONS, Question, arbiter_of, save
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.sessions.session import Session, load_session


def case_of(question: Question, opinions: Sequence[Opinion], deadline_passed: bool) -> Case:
    return Case(
        question=question.id,
        options=tuple(question.options),
        numeric=question.numeric,
        range=question.range,
        domain=question.domain,
        risk=question.risk,
        panel=tuple(question.seats),
        votes=tuple(opinion.vote for opinion in opinions),
        deadline_passed=deadline_passed,
        draw=random.random(),
    )


async def session_of(tx: Transaction, question: Question) -> Session | None:
    return await load_session(tx, question.space, question.session) if question.session else None


async def settle(
    tx: Transaction, rulebook: Rulebook, question: Question, *, deadline_passed: bool, last: bool = False
) -> None:
    """Close the round if everyone has been heard or its time is up.

    With ``last``, the session has run out, so neither another round nor a mediator may follow.
    """
    if not deadline_passed and await rounds.anyone_unheard(tx, question, tx.origin.caller.actor):
        return
    session = await session_of(tx, question)
    guests = session.wait_for if session and question.sealed and not question.reopenings else []
    if guests and not deadline_passed:
        return
    cut_short = last and tx.now < question.deadline.timestamp()
    silence = reserving.by_silence(question, await filled_slots(tx, question), guests, cut_short=cut_short)
    last = last or (session is not None and session.deadline.timestamp() <= tx.now)
    rules = await rulebook.in_force(tx, question.space)
    with tx.acting_as(arbiter_of(question)):
        slots = await end_round(tx, question)
        opinions = [value_of(event, Opinion) for event in slots]
        case = case_of(question, opinions, deadline_passed or len(slots) < len(question.seats))
        inputs = [Reference(event.key, event.version) for event in slots]
        may_go_on = not last and question.round < question.last_round
        if may_go_on and rounds.worth_another(question, decide(rules, case), opinions):
            question.round += 1
            seconds = min(question.seconds, tx.settings.rebuttal_seconds)
            await rounds.begin_round(tx, question, session, seconds, {o.agent for o in opinions if o.final})
            await save(tx, question, "question.round_began", inputs)
            return
        verdict = await rulebook.decide(tx, question.space, case)
        question.case, question.verdict, question.reason = case, verdict, verdict.reason
        reserved = reserving.by_its_past(tx, question) or (
            silence if verdict.outcome != "escalated" else None
        )
        if reserved:
            question.reason = reserved.before(verdict)
            await send_to_person(tx, rules, question, reserved.code, inputs)
        elif verdict.outcome == "decided":
            question.state, question.answer, question.decided_by = "decided", verdict.answer, "arbiter"
            await save(tx, question, "question.decided", inputs)
        elif verdict.outcome == "mediate" and not last and await call_mediator(tx, rules, question, session):
            await save(tx, question, "question.mediating", inputs)
        else:
            await send_to_person(tx, rules, question, verdict.code, inputs)


async def end_round(tx: Transaction, question: Question) -> list[Event]:
    """Stop waiting for opinions, and show those that were sealed."""
    slots = await filled_slots(tx, question)
    silent = set(rounds.unheard(question, slots))
    for seat in question.seats:
        if seat.agent in silent:
            tx.drop_row(question.work_row(seat))
    shown = await unseal(tx, slots)
    await rounds.record_round(tx, question, shown)
    return shown


def escalation_of(question: Question, code: str, reason: str) -> Escalation:
    verdict = question.verdict
    return Escalation(
        space=question.space,
        question=question.id,
        text=question.text,
        options=question.options,
        numeric=question.numeric,
        range=question.range,
        domain=question.domain,
        risk=question.risk,
        code=code,
        reason=reason,
        would_change=verdict.would_change if verdict and verdict.code == code else "",
        group=question.session,
    )


async def send_to_person(
    tx: Transaction, rules: Rules, question: Question, code: str, inputs: Sequence[Reference] = ()
) -> None:
    dismiss_mediator(tx, question)
    escalation = escalation_of(question, code, question.reason or "")
    question.state = "escalated"
    question.escalation = (await escalate(tx, rules, escalation, question.asker)).id
    await save(tx, question, "question.escalated", inputs)


async def give_up_mediation(
    tx: Transaction, rules: Rules, question: Question, why: str, inputs: Sequence[Reference] = ()
) -> None:
    question.reason = f"{question.reason} {why}"
    with tx.acting_as(arbiter_of(question)):
        await send_to_person(
            tx, rules, question, question.verdict.code if question.verdict else "conflict", inputs
        )


async def time_up(tx: Transaction, rulebook: Rulebook, question: Question, *, last: bool = False) -> None:
    """Stop waiting, whether for the panel or for the mediator."""
    if question.hearing:
        await settle(tx, rulebook, question, deadline_passed=True, last=last)
    elif question.mediator:
        rules = await rulebook.in_force(tx, question.space)
        await give_up_mediation(tx, rules, question, "The mediator did not answer in time.")


async def apply_ruling(tx: Transaction, escalation: Escalation) -> None:
    question = await tx.load(escalation.space, QUESTIONS + escalation.question, Question)
    assert question is not None and escalation.ruling is not None
    question.state, question.decided_by = "decided", "person"
    question.answer, question.ruling = escalation.ruling.answer, escalation.ruling
    await save(tx, question, "question.ruled")
