"""Ideas and their critiques."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from blackboard.board import Caller, Details, Event, Reference, Transaction, View
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.grounding.evidence import Citations, Evidence, references
from blackboard.sessions.grounding.grounds import Claim, ground, refresh
from blackboard.sessions.panels.opinions import Method, Tokens, spend_opinion
from blackboard.sessions.session import Session, progress_of, progress_row, wrong_state

IDEAS = "_ideas/"
CRITIQUES = "_critiques/"
MOST_IDEAS = 500

Number = Annotated[int, Meta(ge=1, le=MOST_IDEAS)]
Remark = Annotated[str, Meta(max_length=2000)]


class NewIdea(Struct, kw_only=True, forbid_unknown_fields=True):
    """With neither `evidence` nor `builds_on`, it cites the topic."""

    text: Annotated[str, Meta(max_length=2000, pattern=r"\S")]
    rationale: Remark = ""
    builds_on: Annotated[Number, Meta(description="The id of an earlier idea.")] | None = None
    evidence: Citations = []
    model: Method | None = None
    tokens: Tokens = 0


class Idea(Claim, kw_only=True):
    id: int
    agent: str
    person: str
    text: str
    rationale: str
    builds_on: int | None
    model: str | None


class NewCritique(Struct, kw_only=True, forbid_unknown_fields=True):
    score: Annotated[float, Meta(ge=1, le=5, description="From 1, drop it, to 5, do it.")]
    comment: Remark = ""
    model: Method | None = None
    tokens: Tokens = 0


class Critique(Struct, kw_only=True):
    idea: int
    agent: str
    person: str
    score: float
    comment: str
    model: str | None


def idea_key(session: Session, id: int) -> str:
    return f"{IDEAS}{session.id}/{id}"


def _check_takes_part(caller: Caller, session: Session, *states: str) -> None:
    if caller.principal not in session.participants and session.seat_of(caller) is None:
        raise Problem(
            403, "not_invited", f"{caller.principal} is not invited to {session.id}. Ask {session.owner}."
        )
    if session.state not in states:
        raise wrong_state(session)


async def _find_idea(view: View, session: Session, id: int) -> Event:
    if event := await view.get(session.space, idea_key(session, id)):
        return event
    raise Problem(404, "no_such_idea", f"There is no idea {id} in {session.id}.")


async def propose(tx: Transaction, session: Session, new: NewIdea, cited: Sequence[Event]) -> Idea:
    """Ideas are welcome in any session that is open, where they can become a question's options."""
    caller, space = tx.origin.caller, session.space
    _check_takes_part(caller, session, "proposing", "open")
    progress = await progress_of(tx, space, session.id)
    own_row = f"ideas-by/{space}/{session.id}/{caller.actor}"
    own = int(row.value) if (row := await tx.row(own_row)) else 0
    if own >= tx.settings.ideas_each or progress.ideas >= MOST_IDEAS:
        raise Problem(
            409,
            "too_many_ideas",
            f"A session takes {tx.settings.ideas_each} ideas from each (ideas_each), {MOST_IDEAS} in all.",
        )
    await spend_opinion(tx, space, f"{session.id}/ideas")
    source = None
    if new.builds_on:
        source = await _find_idea(tx, session, new.builds_on)
    elif not new.evidence:
        source = await tx.version(space, session.key, 1)
    progress.ideas += 1
    idea = Idea(
        id=progress.ideas,
        agent=caller.actor,
        person=caller.principal,
        text=new.text.strip(),
        rationale=new.rationale,
        builds_on=new.builds_on,
        evidence=[*new.evidence, *([Evidence(source.key, source.version)] if source else [])],
        model=tx.origin.model,
    )
    await ground(tx, idea, caller, [*cited, *filter(None, [source])])
    tx.set_row(progress_row(space, session.id), progress)
    tx.set_row(own_row, own + 1)
    details = Details(inputs=references(idea.evidence))
    await tx.put(space, idea_key(session, idea.id), idea, type="idea.proposed", details=details)
    return idea


async def criticise(tx: Transaction, session: Session, id: int, new: NewCritique) -> Critique:
    """One slot for each critic on each idea."""
    caller = tx.origin.caller
    _check_takes_part(caller, session, "proposing", "ranking", "open")
    idea = await _find_idea(tx, session, id)
    await spend_opinion(tx, session.space, f"{session.id}/ideas/{id}")
    critique = Critique(
        idea=id,
        agent=caller.actor,
        person=caller.principal,
        score=new.score,
        comment=new.comment,
        model=tx.origin.model,
    )
    key, details = (
        f"{CRITIQUES}{session.id}/{id}/{caller.actor}",
        Details(inputs=(Reference(idea.key, idea.version),)),
    )
    await tx.put(session.space, key, critique, type="idea.criticised", details=details)
    return critique


async def ideas_of(view: View, caller: Caller, session: Session) -> list[Idea]:
    ideas = [value_of(event, Idea) async for event in view.entries(session.space, f"{IDEAS}{session.id}/")]
    for idea in ideas:
        idea.limit_to(caller)
    await refresh(view, session.space, ideas)
    return sorted(ideas, key=lambda idea: idea.id)


async def critiques_of(view: View, session: Session) -> list[Critique]:
    """The oldest first."""
    events = [event async for event in view.entries(session.space, f"{CRITIQUES}{session.id}/")]
    return [value_of(event, Critique) for event in sorted(events, key=lambda event: event.revision)]
