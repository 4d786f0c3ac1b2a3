"""Putting, reading and taking tuples."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from functools import lru_cache, partial
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from blackboard.board import Entry, Event, Origin, Transaction, leases
from blackboard.board.history.rollback import Change
from blackboard.board.leases import Ending, Lease
from blackboard.board.limits import check_value
from blackboard.board.tuplespace import tuple_index, tuples
from blackboard.board.tuplespace.seekers import Seekers
from blackboard.board.tuplespace.templates import Template, fields_of, terms
from blackboard.board.tuplespace.tuple_index import TUPLES
from blackboard.errors import Problem
from blackboard.server.call import Body, Call, Seconds, Wait
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.sessions.escalations import Escalation, escalate

feature = Feature("Tuples")

T = TypeVar("T")

_QUICK_BYTES = 8192
_SHOWN_CHARS = 500


@feature.service
async def line_up(node: Node) -> AsyncIterator[None]:
    node.provide(Seekers(node.board))
    yield


async def _parsed(call: Call, json: bytes, count: int, parse: Callable[[], T]) -> T:
    """Check a tuple or template of ``count`` fields, and parse it. A large one is parsed in a thread."""
    settings = call.node.settings
    if not call.caller.covers(TUPLES):
        raise Problem(403, "outside_prefixes", f"Tuples need a token whose prefixes include {TUPLES}.")
    check_value(json, settings)
    if count > settings.max_tuple_fields:
        raise Problem(
            422,
            "too_many_fields",
            f"A tuple or template may have {settings.max_tuple_fields} fields at most (max_tuple_fields). "
            "Nest the rest in one of them.",
        )
    return parse() if len(json) <= _QUICK_BYTES else await asyncio.to_thread(parse)


class NewTuple(Body):
    value: Raw
    """A JSON object."""


class Added(Struct):
    key: str
    revision: int


@feature.operation("POST S/tuples", "tuples.put", action="write")
async def put_tuple(call: Call, space: str, body: NewTuple) -> Added:
    """Add a tuple: a JSON object that waits until someone takes and finishes it."""
    value = bytes(body.value)
    if not value.startswith(b"{"):
        raise Problem(422, "invalid_request", 'A tuple is a JSON object, as in {"value": {"kind": "job"}}.')
    fields = fields_of(value)
    indexed = await _parsed(call, value, len(fields), partial(terms, fields))

    async def work(tx: Transaction) -> Added:
        event = await tuples.put(tx, space, value, indexed)
        return Added(event.key, event.revision)

    return await call.write(work)


class Wanted(Body):
    template: dict[str, Raw] = {}
    """A tuple matches if it has each of these fields with an equal value."""
    where: dict[str, dict[str, Raw]] = {}
    """For each field, any of gt, gte, lt, lte, ne, in and prefix, as in `{"size": {"lt": 10}}`."""
    wait: Wait = 0


def _parse_template(equal: bytes, where: bytes) -> Template:
    return Template(fields_of(equal), msgspec.json.decode(where, type=dict[str, dict[str, Raw]]))


_usual_template = lru_cache(512)(_parse_template)


async def _template(call: Call, body: Wanted) -> Template:
    call.wait_for(body.wait)
    equal, where = msgspec.json.encode(body.template), msgspec.json.encode(body.where)
    parse = _usual_template if len(equal + where) <= _QUICK_BYTES else _parse_template
    return await _parsed(
        call, equal + where, len(body.template) + len(body.where), partial(parse, equal, where)
    )


@feature.operation("POST S/tuples/read", "tuples.read", action="read")
async def read_tuple(call: Call, space: str, body: Wanted) -> Entry | None:
    """Read the oldest free tuple that matches, and leave it there. Answers 204 if none came in time."""
    seekers = call.node.part(Seekers)
    with seekers.join(space, await _template(call, body), takes=False) as reader:
        await seekers.search(reader)
        await call.park(reader.watch)
        return next(iter(await call.show([reader.offer] if reader.offer else [])), None)


class Take(Wanted):
    lease: Seconds | None = None
    """Seconds until it comes back unless you renew; 30 by default."""


class Taken(Struct):
    key: str
    value: Raw
    lease: str
    version: int
    trace_id: str
    """The trace in which it was put or came back."""


@feature.operation("POST S/tuples/take", "tuples.take", action="take")
async def take_tuple(call: Call, space: str, body: Take) -> Taken | None:
    """Take the oldest free tuple that matches, under a lease. Answers 204 if none came in time.

    Finish it with the lease's `ack`. Takers that wait are served in order of arrival.
    """
    seekers = call.node.part(Seekers)
    seconds = body.lease or call.node.settings.default_lease
    template = await _template(call, body)
    if seekers.is_contested(space, template) and (
        taken := await _claim(call, space, template, None, seconds)
    ):
        return taken
    with seekers.join(space, template, takes=True) as taker:
        while True:
            await seekers.search(taker)
            if taker.offer is None:
                await _answer_repeat(call)
                await call.park(taker.watch)
            if taker.offer is None:
                await _answer_repeat(call)
                return None
            taken = await _claim(call, space, template, taker.offer, seconds)
            seekers.close_offer(taker)
            if taken:
                return taken


async def _answer_repeat(call: Call) -> None:
    """A repeated take may find nothing just because its first try has the tuple, or gets it meanwhile."""
    if call.once:
        await call.once.check(call.board)


async def _claim(
    call: Call, space: str, template: Template, offer: Event | None, seconds: float
) -> Taken | None:
    granted: list[Lease] = []

    async def work(tx: Transaction) -> Taken | None:
        event, lease = offer, await tuples.take(tx, offer, seconds) if offer else None
        if lease is None and (event := await call.node.part(Seekers).glance(tx, space, template)):
            lease = await tuples.take(tx, event, seconds)
        if event is None or lease is None:
            return None
        granted.append(lease)
        return Taken(event.key, Raw(event.value or b""), lease.id, event.version, event.trace_id)

    async def undo(tx: Transaction) -> None:
        for lease in granted:
            if await tx.row(leases.row_key(lease.id)):
                leases.revoke(tx, lease.id)
                standing = await tuples.standing_of(tx, lease.space, lease.key)
                await tuples.put_back(tx, lease.space, lease.key, standing)

    try:
        rows = (tuple_index.free_row(offer), tuples.standing_row(space, offer.key)) if offer else ()
        return await call.write(work, rows=rows, may_miss=True)
    except asyncio.CancelledError:
        # The taker has gone and will never learn its lease, unless it can ask again with the same key.
        if call.once is None:
            call.board.write(call.origin, undo).add_done_callback(lambda done: done.exception())
        raise


@feature.lease_end(tuples.LEASE_KIND)
async def end_lease(node: Node, tx: Transaction, lease: Lease, ending: Ending) -> None:
    if ending.how == "acked":
        await tuples.finish(tx, lease, ending.result)
    elif aside := await tuples.give_back(tx, lease, ending):
        await _ask_a_person(node, tx, aside, lease, ending)


async def _ask_a_person(node: Node, tx: Transaction, aside: Event, lease: Lease, ending: Ending) -> None:
    standing = await tuples.standing_of(tx, aside.space, aside.key)
    last = "let its lease run out" if ending.how == "expired" else "released it"
    value = aside.value or b""
    # A value is shown whole or not at all: erasing a secret would not find one that was cut in two.
    shown = value.decode() if len(value) <= _SHOWN_CHARS else aside.key
    escalation = Escalation(
        space=aside.space,
        kind="tuple",
        question=aside.key,
        text=f"This tuple keeps failing: {shown}",
        options=["retry", "discard"],
        code="keeps_failing",
        reason=f"It was taken {standing.failures + standing.releases} times and never finished. "
        f"The last taker, {lease.actor}, {last}{f': {ending.error}' if ending.error else '.'}",
        subject=Raw(msgspec.json.encode({"key": aside.key, "version": aside.version})),
    )
    with tx.acting_as(
        Origin.of_server("tuples.set_aside", principal=standing.person, trace_id=lease.trace_id)
    ):
        await escalate(tx, await node.rulebook.in_force(tx, aside.space), escalation, standing.person)


@feature.ruling("tuple")
async def retry_or_discard(node: Node, tx: Transaction, escalation: Escalation) -> None:
    if escalation.ruling and escalation.ruling.answer == "retry":
        await tuples.retry(tx, escalation.space, escalation.question)
    else:
        await tuples.remove(tx, escalation.space, escalation.question, "tuple.discarded")


@feature.undo(TUPLES)
async def withdraw(node: Node, tx: Transaction, change: Change) -> str | None:
    if (
        change.target
        or change.current.type not in tuples.FREED
        or not await tuples.withhold(tx, change.current)
    ):
        return "Only a tuple that was put in the trace, and is still free, is withdrawn."
    tx.drop_row(tuples.standing_row(change.current.space, change.current.key))
    return None


@feature.erasing
async def reindex(node: Node, tx: Transaction, events: Sequence[Event]) -> None:
    for event in events:
        current = await tx.get(event.space, event.key) if event.key.startswith(TUPLES) else None
        if current and current.revision == event.revision:
            await tuples.reindex(tx, event, terms(fields_of(event.value or b"")))
