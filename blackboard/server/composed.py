"""Recording an agent's reads through answers that are put together from several entries."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from blackboard.board import Event, Reference
from blackboard.server.call import Call
from blackboard.sessions.brainstorm.ideas import CRITIQUES, IDEAS
from blackboard.sessions.panels.mediation import MEDIATIONS
from blackboard.sessions.panels.opinions import slot
from blackboard.sessions.panels.questions import Question
from blackboard.sessions.session import Session
from blackboard.sessions.views import QuestionView, SessionView
from blackboard.tasks.messages.envelopes import Message
from blackboard.tasks.records import Task
from blackboard.tasks.views import TaskView

Composed = Question | Session | Task | Message
One = TypeVar("One", bound=Composed)


def _keys_in(shown: Composed) -> Iterator[str]:
    yield shown.key
    if isinstance(shown, QuestionView):
        yield from (slot(shown, opinion.agent) for opinion in shown.opinions)
        if shown.recommendation:
            yield MEDIATIONS + shown.id
    elif isinstance(shown, SessionView):
        yield from (key for question in shown.questions for key in _keys_in(question))
    elif isinstance(shown, TaskView):
        yield from (shown.step_key(step.id) for step in shown.steps)
        yield from (s.result_at.key for s in shown.steps if s.result_at and bytes(s.result) != b"null")


def gave_events(call: Call, events: Iterable[Event | None]) -> None:
    if call.caller.is_agent:
        call.node.reads.notice(call.origin, [e for e in events if e and call.caller.in_audience(e)])


async def gave_all(call: Call, shown: Iterable[Composed]) -> None:
    if call.caller.is_agent:
        addresses = [(each.space, key) for each in shown for key in _keys_in(each)]
        await call.board.prefetch(addresses)
        gave_events(call, [await call.board.get(*address) for address in addresses])


async def given(call: Call, shown: One) -> One:
    await gave_all(call, (shown,))
    return shown


async def gave_version(call: Call, space: str, version: Reference) -> None:
    if call.caller.is_agent:
        gave_events(call, [await call.board.version(space, version.key, version.version)])


async def gave_under(call: Call, space: str, prefix: str) -> None:
    if call.caller.is_agent:
        gave_events(call, [event async for event in call.board.entries(space, prefix)])


async def gave_ideas(call: Call, session: Session) -> None:
    await gave_all(call, (session,))
    for kind in (IDEAS, CRITIQUES):
        await gave_under(call, session.space, f"{kind}{session.id}/")
