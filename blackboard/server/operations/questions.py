"""Asking a panel, and answering on one."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from blackboard.arbiter import authority_notice
from blackboard.board import Caller, Transaction, View
from blackboard.board.limits import check_value
from blackboard.server.call import Call, Wait
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.sessions import opinions, questions
from blackboard.sessions.escalations import Escalation
from blackboard.sessions.evidence import Evidence, check_evidence
from blackboard.sessions.opinions import NewOpinion, Opinion
from blackboard.sessions.questions import QUESTIONS, NewQuestion, Question, find_question
from blackboard.sessions.settling import apply_ruling, settle

feature = Feature("Questions")

_WORK_ITEMS = 100


class QuestionView(Question, kw_only=True):
    """A question with the opinions that you may see."""

    opinions: list[Opinion]
    answered: list[str]


async def view_of(view: View, caller: Caller, question: Question) -> QuestionView:
    slots = await opinions.filled_slots(view, question)
    return QuestionView(
        **msgspec.structs.asdict(question),
        opinions=opinions.visible(caller, slots),
        answered=[event.key.rpartition("/")[2] for event in slots],
    )


@feature.operation("POST S/questions", "questions.ask", action="ask")
async def ask(call: Call, space: str, body: NewQuestion) -> QuestionView:
    """Put a question to a panel of agents or people."""
    check_value(msgspec.json.encode(body.context), call.node.settings)
    await check_evidence(
        call.board, call.caller, space, [Evidence(item.key, item.version) for item in body.about]
    )

    async def work(tx: Transaction) -> QuestionView:
        rules = await call.node.rulebook.in_force(tx, space)
        return await view_of(tx, call.caller, await questions.ask(tx, rules, space, body))

    return await call.write(work, [(space, QUESTIONS + body.id)])


@feature.operation("GET S/questions/{id}", "questions.get", action="read")
async def get_question(call: Call, space: str, id: str, wait: Wait = 0) -> QuestionView:
    """Read a question, its opinions and its outcome, waiting while it is open."""

    async def closed() -> Question | None:
        question = await find_question(call.board, call.caller, space, id)
        return None if question.state == "open" else question

    question = await call.until(closed, call.board.watch(space, QUESTIONS + id), wait)
    return await view_of(
        call.board, call.caller, question or await find_question(call.board, call.caller, space, id)
    )


class Recorded(Struct):
    key: str
    version: int
    revision: int
    state: str
    """The question's, after this opinion."""
    notice: str | None


@feature.operation("PUT S/questions/{id}/opinion", "opinions.give", action="answer")
async def give_opinion(call: Call, space: str, id: str, body: NewOpinion) -> Recorded:
    """Fill your one slot on a question, or revise it while the question is open.

    Cite at least one entry by key and version. A quote must be in that version, letter for letter.
    """
    caller, rulebook = call.caller, call.node.rulebook
    call.origin.model = body.model or call.origin.model
    opinions.check_opinion(caller, await find_question(call.board, caller, space, id), body)
    await check_evidence(call.board, caller, space, body.evidence)

    async def work(tx: Transaction) -> Recorded:
        question = await find_question(tx, caller, space, id)
        event = await opinions.give(tx, question, body)
        await settle(tx, rulebook, question, deadline_passed=False)
        rules, seat = await rulebook.in_force(tx, space), question.seat_of(caller)
        notice = authority_notice(rules, question.domain, seat, veto=body.veto) if seat else None
        return Recorded(event.key, event.version, event.revision, question.state, notice)

    return await call.write(work, rows=opinions.rate_rows(caller, space, id))


@feature.alarm("deadline")
async def deadline(node: Node, tx: Transaction, name: str, _: bytes) -> None:
    space, _slash, id = name.partition("/")
    question = await tx.load(space, QUESTIONS + id, Question)
    if question and question.state == "open":
        await settle(tx, node.rulebook, question, deadline_passed=True)


@feature.ruling("question")
async def ruled(node: Node, tx: Transaction, escalation: Escalation) -> None:
    await apply_ruling(tx, escalation)


class QuestionWork(Question, kw_only=True):
    kind: str = "question"
    question: str


@feature.work(QUESTIONS)
async def awaited_opinions(call: Call) -> Sequence[QuestionWork]:
    if not call.caller.may("answer"):
        return []
    awaited = await questions.awaiting(call.board, call.caller, _WORK_ITEMS)
    return [QuestionWork(**msgspec.structs.asdict(question), question=question.id) for question in awaited]
