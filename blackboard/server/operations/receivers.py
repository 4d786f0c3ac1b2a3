"""Incoming webhooks: a signed request becomes an entry or a task, once."""

from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web
from msgspec import Meta, Raw, Struct
from msgspec.structs import asdict

from blackboard.access import tokens
from blackboard.access.gate import caller_for
from blackboard.access.names import Name
from blackboard.board import Transaction
from blackboard.connect import receivers, signatures
from blackboard.connect.receivers import Receiver
from blackboard.errors import Problem
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature, Who
from blackboard.server.http import trace_of
from blackboard.server.node import Node
from blackboard.server.operations.access_tokens import Binding, bind
from blackboard.server.operations.webhooks import Signed, check_room
from blackboard.server.repeats import Once

feature = Feature("Webhooks")

_REMEMBERED_SECONDS = 30 * 86_400
"""Far longer than senders go on retrying."""


class NewReceiver(Body):
    agent: Name
    """The name under which it acts for you."""
    makes: Literal["entry", "task"] = "entry"
    prefix: Annotated[str, Meta(max_length=500, pattern=r"^[^_\x00][^\x00]*$")] | None = None
    """An entry's key is this and the message's id. `hooks/AGENT/` unless given."""
    goal: Annotated[str, Meta(min_length=1, max_length=2000)] | None = None
    capability: Name | None = None
    """With `goal`: each task is one step, whose input is the message. Without, the message is the task."""
    secret: Annotated[str, Meta(max_length=200)] | None = None
    """The sender's, if it has its own."""

    def __post_init__(self) -> None:
        if (self.goal is None) != (self.capability is None) or (self.goal and self.makes != "task"):
            raise ValueError("`goal` and `capability` go together, in a receiver that makes a task")


class Listening(Signed):
    url: str


def _url(node: Node, id: str) -> str:
    return f"{node.public_url}/hooks/{id}"


@feature.operation("POST S/receivers", "receivers.add", who=Who.PERSON, secret=True)
async def add_receiver(call: Call, space: str, body: NewReceiver) -> Listening:
    """Make an address at which requests signed by the Standard Webhooks scheme become entries or tasks."""
    secret = signatures.checked_secret(body.secret or signatures.new_secret())
    owner, prefix = call.caller.actor, body.prefix or f"hooks/{body.agent}/"
    binding = Binding(agent=body.agent, spaces=[space], actions=["write"], prefixes=[prefix])
    if body.makes == "task":
        binding.actions, binding.prefixes = ["ask"], None

    async def work(tx: Transaction) -> Listening:
        check_room(tx, sum(each.owner == owner for each in await receivers.all_receivers(tx)), "receivers")
        grant, _ = await bind(call, tx, binding)
        id = (await tokens.issue(tx, grant)).id
        receiver = Receiver(
            id=id,
            agent=body.agent,
            owner=owner,
            space=space,
            makes=body.makes,
            prefix=prefix,
            goal=body.goal,
            capability=body.capability,
        )
        await receivers.add_receiver(tx, receiver, secret)
        return Listening(id, secret, _url(call.node, id))

    return await call.write(work)


class ReceiverView(Receiver, kw_only=True):
    url: str


class Receivers(Struct):
    receivers: list[ReceiverView]


@feature.operation("GET /v1/receivers", "receivers.list", who=Who.PERSON)
async def list_receivers(call: Call) -> Receivers:
    """List your incoming webhooks, or as the admin everyone's."""
    return Receivers(
        [
            ReceiverView(**asdict(each), url=_url(call.node, each.id))
            for each in await receivers.all_receivers(call.board)
            if call.caller.admin or each.owner == call.caller.actor
        ]
    )


@feature.operation("DELETE /v1/receivers/{id}", "receivers.remove", who=Who.PERSON)
async def remove_receiver(call: Call, id: str) -> None:
    """Remove an incoming webhook. What it made stays."""

    async def work(tx: Transaction) -> None:
        receiver = await receivers.find_receiver(tx, id)
        if receiver is None or not (call.caller.admin or receiver.owner == call.caller.actor):
            raise Problem(404, "no_such_receiver", "You have no such receiver. List yours to get its id.")
        await receivers.remove_receiver(tx, receiver)

    await call.write(work)


def _as_call(receiver: Receiver, id: str, message: Raw) -> tuple[str, dict[str, str], Any]:
    if receiver.makes == "entry":
        return "entries.put", {"space": receiver.space, "key": receiver.prefix + id}, message
    step = {"id": receiver.capability, "capability": receiver.capability, "input": message}
    task = {"goal": receiver.goal, "steps": [step]} if receiver.goal else message
    return "tasks.submit", {"space": receiver.space}, task


@feature.route("POST /hooks/{id}")
async def receive(node: Node, request: web.BaseRequest, path: dict[str, str]) -> web.StreamResponse:
    board = node.board
    body = await node.traffic.body(request, node.settings.max_request_bytes)
    if board.store.shared:
        await board.sync()
    receiver = await receivers.find_receiver(board, path["id"])
    secret = await board.load_row(receiver.secret_row, str) if receiver else None
    if receiver is None or secret is None:
        raise signatures.bad_signature()
    id = signatures.verify(secret, request.headers, body, board.now)
    caller = await caller_for(board, await tokens.find_token(board, receiver.id))
    # Checked to be one JSON value before it is set inside a task, where more could pass for other fields.
    message = node.catalogue.operations["entries.put"].parse_body(body)
    name, parameters, content = _as_call(receiver, id, message)
    once = Once(caller, f"{receiver.id}/{id}", b"", False, _REMEMBERED_SECONDS)
    answer = await node.perform(name, caller, parameters, content, trace_id=trace_of(request), once=once)
    return web.Response(body=msgspec.json.encode(answer), content_type="application/json")
