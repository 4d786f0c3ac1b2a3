"""Questions: what one is, and putting it to a panel."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from blackboard.access.installed import summon
from blackboard.access.names import Name
from blackboard.access.people import agent_key
from blackboard.arbiter import Answer, Case, Rules, Seat, Verdict
from blackboard.board import SYSTEM, Caller, Details, Origin, Reference, Transaction, View
from blackboard.board.limits import check_size, spend
from blackboard.board.shapes import moment
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.risks import Risk
from blackboard.sessions.escalations import Ruling
from blackboard.sessions.panels.seating import Panel, seats_for, with_seats
from blackboard.sessions.session import Deadline, Id, Parent, Session, count_question, grow, seat_among
from blackboard.sessions.work import work_row

QUESTIONS = "_questions/"
ARBITER = "arbiter"

Option = Annotated[str, Meta(min_length=1, max_length=1000)]
About = Annotated[list[Reference], Meta(max_length=50, description="What the panel should read.")]
Context = Annotated[dict[str, Any], Meta(description="Anything else that the panel needs.")]
QuestionState = Literal["open", "decided", "escalated", "closed"]


class NewQuestion(Struct, kw_only=True, forbid_unknown_fields=True):
    """Give either options or `numeric: true`. In a session, those who have joined are added to the panel."""

    id: Id
    text: Annotated[str, Meta(min_length=1, max_length=20_000)]
    panel: Panel = []
    options: Annotated[list[Option], Meta(max_length=200)] = []
    numeric: bool = False
    range: tuple[float, float] | None = None
    domain: Name | None = None
    risk: Risk | None = None
    deadline: Deadline | None = None
    blind: bool = False
    about: About = []
    context: Context = {}

    def __post_init__(self) -> None:
        if self.numeric == bool(self.options):
            raise ValueError("give either `options` or `numeric: true`")
        if self.range and not (self.numeric and 0 < self.range[1] - self.range[0] < math.inf):
            raise ValueError("`range` is the lowest and the highest answer of a numeric question")
        for name, items in (("panel", self.panel), ("options", self.options)):
            if len(set(items)) < len(items):
                raise ValueError(f"`{name}` has the same item twice")


class Position(Struct, kw_only=True, omit_defaults=True):
    """Where one seat stood when a round closed."""

    agent: str
    answer: Answer | None
    confidence: float | None
    version: int
    """Of its opinion's entry."""
    veto: bool = False
    moved: bool = False
    new_evidence: bool = False
    followed: bool = False


class Round(Struct):
    number: int
    positions: list[Position]


class Stale(Struct):
    """A citation that the entry no longer bears out."""

    agent: str
    key: str
    version: int
    changed_in: int
    """The entry's version that undid it."""
    void: bool
    """Whether the opinion was struck out for it."""


class Reopening(Struct):
    by: str
    reason: str
    time: datetime
    answer: Answer | None
    """The one that was set aside."""
    decided_by: str | None
    revision: int = 0
    """Opinions up to this one were given before it."""


class Question(Struct, kw_only=True):
    id: str
    space: str
    session: str | None = None
    text: str
    options: list[str]
    numeric: bool
    range: tuple[float, float] | None
    domain: str | None
    risk: str | None
    blind: bool
    about: list[Reference]
    context: dict[str, Any] = {}
    panel: list[str]
    seats: list[Seat]
    asked_by: str
    asker: str
    """The person behind whoever asked."""
    trace_id: str
    parent: Parent | None = None
    seconds: float
    deadline: datetime
    """Of the present round, or of the mediation."""
    round: int = 1
    last_round: int = 1
    since: int = 0
    """The revision after which an opinion belongs to the present round."""
    excused: list[str] = []
    """Who is not waited for in the present round."""
    rounds: list[Round] = []
    """Those that have closed."""
    mediator: Seat | None = None
    """Set while the question is with the mediator."""
    mediation: int | None = None
    """The version of the mediator's entry that belongs to this outcome."""
    state: QuestionState = "open"
    """Only a session's or a task's question can be closed."""
    answer: Answer | None = None
    decided_by: Literal["arbiter", "mediator", "person"] | None = None
    reason: str | None = None
    case: Case | None = None
    verdict: Verdict | None = None
    escalation: str | None = None
    ruling: Ruling | None = None
    stale: list[Stale] = []
    reopenings: list[Reopening] = []

    @property
    def key(self) -> str:
        return QUESTIONS + self.id

    @property
    def sealed(self) -> bool:
        return self.blind and self.round == 1

    @property
    def hearing(self) -> bool:
        """Whether it takes opinions now."""
        return self.state == "open" and self.mediator is None

    @property
    def undecided(self) -> bool:
        return self.state in ("open", "escalated")

    @property
    def ended(self) -> bool:
        return not self.undecided

    def seat_of(self, caller: Caller) -> Seat | None:
        return seat_among(self.seats, caller)

    def work_row(self, seat: Seat) -> str:
        """Exists while the seat's opinion is awaited."""
        return work_row("awaited", seat, self.space, self.id)


class _State(Struct):
    state: str


def may_see(caller: Caller, question: Question) -> bool:
    """A token that is limited to other prefixes still sees the questions that it asked or is asked."""
    if caller.reads(question.key) or caller.is_(question.asked_by, question.asker):
        return True
    return seat_among([*question.seats, *filter(None, [question.mediator])], caller) is not None


async def find_question(view: View, caller: Caller, space: str, id: str, *, to_show: bool = True) -> Question:
    event = await view.get(space, QUESTIONS + id)
    if event is not None and caller.in_audience(event):
        question = value_of(event, Question)
        if not to_show or may_see(caller, question):
            return question
    raise Problem(404, "no_such_question", f"There is no question {id} in {space}.")


async def load_questions(view: View, space: str, ids: Sequence[str]) -> list[Question]:
    await view.prefetch([(space, QUESTIONS + id) for id in ids])
    return [question for id in ids if (question := await view.load(space, QUESTIONS + id, Question))]


def arbiter_of(question: Question) -> Origin:
    return Origin.of_server(
        "questions.settle", actor=ARBITER, principal=question.asker, trace_id=question.trace_id
    )


async def save(tx: Transaction, question: Question, type: str, inputs: Iterable[Reference] = ()) -> None:
    """Every change of a question goes through here, so that its alarm and its session follow."""
    space = question.space
    earlier = await tx.load(space, question.key, _State)
    details = Details(inputs=tuple(inputs))
    await tx.put(space, question.key, question, type=type, details=details if details.inputs else None)
    alarm = f"deadline/{space}/{question.id}"
    if question.state == "open":
        tx.set_row(alarm, due=question.deadline.timestamp())
    else:
        tx.drop_row(alarm)
    was = earlier.state if earlier else None
    if question.session and was != question.state:
        await count_question(tx, space, question.session, was, question.state)


async def call_on(tx: Transaction, question: Question, seats: Sequence[Seat]) -> None:
    await tx.prefetch([(SYSTEM, agent_key(seat.agent)) for seat in seats])
    for seat in seats:
        tx.set_row(question.work_row(seat))
        await summon(tx, seat.agent, seat.person, question.space)


def due(tx: Transaction, seconds: float, session: Session | None) -> datetime:
    deadline = moment(tx.now + seconds)
    return min(deadline, session.deadline) if session else deadline


def asking_row(space: str, caller: Caller) -> str:
    return f"rate/questions/{space}/{caller.principal}/{caller.actor}"


async def draft(
    tx: Transaction, rules: Rules, space: str, new: NewQuestion, session: Session | None = None
) -> Question:
    """The question, not yet written."""
    caller = tx.origin.caller
    if await tx.latest(space, QUESTIONS + new.id):
        raise Problem(409, "id_taken", f"There is already a question {new.id} in {space}. Choose another id.")
    if caller.is_agent and caller.token_id:
        most = tx.settings.questions_per_minute
        await spend(tx, asking_row(space, caller), burst=most, per_minute=most, what="questions in one space")
    asker = session.owner if session else caller.principal
    seats = with_seats(session.seats if session else [], await seats_for(tx, space, new.panel, asker))
    seconds = new.deadline or rules.deadline
    question = Question(
        id=new.id,
        space=space,
        session=session.id if session else None,
        text=new.text,
        options=new.options,
        numeric=new.numeric,
        range=new.range,
        domain=new.domain,
        risk=new.risk,
        blind=new.blind or session is not None,
        about=new.about or (session.about if session else []),
        context=(session.context if session else {}) | new.context,
        panel=[seat.agent for seat in seats],
        seats=seats,
        asked_by=caller.actor,
        asker=asker,
        trace_id=session.trace_id if session else tx.origin.trace_id,
        seconds=seconds,
        deadline=due(tx, seconds, session),
        last_round=session.rounds if session else 1,
    )
    json = msgspec.json.encode(question)
    check_size(json, "A question", tx.settings)
    if session:
        await grow(tx, space, session.id, seats=len(seats), size=len(json))
    return question


async def ask(
    tx: Transaction,
    rules: Rules,
    space: str,
    new: NewQuestion,
    *,
    session: Session | None = None,
    parent: Parent | None = None,
) -> Question:
    question = await draft(tx, rules, space, new, session)
    question.parent = parent
    if not question.seats and not (session and session.wait_for):
        raise Problem(422, "invalid_request", f"Nobody would answer {new.id}. Name a `panel`.")
    await save(tx, question, "question.asked", question.about)
    await call_on(tx, question, question.seats)
    return question
