"""What a message is, and who may read one."""

import re
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, field

from blackboard.access.names import Name
from blackboard.board import Caller, Reference, View, agent_of
from blackboard.board.limits import as_key, check_key, check_value
from blackboard.board.shapes import null
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.grounding.evidence import Evidence, check_evidence
from blackboard.sessions.grounding.grounds import is_fact
from blackboard.sessions.session import Deadline, Id
from blackboard.tasks.records import Holder

MESSAGES = "_messages/"
ATTACHMENTS = "_attachments/"

Type = Literal[
    "task_delegate", "task_result", "tool_call", "conflict_report", "approval_request", "approval_result"
]
REQUESTS = ("task_delegate", "tool_call", "approval_request")
"""The types that call for a reply."""
OPEN = ("sent", "accepted")

Cost = Annotated[float, Meta(ge=0, le=1e12)]


class Quota(Struct, forbid_unknown_fields=True):
    cost: Cost | None = None
    """The most that the recipient may spend on it, with whatever it delegates in turn."""
    wait: Deadline | None = None
    """Seconds for which the sender waits for the reply. Leave it out to have the reply sent to you."""


class Fact(Struct, kw_only=True, forbid_unknown_fields=True):
    """A number, date or commitment that the recipient may rely on as far as its source bears it out."""

    name: Annotated[str, Meta(min_length=1, max_length=200)]
    kind: Literal["number", "date", "commitment"]
    value: int | float | Annotated[str, Meta(min_length=1, max_length=2000)]
    source: Evidence
    status: Literal["confirmed", "inferred"] = "inferred"


class Content(Struct, kw_only=True, forbid_unknown_fields=True):
    type: Type
    intent: Annotated[str, Meta(max_length=2000)] = ""
    """What you want, in a sentence."""
    payload: Raw = field(default_factory=null)
    reference: Reference | None = None
    """An entry or attachment that holds the payload."""
    notes: str = ""
    facts: Annotated[list[Fact], Meta(max_length=50)] = []
    error: Annotated[str, Meta(max_length=4000)] | None = None
    """In a reply: why you could not do it."""
    cost: Cost | None = None
    """In a reply: what you spent. It is at least what the server counted under the request's quota."""


class NewMessage(Content, kw_only=True):
    id: Id | None = None
    """Choose one, and sending the message again does nothing."""
    recipient: Name | None = None
    """For a reply, the parent's sender unless given. For an approval request, your person."""
    parent: Id | None = None
    """The message that you are answering or acting on."""
    task: Id | None = None
    correlation: Id | None = None
    ttl: Deadline | None = None
    quota: Quota = field(default_factory=Quota)


class Message(Content, kw_only=True):
    id: str
    space: str
    sender: str
    sender_person: str
    recipient: str
    recipient_person: str
    task: str | None = None
    correlation: str
    """Shared by a whole conversation: the id of its first message, unless the sender chose another."""
    trace_id: str
    parent: str | None = None
    chain: tuple[str, ...]
    """The person that the work began with, then each agent on its way, ending with the recipient."""
    hops: int
    ttl: float | None = None
    quota: Quota = field(default_factory=Quota)
    committed: float = 0
    """How much of the quota's cost the recipient has passed on to others."""
    sent_at: datetime
    position: int = 0
    fingerprint: str = ""
    state: Literal["sent", "accepted", "answered", "done", "expired", "broken"] = "sent"
    answered_by: str | None = None
    escalation: str | None = None

    @property
    def key(self) -> str:
        return MESSAGES + self.id

    @property
    def from_(self) -> Holder:
        return Holder(self.sender, self.sender_person)

    @property
    def to(self) -> Holder:
        return Holder(self.recipient, self.recipient_person)

    @property
    def audience(self) -> list[str]:
        return audience_of(self.from_, self.to)


def audience_of(*parties: Holder) -> list[str]:
    """Each party while it acts for that person, and the person. Not the person's other agents."""
    return [name for party in parties for name in (party.person, agent_of(party.person, party.agent))]


def party(caller: Caller) -> Holder:
    return Holder(caller.actor, caller.principal)


async def find_message(view: View, caller: Caller, space: str, id: str) -> Message:
    event = await view.get(space, MESSAGES + as_key(id))
    if event is None or not caller.in_audience(event):
        raise Problem(404, "no_such_message", f"You have no message {id} in {space}.")
    return value_of(event, Message)


async def referenced(view: View, caller: Caller, space: str, reference: Reference) -> Raw:
    """A reference lends no rights: each party reads it on its own."""
    check_key(reference.key, view.settings)
    event = await view.version(space, reference.key, reference.version)
    attached = reference.key.startswith(ATTACHMENTS)
    if (
        event
        and event.value is not None
        and (caller.in_audience(event) if attached else caller.may_read(event))
    ):
        return Raw(event.value)
    raise Problem(
        403,
        "unreadable_reference",
        f"There is no version {reference.version} of {reference.key} for you to read.",
    )


def _bad_fact(fact: Fact, why: str) -> Problem:
    return Problem(422, "not_grounded", f"The fact {fact.name} cannot be confirmed: {why}. Mark it inferred.")


def _stated_in(quote: str, fact: Fact) -> bool:
    if isinstance(fact.value, str):
        return re.search(rf"(?<![0-9]){re.escape(fact.value)}(?![0-9])", quote) is not None
    numbers = re.findall(r"(?:(?<!\w)-)?[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?", quote)
    return any(float(number.replace(",", "")) == fact.value for number in numbers)


async def check_content(view: View, caller: Caller, space: str, new: NewMessage) -> None:
    settings, size = view.settings, len(new.payload) + len(new.notes.encode())
    if size > settings.max_message_bytes:
        raise Problem(
            413,
            "message_too_large",
            f"A message's payload and notes may be {settings.max_message_bytes} bytes (max_message_bytes), "
            f"and these are {size}. Store the payload with POST attachments, and send its `reference`.",
        )
    check_value(bytes(new.payload), settings)
    if new.reference:
        if bytes(new.payload) != b"null":
            raise Problem(422, "invalid_request", "Give a `payload` or a `reference`, not both.")
        await referenced(view, caller, space, new.reference)
    sources = await check_evidence(view, caller, space, [fact.source for fact in new.facts])
    for fact, source in zip(new.facts, sources, strict=True):
        if fact.status == "inferred":
            continue
        if fact.source.quote is None or not _stated_in(fact.source.quote, fact):
            raise _bad_fact(fact, "its value is not in a quote from its source")
        if fact.kind == "commitment" and not await is_fact(view, source, fact.source.quote):
            raise _bad_fact(fact, "only a person's own words confirm a commitment")
