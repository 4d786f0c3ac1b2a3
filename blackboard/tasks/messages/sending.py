"""Sending a message: addressing it, placing it in its chain, and holding it to its parent's quota."""

import secrets
from collections.abc import Callable
from hashlib import sha256

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from blackboard.access.spaces import require_space
from blackboard.arbiter import Rules
from blackboard.board import Origin, Transaction
from blackboard.board.causes import act_on
from blackboard.board.shapes import moment
from blackboard.errors import Problem
from blackboard.sessions.escalations import Escalation, escalate
from blackboard.tasks.messages import mailboxes, quotas
from blackboard.tasks.messages.envelopes import (
    MESSAGES,
    OPEN,
    REQUESTS,
    Content,
    Message,
    NewMessage,
    Quota,
    find_message,
    party,
    referenced,
)
from blackboard.tasks.messages.loops import Loop, LoopFound
from blackboard.tasks.records import Holder, Task, holder_named, ids_of

FreshStart = Callable[[str, Holder], int]
"""The revision at which an agent in a space last had a reason of its own to act."""


def _new_id() -> str:
    """Random, so that no id that a sender chose can be in its way."""
    return f"m{secrets.token_hex(8)}"


async def recipient_of(tx: Transaction, space: str, name: str) -> Holder:
    to = await holder_named(tx, space, name, tx.origin.caller.principal)
    if not (await require_space(tx, space)).admits(to.person):
        raise Problem(422, "unknown_agent", f"{name} acts for nobody who is a member of {space}.")
    return to


async def _parent_of(tx: Transaction, space: str, new: NewMessage) -> Message | None:
    caller, cause, id = tx.origin.caller, tx.origin.cause, new.parent
    if id is None and cause and cause.space == space and cause.key.startswith(MESSAGES):
        id = cause.key.removeprefix(MESSAGES)
    if id is None:
        return None
    parent = await find_message(tx, caller, space, id)
    if parent.to != party(caller):
        raise Problem(
            403, "not_recipient", f"The message {id} was not sent to you, so it cannot be the parent."
        )
    return parent


async def _address(tx: Transaction, space: str, new: NewMessage, parent: Message | None) -> Holder:
    caller = tx.origin.caller
    if new.type == "approval_result" or (parent and parent.type == "approval_request"):
        raise Problem(403, "person_only", "An approval is given by a person's ruling, and by nothing else.")
    if new.type == "approval_request":
        to = await recipient_of(tx, space, new.recipient or caller.principal)
        if to.agent != to.person:
            raise Problem(422, "not_a_person", f"{to.agent} is an agent. Only a person approves.")
    elif parent and new.recipient in (None, parent.sender):
        to = parent.from_
    elif new.recipient:
        to = await recipient_of(tx, space, new.recipient)
    else:
        raise Problem(422, "invalid_request", "Name a `recipient`, or the `parent` that this answers.")
    if to == party(caller):
        raise Problem(422, "invalid_request", "A message cannot be sent to its own sender.")
    return to


def _exchange_row(space: str, sender: Holder, to: Holder) -> str:
    return f"exchange/{space}/{sender.agent}/{sender.person}/{to.agent}/{to.person}"


async def _hops(tx: Transaction, space: str, to: Holder, origin: Origin, fresh_start: FreshStart) -> int:
    """A message that names no cause still counts as an answer to the last that came the other way."""
    sender = party(origin.caller)
    if not origin.caller.is_agent:
        return 0
    if origin.cause:
        return origin.hops
    if row := await tx.row(_exchange_row(space, to, sender)):
        hops, revision = msgspec.json.decode(row.value, type=tuple[int, int])
        if revision > max(fresh_start(space, sender), fresh_start(space, Holder(to.person, to.person))):
            return hops + 1
    return 1


async def send(
    tx: Transaction, rules: Rules, space: str, new: NewMessage, fresh_start: FreshStart
) -> Message:
    origin, sender = replace(tx.origin), party(tx.origin.caller)
    fingerprint = sha256(msgspec.json.encode((sender, new))).hexdigest()
    id = new.id or _new_id()
    if earlier := await tx.load(space, MESSAGES + id, Message):
        if earlier.fingerprint == fingerprint:
            return earlier
        raise Problem(409, "id_taken", f"Another message has the id {id}. Choose another.")
    parent = await _parent_of(tx, space, new)
    to = await _address(tx, space, new, parent)
    if parent and origin.caller.is_agent and (first := await tx.version(space, parent.key, 1)):
        act_on(origin, first)
    path = origin.chain or tuple(dict.fromkeys((sender.person, sender.agent)))
    in_step = origin.cause and origin.cause.type == "step.started" and ids_of(origin.cause.key)[0]
    message = Message(
        **{name: getattr(new, name) for name in Content.__struct_fields__},
        id=id,
        space=space,
        sender=sender.agent,
        sender_person=sender.person,
        recipient=to.agent,
        recipient_person=to.person,
        task=new.task or (parent and parent.task) or in_step or None,
        correlation=new.correlation or (parent.correlation if parent else id),
        trace_id=parent.trace_id if parent else origin.trace_id,
        parent=parent.id if parent else None,
        chain=(*path, to.agent),
        hops=await _hops(tx, space, to, origin, fresh_start),
        # A person may be away for days, so what is sent to one keeps until it is read.
        ttl=new.ttl or (None if to.agent == to.person else tx.settings.message_ttl),
        quota=new.quota,
        sent_at=moment(tx.now),
        fingerprint=fingerprint,
    )
    if parent and parent.type in REQUESTS and new.type == "task_result" and to == parent.from_:
        return await _answer(tx, parent, message)
    if to.agent != to.person:
        _check_loops(tx, message, path)
        tx.set_row(
            _exchange_row(space, sender, to),
            (message.hops, tx.next_revision),
            expires=tx.now + tx.settings.task_timeout,
        )
    if parent and parent.state in OPEN and new.type in ("task_delegate", "tool_call"):
        message.quota = await quotas.within(tx, parent, new.quota)
        if parent.quota.cost is not None:
            parent.committed += message.quota.cost or 0
            await mailboxes.save(tx, parent, "message.committed")
    if new.type == "approval_request":
        message.escalation = await _ask_person(tx, rules, message)
    if message.quota.wait:
        message.ttl = min(new.ttl or message.quota.wait, message.quota.wait)
    await mailboxes.post(tx, message)
    if message.quota.wait and await mailboxes.waiting_cycle(tx, message):
        tx.set_row(f"deadlock/{space}/{id}", due=tx.now + tx.settings.deadlock_seconds)
    return message


def _check_loops(tx: Transaction, message: Message, path: tuple[str, ...]) -> None:
    parties, most = [message.from_, message.to], tx.settings.max_hops
    if message.type == "task_delegate" and message.recipient in path:
        detail = (
            f"{message.sender} tried to hand work back to {message.recipient} ({' > '.join(message.chain)})."
        )
        raise LoopFound(
            Loop(message.space, "delegation", parties, detail), "Do it yourself, or reply with an error."
        )
    if message.hops > most:
        detail = f"{message.sender} and {message.recipient} reached {most} messages in a chain (max_hops)."
        raise LoopFound(Loop(message.space, "messages", parties, detail), "Stop, or ask your person.")


async def _answer(tx: Transaction, request: Message, reply: Message) -> Message:
    """A request has one reply. It ends its chain, so no limit holds it back."""
    if request.answered_by and (
        first := await tx.load(request.space, MESSAGES + request.answered_by, Message)
    ):
        return first
    if request.state not in OPEN:
        raise Problem(
            409, "message_closed", f"The message {request.id} is {request.state}, and takes no reply."
        )
    reply.chain, reply.quota, request.answered_by = request.chain[:-1], Quota(), reply.id
    if request.quota.cost is not None:
        reply.cost = max(reply.cost or 0, await quotas.cost_of(tx, request))
    # A sender who waits gets it as the answer to that call, and must not find it among its work as well.
    if request.quota.wait:
        reply.state = "done"
    await mailboxes.post(tx, reply)
    await mailboxes.close(tx, request, "answered")
    tx.drop_row(_exchange_row(request.space, reply.from_, reply.to))
    await _settle_cost(tx, request, reply)
    return reply


async def _settle_cost(tx: Transaction, request: Message, reply: Message) -> None:
    if request.parent and request.quota.cost is not None and reply.cost is not None:
        parent = await tx.load(request.space, MESSAGES + request.parent, Message)
        if parent and parent.state in OPEN and parent.quota.cost is not None:
            parent.committed += reply.cost - request.quota.cost
            await mailboxes.save(tx, parent, "message.committed")


async def _ask_person(tx: Transaction, rules: Rules, message: Message) -> str:
    payload = message.payload
    if message.reference:
        payload = await referenced(tx, tx.origin.caller, message.space, message.reference)
        event = await tx.version(message.space, message.reference.key, message.reference.version)
        if event and event.audience is not None and message.recipient not in event.audience.split():
            raise Problem(403, "unreadable_reference", f"{message.recipient} may not read what it refers to.")
    escalation = Escalation(
        space=message.space,
        kind="message",
        question=message.id,
        task=message.task,
        group=message.task,
        text=message.intent or f"Approve this request from {message.sender}?",
        options=["approve", "reject"],
        code="approval",
        reason=f"{message.sender}, acting for {message.sender_person}, asks for your approval.",
        subject=Raw(
            msgspec.json.encode({"payload": payload, "notes": message.notes, "facts": message.facts})
        ),
    )
    # A deputy is not a party to the message.
    return (
        await escalate(tx, replace(rules, deputies={}), escalation, message.recipient, message.audience)
    ).id


def _notice(tx: Transaction, space: str, sender: str, to: Holder, content: Content) -> Message:
    """A message that the server writes for a person."""
    id = _new_id()
    return Message(
        **msgspec.structs.asdict(content),
        id=id,
        space=space,
        sender=sender,
        sender_person=sender,
        recipient=to.agent,
        recipient_person=to.person,
        correlation=id,
        trace_id=tx.origin.trace_id,
        chain=(sender, to.agent),
        hops=0,
        ttl=tx.settings.message_ttl,
        sent_at=moment(tx.now),
    )


async def send_ruling(tx: Transaction, escalation: Escalation) -> None:
    request, ruling = (
        await tx.load(escalation.space, MESSAGES + escalation.question, Message),
        escalation.ruling,
    )
    if request and ruling:
        said = {"answer": ruling.answer, "reason": ruling.reason, "person": ruling.person}
        content = Content(
            type="approval_result", intent=request.intent, payload=Raw(msgspec.json.encode(said))
        )
        reply = _notice(tx, request.space, ruling.person, request.from_, content)
        thread = {name: getattr(request, name) for name in ("task", "correlation", "trace_id")}
        await _answer(tx, request, replace(reply, parent=request.id, **thread))


async def report_task(tx: Transaction, task: Task) -> None:
    """Tell the agent that was given a goal how it ended, so that it can report back."""
    try:
        to = await holder_named(tx, task.space, task.agent or "", task.owner)
    except Problem:
        return  # It has been removed since.
    outcome = Raw(msgspec.json.encode({"task": task.id, "state": task.state}))
    content = Content(type="task_result", intent=f"The task {task.id} is {task.state}.", payload=outcome)
    await mailboxes.post(tx, replace(_notice(tx, task.space, task.owner, to, content), task=task.id))
