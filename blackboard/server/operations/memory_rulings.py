"""Where memory meets decisions: promoting an item, and remembering what people ruled."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct

from blackboard.access.spaces import space_key
from blackboard.arbiter import Rules
from blackboard.board import SYSTEM, Event, Origin, Reference, Transaction
from blackboard.board.content.entries import check_covered
from blackboard.board.shapes import Version
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.memory import items, promotion
from blackboard.memory.items import (
    LONGEST_TEXT,
    MEMORY,
    RULED,
    RULING_IDS,
    Item,
    ItemId,
    Tier,
)
from blackboard.memory.promotion import KEEP, PROMOTE
from blackboard.memory.recall import Memory
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.sessions.escalations import Escalation, escalate
from blackboard.sessions.panels import questions
from blackboard.sessions.panels.questions import NewQuestion, Question
from blackboard.sessions.session import Parent, Session, load_session
from blackboard.sessions.views import EscalationView

feature = Feature("Memory")

_PROPOSALS = "promote-"
_WITH_PRECEDENTS = 100
"""Further down an inbox, an escalation gets its precedents when it is opened."""


class Promotion(Body):
    to: Literal["project", "global"] | None = None
    """The next wider tier, unless given. `project` on one of the project's items confirms it."""
    version: Version | None = None
    """The version that you read."""


class Promoted(Struct):
    id: str
    tier: Tier
    state: Literal["promoted", "proposed"]
    question: str | None = None
    escalation: str | None = None


@feature.operation("POST S/memory/{id}/promotion", "memory.promote", action="write")
async def promote(call: Call, space: str, id: ItemId, body: Promotion) -> Promoted:
    """Confirm an item and widen it. An agent only proposes it, to its person or the memory panel."""
    caller = call.caller
    check_covered(caller, MEMORY + id, call.node.settings)

    async def work(tx: Transaction) -> Promoted:
        rules = await call.node.rulebook.in_force(tx, None)
        event, item = await items.find(tx, caller, space, id)
        items.check_version(caller, event, body.version)
        next_tier = promotion.wider(item)
        if not caller.is_agent:
            await promotion.promote(tx, rules, event, item, body.to or next_tier, caller.actor)
            return Promoted(id, body.to or next_tier, "promoted")
        if body.to not in (None, next_tier):
            raise Problem(422, "one_tier_at_a_time", f"An agent can propose this item for {next_tier} only.")
        if next_tier == "global":
            await promotion.check_may_leave(tx, rules, space, item)
        return await _propose(tx, rules, event, item)

    return await call.write(work)


async def _propose(tx: Transaction, rules: Rules, event: Event, item: Item) -> Promoted:
    """Each version is put to someone once, so an agent cannot ask until it gets its way."""
    id, space, tier = event.key.removeprefix(MEMORY), event.space, promotion.wider(item)
    name, about = f"{_PROPOSALS}{id}-{event.version}", Reference(event.key, event.version)
    if await tx.row(f"proposal/{space}/{name}"):
        raise Problem(409, "already_proposed", "This version has been proposed already.")
    tx.set_row(f"proposal/{space}/{name}", about)
    text = f"Add this to {tier} memory?\n\n{item.text}"
    if tier == "global" and rules.memory.panel:
        panel = list(rules.memory.panel)
        new = NewQuestion(id=name, text=text, panel=panel, options=[PROMOTE, KEEP], about=[about])
        await questions.ask(tx, rules, space, new, parent=Parent("memory", name))
        return Promoted(id, item.tier, "proposed", question=name)
    caller = tx.origin.caller
    escalation = Escalation(
        space=space,
        kind="memory",
        question=name,
        text=text,
        options=[PROMOTE, KEEP],
        code="promotion",
        reason=f"{caller.actor} proposes it, and only a person can widen a memory. Source: {item.source}",
    )
    audience = None if event.audience is None else event.audience.split()
    # A deputy is no reader of someone's private memory.
    rules = msgspec.structs.replace(rules, deputies={}) if audience else rules
    escalation = await escalate(tx, rules, escalation, caller.principal, audience)
    return Promoted(id, item.tier, "proposed", escalation=escalation.id)


async def _carry_out(node: Node, tx: Transaction, space: str, proposal: str, by: str) -> None:
    if row := await tx.row(f"proposal/{space}/{proposal}"):
        about, rules = msgspec.json.decode(row.value, type=Reference), await node.rulebook.in_force(tx, None)
        await promotion.promote_version(tx, rules, space, about.key, about.version, by)


@feature.ruling("memory")
async def ruled(node: Node, tx: Transaction, escalation: Escalation) -> None:
    if escalation.ruling and escalation.ruling.answer == PROMOTE:
        await _carry_out(node, tx, escalation.space, escalation.question, escalation.ruling.person)


def _following(question: Question) -> Origin:
    person = question.ruling.person if question.ruling else question.asker
    return Origin.of_server("memory.follow", principal=person, trace_id=question.trace_id)


@feature.ended("memory")
async def panel_answered(node: Node, tx: Transaction, proposal: str, ended: Question | Session) -> None:
    """Only the server gives a question a parent. Its id and its panel are anyone's to copy."""
    if isinstance(ended, Question) and ended.answer == PROMOTE:
        with tx.acting_as(_following(ended)):
            await _carry_out(
                node, tx, ended.space, proposal, ended.ruling.person if ended.ruling else "panel"
            )


@feature.trigger
async def remember_rulings(node: Node, tx: Transaction, events: Sequence[Event]) -> None:
    for event in events:
        if event.type == "question.ruled":
            question = value_of(event, Question)
            if not (question.parent and question.parent.kind == "memory"):
                with tx.acting_as(_following(question)):
                    await _remember_ruling(tx, event, question)


async def _remember_ruling(tx: Transaction, event: Event, question: Question) -> None:
    if (ruling := question.ruling) is None or event.audience is not None:
        return
    said = f"{ruling.answer} ({ruling.person}, {ruling.time:%Y-%m-%d}). {ruling.reason}".strip()
    topic = (
        f"{(await load_session(tx, event.space, question.session)).topic[:200]}, " if question.session else ""
    )
    item = Item(
        text=f"{question.text[: LONGEST_TEXT // 2]}{RULED}{said}"[:LONGEST_TEXT],
        tier="project",
        source=f"{topic}question {question.id} in {event.space}",
        status="confirmed",
        person=ruling.person,
        confirmed_by=ruling.person,
    )
    inputs = (Reference(event.key, event.version),)
    await items.store(
        tx, event.space, RULING_IDS + str(question.escalation), item, type="memory.added", inputs=inputs
    )


async def add_precedents(call: Call, shown: Sequence[EscalationView]) -> None:
    """A person sees the rulings of every space that they are in, since each review may have its own."""
    asking = [escalation for escalation in shown if escalation.kind == "question"][:_WITH_PRECEDENTS]
    if not asking:
        return
    memory, spaces = call.node.part(Memory), call.caller.spaces
    if spaces is None:
        prefix = space_key("")
        spaces = frozenset(
            [event.key.removeprefix(prefix) async for event in call.board.entries(SYSTEM, prefix)]
        )
    # An inbox must open even where the index cannot.
    with suppress(Problem):
        scopes = await memory.ruling_scopes([*(escalation.space for escalation in asking), *sorted(spaces)])
        found = {
            text: await memory.precedents(call.caller, SYSTEM, text, scopes)
            for text in {e.text for e in asking}
        }
        for escalation in asking:
            escalation.precedents = [r for r in found[escalation.text] if r.id != RULING_IDS + escalation.id]
