"""Asking a panel, and answering on one."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from blackboard.arbiter import authority_notice
from blackboard.board import Event, Reference, Transaction
from blackboard.board.limits import check_key_text, check_size, check_value
from blackboard.board.view import value_of
from blackboard.server import composed
from blackboard.server.call import Body, Call, Limit, Wait
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.sessions.escalations import Escalation
from blackboard.sessions.grounding import citing, staleness
from blackboard.sessions.grounding.evidence import Evidence, check_evidence
from blackboard.sessions.panels import answering, opinions, questions
from blackboard.sessions.panels.opinions import NewOpinion, Opinion, Tokens
from blackboard.sessions.panels.questions import (
    QUESTIONS,
    NewQuestion,
    Question,
    QuestionState,
    find_question,
)
from blackboard.sessions.panels.settling import apply_ruling, time_up
from blackboard.sessions.session import SESSIONS, Id, Session, progress_row
from blackboard.sessions.views import QuestionView, view_of
from blackboard.sessions.work import work_of
from blackboard.store import Address

feature = Feature("Questions")


async def check_brief(call: Call, space: str, about: Sequence[Reference], context: dict[str, Any]) -> None:
    """What a panel is told to read must be the asker's to show."""
    check_value(msgspec.json.encode(context), call.node.settings)
    await check_evidence(call.board, call.caller, space, [Evidence(item.key, item.version) for item in about])


@feature.operation("POST S/questions", "questions.ask", action="ask")
async def ask(call: Call, space: str, body: NewQuestion) -> QuestionView:
    """Put a question to a panel of agents or people."""
    await check_brief(call, space, body.about, body.context)

    async def work(tx: Transaction) -> QuestionView:
        rules = await call.node.rulebook.in_force(tx, space)
        return await view_of(tx, call.caller, await questions.ask(tx, rules, space, body))

    return await call.write(work, [(space, QUESTIONS + body.id)])


class Questions(Struct):
    questions: list[Question]
    next: str | None
    """Pass as `after` for the next page."""


@feature.operation("GET S/questions", "questions.list", action="read")
async def list_questions(
    call: Call,
    space: str,
    state: QuestionState | None = None,
    session: str | None = None,
    limit: Limit = 100,
    after: str = "",
) -> Questions:
    """List questions in the order of their ids, without their opinions."""
    check_key_text(after, call.node.settings)
    found: list[Question] = []
    room, next = call.node.settings.page_bytes, None
    async for event in call.board.entries(space, QUESTIONS, QUESTIONS + after):
        question = value_of(event, Question)
        wanted = state in (None, question.state) and session in (None, question.session)
        if wanted and questions.may_see(call.caller, question):
            if len(found) == limit or room <= 0:
                next = found[-1].id
                break
            found.append(question)
            room -= len(event.value or b"")
    await composed.gave_all(call, found)
    return Questions(found, next)


@feature.operation("GET S/questions/{id}", "questions.get", action="read")
async def get_question(call: Call, space: str, id: Id, wait: Wait = 0) -> QuestionView:
    """Read a question, its opinions and its outcome, waiting while it is open."""

    async def closed() -> Question | None:
        question = await find_question(call.board, call.caller, space, id)
        return None if question.state == "open" else question

    question = await call.until(closed, call.board.watch(space, QUESTIONS + id), wait)
    question = question or await find_question(call.board, call.caller, space, id)
    return await composed.given(call, await view_of(call.board, call.caller, question))


class Recorded(Struct):
    key: str
    version: int
    revision: int
    state: str
    """The question's, after this opinion."""
    notice: str | None = None


@feature.operation("PUT S/questions/{id}/opinion", "opinions.give", action="answer")
async def give_opinion(call: Call, space: str, id: Id, body: NewOpinion) -> Recorded:
    """Fill your one slot on a question, or revise it while the question is open.

    Cite at least one entry by key and version. A quote must be in that version, letter for letter.
    """
    caller, rulebook = call.caller, call.node.rulebook
    call.origin.model = body.model or call.origin.model
    asked = await find_question(call.board, caller, space, id, to_show=False)
    if caller.is_agent or asked.session is None:
        opinions.check_seated(caller, asked)
    opinions.check_opinion(caller, asked, body)
    check_size(msgspec.json.encode(body), "An opinion", call.node.settings)
    cited = await check_evidence(call.board, caller, space, body.evidence)

    async def work(tx: Transaction) -> Recorded:
        question = await find_question(tx, caller, space, id)
        event, question = await answering.give(tx, rulebook, question, body, cited)
        rules, seat = await rulebook.in_force(tx, space), question.seat_of(caller)
        notice = authority_notice(rules, question.domain, seat, veto=body.veto) if seat else None
        return Recorded(event.key, event.version, event.revision, question.state, notice)

    rows = [
        *opinions.rate_rows(caller, space, id),
        *([progress_row(space, asked.session)] if asked.session else []),
    ]
    return await call.write(work, opinions.slots_about(asked, caller.actor), rows)


class Standing(Body):
    tokens: Tokens = 0


@feature.operation("POST S/questions/{id}/stand", "opinions.stand", action="answer")
async def stand(call: Call, space: str, id: Id, body: Standing) -> Recorded:
    """Keep your opinion in a later round, so that nobody waits for you."""

    async def work(tx: Transaction) -> Recorded:
        question = await find_question(tx, call.caller, space, id)
        event, question = await answering.stand(tx, call.node.rulebook, question, body.tokens)
        return Recorded(event.key, event.version, event.revision, question.state)

    return await call.write(work)


@feature.alarm("deadline")
async def deadline(node: Node, tx: Transaction, name: str, _: bytes) -> None:
    space, _slash, id = name.partition("/")
    if question := await tx.load(space, QUESTIONS + id, Question):
        await time_up(tx, node.rulebook, question)


@feature.ruling("question")
async def ruled(node: Node, tx: Transaction, escalation: Escalation) -> None:
    await apply_ruling(tx, escalation)


@feature.trigger
async def evidence_changed(node: Node, tx: Transaction, events: Sequence[Event]) -> None:
    for event in await citing.cited_changes(tx, events):
        await staleness.recheck(tx, node.rulebook, staleness.Recheck(event.space, event.key))


@feature.undone
async def evidence_undone(node: Node, tx: Transaction, space: str, versions: Sequence[Reference]) -> None:
    await staleness.after_rollback(tx, node.rulebook, space, versions)


@feature.alarm("recheck")
async def recheck(node: Node, tx: Transaction, name: str, job: bytes) -> None:
    await staleness.recheck(tx, node.rulebook, msgspec.json.decode(job, type=staleness.Recheck))


_ENDINGS: dict[str, type[Question] | type[Session]] = {
    **dict.fromkeys(("question.decided", "question.ruled", "question.closed"), Question),
    **dict.fromkeys(("session.concluded", "session.expired", "session.closed"), Session),
}


@feature.trigger
async def tell_parents(node: Node, tx: Transaction, events: Sequence[Event]) -> None:
    """Each is read as it is now: a later write of the batch, or stale evidence, may have reopened it."""
    endings: dict[Address, type[Question] | type[Session]] = {}
    for event in events:
        if event.type in _ENDINGS:
            endings[event.space, event.key] = _ENDINGS[event.type]
            # A ruling that is changed gives a session another outcome, though its state stays the same.
            if event.type == "question.ruled" and (session := value_of(event, Question).session):
                endings[event.space, SESSIONS + session] = Session
    for address, shape in endings.items():
        ended: Question | Session | None = await tx.load(*address, shape)
        if ended and ended.parent and ended.ended:
            await node.catalogue.endings[ended.parent.kind](node, tx, ended.parent.name, ended)


class QuestionWork(Struct, kw_only=True):
    """What it takes to answer a question. Its seats and history are left out: this list is read often."""

    kind: str = "question"
    id: str
    question: str = ""
    space: str
    session: str | None
    text: str
    options: list[str]
    numeric: bool
    range: tuple[float, float] | None
    domain: str | None
    risk: str | None
    blind: bool
    about: list[Reference]
    context: dict[str, Any]
    panel: list[str]
    asked_by: str
    asker: str
    trace_id: str
    deadline: datetime
    state: str
    reason: str | None
    """Why it is asked again, if it was reopened."""
    round: int
    last_round: int
    seat: str = ""
    """The name under which you sit on its panel."""
    opinions: list[Opinion] = []
    """In a later round, what everyone said before it."""


@feature.work(QUESTIONS)
async def awaited_opinions(call: Call) -> Sequence[QuestionWork]:
    items = []
    async for event in work_of(call.board, call.caller, "awaited", QUESTIONS):
        item = value_of(event, QuestionWork)
        item.question, item.seat = item.id, call.caller.actor
        if item.state == "open":
            said = await opinions.said_before(call.board, value_of(event, Question)) if item.round > 1 else []
            item.opinions = opinions.visible(call.caller, said)
            composed.gave_events(call, (event, *said))
            items.append(item)
    return items
