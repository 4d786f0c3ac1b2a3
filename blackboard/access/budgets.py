"""Counting what model calls use, and keeping it within budgets.

A call is charged the most that it could use before it is made, and refunded the difference afterwards. Both
happen in the board's one write path, so a budget holds however many workers and servers call at once.
"""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from blackboard.arbiter.sections.models import Budget, ModelChoice, ModelRules
from blackboard.board import Origin, Transaction, View, team_of
from blackboard.board.shapes import moment
from blackboard.board.transaction import storable
from blackboard.errors import Problem

CALLS, USAGE = "model-call/", "usage/"
_QUOTA, _SESSION = "(quota)", "(session)"
_SHORTEST_REPLY = 256

Tokens = Annotated[int, Meta(ge=0, le=10**9)]


class Spender(Struct, frozen=True):
    """Whom a call is counted against."""

    space: str
    agent: str
    person: str
    task: str | None
    model: str


class Spent(Struct):
    """All that is charged, and how much of it belongs to calls that are still open."""

    tokens: int = 0
    cost: float = 0
    open_calls: int = 0
    open_tokens: int = 0
    open_cost: float = 0


class Allowance(Struct):
    """A limit on cost that comes with one piece of work, and the row that counts towards it."""

    row: str
    cost: float


class Reservation(Struct):
    spender: Spender
    kind: str
    trace_id: str
    time: float
    choice: ModelChoice
    input_tokens: int
    output_tokens: int
    allowance: Allowance | None = None


class Used(Struct):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0

    def add(self, other: "Used") -> None:
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cost = round(self.cost + other.cost, 9)


def _subjects(spender: Spender) -> dict[str, str]:
    subjects = {"board": "", "space": spender.space, "agent": spender.agent, "person": spender.person}
    task = {} if spender.task is None else {"task": f"{spender.space}/{spender.task}"}
    return subjects | task | {"model": spender.model}


def _periods(time: float) -> dict[str, str]:
    return {"day": f"{moment(time):%Y-%m-%d}", "month": f"{moment(time):%Y-%m}", "total": "total"}


def counter_rows(spender: Spender, time: float) -> list[str]:
    """Everything is counted, so that a budget added later knows what went before."""
    subjects = _subjects(spender).items()
    return [f"spent/{period}/{per}/{name}" for period in _periods(time).values() for per, name in subjects]


def _binding(rules: ModelRules, spender: Spender, time: float) -> Iterator[tuple[Budget, str]]:
    subjects = _subjects(spender)
    for budget in rules.budgets:
        if budget.per in subjects and (budget.name is None or budget.name == getattr(spender, budget.per)):
            yield budget, f"spent/{_periods(time)[budget.period]}/{budget.per}/{subjects[budget.per]}"


async def _spent(view: View, row: str) -> Spent:
    return await view.load_row(row, Spent) or Spent()


async def cost_in(view: View, row: str) -> float:
    return (await _spent(view, row)).cost


async def share_left(view: View, rules: ModelRules, spender: Spender) -> float:
    """Of the tightest budget that is not a single model's."""
    shares = [1.0]
    for budget, row in _binding(rules, spender, view.now):
        if budget.per != "model":
            spent = await _spent(view, row)
            shares.append(budget.share_left(spent.tokens - spent.open_tokens, spent.cost - spent.open_cost))
    return min(shares)


async def open_calls(view: View, model: str) -> int:
    return (await _spent(view, f"spent/total/model/{model}")).open_calls


class Tally(NamedTuple):
    """A session's budget of tokens, and how many its agents have reported."""

    budget: int
    reported: int


def _usage_row(call: Reservation) -> str:
    return f"{USAGE}{_periods(call.time)['day']}/{msgspec.json.encode(call.spender).decode()}"


async def reserve(
    tx: Transaction,
    rules: ModelRules,
    id: str,
    call: Reservation,
    seconds: float,
    session: Tally | None = None,
) -> None:
    """Near the end of a budget this shortens ``call.output_tokens`` before it refuses."""
    storable(_usage_row(call))  # Or it could never be settled, and would hold its share for good.
    choice = call.choice
    limits = [(budget, await _spent(tx, row)) for budget, row in _binding(rules, call.spender, call.time)]
    if call.allowance:
        quota = Budget(per="task", name=_QUOTA, cost=call.allowance.cost)
        limits.append((quota, await _spent(tx, call.allowance.row)))
    if session:
        spent = await _spent(tx, f"spent/total/task/{_subjects(call.spender)['task']}")
        # What is reported includes the calls that were counted here, and those of agents that ask no leave.
        spent.tokens = max(spent.tokens, session.reported + spent.open_tokens)
        limits.append((Budget(per="task", name=_SESSION, tokens=session.budget), spent))
    unpriced = call.spender.model not in rules.available and not choice.marked_local
    if unpriced and any(budget.cost is not None for budget, _ in limits):
        raise Problem(
            402,
            "model_over_budget",
            f"A budget limits cost, and {choice.model} has no price. List it under models.available.",
        )

    def need() -> tuple[int, float]:
        return call.input_tokens + call.output_tokens, choice.cost(call.input_tokens, call.output_tokens)

    for budget, spent in limits:
        while not budget.allows(spent.tokens - spent.open_tokens, spent.cost - spent.open_cost, *need()):
            if call.output_tokens < 2 * _SHORTEST_REPLY:
                raise _over(budget, call.spender)
            call.output_tokens //= 2
    if not all(budget.allows(spent.tokens, spent.cost, *need()) for budget, spent in limits):
        raise Problem(429, "budget_held", "Calls under way hold the rest of a budget.", retry_after=1)
    tokens, cost = need()
    await _charge(tx, call, Spent(tokens, cost, 1, tokens, cost))
    tx.set_row(CALLS + id, call, due=tx.now + seconds)


async def pay_for_embedding(tx: Transaction, rules: ModelRules, spender: Spender, tokens: int) -> None:
    """For the server's own calls, whose size is known beforehand. ``spender.model`` is as it was typed."""
    name = rules.find(spender.model) or spender.model
    choice = rules.available.get(name) or unlisted(name, local=False)
    spender = msgspec.structs.replace(spender, model=name)
    call, id = (
        Reservation(spender, "embed", tx.origin.trace_id, tx.now, choice, tokens, 0),
        tx.origin.trace_id,
    )
    await reserve(tx, rules, id, call, 0)
    await settle(tx, id, call, None, None, "sent")


def unlisted(model: str, local: bool) -> ModelChoice:
    try:
        return ModelChoice(model=model, local=local)
    except ValueError as error:
        raise Problem(422, "invalid_request", f"{error}.") from None


def _over(budget: Budget, spender: Spender) -> Problem:
    if budget.name == _QUOTA:
        return Problem(402, "model_over_budget", "This call could pass the cost that its request allows.")
    if budget.name == _SESSION:
        detail = f"This call could pass the {budget.tokens:,} tokens of the session {spender.task}."
        return Problem(402, "model_over_budget", detail)
    whose = "the board" if budget.per == "board" else f"the {budget.per} {getattr(spender, budget.per)}"
    amounts = {"a cost of": budget.cost, "tokens:": budget.tokens}
    limit = ", ".join(f"{what} {amount:g}" for what, amount in amounts.items() if amount is not None)
    period = "in all" if budget.period == "total" else f"a {budget.period}"
    detail = f"This call could pass the budget of {whose} ({limit} {period}). An admin can raise it."
    return Problem(402, "model_over_budget", detail)


async def _charge(tx: Transaction, call: Reservation, change: Spent) -> None:
    rows = counter_rows(call.spender, call.time) + ([call.allowance.row] if call.allowance else [])
    await tx.prefetch_rows(rows)
    for row in rows:
        pairs = zip(
            msgspec.structs.astuple(await _spent(tx, row)), msgspec.structs.astuple(change), strict=True
        )
        total = Spent(*(round(before + more, 12) for before, more in pairs))
        tx.set_row(row, total, expires=None if row.startswith("spent/total/") else call.time + 40 * 86_400)


async def settle(
    tx: Transaction,
    id: str,
    call: Reservation,
    tokens: tuple[int, int] | None,
    served: str | None,
    outcome: str,
) -> None:
    """Without a count the whole reservation stays charged: the provider may have done the work."""
    spender, reserved = call.spender, (call.input_tokens, call.output_tokens)
    tokens = tokens or reserved
    used, held = Used(1, *tokens, call.choice.cost(*tokens)), call.choice.cost(*reserved)
    await _charge(tx, call, Spent(sum(tokens) - sum(reserved), used.cost - held, -1, -sum(reserved), -held))
    tx.drop_row(CALLS + id)
    row = _usage_row(call)
    total = await tx.load_row(row, Used) or Used()
    total.add(used)
    tx.set_row(row, total)
    record = {**msgspec.structs.asdict(used), "kind": call.kind, "task": spender.task, "outcome": outcome}
    origin = Origin.of_server(
        "models.call", actor=spender.agent, principal=spender.person, trace_id=call.trace_id
    )
    origin.model = served or call.choice.model
    with tx.acting_as(origin):
        tx.note(spender.space, spender.model, record, type="model.called", audience=[team_of(spender.person)])
