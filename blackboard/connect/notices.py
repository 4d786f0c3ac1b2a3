"""People's channels, and the notices that wait to be sent to them.

A waiting notice is a row that names an entry. It is committed with the event that it tells of, and worded
only when it is sent, from what its reader may see then.
"""

from datetime import datetime

from msgspec import Struct

from blackboard.board import SYSTEM, Event, Transaction, View
from blackboard.board.history.archive import SECRETS
from blackboard.board.view import value_of
from blackboard.sessions.escalations import Escalation
from blackboard.tasks.records import Task

CHANNELS = "_channels/"

_TASK_ENDS = ("task.completed", "task.failed", "task.cancelled")
NOTEWORTHY = frozenset({"escalation.opened", "escalation.passed_on", "escalation.deputy_called", *_TASK_ENDS})

_KEPT_SECONDS = 7 * 86_400


class Channel(Struct, kw_only=True):
    id: str
    person: str
    service: str
    set_by: str

    @property
    def secret_row(self) -> str:
        return f"{SECRETS}channel/{self.id}"

    @property
    def health_row(self) -> str:
        return f"channel-health/{self.id}"

    @property
    def waiting_rows(self) -> str:
        return f"notice/{self.id}/"


class ChannelHealth(Struct, kw_only=True):
    last_sent: datetime | None = None
    failures: int = 0
    """In a row."""
    error: str | None = None


async def channels_of(view: View, person: str) -> list[Channel]:
    return await view.load(SYSTEM, CHANNELS + person, list[Channel]) or []


async def all_channels(view: View) -> list[Channel]:
    return [each async for event in view.entries(SYSTEM, CHANNELS) for each in value_of(event, list[Channel])]


async def add_channel(tx: Transaction, channel: Channel, url: str) -> None:
    channels = [*await channels_of(tx, channel.person), channel]
    await tx.put(SYSTEM, CHANNELS + channel.person, channels, type="channel.added")
    tx.set_row(channel.secret_row, url)
    tx.set_row(channel.health_row, ChannelHealth())


async def remove_channel(tx: Transaction, channel: Channel) -> None:
    others = [each for each in await channels_of(tx, channel.person) if each != channel]
    await tx.put(SYSTEM, CHANNELS + channel.person, others, type="channel.removed")
    tx.drop_row(channel.secret_row)
    tx.drop_row(channel.health_row)


def reader_of(event: Event) -> str | None:
    """Who should hear of a noteworthy event."""
    if event.type in _TASK_ENDS:
        task = value_of(event, Task)
        # A task that is part of another is no news, and neither is what a person has just cancelled.
        own_doing = event.type == "task.cancelled" and event.actor == task.owner
        return None if task.depth or own_doing else task.owner
    escalation = value_of(event, Escalation)
    return escalation.deputy if event.type == "escalation.deputy_called" else escalation.person


async def queue_notice(tx: Transaction, event: Event) -> None:
    reader = reader_of(event)
    for channel in await channels_of(tx, reader) if reader else ():
        row = f"{channel.waiting_rows}{event.revision:020}"
        tx.set_row(row, (event.space, event.key), expires=tx.now + _KEPT_SECONDS)
