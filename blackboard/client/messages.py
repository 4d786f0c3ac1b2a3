"""The client's calls for messages."""

from typing import Any

from msgspec import Struct

from blackboard.client.polling import polls
from blackboard.client.requests import Requests
from blackboard.client.shapes import Evidence
from blackboard.errors import Problem

_REQUESTS = ("task_delegate", "tool_call", "approval_request")
_NO_REPLY = {
    "expired": (408, "no_reply", "did not reply in time"),
    "broken": (409, "loop_detected", "is itself waiting for you, so the request was called off"),
    "done": (409, "no_reply", "closed the request without a reply"),
}


class Quota(Struct):
    cost: float | None = None
    wait: float | None = None


class Message(Struct, kw_only=True):
    id: str
    type: str
    sender: str
    sender_person: str
    recipient: str
    intent: str
    payload: Any
    reference: Evidence | None
    notes: str
    facts: list[dict[str, Any]]
    error: str | None
    cost: float | None
    task: str | None
    correlation: str
    parent: str | None
    trace_id: str
    chain: list[str]
    hops: int
    quota: Quota
    state: str
    reply: "Message | None" = None

    @property
    def wants_reply(self) -> bool:
        return self.type in _REQUESTS


class _Mailbox(Struct):
    messages: list[Message]


class Messages(Requests):
    async def send(
        self, /, recipient: str | None, type: str, payload: object = None, **more: object
    ) -> Message:
        """``more`` holds any other field of the envelope. A large payload is sent by reference."""
        body = {"recipient": recipient, "type": type, "payload": payload, **more}
        try:
            return await self.request("POST", self.path("messages"), body, shape=Message)
        except Problem as problem:
            if problem.code != "message_too_large" or payload is None:
                raise
        attachment = {"value": payload, "recipient": recipient, "parent": more.get("parent")}
        reference = await self.request("POST", self.path("attachments"), attachment)
        body |= {"payload": None, "reference": reference}
        return await self.request("POST", self.path("messages"), body, shape=Message)

    async def call(
        self,
        /,
        recipient: str | None,
        payload: object = None,
        *,
        type: str = "task_delegate",
        wait: float = 30,
        cost: float | None = None,
        **more: object,
    ) -> Message:
        """Send a request and return its reply. An error, or no reply in ``wait`` seconds, is a Problem."""
        sent = await self.send(recipient, type, payload, quota={"wait": wait, "cost": cost}, **more)
        request = await self.message(sent.id, wait=None)
        if request.reply is None:
            status, code, what = _NO_REPLY[request.state]
            raise Problem(status, code, f"{request.recipient} {what}.", message=request.id)
        if request.reply.error is not None:
            raise Problem(424, "request_failed", f"{request.recipient} failed: {request.reply.error}")
        return await self.unpack(request.reply)

    async def reply(self, /, request: Message, payload: object = None, **more: object) -> Message:
        """``error="..."`` says that you could not do it."""
        return await self.send(None, "task_result", payload, parent=request.id, **more)

    async def message(self, id: str, *, wait: float | None = 0) -> Message:
        """A message as it stands, after waiting up to ``wait`` seconds for its reply."""
        for seconds in polls(wait):
            found = await self.request(
                "GET", self.path("messages", id), params={"wait": seconds}, shape=Message
            )
            if found.state not in ("sent", "accepted"):
                break
        return found

    async def messages(self, *, wait: float | None = 0) -> list[Message]:
        """Those to you that you have neither answered nor marked done, each with its payload."""
        for seconds in polls(wait):
            box = await self.request("GET", self.path("messages"), params={"wait": seconds}, shape=_Mailbox)
            if box.messages:
                break
        for message in box.messages:
            try:
                await self.unpack(message)
            except Problem as problem:
                # One that refers to what you may not read keeps its reference, and must not hide the rest.
                if problem.code != "unreadable_reference":
                    raise
        return box.messages

    async def mark(self, message: Message, state: str = "done") -> None:
        await self.request("POST", self.path("messages", message.id, "mark"), {"state": state})

    async def unpack(self, message: Message) -> Message:
        """Fill in a payload that was sent by reference."""
        if message.reference:
            message.payload = (await self.request("GET", self.path("messages", message.id, "payload")))[
                "payload"
            ]
        return message
