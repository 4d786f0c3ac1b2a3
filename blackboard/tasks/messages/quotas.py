"""A request's quota, which is shared between its recipient's model calls and whatever it passes on."""

from blackboard.access.budgets import Allowance, cost_in
from blackboard.board import Event, View
from blackboard.errors import Problem
from blackboard.tasks.messages.envelopes import MESSAGES, Message, Quota


def _spent_row(message: Message) -> str:
    return f"spent/message/{message.space}/{message.id}"


async def cost_of(view: View, request: Message) -> float:
    return request.committed + await cost_in(view, _spent_row(request))


async def allowance_for(view: View, cause: Event | None) -> Allowance | None:
    """What model calls may cost when they are made because of this event."""
    is_message = cause and cause.key.startswith(MESSAGES)
    request = await view.load(cause.space, cause.key, Message) if cause and is_message else None
    if request is None or request.quota.cost is None:
        return None
    return Allowance(_spent_row(request), max(request.quota.cost - request.committed, 0))


async def within(view: View, parent: Message, quota: Quota) -> Quota:
    """What is passed on comes out of what was given."""
    cost, wait = quota.cost, quota.wait
    if parent.quota.cost is not None:
        left = max(parent.quota.cost - await cost_of(view, parent), 0)
        if cost is not None and cost > left + 1e-9:
            raise Problem(422, "over_quota", f"Of the cost that {parent.id} allows, {left:g} is left.")
        cost = left if cost is None else cost
    if wait and parent.quota.wait:
        wait = min(wait, max(parent.sent_at.timestamp() + parent.quota.wait - view.now, 0.001))
    return Quota(cost, wait)
