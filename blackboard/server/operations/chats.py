"""Slash commands from chat tools, and linking people to their accounts there."""

import html
from typing import Annotated
from urllib.parse import parse_qsl, quote

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from blackboard.access.names import Name
from blackboard.access.tokens import find_token
from blackboard.board import SYSTEM, Transaction, View
from blackboard.board.limits import as_key
from blackboard.connect import chats, signatures
from blackboard.connect.chats import CHATS, Chat, Kind
from blackboard.errors import Problem
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature, Who, invalid
from blackboard.server.chat import Conversation
from blackboard.server.node import Node

feature = Feature("Chat")


def _url(node: Node, chat: Chat) -> str:
    return f"{node.public_url}/chat/{quote(chat.name, safe='')}"


class NewChat(Body):
    kind: Kind = "slack"
    secret: Annotated[str, Meta(min_length=16, max_length=200)] | None = None
    """Slack's signing secret. For a plugin, one is made."""


class ChatAdded(Struct):
    url: str
    secret: str | None
    """If one was made. This is the only time that it is shown."""


@feature.operation("PUT /v1/chats/{name}", "chats.put", who=Who.ADMIN, secret=True)
async def put_chat(call: Call, name: Name, body: NewChat) -> ChatAdded:
    """Take slash commands from a chat tool, or replace its secret."""
    chat, made = Chat(name, body.kind), signatures.new_secret() if body.kind == "plugin" else None
    if bool(made) == bool(body.secret):
        raise Problem(422, "invalid_request", "Give Slack's signing secret, and no secret for a plugin.")

    async def work(tx: Transaction) -> ChatAdded:
        await tx.put(SYSTEM, CHATS + name, chat, type="chat.added")
        tx.set_row(chat.secret_row, made or body.secret)
        return ChatAdded(_url(call.node, chat), made)

    return await call.write(work)


class ChatView(Chat):
    url: str
    linked: list[str]
    """The people with an account here: for the admin all, and otherwise you if you have one."""


class Chats(Struct):
    chats: list[ChatView]


@feature.operation("GET /v1/chats", "chats.list", who=Who.PERSON)
async def list_chats(call: Call) -> Chats:
    """List the chat tools that may send commands."""
    shown = []
    for chat in await chats.all_chats(call.board):
        linked = {
            link.person
            for link in await chats.links_of(call.board, chat)
            if (call.caller.admin or link.person == call.caller.actor)
            and await find_token(call.board, link.token_id)
        }
        shown.append(ChatView(chat.name, chat.kind, _url(call.node, chat), sorted(linked)))
    return Chats(shown)


async def _find(view: View, name: str) -> Chat | None:
    return await view.load(SYSTEM, CHATS + as_key(name), Chat)


@feature.operation("DELETE /v1/chats/{name}", "chats.remove", who=Who.ADMIN)
async def remove_chat(call: Call, name: Name) -> None:
    """Take no more commands from a chat tool, and forget its accounts."""

    async def work(tx: Transaction) -> None:
        if (chat := await _find(tx, name)) is None:
            raise Problem(404, "no_such_chat", f"There is no chat tool {name}.")
        await chats.remove_chat(tx, chat)

    await call.write(work)


class LinkCode(Struct):
    code: str


@feature.operation("POST /v1/chat-links", "chats.link", who=Who.PERSON, secret=True)
async def link_code(call: Call) -> LinkCode:
    """Get a code that links one chat account to you, if it is typed there within 10 minutes."""

    async def work(tx: Transaction) -> LinkCode:
        return LinkCode(chats.issue_code(tx))

    return await call.write(work)


@feature.operation("DELETE /v1/chat-links", "chats.unlink", who=Who.PERSON)
async def unlink_all(call: Call) -> None:
    """Unlink all your chat accounts."""

    async def work(tx: Transaction) -> None:
        for chat in await chats.all_chats(tx):
            for link in await chats.links_of(tx, chat):
                if link.person == call.caller.actor:
                    await chats.unlink(tx, chat, link.account)

    await call.write(work)


class Said(Struct):
    account: Annotated[str, Meta(min_length=1, max_length=200)]
    text: str


def _from_slack(body: bytes) -> Said:
    form = dict(parse_qsl(body.decode(errors="replace")))
    # Slack escapes these three, and leaves whatever else looks like an entity as it was typed.
    text = form.get("text", "").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    if not form.get("user_id") and "ssl_check" not in form:
        raise Problem(422, "invalid_request", "A slash command names its user_id.")
    return Said(f"{form.get('team_id', '')}/{form.get('user_id', '')}", text)


def _from_relay(body: bytes) -> Said:
    try:
        return msgspec.json.decode(body, type=Said)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise invalid(error) from error


@feature.route("POST /chat/{name}")
async def slash_command(node: Node, request: web.BaseRequest, path: dict[str, str]) -> web.StreamResponse:
    """The answer is in the response, so the address that Slack offers for later answers is never called."""
    board = node.board
    body = await node.traffic.body(request, node.settings.max_request_bytes)
    if board.store.shared:
        await board.sync()
    chat = await _find(board, path["name"])
    secret = await board.load_row(chat.secret_row, str) if chat else None
    if chat is None or secret is None:
        raise signatures.bad_signature()
    slack = chat.kind == "slack"
    id = (signatures.verify_slack if slack else signatures.verify)(secret, request.headers, body, board.now)
    said = (_from_slack if slack else _from_relay)(body)
    text = await Conversation(node, chat, said.account, id).answer(said.text.replace("\0", ""))
    if slack:
        text = html.escape(text, quote=False)
        return web.json_response({"response_type": "ephemeral", "mrkdwn": False, "text": text})
    return web.json_response({"text": text})
