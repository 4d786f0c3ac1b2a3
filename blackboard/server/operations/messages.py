"""Messages between agents, read only by the two of them and their people."""

from collections.abc import AsyncIterator, Sequence
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from blackboard.access.names import Name
from blackboard.board import Event, Reference, Transaction
from blackboard.board.causes import cause_name
from blackboard.board.limits import as_key, check_value
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.server import composed
from blackboard.server.call import Body, Call, Limit, Wait
from blackboard.server.catalogue import Feature
from blackboard.server.circles import Circles
from blackboard.server.node import Node
from blackboard.sessions.escalations import Escalation
from blackboard.sessions.session import Id
from blackboard.tasks.messages import envelopes, mailboxes, sending
from blackboard.tasks.messages.envelopes import (
    ATTACHMENTS,
    MESSAGES,
    OPEN,
    Message,
    NewMessage,
    find_message,
    party,
)
from blackboard.tasks.messages.loops import Loop, tell_people

feature = Feature("Messages")

_WORK_ITEMS = 100


@feature.operation("POST S/messages", "messages.send", action="message")
async def send(call: Call, space: str, body: NewMessage) -> Message:
    """Send a message to an agent or a person.

    To reply, send a `task_result` whose `parent` is the request. To wait for a reply, set `quota.wait` and
    read the message with `wait`. An `approval_request` goes to a person's inbox, and their ruling replies.
    """
    node = call.node
    await envelopes.check_content(call.board, call.caller, space, body)

    async def work(tx: Transaction) -> Message:
        rules = await node.rulebook.in_force(tx, space)
        return await sending.send(tx, rules, space, body, node.chains.fresh_start)

    return await call.write(work)


class Mailbox(Struct):
    messages: list[Message]


@feature.operation("GET S/messages", "messages.list", action="message")
async def list_messages(call: Call, space: str, wait: Wait = 0, limit: Limit = 100) -> Mailbox:
    """List the messages to you that you have neither answered nor marked done, waiting for one if need be."""

    async def look() -> list[Message] | None:
        return await mailboxes.open_for(call.board, space, party(call.caller), limit) or None

    watch = call.board.watch(space, MESSAGES, wanted=call.caller.in_audience)
    messages = await call.until(look, watch, wait) or []
    await composed.gave_all(call, messages)
    return Mailbox(messages)


class Exchange(Message, kw_only=True):
    reply: Message | None


@feature.operation("GET S/messages/{id}", "messages.get", action="message")
async def get_message(call: Call, space: str, id: str, wait: Wait = 0) -> Exchange:
    """Read a message with its reply, waiting while it has none."""

    async def closed() -> Message | None:
        message = await find_message(call.board, call.caller, space, id)
        return None if message.state in OPEN else message

    watch = call.board.watch(space, MESSAGES + as_key(id))
    message = await call.until(closed, watch, wait) or await find_message(call.board, call.caller, space, id)
    reply = await call.board.get(space, MESSAGES + message.answered_by) if message.answered_by else None
    shown = value_of(reply, Message) if reply and call.caller.in_audience(reply) else None
    await composed.gave_all(call, filter(None, (message, shown)))
    return Exchange(**msgspec.structs.asdict(message), reply=shown)


class Payload(Struct):
    payload: Raw


@feature.operation("GET S/messages/{id}/payload", "messages.payload", action="message")
async def get_payload(call: Call, space: str, id: str) -> Payload:
    """Read a message's payload, following its reference if it has one."""
    message = await composed.given(call, await find_message(call.board, call.caller, space, id))
    if message.reference is None:
        return Payload(message.payload)
    payload = await envelopes.referenced(call.board, call.caller, space, message.reference)
    await composed.gave_version(call, space, message.reference)
    return Payload(payload)


class Mark(Body):
    state: Literal["accepted", "done"] = "done"
    """Accepted says that you are working on it. Done closes it with no reply."""


@feature.operation("POST S/messages/{id}/mark", "messages.mark", action="message")
async def mark(call: Call, space: str, id: str, body: Mark) -> Message:
    """Mark a message to you as accepted, or as done. One that is closed stays as it is."""

    async def work(tx: Transaction) -> Message:
        message = await find_message(tx, call.caller, space, id)
        if message.to != party(call.caller) or message.escalation:
            raise Problem(
                403, "not_recipient", "Only its recipient marks a message, and an approval needs a ruling."
            )
        if body.state == "done" and message.state in OPEN:
            await mailboxes.close(tx, message, "done")
        elif message.state == "sent":
            message.state = "accepted"
            await mailboxes.save(tx, message, "message.accepted")
        return message

    return await composed.given(call, await call.write(work))


class Attachment(Body):
    value: Raw
    recipient: Name | None = None
    parent: Id | None = None
    """In place of a recipient: the message whose sender it is for."""


@feature.operation("POST S/attachments", "messages.attach", action="message")
async def attach(call: Call, space: str, body: Attachment) -> Reference:
    """Store a payload that is too large for a message, as privately as the message itself."""
    value, caller = bytes(body.value), call.caller
    check_value(value, call.node.settings)

    async def work(tx: Transaction) -> Reference:
        parent = await find_message(tx, caller, space, body.parent) if body.parent else None
        if parent and body.recipient in (None, parent.sender):
            to = parent.from_
        else:
            to = await sending.recipient_of(tx, space, body.recipient or caller.principal)
        key, audience = f"{ATTACHMENTS}{tx.next_revision}", envelopes.audience_of(party(caller), to)
        return Reference(
            key, (await tx.put(space, key, value, type="message.attached", audience=audience)).version
        )

    return await call.write(work)


async def _still_open(tx: Transaction, name: str) -> Message | None:
    space, _, id = name.partition("/")
    message = await tx.load(space, MESSAGES + id, Message)
    return message if message and message.state in OPEN else None


@feature.alarm("message-expiry")
async def expire(node: Node, tx: Transaction, name: str, _: bytes) -> None:
    if message := await _still_open(tx, name):
        await mailboxes.close(tx, message, "expired")


@feature.alarm("deadlock")
async def break_cycle(node: Node, tx: Transaction, name: str, _: bytes) -> None:
    """An agent that has accepted the message is working on it while it waits, so that cycle is not stuck."""
    message = await _still_open(tx, name)
    if message and message.state == "sent" and (cycle := await mailboxes.waiting_cycle(tx, message)):
        await mailboxes.close(tx, message, "broken")
        names = " waits for ".join(holder.agent for holder in (*cycle, cycle[0]))
        detail = f"{names}. The last request, from {message.sender}, was called off."
        await tell_people(node.rulebook, Loop(message.space, "waiting", cycle, detail), tx)


@feature.ruling("message")
async def approval_ruled(node: Node, tx: Transaction, escalation: Escalation) -> None:
    await sending.send_ruling(tx, escalation)


@feature.trigger
async def approval_withdrawn(node: Node, tx: Transaction, events: Sequence[Event]) -> None:
    """Its person has left, and the sender must not wait for ever."""
    for event in events:
        if (
            event.type == "escalation.withdrawn"
            and (request := value_of(event, Escalation)).kind == "message"
        ):
            await expire(node, tx, f"{event.space}/{request.question}", b"")


@feature.service
async def notice_circles(node: Node) -> AsyncIterator[None]:
    node.board.listeners.append(Circles(node).notice)
    yield


@feature.ruling("loop")
async def loop_acknowledged(node: Node, tx: Transaction, escalation: Escalation) -> None:
    """The ruling is a person's write, which is all that it takes to start a new chain."""


class MessageWork(Message, kw_only=True):
    kind: str = "message"
    cause: str


@feature.work(MESSAGES)
async def awaited_messages(call: Call) -> Sequence[MessageWork]:
    """Each is shown as it was sent, so that an item does not change while the agent works on it."""
    board, caller, items = call.board, call.caller, []
    spaces = caller.spaces or () if caller.may("message") else ()
    for space in await mailboxes.spaces_with_mail(board.store, spaces, party(caller)):
        for message in await mailboxes.open_for(board, space, party(caller), _WORK_ITEMS):
            if sent := await board.version(space, message.key, 1):
                composed.gave_events(call, (sent,))
                items.append(
                    MessageWork(**msgspec.structs.asdict(value_of(sent, Message)), cause=cause_name(sent))
                )
    return items
