"""Chat tools that may send commands, and which of their accounts stand for which people."""

import secrets
from hashlib import sha256
from typing import Literal

import msgspec
from msgspec import Struct

from blackboard.access.gate import caller_for
from blackboard.access.tokens import find_token
from blackboard.board import SYSTEM, Caller, Transaction, View
from blackboard.board.history.archive import SECRETS
from blackboard.board.view import value_of
from blackboard.errors import Problem

CHATS = "_chats/"
LINKS = "_chat-links/"
CODE_SECONDS = 600

Kind = Literal["slack", "plugin"]


class Chat(Struct):
    name: str
    kind: Kind

    @property
    def secret_row(self) -> str:
        return f"{SECRETS}chat/{self.name}"

    def link_key(self, account: str) -> str:
        return f"{LINKS}{self.name}/{_digest(account)}"


class Link(Struct):
    person: str
    account: str
    token_id: str
    """The token that asked for it. When that is replaced, as after a theft, the link ends too."""


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]


def _code_row(code: str) -> str:
    return f"{SECRETS}chat-code/{_digest(code)}"


async def all_chats(view: View) -> list[Chat]:
    return [value_of(event, Chat) async for event in view.entries(SYSTEM, CHATS)]


async def links_of(view: View, chat: Chat) -> list[Link]:
    return [value_of(event, Link) async for event in view.entries(SYSTEM, f"{LINKS}{chat.name}/")]


def issue_code(tx: Transaction) -> str:
    code = secrets.token_hex(10)
    token_id = msgspec.json.encode(tx.origin.caller.token_id)
    tx.set_row(_code_row(code), token_id, expires=tx.now + CODE_SECONDS)
    return code


async def holder_of_code(view: View, code: str) -> Caller:
    token_id = await view.load_row(_code_row(code), str)
    if token_id is None:
        raise Problem(
            403, "bad_code", "That code is wrong, used or too old. Run `blackboard chat link` again."
        )
    return await caller_for(view, await find_token(view, token_id))


async def link(tx: Transaction, chat: Chat, account: str, code: str) -> None:
    holder = await holder_of_code(tx, code)
    tx.drop_row(_code_row(code))
    linked = Link(holder.actor, account, holder.token_id)
    await tx.put(SYSTEM, chat.link_key(account), linked, type="chat.linked")


async def unlink(tx: Transaction, chat: Chat, account: str) -> None:
    await tx.delete(SYSTEM, chat.link_key(account), type="chat.unlinked")


async def remove_chat(tx: Transaction, chat: Chat) -> None:
    for linked in await links_of(tx, chat):
        await unlink(tx, chat, linked.account)
    await tx.delete(SYSTEM, CHATS + chat.name, type="chat.removed")
    tx.drop_row(chat.secret_row)


async def linked_caller(view: View, chat: Chat, account: str) -> Caller:
    linked = await view.load(SYSTEM, chat.link_key(account), Link)
    token = await find_token(view, linked.token_id) if linked else None
    if token is None:
        raise Problem(
            403,
            "not_linked",
            "Your account is not linked. Run `blackboard chat link` in a terminal for a code.",
        )
    return await caller_for(view, token)
