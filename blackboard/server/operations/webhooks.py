"""Outgoing webhooks, and the addresses that the server may call."""

from collections import Counter
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated, Literal

import aiohttp
from msgspec import Meta, Struct

from blackboard.access.names import ADMIN
from blackboard.board import SYSTEM, Caller, Transaction, View
from blackboard.board.cursors import revision_of
from blackboard.board.limits import as_key, check_key_text
from blackboard.connect import addresses, signatures, webhooks
from blackboard.connect.courier import Courier, Errand
from blackboard.connect.delivery import Delivery
from blackboard.connect.webhooks import WEBHOOKS, Delivered, FailedEvent, Target, Webhook
from blackboard.errors import Problem
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node

feature = Feature("Webhooks")

Url = Annotated[str, Meta(max_length=4000, pattern=r"^[^\x00-\x20\x7f]+$(?!\n)")]


class WebhookSender:
    def __init__(self, node: Node) -> None:
        self.sent: Counter[str] = Counter()
        self._node = node
        self._courier = Courier(node.board, "webhooks", WEBHOOKS)

    async def run(self) -> None:
        board = self._node.board
        # No limit on connections, or receivers that hang would hold them all.
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(board.settings.webhook_timeout),
            headers={"User-Agent": "Blackboard"},
        ) as session:

            async def plan() -> dict[str, Errand]:
                return {
                    f"{hook.id} {hook.retries}": Delivery(board, self._courier, session, hook, self.sent).run
                    for hook in await webhooks.all_webhooks(board)
                }

            await self._courier.run(plan)


@feature.service
async def send_webhooks(node: Node) -> AsyncIterator[None]:
    sender = node.provide(WebhookSender(node))
    if node.options.alarms:
        node.spawn(sender.run())
    yield


def check_room(tx: Transaction, held: int, what: str) -> None:
    if held >= tx.settings.max_hooks:
        raise Problem(409, "too_many_hooks", f"A person may have {held} {what} at most (max_hooks).")


class Addresses(Struct):
    addresses: list[str]


@feature.operation("GET /v1/addresses", "addresses.list", who=Who.PERSON)
async def list_addresses(call: Call) -> Addresses:
    """List where people may point their own webhooks and notices."""
    return Addresses(await addresses.allowances(call.board))


class Allowance(Body):
    address: Url


async def _set_allowed(call: Call, address: str, allowed: bool) -> Addresses:
    address = addresses.as_allowance(address)

    async def work(tx: Transaction) -> Addresses:
        before = set(await addresses.allowances(tx))
        if not allowed and address not in before:
            raise Problem(404, "no_such_address", f"{address} is not among the allowed addresses.")
        after = sorted(before | {address} if allowed else before - {address})
        type = "address.allowed" if allowed else "address.disallowed"
        await tx.put(SYSTEM, addresses.ALLOWED, after, type=type)
        return Addresses(after)

    return await call.write(work)


@feature.operation("POST /v1/addresses", "addresses.allow", who=Who.ADMIN)
async def allow(call: Call, body: Allowance) -> Addresses:
    """Let people point webhooks or notices at a host, a path under one, or a chat service."""
    return await _set_allowed(call, body.address, True)


@feature.operation("DELETE /v1/addresses", "addresses.disallow", who=Who.ADMIN)
async def disallow(call: Call, address: Url) -> Addresses:
    """Take an address off the list. What people have pointed at it stops, and keeps its place."""
    return await _set_allowed(call, address, False)


class NewWebhook(Body):
    url: Url
    prefix: str = ""
    types: Annotated[list[Annotated[str, Meta(max_length=100)]], Meta(max_length=100)] = []
    """Such as `task.completed`, or `task` for all of those. None means every type."""
    cursor: str | None = None
    """Where to start: now unless given, and 0 for the beginning."""
    secret: Annotated[str, Meta(max_length=200)] | None = None
    """A new one is made unless given."""


class Signed(Struct):
    """The only time that the secret is shown."""

    id: str
    secret: str


@feature.operation("POST S/webhooks", "webhooks.add", who=Who.PERSON, action="read", secret=True)
async def add_webhook(call: Call, space: str, body: NewWebhook) -> Signed:
    """Have the events that you may read posted to an address, signed and in order."""
    owner, destination = call.caller.actor, addresses.web_destination(body.url)
    check_key_text(body.prefix, call.node.settings)
    target = Target(body.url, signatures.checked_secret(body.secret or signatures.new_secret()))
    after = await revision_of(call.board, body.cursor)

    async def work(tx: Transaction) -> Signed:
        await addresses.check_allowed(tx, owner, destination)
        if owner != ADMIN:
            check_room(tx, sum(hook.owner == owner for hook in await webhooks.all_webhooks(tx)), "webhooks")
        hook = Webhook(
            id=f"w{tx.next_revision}",
            space=space,
            owner=owner,
            address=str(destination),
            prefix=body.prefix,
            types=body.types,
        )
        await webhooks.add_webhook(tx, hook, target, after)
        return Signed(hook.id, target.secret)

    return await call.write(work)


class WebhookView(Struct, kw_only=True):
    id: str
    space: str
    owner: str
    address: str
    prefix: str
    types: list[str]
    state: Literal["working", "failing", "held"]
    reason: str | None
    delivered: int
    next_try: datetime | None
    failing: FailedEvent | None
    set_aside: list[FailedEvent]


async def view_of(view: View, caller: Caller, hook: Webhook) -> WebhookView:
    progress = await view.load_row(hook.progress_row, Delivered) or Delivered(revision=0)
    failing = progress.failing
    for failure in filter(None, (failing, *progress.set_aside)):
        # The admin lists everyone's, and a key may be meant for a narrow audience.
        event = await view.version(hook.space, failure.key, failure.version)
        if event is None or not caller.may_read(event):
            failure.key = ""
    return WebhookView(
        id=hook.id,
        space=hook.space,
        owner=hook.owner,
        address=hook.address,
        prefix=hook.prefix,
        types=hook.types,
        state="held" if progress.held else "failing" if failing else "working",
        reason=progress.held or (failing.error if failing else None),
        delivered=progress.count,
        next_try=progress.next_try,
        failing=failing,
        set_aside=progress.set_aside,
    )


class Webhooks(Struct):
    webhooks: list[WebhookView]


@feature.operation("GET /v1/webhooks", "webhooks.list", who=Who.PERSON)
async def list_webhooks(call: Call) -> Webhooks:
    """List your webhooks with their failures, or as the admin everyone's."""
    caller, hooks = call.caller, await webhooks.all_webhooks(call.board)
    return Webhooks(
        [
            await view_of(call.board, caller, hook)
            for hook in hooks
            if caller.admin or hook.owner == caller.actor
        ]
    )


async def _own(tx: Transaction, id: str) -> Webhook:
    caller, hook = tx.origin.caller, await tx.load(SYSTEM, WEBHOOKS + as_key(id), Webhook)
    if hook is None or not (caller.admin or hook.owner == caller.actor):
        raise Problem(404, "no_such_webhook", "You have no such webhook. List yours to get its id.")
    return hook


@feature.operation("POST /v1/webhooks/{id}/retry", "webhooks.retry", who=Who.PERSON)
async def retry_webhook(call: Call, id: str) -> None:
    """Try again now, starting with the events that were set aside."""

    async def work(tx: Transaction) -> None:
        hook = await _own(tx, id)
        hook.retries += 1
        await tx.put(SYSTEM, WEBHOOKS + id, hook, type="webhook.retried")

    await call.write(work)


@feature.operation("DELETE /v1/webhooks/{id}", "webhooks.remove", who=Who.PERSON)
async def remove_webhook(call: Call, id: str) -> None:
    """Remove a webhook, with whatever it has not delivered."""

    async def work(tx: Transaction) -> None:
        await webhooks.remove_webhook(tx, await _own(tx, id))

    await call.write(work)
