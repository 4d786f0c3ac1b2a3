"""Brainstorming: proposing ideas, criticising them, and reading their ranking."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from blackboard.board import Reference, Transaction
from blackboard.board.view import value_of
from blackboard.server import composed
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature
from blackboard.sessions.brainstorm import ideas, stages
from blackboard.sessions.brainstorm.ideas import Critique, Idea, NewCritique, NewIdea, Number, Remark
from blackboard.sessions.brainstorm.ranking import Group, ranked
from blackboard.sessions.convening import charge
from blackboard.sessions.grounding.evidence import check_evidence
from blackboard.sessions.panels.opinions import Tokens
from blackboard.sessions.session import SESSIONS, Id, Session, find_session, tokens_in
from blackboard.sessions.work import work_of

feature = Feature("Ideas")


@feature.operation("POST S/sessions/{id}/ideas", "ideas.propose", action="answer")
async def propose(call: Call, space: str, id: Id, body: NewIdea) -> Idea:
    """Propose an idea, under the same rate limits as opinions."""
    call.origin.model = body.model or call.origin.model
    cited = await check_evidence(call.board, call.caller, space, body.evidence)

    async def work(tx: Transaction) -> Idea:
        idea = await ideas.propose(tx, await find_session(tx, call.caller, space, id), body, cited)
        await charge(tx, call.node.rulebook, space, id, tokens_in(body.tokens, body.text, body.rationale))
        return idea

    return await call.write(work)


@feature.operation("PUT S/sessions/{id}/ideas/{idea}/critique", "ideas.criticise", action="answer")
async def criticise(call: Call, space: str, id: Id, idea: Number, body: NewCritique) -> Critique:
    """Score an idea and say what is wrong with it. That counts for its near-duplicates too."""
    call.origin.model = body.model or call.origin.model

    async def work(tx: Transaction) -> Critique:
        critique = await ideas.criticise(tx, await find_session(tx, call.caller, space, id), idea, body)
        await charge(tx, call.node.rulebook, space, id, tokens_in(body.tokens, body.comment))
        return critique

    return await call.write(work)


class Done(Body):
    stage: Literal["proposing", "ranking"]
    note: Remark = ""
    """Why you did less than was asked, if you did."""
    tokens: Tokens = 0


@feature.operation("POST S/sessions/{id}/done", "ideas.done", action="answer")
async def done(call: Call, space: str, id: Id, body: Done) -> None:
    """Say that you have no more for this stage of a brainstorm. It ends when every seat has."""

    async def work(tx: Transaction) -> None:
        await stages.finish_part(tx, await find_session(tx, call.caller, space, id), body.stage, body.note)
        await charge(tx, call.node.rulebook, space, id, body.tokens)

    await call.write(work)


class Ranking(Struct):
    topic: str
    state: str
    groups: list[Group]
    """The best first. An idea that nobody has scored counts as a 3."""


@feature.operation("GET S/sessions/{id}/ideas", "ideas.list", action="read")
async def list_ideas(call: Call, space: str, id: Id) -> Ranking:
    """Read a session's ideas, with near-duplicates grouped, and their critiques and ranking."""
    session = await find_session(call.board, call.caller, space, id)
    proposed = await ideas.ideas_of(call.board, call.caller, session)
    groups = ranked(proposed, await ideas.critiques_of(call.board, session))
    await composed.gave_ideas(call, session)
    return Ranking(session.topic, session.state, groups)


class StageWork(Struct, kw_only=True):
    kind: str
    """`proposing` or `ranking`."""
    space: str
    id: str
    seat: str
    topic: str
    about: list[Reference]
    context: dict[str, Any]
    trace_id: str


@feature.work(SESSIONS)
async def awaited_parts(call: Call) -> Sequence[StageWork]:
    items = []
    async for event in work_of(call.board, call.caller, "stage", SESSIONS):
        session = value_of(event, Session)
        if call.caller.actor in session.awaited:
            composed.gave_events(call, (event,))
            items.append(
                StageWork(
                    kind=session.state,
                    space=event.space,
                    id=session.id,
                    seat=call.caller.actor,
                    topic=session.topic,
                    about=session.about,
                    context=session.context,
                    trace_id=session.trace_id,
                )
            )
    return items
