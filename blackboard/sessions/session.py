"""A session: a topic, the people and agents gathered on it, its budget, and where it stands."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from blackboard.arbiter import Seat
from blackboard.board import Caller, Reference, Row, Transaction, View
from blackboard.board.shapes import moment
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.lifecycle import ENDS, MEANINGS, TRANSITIONS, Cause, State

SESSIONS = "_sessions/"
MOST_SEATS = 50_000
"""On all of a session's questions together."""

Id = Annotated[str, Meta(pattern=r"^[^/\x00-\x1f\x7f]{1,200}$(?!\n)", description="Any text without /.")]
Deadline = Annotated[float, Meta(gt=0, le=365 * 86_400, description="Seconds from now.")]


class Parent(Struct, frozen=True):
    """What a question or session is part of, such as a task's step. It is told of the end."""

    kind: str
    name: str


class Session(Struct, kw_only=True):
    id: str
    space: str
    kind: str
    topic: str
    about: list[Reference]
    context: dict[str, Any]
    owner: str
    opened_by: str
    participants: list[str]
    """The people who may join. The owner is one."""
    wait_for: list[str]
    """Those of them for whom the first round stays open, until they join."""
    seats: list[Seat] = []
    """Who is on the panel of every question."""
    awaited: list[str] = []
    """The seats that have not finished the present stage of a brainstorm."""
    notes: dict[str, str] = {}
    """Why a seat did less than a stage asked."""
    questions: list[str] = []
    rounds: int
    tokens: int
    """It runs out when this many are spent."""
    token_grant: int
    """How many more it gets when it is started again."""
    seconds: float
    deadline: datetime
    opened_at: datetime
    ended_at: datetime | None = None
    state: State
    reason: str = ""
    trace_id: str
    parent: Parent | None = None

    @property
    def key(self) -> str:
        return SESSIONS + self.id

    @property
    def ended(self) -> bool:
        return self.state in ENDS

    @property
    def in_stage(self) -> bool:
        return self.state in ("proposing", "ranking")

    @property
    def wakes_at(self) -> float:
        """Proposing gets the first half of a brainstorm's time."""
        return self.deadline.timestamp() - (self.seconds / 2 if self.state == "proposing" else 0)

    def seat_of(self, caller: Caller) -> Seat | None:
        return seat_among(self.seats, caller)


class Progress(Struct):
    """A session's running totals. They are a row, so that an opinion does not rewrite the session."""

    questions: dict[str, int] = {}
    """How many are in each state."""
    ideas: int = 0
    tokens: int = 0
    seats: int = 0
    size: int = 0
    """The bytes of its questions as they were asked."""


def seat_among(seats: list[Seat], caller: Caller) -> Seat | None:
    return next((s for s in seats if s.agent == caller.actor and s.person == caller.principal), None)


def progress_row(space: str, id: str) -> str:
    return f"session-progress/{space}/{id}"


async def progress_of(view: View, space: str, id: str) -> Progress:
    return progress_in(await view.row(progress_row(space, id)))


def progress_in(row: Row | None) -> Progress:
    return msgspec.json.decode(row.value, type=Progress) if row else Progress()


async def load_session(view: View, space: str, id: str) -> Session:
    return await view.load(space, SESSIONS + id, Session) or _missing(space, id)


async def find_session(view: View, caller: Caller, space: str, id: str) -> Session:
    """A token that is limited to other prefixes still sees the sessions that it opened or sits in."""
    event = await view.get(space, SESSIONS + id)
    if event is not None and caller.in_audience(event):
        session = value_of(event, Session)
        if caller.reads(event.key) or caller.is_(session.opened_by, session.owner) or session.seat_of(caller):
            return session
    return _missing(space, id)


def _missing(space: str, id: str) -> Session:
    raise Problem(404, "no_such_session", f"There is no session {id} in {space}.")


def check_owner(caller: Caller, session: Session) -> None:
    acts_for_owner = caller.principal == session.owner and caller.actor in (session.owner, session.opened_by)
    if not (acts_for_owner or caller.admin):
        raise Problem(403, "owner_only", f"Only {session.owner}, who owns {session.id}, may do this.")


def check_allowed(session: Session, cause: Cause) -> None:
    if cause not in TRANSITIONS[session.state] and not (cause == "asked" and session.state == "open"):
        raise wrong_state(session)


def wrong_state(session: Session) -> Problem:
    return Problem(
        409, "wrong_state", f"That cannot be done while the session {session.id} is {session.state}."
    )


async def store(tx: Transaction, session: Session, type: str) -> None:
    await tx.put(session.space, session.key, session, type=type)
    alarm = f"session-deadline/{session.space}/{session.id}"
    if session.ended:
        tx.drop_row(alarm)
    else:
        tx.set_row(alarm, due=session.wakes_at)


async def move(tx: Transaction, session: Session, cause: Cause, reason: str = "") -> None:
    """Take the table's transition for this cause, if it has one from the session's state."""
    target = TRANSITIONS[session.state].get(cause)
    if target is None:
        return
    if session.ended and target not in ENDS:
        session.deadline = max(session.deadline, moment(tx.now + session.seconds))
        session.tokens = (await progress_of(tx, session.space, session.id)).tokens + session.token_grant
    session.state, session.reason = target, reason or f"{MEANINGS[cause].capitalize()}."
    session.ended_at = moment(tx.now) if session.ended else None
    await store(tx, session, "session.resumed" if target == "open" else f"session.{target}")


async def count_question(tx: Transaction, space: str, id: str, was: str | None, now: str) -> None:
    """Note that one of a session's questions has changed state, and move the session to match."""
    progress = await progress_of(tx, space, id)
    counts = progress.questions
    if was:
        counts[was] -= 1
    counts[now] = counts.get(now, 0) + 1
    tx.set_row(progress_row(space, id), progress)
    if not counts.get("open"):
        await move(
            tx, await load_session(tx, space, id), "escalated" if counts.get("escalated") else "settled"
        )


async def grow(tx: Transaction, space: str, id: str, *, seats: int, size: int = 0) -> None:
    """One write ends a session and all of its questions, so together they may not outgrow one."""
    progress = await progress_of(tx, space, id)
    progress.seats += seats
    progress.size += size
    if progress.seats > MOST_SEATS:
        detail = f"A session's questions may have {MOST_SEATS:,} seats in all. Open another session."
        raise Problem(422, "too_many_seats", detail)
    if progress.size > (most := tx.settings.max_write_bytes):
        detail = f"A session's questions may be {most} bytes in all (max_write_bytes). Open another session."
        raise Problem(413, "write_too_large", detail)
    tx.set_row(progress_row(space, id), progress)


def tokens_in(reported: int, *texts: str) -> int:
    """What an agent says that it used, and never less than its words take up, at four bytes a token."""
    return max(reported, sum(len(text.encode()) for text in texts) // 4)


async def spend_tokens(tx: Transaction, space: str, id: str, tokens: int) -> int:
    """Returns how many the session has spent in all."""
    progress = await progress_of(tx, space, id)
    progress.tokens += tokens
    tx.set_row(progress_row(space, id), progress)
    return progress.tokens
