"""Opening a session, joining it, adding to it and ending it."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from blackboard.access.names import Name
from blackboard.access.people import is_person, user_key
from blackboard.access.spaces import require_space
from blackboard.arbiter import Rules, Seat
from blackboard.board import SYSTEM, Origin, Transaction, View
from blackboard.board.shapes import moment
from blackboard.errors import Problem
from blackboard.sessions.brainstorm.stages import (
    call_to_stage,
    dismiss_stage,
    end_stage,
    end_stage_if_all_done,
)
from blackboard.sessions.lifecycle import first_state
from blackboard.sessions.panels.questions import (
    About,
    Context,
    NewQuestion,
    Question,
    ask,
    call_on,
    load_questions,
    save,
)
from blackboard.sessions.panels.reopening import close_question
from blackboard.sessions.panels.seating import Panel, seats_for, with_seats
from blackboard.sessions.panels.settling import settle, time_up
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.sessions.session import (
    SESSIONS,
    Deadline,
    Id,
    Parent,
    Session,
    check_allowed,
    grow,
    load_session,
    move,
    spend_tokens,
    store,
    wrong_state,
)

MOST_QUESTIONS = 1000


class NewSession(Struct, kw_only=True, forbid_unknown_fields=True):
    id: Id | None = None
    kind: Annotated[Name, Meta(description="A brainstorm starts by gathering ideas.")] = "review"
    topic: Annotated[str, Meta(min_length=1, max_length=20_000)]
    about: About = []
    context: Context = {}
    participants: Annotated[Panel, Meta(description="People who may join.")] = []
    wait_for: Annotated[Panel, Meta(description="People whom the first round waits for.")] = []
    panel: Annotated[Panel, Meta(description="Agents or people who sit on every question.")] = []
    deadline: Deadline | None = None
    rounds: Annotated[int, Meta(ge=1, le=10)] | None = None
    tokens: Annotated[int, Meta(ge=1, le=10**12)] | None = None
    questions: Annotated[list[NewQuestion], Meta(max_length=MOST_QUESTIONS)] = []


async def _check_members(view: View, space_name: str, people: Sequence[str]) -> None:
    space = await require_space(view, space_name)
    await view.prefetch([(SYSTEM, user_key(person)) for person in people])
    for person in people:
        if not (space.admits(person) and await is_person(view, person)):
            raise Problem(
                422, "unknown_user", f"{person} is not a member of {space_name}. {space.owner} can add them."
            )


async def open_session(
    tx: Transaction, rules: Rules, space: str, new: NewSession, *, parent: Parent | None = None
) -> Session:
    """Its owner is the person behind the transaction's caller."""
    caller, settings = tx.origin.caller, tx.settings
    id = new.id or f"{new.kind}-{tx.next_revision}"
    if await tx.latest(space, SESSIONS + id):
        raise Problem(409, "id_taken", f"There is already a session {id} in {space}. Choose another id.")
    await _check_members(tx, space, [*new.participants, *new.wait_for])
    seconds, tokens = new.deadline or settings.session_seconds, new.tokens or settings.session_tokens
    session = Session(
        id=id,
        space=space,
        kind=new.kind,
        topic=new.topic,
        about=new.about,
        context=new.context,
        owner=caller.principal,
        opened_by=caller.actor,
        participants=sorted({caller.principal, *new.participants, *new.wait_for}),
        wait_for=sorted(set(new.wait_for)),
        seats=with_seats([], await seats_for(tx, space, new.panel, caller.principal)),
        rounds=new.rounds or settings.session_rounds,
        tokens=tokens,
        token_grant=tokens,
        seconds=seconds,
        deadline=moment(tx.now + seconds),
        opened_at=moment(tx.now),
        state=first_state(new.kind),
        trace_id=tx.origin.trace_id,
        parent=parent,
    )
    if session.in_stage:
        await call_to_stage(tx, session, session.seats)
    await store(tx, session, "session.opened")
    if new.questions:
        await add_questions(tx, rules, session, new.questions)
    return session


async def add_questions(
    tx: Transaction, rules: Rules, session: Session, new: Sequence[NewQuestion]
) -> list[Question]:
    """Ids are unique in the space. A question has the session's ``about`` and ``context`` unless it says."""
    check_allowed(session, "asked")
    if len(session.questions) + len(new) > MOST_QUESTIONS:
        raise Problem(422, "too_many_questions", f"A session may have {MOST_QUESTIONS} questions at most.")
    await move(tx, session, "asked")
    session.questions = [*session.questions, *(question.id for question in new)]
    await store(tx, session, "session.questions_added")
    return [await ask(tx, rules, session.space, question, session=session) for question in new]


async def invite(tx: Transaction, session: Session, people: Sequence[str], *, wait: bool = False) -> None:
    if session.state == "closed":
        raise wrong_state(session)
    await _check_members(tx, session.space, people)
    session.participants = sorted({*session.participants, *people})
    if wait:
        session.wait_for = sorted({*session.wait_for, *people} - {seat.person for seat in session.seats})
    await store(tx, session, "session.invited")


async def seat_on(tx: Transaction, question: Question, seats: Sequence[Seat]) -> None:
    before = len(question.seats)
    question.seats = with_seats(question.seats, seats)
    if added := question.seats[before:]:
        assert question.session is not None
        await grow(tx, question.space, question.session, seats=len(added))
        question.panel = [seat.agent for seat in question.seats]
        await call_on(tx, question, added)
        await save(tx, question, "question.joined")


async def join(
    tx: Transaction, rulebook: Rulebook, session: Session, agents: Sequence[str], in_person: bool
) -> None:
    """Seat the caller's agents, or the caller, on questions in their first round and on all later ones."""
    caller = tx.origin.caller
    person = caller.principal
    if person not in session.participants:
        raise Problem(403, "not_invited", f"{person} is not invited to {session.id}. Ask {session.owner}.")
    if session.state == "closed":
        raise wrong_state(session)
    if caller.is_agent and (in_person or set(agents) - {caller.actor}):
        raise Problem(403, "person_only", "An agent may bring only itself. Its person can bring others.")
    if caller.is_agent:
        seats = [Seat(caller.actor, person)]
    else:
        seats = await seats_for(tx, session.space, [*agents, *([person] if in_person else [])], person)
    taken = {seat.agent: seat.person for seat in session.seats}
    for seat in seats:
        if seat.person != person or taken.get(seat.agent, person) != person:
            raise Problem(403, "agent_of_another", f"{seat.agent} speaks for someone else. Bring your own.")
    session.seats = with_seats(session.seats, seats)
    if session.in_stage:
        await call_to_stage(tx, session, session.seats[len(taken) :])
    session.wait_for = [name for name in session.wait_for if name != person]
    await store(tx, session, "session.joined")
    if session.in_stage:
        await end_stage_if_all_done(tx, session)
    for question in await load_questions(tx, session.space, session.questions):
        if question.hearing and question.round == 1:
            await seat_on(tx, question, seats)
            await settle(tx, rulebook, question, deadline_passed=False)


async def proceed(tx: Transaction, rulebook: Rulebook, session: Session) -> None:
    """Stop waiting for those who have not come or answered, as if each present deadline had passed."""
    if session.in_stage:
        await end_stage(tx, session)
    elif session.wait_for:
        session.wait_for = []
        await store(tx, session, "session.proceeded")
    for question in await load_questions(tx, session.space, session.questions):
        await time_up(tx, rulebook, question)


async def close_session(tx: Transaction, session: Session, reason: str = "") -> None:
    """End it for good. Questions that are not decided are closed, and leave people's inboxes."""
    check_allowed(session, "closed")
    reason = reason or f"{tx.origin.caller.actor} closed the session."
    dismiss_stage(tx, session)
    await move(tx, session, "closed", reason)
    for question in await load_questions(tx, session.space, session.questions):
        await close_question(tx, question, reason)


def _as_server(session: Session) -> Origin:
    return Origin.of_server("sessions.expire", principal=session.owner, trace_id=session.trace_id)


async def run_out(tx: Transaction, rulebook: Rulebook, session: Session, reason: str) -> None:
    """Decide on what has been said. What needs a person stays in their inbox."""
    with tx.acting_as(_as_server(session)):
        for question in await load_questions(tx, session.space, session.questions):
            await time_up(tx, rulebook, question, last=True)
        session = await load_session(tx, session.space, session.id)
        dismiss_stage(tx, session)
        await move(tx, session, "ran_out", reason)


async def wake(tx: Transaction, rulebook: Rulebook, session: Session) -> None:
    """Its alarm has rung: the time for proposing is over, or all of its time is."""
    if session.state == "proposing" and tx.now < session.deadline.timestamp():
        with tx.acting_as(_as_server(session)):
            await end_stage(tx, session)
    else:
        await run_out(tx, rulebook, session, "Its deadline passed.")


class _Budget(Struct):
    tokens: int


async def charge(tx: Transaction, rulebook: Rulebook, space: str, id: str | None, tokens: int) -> bool:
    """Count an agent's tokens against a session, if there is one. True if that has ended it."""
    if id is None or not tokens or not tx.origin.caller.is_agent:
        return False
    budget = await tx.load(space, SESSIONS + id, _Budget)
    if budget is None or await spend_tokens(tx, space, id, tokens) < budget.tokens:
        return False
    reason = f"Its budget of {budget.tokens:,} tokens is spent."
    await run_out(tx, rulebook, await load_session(tx, space, id), reason)
    return True
