"""A person's inbox, and their rulings."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict

from blackboard.access.spaces import Space
from blackboard.arbiter import Answer
from blackboard.board import SYSTEM, Event, Transaction
from blackboard.board.view import in_turns, value_of
from blackboard.board.watches import EVERY_SPACE
from blackboard.server.call import Body, Call, Limit, Wait
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node
from blackboard.server.operations.memory_rulings import add_precedents
from blackboard.server.operations.tasks_changes import patiently
from blackboard.sessions import escalations
from blackboard.sessions.escalations import ESCALATIONS, Escalation
from blackboard.sessions.views import EscalationView, escalation_view, read_ahead

feature = Feature("Escalations")

_READ_AHEAD = 100


class Inbox(Struct):
    escalations: list[EscalationView]
    total: int


@feature.operation("GET /v1/escalations", "escalations.list", who=Who.PERSON)
async def list_escalations(call: Call, wait: Wait = 0, limit: Limit = 1000, brief: bool = False) -> Inbox:
    """List what waits for you to rule on it, most urgent first. `brief` leaves out sides and precedents."""

    async def look() -> list[escalations.Waiting] | None:
        return await escalations.inbox(call.board, call.caller) or None

    watch = call.board.watch(EVERY_SPACE, ESCALATIONS, wanted=call.may_concern)
    waiting = await call.until(look, watch, wait) or []
    shown: list[EscalationView] = []
    room = call.node.settings.max_read_bytes
    listed = waiting[:limit]
    async for position, each in in_turns(enumerate(listed), 20):
        if room <= 0:
            break
        if not brief and position % _READ_AHEAD == 0:
            coming = listed[position : position + _READ_AHEAD]
            await read_ahead(call.board, [(e.space, e.question) for e in coming if e.kind == "question"])
        if whole := await escalations.find_open(call.board, each.id):
            view = (
                EscalationView(**asdict(whole))
                if brief
                else await escalation_view(call.board, call.caller, whole)
            )
            shown.append(view)
            room -= len(msgspec.json.encode(view))
    if not brief:
        await add_precedents(call, shown)
    return Inbox(shown, len(waiting))


@feature.operation("GET /v1/escalations/{id}", "escalations.get", who=Who.PERSON)
async def get_escalation(call: Call, id: str) -> EscalationView:
    """Read one escalation, open or not."""
    escalation = await escalations.find_escalation(call.board, call.caller, id)
    shown = await escalation_view(call.board, call.caller, escalation)
    await add_precedents(call, [shown])
    return shown


class NewRuling(Body):
    answer: Answer
    reason: Annotated[str, Meta(max_length=20_000)] = ""


@feature.operation("POST /v1/escalations/{id}/ruling", "escalations.rule", who=Who.PERSON)
async def rule(call: Call, id: str, body: NewRuling) -> Escalation:
    """Rule on an escalation that was sent to you or to someone whose deputy you are."""

    async def work(tx: Transaction) -> Escalation:
        escalation = await escalations.rule(tx, id, body.answer, body.reason)
        await call.node.catalogue.rulings[escalation.kind](call.node, tx, escalation)
        return escalation

    return await patiently(call, lambda: call.write(work))


@feature.alarm("deputy")
async def silence(node: Node, tx: Transaction, id: str, _: bytes) -> None:
    await escalations.call_deputy(tx, id)


@feature.trigger
async def departures(node: Node, tx: Transaction, events: Sequence[Event]) -> None:
    for event in events:
        if event.type == "space.changed" and (
            before := await tx.version(SYSTEM, event.key, event.version - 1)
        ):
            space = value_of(event, Space)
            for person in sorted(set(value_of(before, Space).members) - set(space.members)):
                await escalations.pass_on(tx, await node.rulebook.in_force(tx, space.name), space, person)
