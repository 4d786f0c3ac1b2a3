"""Incoming webhooks, as they lie on the board.

Each acts as an agent of the person who made it, so what comes in never passes for that person's own word.
"""

from typing import Literal

from msgspec import Struct

from blackboard.access import tokens
from blackboard.board import SYSTEM, Transaction, View
from blackboard.board.history.archive import SECRETS
from blackboard.board.view import value_of

RECEIVERS = "_receivers/"


class Receiver(Struct, kw_only=True):
    id: str
    """The id of its agent's token, which nobody holds. Revoking that ends the receiver."""
    agent: str
    owner: str
    space: str
    makes: Literal["entry", "task"]
    prefix: str
    goal: str | None
    capability: str | None

    @property
    def secret_row(self) -> str:
        return f"{SECRETS}receiver/{self.id}"


async def find_receiver(view: View, id: str) -> Receiver | None:
    return await view.load(SYSTEM, RECEIVERS + id, Receiver) if id.isalnum() and len(id) < 64 else None


async def all_receivers(view: View) -> list[Receiver]:
    return [value_of(event, Receiver) async for event in view.entries(SYSTEM, RECEIVERS)]


async def add_receiver(tx: Transaction, receiver: Receiver, secret: str) -> None:
    await tx.put(SYSTEM, RECEIVERS + receiver.id, receiver, type="receiver.added")
    tx.set_row(receiver.secret_row, secret)


async def remove_receiver(tx: Transaction, receiver: Receiver) -> None:
    await tx.delete(SYSTEM, RECEIVERS + receiver.id, type="receiver.removed")
    tx.drop_row(receiver.secret_row)
    if token := await tokens.find_token(tx, receiver.id):
        await tokens.revoke(tx, token)
