"""Sessions: opening, joining, reading and ending one, and its owner's say over its questions."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from blackboard.board import Transaction
from blackboard.board.limits import check_key_text
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.server import composed
from blackboard.server.call import Body, Call, Limit, Wait
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.server.operations.questions import check_brief
from blackboard.sessions import convening
from blackboard.sessions.convening import NewSession
from blackboard.sessions.lifecycle import State
from blackboard.sessions.panels.opinions import Prose
from blackboard.sessions.panels.questions import NewQuestion, Question, find_question, load_questions
from blackboard.sessions.panels.reopening import check_may_drop, close_question, reopen_question
from blackboard.sessions.panels.seating import Panel
from blackboard.sessions.session import SESSIONS, Id, Session, check_owner, find_session, load_session
from blackboard.sessions.views import (
    QuestionView,
    SessionSummary,
    SessionView,
    session_view,
    summaries_of,
    summary_of,
    view_of,
)

feature = Feature("Sessions")


class Linked(SessionSummary, kw_only=True):
    public_url: str
    """Where guests reach this server."""


async def _linked(call: Call, tx: Transaction, session: Session) -> Linked:
    return Linked(**asdict(await summary_of(tx, session)), public_url=call.node.public_url)


@feature.operation("POST S/sessions", "sessions.open", action="ask")
async def open_session(call: Call, space: str, body: NewSession) -> Linked:
    """Open a session on a topic. You, or the person you act for, own it."""
    await check_brief(call, space, body.about, body.context)
    for question in body.questions:
        await check_brief(call, space, question.about, question.context)

    async def work(tx: Transaction) -> Linked:
        rules = await call.node.rulebook.in_force(tx, space)
        return await _linked(call, tx, await convening.open_session(tx, rules, space, body))

    return await call.write(work)


class Sessions(Struct):
    sessions: list[SessionSummary]
    next: str | None
    """Pass as `after` for the next page."""


@feature.operation("GET S/sessions", "sessions.list", action="read")
async def list_sessions(
    call: Call,
    space: str,
    state: State | None = None,
    kind: str | None = None,
    limit: Limit = 100,
    after: str = "",
) -> Sessions:
    """List sessions in the order of their ids."""
    check_key_text(after, call.node.settings)
    found: list[Session] = []
    next = None
    async for event in call.board.entries(space, SESSIONS, SESSIONS + after):
        session = value_of(event, Session)
        if call.caller.may_read(event) and state in (None, session.state) and kind in (None, session.kind):
            if len(found) == limit:
                next = found[-1].id
                break
            found.append(session)
    await composed.gave_all(call, found)
    return Sessions(await summaries_of(call.board, found), next)


@feature.operation("GET S/sessions/{id}", "sessions.get", action="read")
async def get_session(call: Call, space: str, id: Id, wait: Wait = 0) -> SessionView:
    """Read a session with its questions, their opinions and how positions moved between rounds.

    It waits until the session has ended or only rulings are left.
    """

    async def at_rest() -> Session | None:
        session = await find_session(call.board, call.caller, space, id)
        return session if session.ended or session.state == "waiting" else None

    session = await call.until(at_rest, call.board.watch(space, SESSIONS + id), wait)
    session = session or await find_session(call.board, call.caller, space, id)
    return await composed.given(call, await session_view(call.board, call.caller, session))


async def _change(
    call: Call,
    space: str,
    id: str,
    change: Callable[[Transaction, Session], Awaitable[None]],
    *,
    as_owner: bool = True,
) -> Linked:
    async def work(tx: Transaction) -> Linked:
        session = await find_session(tx, call.caller, space, id)
        if as_owner:
            check_owner(call.caller, session)
        await change(tx, session)
        return await _linked(call, tx, await load_session(tx, space, id))

    return await composed.given(call, await call.write(work, [(space, SESSIONS + id)]))


class Invitation(Body):
    people: Panel
    wait: Annotated[bool, Meta(description="Keep the first round open until they join.")] = False


@feature.operation("POST S/sessions/{id}/invite", "sessions.invite", action="ask")
async def invite(call: Call, space: str, id: Id, body: Invitation) -> Linked:
    """Let members of the space join a session that you own."""
    return await _change(call, space, id, lambda tx, s: convening.invite(tx, s, body.people, wait=body.wait))


class Joining(Body):
    agents: Panel = []
    in_person: bool = False


@feature.operation("POST S/sessions/{id}/join", "sessions.join", action="answer")
async def join(call: Call, space: str, id: Id, body: Joining) -> Linked:
    """Take seats for your agents, or yourself, in a session that you are invited to.

    An agent's token seats that agent, if it may read the session. A person who brings nobody only ends the
    wait for them.
    """

    async def change(tx: Transaction, session: Session) -> None:
        await convening.join(tx, call.node.rulebook, session, body.agents, body.in_person)

    return await _change(call, space, id, change, as_owner=False)


@feature.operation("POST S/sessions/{id}/proceed", "sessions.proceed", action="ask")
async def proceed(call: Call, space: str, id: Id) -> Linked:
    """Stop waiting for those who have not joined or answered, in a session that you own."""
    return await _change(call, space, id, lambda tx, s: convening.proceed(tx, call.node.rulebook, s))


class Why(Body):
    reason: Prose = ""


@feature.operation("POST S/sessions/{id}/close", "sessions.close", action="ask")
async def close_session(call: Call, space: str, id: Id, body: Why) -> Linked:
    """End a session that you own, for good. What is undecided is closed with no answer."""

    async def change(tx: Transaction, session: Session) -> None:
        for question in await load_questions(tx, space, session.questions):
            check_may_drop(call.caller, question)
        await convening.close_session(tx, session, body.reason)

    return await _change(call, space, id, change)


@feature.operation("POST S/sessions/{id}/questions", "sessions.ask", action="ask")
async def add_question(call: Call, space: str, id: Id, body: NewQuestion) -> QuestionView:
    """Add a question to a session that you own. Its first round is blind."""
    await check_brief(call, space, body.about, body.context)

    async def work(tx: Transaction) -> QuestionView:
        session = await find_session(tx, call.caller, space, id)
        check_owner(call.caller, session)
        rules = await call.node.rulebook.in_force(tx, space)
        (question,) = await convening.add_questions(tx, rules, session, [body])
        return await view_of(tx, call.caller, question)

    return await call.write(work, [(space, SESSIONS + id)])


async def _owned_question(call: Call, tx: Transaction, space: str, id: str) -> Question:
    question = await find_question(tx, call.caller, space, id)
    if question.session is None:
        raise Problem(409, "not_in_session", f"{id} is not in a session, so it is asked once. Ask anew.")
    check_owner(call.caller, await load_session(tx, space, question.session))
    return question


@feature.operation("POST S/questions/{id}/reopen", "questions.reopen", action="ask")
async def reopen(call: Call, space: str, id: Id, body: Why) -> QuestionView:
    """Have a question of your session argued again. One that a person had ruled on goes back to a person."""

    async def work(tx: Transaction) -> QuestionView:
        question = await _owned_question(call, tx, space, id)
        if call.caller.is_agent and question.ruling:
            raise Problem(
                403, "person_only", f"{question.ruling.person} has ruled. Only a person reopens it."
            )
        await reopen_question(tx, question, body.reason)
        return await view_of(tx, call.caller, question)

    return await composed.given(call, await call.write(work))


@feature.operation("POST S/questions/{id}/close", "questions.close", action="ask")
async def close(call: Call, space: str, id: Id, body: Why) -> QuestionView:
    """Drop a question of your session, with no answer."""

    async def work(tx: Transaction) -> QuestionView:
        question = await _owned_question(call, tx, space, id)
        if not question.undecided:
            raise Problem(409, "question_closed", f"{id} is already {question.state}.")
        check_may_drop(call.caller, question)
        await close_question(tx, question, body.reason)
        return await view_of(tx, call.caller, question)

    return await composed.given(call, await call.write(work))


@feature.alarm("session-deadline")
async def deadline(node: Node, tx: Transaction, name: str, _: bytes) -> None:
    space, _slash, id = name.partition("/")
    if session := await tx.load(space, SESSIONS + id, Session):
        await convening.wake(tx, node.rulebook, session)
