"""Keeping messages: each recipient's open ones, who waits for whom, and closing them."""

from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec.structs import replace

from blackboard.access.installed import summon
from blackboard.board import Transaction, View
from blackboard.board.view import value_of
from blackboard.sessions.escalations import withdraw
from blackboard.store import KeyRange, Queries
from blackboard.tasks.messages.envelopes import OPEN, Message
from blackboard.tasks.records import Holder


def _mailbox(space: str, recipient: Holder) -> str:
    return f"mail/{space}/{recipient.agent}/{recipient.person}/"


def _mail_row(message: Message) -> str:
    return f"{_mailbox(message.space, message.to)}{message.position:012x}"


def _waits_rows(space: str, waiting: Holder) -> str:
    return f"waits/{space}/{waiting.agent}/{waiting.person}/"


def _expiry_row(message: Message) -> str:
    return f"message-expiry/{message.space}/{message.id}"


async def save(tx: Transaction, message: Message, type: str) -> None:
    """The event carries the message's trace, hops and chain, which whoever acts on it takes over."""
    with tx.acting_as(replace(tx.origin, trace_id=message.trace_id, hops=message.hops, chain=message.chain)):
        await tx.put(message.space, message.key, message, type=type, audience=message.audience)


async def post(tx: Transaction, message: Message) -> None:
    message.position = tx.next_revision
    await save(tx, message, "message.sent")
    if message.state not in OPEN:
        return
    if message.escalation is None:
        tx.set_row(_mail_row(message), message.key.encode())
        await summon(tx, message.recipient, message.recipient_person, message.space)
    if message.ttl:
        tx.set_row(_expiry_row(message), due=tx.now + message.ttl)
    if message.quota.wait:
        tx.set_row(_waits_rows(message.space, message.from_) + message.id, message.to)


async def close(
    tx: Transaction, message: Message, state: Literal["answered", "done", "expired", "broken"]
) -> None:
    message.state = state
    await save(tx, message, f"message.{state}")
    for row in (
        _mail_row(message),
        _expiry_row(message),
        _waits_rows(message.space, message.from_) + message.id,
    ):
        tx.drop_row(row)
    if message.escalation:
        await withdraw(tx, message.escalation)


async def spaces_with_mail(store: Queries, spaces: Iterable[str], recipient: Holder) -> list[str]:
    rows = await store.first_rows([KeyRange.under(_mailbox(space, recipient)) for space in spaces])
    return sorted(row.key.split("/")[1] for row in rows)


async def open_for(view: View, space: str, recipient: Holder, limit: int) -> list[Message]:
    """What a recipient has been sent and has not dealt with, the oldest first, up to a page."""
    rows = await view.scan_rows(KeyRange.under(_mailbox(space, recipient)), limit)
    keys = [row.value.decode() for row in rows]
    await view.prefetch([(space, key) for key in keys])
    found, room = [], view.settings.page_bytes
    for key in keys:
        event = await view.get(space, key) if room > 0 else None
        if event and (message := value_of(event, Message)).state in OPEN:
            found.append(message)
            room -= len(event.value or b"")
    return found


async def waiting_cycle(view: View, message: Message) -> list[Holder] | None:
    """The agents, from the message's sender round, if each waits for a reply from the next."""
    reached_from: dict[Holder, Holder] = {message.to: message.from_}
    unvisited = [message.to]
    while unvisited and message.from_ not in reached_from:
        waiting = unvisited.pop()
        async for row in view.rows(_waits_rows(message.space, waiting)):
            awaited = msgspec.json.decode(row.value, type=Holder)
            if awaited not in reached_from:
                reached_from[awaited] = waiting
                unvisited.append(awaited)
    if message.from_ not in reached_from:
        return None
    cycle = [reached_from[message.from_]]
    while cycle[-1] != message.from_:
        cycle.append(reached_from[cycle[-1]])
    return cycle[::-1]
