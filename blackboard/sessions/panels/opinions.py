"""Opinions: one rate-limited slot for each seat on a question."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from blackboard.access.names import Name
from blackboard.arbiter import Answer, Vote
from blackboard.board import Caller, Details, Event, Transaction, View, agent_of
from blackboard.board.limits import spend
from blackboard.board.shapes import details_of
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.grounding.evidence import Citations, not_grounded, references
from blackboard.sessions.grounding.grounds import Claim
from blackboard.sessions.panels.answers import check_answer
from blackboard.sessions.panels.questions import Question

OPINIONS = "_opinions/"

Prose = Annotated[str, Meta(max_length=20_000)]
Method = Annotated[str, Meta(pattern=r"^[^\x00]{0,200}$", description="The model or method.")]
Tokens = Annotated[int, Meta(ge=0, le=10**9, description="Model tokens used, for a session's budget.")]


class NewOpinion(Struct, kw_only=True, forbid_unknown_fields=True):
    """`answer: null` abstains."""

    answer: Answer | None
    confidence: Annotated[float, Meta(ge=0, le=1)] | None = None
    rationale: Prose = ""
    evidence: Citations = []
    model: Method | None = None
    veto: bool = False
    rebuts: Annotated[list[Name], Meta(max_length=50, description="Whose opinions it answers.")] = []
    final: Annotated[bool, Meta(description="Do not ask again in later rounds.")] = False
    tokens: Tokens = 0


class Opinion(Claim, kw_only=True):
    question: str
    agent: str
    person: str
    answer: Answer | None
    confidence: float | None
    rationale: str
    model: str | None
    veto: bool
    round: int
    rebuts: list[str] = []
    final: bool = False
    followed: bool = False
    """It changed its answer after seeing the others', with no new evidence."""

    @property
    def vote(self) -> Vote:
        return Vote(self.agent, self.answer, self.confidence, self.veto, self.model)


def slot(question: Question, agent: str) -> str:
    return f"{OPINIONS}{question.id}/{agent}"


def agent_in(slot: Event) -> str:
    return slot.key.rpartition("/")[2]


def slots_about(question: Question, agent: str) -> list[tuple[str, str]]:
    """An agent's slot and the next few, which its write will look at."""
    start = question.panel.index(agent) if agent in question.panel else 0
    return [(question.space, slot(question, name)) for name in question.panel[start : start + 4]]


def check_seated(caller: Caller, question: Question) -> None:
    if question.seat_of(caller) is None:
        raise Problem(403, "not_on_panel", f"You are not on the panel of {question.id}.")
    if not question.hearing:
        where = "with the mediator" if question.mediator else question.state
        raise Problem(409, "question_closed", f"{question.id} is already {where}.")


def check_opinion(caller: Caller, question: Question, new: NewOpinion) -> None:
    if strangers := [name for name in new.rebuts if name not in question.panel]:
        raise Problem(422, "invalid_request", f"`rebuts` names {strangers[0]}, who is not on the panel.")
    if new.answer is not None:
        check_answer(new.answer, question.options, question.range)
    if caller.is_agent and not new.evidence and (new.answer is not None or new.veto):
        raise not_grounded("An agent's opinion cites at least one entry. Add evidence, or abstain.")
    if caller.is_agent and new.answer is not None and new.confidence is None:
        raise Problem(422, "invalid_request", "Say how sure you are: give a confidence from 0 to 1.")


def rate_rows(caller: Caller, space: str, id: str) -> tuple[str, str]:
    return f"rate/opinions/{space}/{caller.actor}/{id}", f"rate/opinions/{space}/{caller.actor}"


async def spend_opinion(tx: Transaction, space: str, id: str) -> None:
    settings = tx.settings
    on_question, in_space = rate_rows(tx.origin.caller, space, id)
    burst, per_minute = settings.opinion_burst, settings.opinions_per_minute
    await spend(tx, on_question, burst=burst, per_minute=per_minute, what="opinions on one question")
    per_minute = settings.space_opinions_per_minute
    await spend(tx, in_space, burst=per_minute, per_minute=per_minute, what="opinions in one space")


async def fill_slot(tx: Transaction, question: Question, opinion: Opinion, type: str) -> Event:
    caller = tx.origin.caller
    if seat := question.seat_of(caller):
        tx.drop_row(question.work_row(seat))
    return await tx.put(
        question.space,
        slot(question, opinion.agent),
        opinion,
        type=type,
        audience=[agent_of(opinion.person, opinion.agent), opinion.person] if question.sealed else None,
        details=Details(inputs=references(opinion.evidence)),
    )


async def filled_slots(view: View, question: Question) -> list[Event]:
    addresses = [(question.space, slot(question, agent)) for agent in question.panel]
    await view.prefetch(addresses)
    return [event for address in addresses if (event := await view.get(*address))]


async def said_before(view: View, question: Question) -> list[Event]:
    """The opinions as they stood when the previous round closed, less any that are void."""
    earlier = [past for past in question.rounds if past.number == question.round - 1]
    if not earlier:
        return []
    standing = {event.key for event in await filled_slots(view, question)}
    versions = {slot(question, position.agent): position.version for position in earlier[0].positions}
    events = [await view.version(question.space, key, versions[key]) for key in versions if key in standing]
    return [event for event in events if event and event.value]


async def unseal(tx: Transaction, slots: Sequence[Event]) -> list[Event]:
    """Widening an audience is a new event, so that no cursor misses what it could not see before."""
    return [
        event
        if event.audience is None
        else await tx.put(
            event.space, event.key, event.value, type="opinion.unsealed", details=details_of(event)
        )
        for event in slots
    ]


def visible(caller: Caller, slots: Sequence[Event]) -> list[Opinion]:
    """The opinions that the caller may see, less what they quote from keys outside its prefixes."""
    opinions = [value_of(event, Opinion) for event in slots if caller.in_audience(event)]
    for opinion in opinions:
        opinion.limit_to(caller)
    return opinions
