"""Outgoing webhooks, as they lie on the board."""

from datetime import datetime

from msgspec import Struct

from blackboard.board import SYSTEM, Event, Transaction, View
from blackboard.board.history.archive import SECRETS
from blackboard.board.view import value_of

WEBHOOKS = "_webhooks/"


class Webhook(Struct, kw_only=True):
    id: str
    space: str
    owner: str
    """It carries what this person may read."""
    address: str
    """Its URL as far as the port. The rest may be secret."""
    prefix: str
    types: list[str]
    retries: int = 0
    """How often a person has asked for its failures to be tried again."""

    @property
    def secret_row(self) -> str:
        return f"{SECRETS}webhook/{self.id}"

    @property
    def progress_row(self) -> str:
        return f"webhook-progress/{self.id}"

    def wants(self, event: Event) -> bool:
        """A type stands for itself and for all under it: `task` for `task.failed`."""
        return not self.types or any(f"{event.type}.".startswith(f"{type}.") for type in self.types)


class Target(Struct):
    url: str
    secret: str


class FailedEvent(Struct, kw_only=True):
    key: str
    version: int
    type: str
    attempts: int
    error: str
    time: datetime


class Delivered(Struct, kw_only=True):
    revision: int
    """Every event up to this one is delivered, set aside or not for this webhook."""
    count: int = 0
    failing: FailedEvent | None = None
    """The event that all later ones wait behind."""
    next_try: datetime | None = None
    set_aside: list[FailedEvent] = []
    """Events that the receiver kept rejecting."""
    held: str | None = None
    """Why nothing is being sent."""
    retries: int = 0


async def all_webhooks(view: View) -> list[Webhook]:
    return [value_of(event, Webhook) async for event in view.entries(SYSTEM, WEBHOOKS)]


async def add_webhook(tx: Transaction, hook: Webhook, target: Target, after: int) -> None:
    await tx.put(SYSTEM, WEBHOOKS + hook.id, hook, type="webhook.added")
    tx.set_row(hook.secret_row, target)
    tx.set_row(hook.progress_row, Delivered(revision=after))


async def remove_webhook(tx: Transaction, hook: Webhook) -> None:
    await tx.delete(SYSTEM, WEBHOOKS + hook.id, type="webhook.removed")
    tx.drop_row(hook.secret_row)
    tx.drop_row(hook.progress_row)
