"""Questions: what one is, and putting it to a panel."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from blackboard.access.installed import summon
from blackboard.access.names import Name
from blackboard.access.people import find_agent, is_person
from blackboard.access.spaces import require_space
from blackboard.arbiter import Answer, Case, Rules, Seat, Verdict
from blackboard.board import SYSTEM, Caller, Details, Reference, Transaction, View
from blackboard.board.shapes import moment
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.escalations import Ruling

QUESTIONS = "_questions/"

QuestionId = Annotated[
    str, Meta(pattern=r"^[^/\x00-\x1f\x7f]{1,200}$(?!\n)", description="Any text without /.")
]
Option = Annotated[str, Meta(min_length=1, max_length=1000)]
Risk = Literal["commitment", "spending", "release"]


class NewQuestion(Struct, kw_only=True, forbid_unknown_fields=True):
    """Give either options or `numeric: true`."""

    id: QuestionId
    text: Annotated[str, Meta(min_length=1, max_length=20_000)]
    panel: Annotated[list[Name], Meta(min_length=1, max_length=1000)]
    options: Annotated[list[Option], Meta(max_length=200)] = []
    numeric: bool = False
    range: tuple[float, float] | None = None
    domain: Name | None = None
    risk: Risk | None = None
    deadline: Annotated[float, Meta(gt=0, le=365 * 86_400, description="Seconds from now.")] | None = None
    blind: bool = False
    about: Annotated[list[Reference], Meta(max_length=50, description="What the panel should read.")] = []
    context: Annotated[dict[str, Any], Meta(description="Anything else that the panel needs.")] = {}

    def __post_init__(self) -> None:
        if self.numeric == bool(self.options):
            raise ValueError("give either `options` or `numeric: true`")
        if self.range and not (self.numeric and self.range[0] < self.range[1]):
            raise ValueError("`range` is the lowest and the highest answer of a numeric question")
        for name, items in (("panel", self.panel), ("options", self.options)):
            if len(set(items)) < len(items):
                raise ValueError(f"`{name}` has the same item twice")


class Question(Struct, kw_only=True):
    id: str
    space: str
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
    deadline: datetime
    state: Literal["open", "decided", "escalated"] = "open"
    answer: Answer | None = None
    decided_by: Literal["arbiter", "mediator", "person"] | None = None
    reason: str | None = None
    case: Case | None = None
    verdict: Verdict | None = None
    escalation: str | None = None
    ruling: Ruling | None = None

    @property
    def key(self) -> str:
        return QUESTIONS + self.id

    @property
    def deadline_row(self) -> str:
        return f"deadline/{self.space}/{self.id}"

    def work_row(self, seat: Seat) -> str:
        """Exists while the seat's opinion is awaited."""
        return f"{awaited_from(seat.agent, seat.person)}{self.space}/{self.id}"

    def seat_of(self, caller: Caller) -> Seat | None:
        return next((s for s in self.seats if (s.agent, s.person) == (caller.actor, caller.principal)), None)


def awaited_from(agent: str, person: str) -> str:
    return f"awaited/{agent}/{person}/"


async def find_question(view: View, caller: Caller, space: str, id: str) -> Question:
    """A token that is limited to other prefixes still sees the questions that it asked or is asked."""
    event = await view.get(space, QUESTIONS + id)
    if event is not None and caller.in_audience(event):
        question = value_of(event, Question)
        if caller.covers(event.key) or question.asked_by == caller.actor or question.seat_of(caller):
            return question
    raise Problem(404, "no_such_question", f"There is no question {id} in {space}.")


async def _seat(tx: Transaction, space_name: str, names: Sequence[str], asker: str) -> list[Seat]:
    """Settle whom each agent speaks for: the asker if it can, or else the first of its people who is here."""
    space, seats = await require_space(tx, space_name), []
    await tx.prefetch([(SYSTEM, f"_agents/{name}") for name in names])
    for name in names:
        agent = await find_agent(tx, name)
        if agent and agent.installed:
            seats.append(Seat(name, asker))
        elif agent and agent.people:
            ranked = sorted(agent.people, key=lambda person: (person != asker, not space.admits(person)))
            seats.append(Seat(name, ranked[0]))
        elif space.admits(name) and await is_person(tx, name):
            seats.append(Seat(name, name, in_person=True))
        else:
            raise Problem(
                422,
                "unknown_agent",
                f"{name} is neither an agent nor a member of {space_name}. Make it a token or install it.",
            )
    return seats


async def ask(tx: Transaction, rules: Rules, space: str, new: NewQuestion) -> Question:
    caller = tx.origin.caller
    if await tx.latest(space, QUESTIONS + new.id):
        raise Problem(409, "id_taken", f"There is already a question {new.id} in {space}. Choose another id.")
    due = tx.now + (new.deadline or rules.deadline)
    question = Question(
        id=new.id,
        space=space,
        text=new.text,
        options=new.options,
        numeric=new.numeric,
        range=new.range,
        domain=new.domain,
        risk=new.risk,
        blind=new.blind,
        about=new.about,
        context=new.context,
        panel=new.panel,
        seats=await _seat(tx, space, new.panel, caller.principal),
        asked_by=caller.actor,
        asker=caller.principal,
        trace_id=tx.origin.trace_id,
        deadline=moment(due),
    )
    details = Details(inputs=tuple(new.about)) if new.about else None
    await tx.put(space, question.key, question, type="question.asked", details=details)
    tx.set_row(question.deadline_row, due=due)
    for seat in question.seats:
        tx.set_row(question.work_row(seat))
        await summon(tx, seat.agent, seat.person, space)
    return question


async def awaiting(view: View, caller: Caller, limit: int) -> list[Question]:
    """Open questions on which the caller has a seat and no opinion yet."""
    prefix, questions = awaited_from(caller.actor, caller.principal), []
    # A token for a few spaces must not pay for the work that its agent has in all the others.
    scopes = (
        [""] if caller.spaces is None or len(caller.spaces) > 8 else [f"{s}/" for s in sorted(caller.spaces)]
    )
    for scope in scopes:
        async for row in view.rows(prefix + scope, stride=limit):
            space, _, id = row.key.removeprefix(prefix).partition("/")
            question = await view.load(space, QUESTIONS + id, Question) if caller.may_enter(space) else None
            if question and question.state == "open":
                questions.append(question)
            if len(questions) == limit:
                return questions
    return questions
