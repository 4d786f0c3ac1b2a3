"""Telling people, in their own chat or mail, of what waits for them and what has finished."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from blackboard.access import tokens
from blackboard.access.names import Name
from blackboard.access.people import is_person
from blackboard.board import Event, Transaction, View
from blackboard.board.limits import spend
from blackboard.board.shapes import moment
from blackboard.connect import notices, receivers, webhooks, wording
from blackboard.connect.notices import NOTEWORTHY, Channel, ChannelHealth
from blackboard.connect.telling import Teller
from blackboard.errors import Problem
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node
from blackboard.server.operations.webhooks import Url, check_room

feature = Feature("Notices")

_DEPARTURES = ("user.removed", "token.revoked")
_HEEDED = NOTEWORTHY | set(_DEPARTURES)


@feature.service
async def tell_people(node: Node) -> AsyncIterator[None]:
    teller = node.provide(Teller(node.board, node.rulebook, node.public_url))
    if node.options.alarms:
        node.spawn(teller.run())
    yield


@feature.trigger
async def heed(node: Node, tx: Transaction, events: Sequence[Event]) -> None:
    for event in events:
        if event.type in _HEEDED:
            await (_clear_up if event.type in _DEPARTURES else notices.queue_notice)(tx, event)


async def _clear_up(tx: Transaction, event: Event) -> None:
    """What a removed person had set up goes with them, and a receiver goes with its token."""
    name = event.key.partition("/")[2]
    if event.key.startswith(tokens.TOKENS):
        if receiver := await receivers.find_receiver(tx, name):
            await receivers.remove_receiver(tx, receiver)
        return
    for channel in await notices.channels_of(tx, name):
        await notices.remove_channel(tx, channel)
    for hook in await webhooks.all_webhooks(tx):
        if hook.owner == name:
            await webhooks.remove_webhook(tx, hook)


class NewChannel(Body):
    url: Url
    """An Apprise URL. It is never shown again."""
    person: Name | None = None
    """Whose it is. Only the admin may name another."""


@feature.operation("POST /v1/channels", "channels.add", who=Who.PERSON)
async def add_channel(call: Call, body: NewChannel) -> Channel:
    """Send a person's notices to their chat or mail. Others than the admin need an allowed address."""
    caller, person = call.caller, body.person or call.caller.actor
    if person != caller.actor and not caller.admin:
        raise Problem(403, "admin_only", "Only the admin may add a channel for someone else.")
    service = await call.node.part(Teller).open(body.url, caller.actor)

    async def work(tx: Transaction) -> Channel:
        if not await is_person(tx, person):
            raise Problem(422, "unknown_user", f"There is no person {person}.")
        check_room(tx, len(await notices.channels_of(tx, person)), "channels")
        channel = Channel(
            id=f"c{tx.next_revision}", person=person, service=str(service.service_name), set_by=caller.actor
        )
        await notices.add_channel(tx, channel, body.url)
        return channel

    return await call.write(work)


class ChannelView(Channel, kw_only=True):
    last_sent: datetime | None
    failures: int
    error: str | None


class Channels(Struct):
    channels: list[ChannelView]


async def _visible(call: Call, view: View) -> list[Channel]:
    caller = call.caller
    return await (notices.all_channels(view) if caller.admin else notices.channels_of(view, caller.actor))


async def _own(call: Call, view: View, id: str) -> Channel:
    for channel in await _visible(call, view):
        if channel.id == id:
            return channel
    raise Problem(404, "no_such_channel", "You have no such channel. List yours to get its id.")


@feature.operation("GET /v1/channels", "channels.list", who=Who.PERSON)
async def list_channels(call: Call) -> Channels:
    """List where your notices go and whether they arrive, or as the admin everyone's."""
    shown = []
    for channel in await _visible(call, call.board):
        health = await call.board.load_row(channel.health_row, ChannelHealth) or ChannelHealth()
        shown.append(ChannelView(**asdict(channel), **asdict(health)))
    return Channels(shown)


@feature.operation("POST /v1/channels/{id}/test", "channels.test", who=Who.PERSON)
async def try_channel(call: Call, id: str) -> None:
    """Send a trial notice now. 424 if the service does not take it."""
    channel = await _own(call, call.board, id)
    if call.once:
        await call.once.check(call.board)
    await call.board.write(
        call.origin,
        lambda tx: spend(
            tx, f"rate/trials/{call.caller.actor}", burst=10, per_minute=10, what="trial notices"
        ),
    )
    body = f"Notices for {wording.inert(channel.person)} will come here.\n"
    link = wording.inbox_link(call.node.public_url)
    if error := await call.node.part(Teller).send(channel, "Blackboard: a trial", [body + link]):
        raise Problem(424, "notice_failed", error)

    async def note_success(tx: Transaction) -> None:
        if await tx.row(channel.health_row):
            tx.set_row(channel.health_row, ChannelHealth(last_sent=moment(tx.now)))

    # Only now, so that a repeat of a trial that failed is not told that it worked.
    await call.write(note_success)


@feature.operation("DELETE /v1/channels/{id}", "channels.remove", who=Who.PERSON)
async def remove_channel(call: Call, id: str) -> None:
    """Stop sending notices to a channel, and forget its URL."""

    async def work(tx: Transaction) -> None:
        await notices.remove_channel(tx, await _own(call, tx, id))

    await call.write(work)
