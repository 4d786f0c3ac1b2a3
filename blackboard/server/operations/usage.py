"""Choosing a model for a call, and counting what it uses. The call itself is the agent's to make."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict

from blackboard.access import budgets, sensitivity
from blackboard.access.budgets import CALLS, USAGE, Reservation, Spender, Tally, Tokens, Used
from blackboard.access.sensitivity import Sensitivity, is_sensitive, reaches_sensitive
from blackboard.access.spaces import require_space
from blackboard.arbiter.sections.models import ModelChoice
from blackboard.board import Event, Transaction
from blackboard.errors import Problem
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node
from blackboard.sessions.session import SESSIONS, Session, progress_of
from blackboard.tasks.messages.quotas import allowance_for

feature = Feature("Models")

Label = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]{1,300}$(?!\n)")]
_GRACE_SECONDS = 60


class Intent(Body, kw_only=True):
    kind: Label = "respond"
    task: Label | None = None
    sensitive: bool = False


class RouteRequest(Intent, kw_only=True):
    named: Label | None = None
    """A model that a user asked for, by its name in the table or as typed after --model."""


class Routing(Struct):
    order: list[str]
    """The models to try, best first."""
    table: dict[str, ModelChoice]
    sensitive: bool


def _spender(call: Call, space: str, body: Intent, model: str) -> Spender:
    return Spender(space, call.caller.actor, call.caller.principal, body.task, model)


@feature.operation("POST S/models/route", "models.route")
async def route(call: Call, space: str, body: RouteRequest) -> Routing:
    """Get the models for a call, by its kind, privacy and remaining budget."""
    rules = await call.node.rulebook.in_force(call.board, None)
    sensitive = body.sensitive or await reaches_sensitive(call.board, rules, call.caller, space)
    left = await budgets.share_left(call.board, rules.models, _spender(call, space, body, ""))
    order = rules.models.choose(body.kind, sensitive=sensitive, budget_left=left, named=body.named)
    return Routing(order, rules.models.available, sensitive)


class NewCall(Intent, kw_only=True):
    model: Label
    local: bool = False
    """Of a model outside the table. The table's own mark cannot be overruled."""
    input_tokens: Tokens
    output_tokens: Tokens
    seconds: Annotated[float, Meta(gt=0, le=366 * 86_400)] = 300
    unless_busy: bool = False


class Reserved(Struct):
    id: str
    output_tokens: int
    """The longest reply that the budgets allow."""


@feature.operation("POST S/models/calls", "models.reserve")
async def reserve(call: Call, space: str, body: NewCall) -> Reserved:
    """Reserve the most that a call could use: 402 past a budget, 429 while others hold the rest."""
    id = secrets.token_hex(12)

    async def work(tx: Transaction) -> Reserved:
        rules = await call.node.rulebook.in_force(tx, None)
        name = rules.models.find(body.model) or body.model
        choice = rules.models.available.get(name) or budgets.unlisted(body.model, body.local)
        sensitive = body.sensitive or await reaches_sensitive(tx, rules, call.caller, space)
        if sensitive and not choice.marked_local:
            raise Problem(403, "model_needs_person", f"{name} is not marked local.")
        if body.unless_busy and choice.parallel and await budgets.open_calls(tx, name) >= choice.parallel:
            raise Problem(429, "model_busy", f"{name} has {choice.parallel} calls under way.", retry_after=1)
        if body.sensitive:
            # Its reply is about to be written here.
            await sensitivity.set_sensitive(tx, space, True)
        reservation = Reservation(
            _spender(call, space, body, name),
            body.kind,
            tx.origin.trace_id,
            tx.now,
            choice,
            body.input_tokens,
            body.output_tokens,
            await allowance_for(tx, tx.origin.cause),
        )
        session = await _tally(tx, space, body.task)
        await budgets.reserve(tx, rules.models, id, reservation, body.seconds + _GRACE_SECONDS, session)
        return Reserved(id, reservation.output_tokens)

    return await call.write(
        work, rows=budgets.counter_rows(_spender(call, space, body, body.model), call.board.now)
    )


async def _tally(tx: Transaction, space: str, task: str | None) -> Tally | None:
    session = await tx.load(space, SESSIONS + task, Session) if task else None
    return Tally(session.tokens, (await progress_of(tx, space, session.id)).tokens) if session else None


class Outcome(Body, kw_only=True):
    tokens: tuple[Tokens, Tokens] | None = None
    """Read and written. Leave it out if it is unknown, and the reservation stays charged."""
    served_by: Label | None = None
    outcome: Label = "answered"


@feature.operation("PUT S/models/calls/{id}", "models.settle")
async def settle(call: Call, space: str, id: Label, body: Outcome) -> None:
    """Report what a reserved call used, and which model really answered."""

    async def work(tx: Transaction) -> None:
        reservation = await tx.load_row(CALLS + id, Reservation)
        whose = reservation and (
            reservation.spender.space,
            reservation.spender.agent,
            reservation.spender.person,
        )
        if reservation is None or whose != (space, call.caller.actor, call.caller.principal):
            raise Problem(
                404, "no_such_call", "You have no such call open. It may have been settled already."
            )
        await budgets.settle(tx, id, reservation, body.tokens, body.served_by, body.outcome)

    await call.write(work, rows=[CALLS + id])


@feature.alarm(CALLS.rstrip("/"))
async def abandoned(node: Node, tx: Transaction, id: str, value: bytes) -> None:
    await budgets.settle(tx, id, msgspec.json.decode(value, type=Reservation), None, None, "abandoned")


class UsageLine(Used, kw_only=True):
    name: str | None


class Usage(Struct):
    usage: list[UsageLine]
    total: Used


@feature.operation("GET /v1/usage", "models.usage", who=Who.PERSON)
async def usage(
    call: Call, by: Literal["agent", "person", "task", "model", "space"] = "model", since: date | None = None
) -> Usage:
    """Add up calls, tokens and cost: your own and those in spaces that you own, or all for the admin."""
    caller, total = call.caller, Used()
    owned = {
        name for name in caller.spaces or () if (await require_space(call.board, name)).owner == caller.actor
    }
    groups: defaultdict[str | None, Used] = defaultdict(Used)
    async for row in call.board.rows(USAGE, after=f"{USAGE}{since}" if since else None):
        spender = msgspec.json.decode(row.key.split("/", 2)[2], type=Spender)
        if caller.admin or spender.person == caller.actor or spender.space in owned:
            used, name = msgspec.json.decode(row.value, type=Used), getattr(spender, by)
            groups[f"{spender.space}/{name}" if by == "task" and name else name].add(used)
            total.add(used)
    lines = [UsageLine(name=name, **asdict(used)) for name, used in groups.items()]
    return Usage(sorted(lines, key=lambda line: (-line.cost, -line.input_tokens)), total)


@feature.operation("GET S/sensitivity", "sensitivity.get", action="read")
async def get_sensitivity(call: Call, space: str) -> Sensitivity:
    """Say whether this space's work is kept to local models."""
    return Sensitivity(
        await is_sensitive(call.board, await call.node.rulebook.in_force(call.board, None), space)
    )


@feature.operation("PUT S/sensitivity", "sensitivity.set", action="write")
async def set_sensitivity(call: Call, space: str, body: Sensitivity) -> Sensitivity:
    """Keep this space's work to local models. Anyone here may, and only its owner may undo it."""

    async def work(tx: Transaction) -> Sensitivity:
        owner = (await require_space(tx, space)).owner
        if not body.sensitive and call.caller.actor != owner and not call.caller.admin:
            raise Problem(403, "owner_only", f"Only {owner} may let this space's data go to remote models.")
        await sensitivity.set_sensitive(tx, space, body.sensitive)
        return Sensitivity(await is_sensitive(tx, await call.node.rulebook.in_force(tx, None), space))

    return await call.write(work)


@feature.trigger
async def notice_sensitive_data(node: Node, tx: Transaction, events: Sequence[Event]) -> None:
    await sensitivity.notice_marks(tx, events)
