"""A write conflict that its writer cannot resolve becomes a question: keep the entry, or replace it?"""

from msgspec import Raw, Struct
from msgspec.json import encode

from blackboard.access.gate import caller_for
from blackboard.access.tokens import find_token
from blackboard.arbiter import Rules
from blackboard.board import Caller, Event, Origin, Reference, Transaction, View
from blackboard.board.content.entries import Draft, check_writable, write_entry
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.panels.mediators import call_mediator
from blackboard.sessions.panels.questions import NewQuestion, Question, arbiter_of, draft, save
from blackboard.sessions.panels.settling import send_to_person
from blackboard.sessions.session import Parent

CONFLICTS = "_conflicts/"


class Proposal(Struct):
    """What the reporter wanted to write."""

    value: Raw
    reason: str


def _token_row(space: str, id: str) -> str:
    return f"conflict-token/{space}/{id}"


async def report(
    tx: Transaction, rules: Rules, current: Event, proposal: Proposal, domain: str | None
) -> Question:
    caller, space, id = tx.origin.caller, current.space, f"conflict-{tx.next_revision}"
    proposed = await tx.put(space, CONFLICTS + id, proposal, type="conflict.reported")
    new = NewQuestion(
        id=id,
        text=f"Should {caller.actor}'s value replace version {current.version} of {current.key}, "
        f"which {current.actor} wrote?",
        options=["keep", "replace"],
        domain=domain,
        about=[Reference(current.key, current.version), Reference(proposed.key, proposed.version)],
    )
    question = await draft(tx, rules, space, new)
    question.parent, question.reason = Parent("conflict", id), f"{caller.actor} reported a write conflict."
    tx.set_row(_token_row(space, id), caller.token_id.encode())
    if await call_mediator(tx, rules, question, None):
        await save(tx, question, "question.mediating", question.about)
    else:
        with tx.acting_as(arbiter_of(question)):
            await send_to_person(tx, rules, question, "conflict", question.about)
    return question


async def comparison(view: View, question: Question) -> Raw:
    """Both values, for the person who rules."""
    current, proposed = [
        await view.version(question.space, item.key, item.version) for item in question.about
    ]
    sides = {"current": current, "proposed": proposed}
    return Raw(encode({name: Raw((event and event.value) or b"null") for name, event in sides.items()}))


async def _reporter(tx: Transaction, question: Question) -> Caller | None:
    """With the rights that its token has now."""
    row = await tx.row(_token_row(question.space, question.id))
    try:
        caller = await caller_for(tx, await find_token(tx, row.value.decode()) if row else None)
        check_writable(caller, question.about[0].key, tx.settings)
    except Problem:
        return None
    return caller if caller.may_enter(question.space) else None


async def resolve(tx: Transaction, question: Question) -> None:
    """Write the proposal if it won, as its reporter's, and only over the version that was judged."""
    space, (judged, proposed) = question.space, question.about
    reporter = await _reporter(tx, question)
    tx.drop_row(_token_row(space, question.id))
    if question.answer != "replace":
        return
    current, proposal = await tx.get(space, judged.key), await tx.get(space, proposed.key)
    if current is None or current.version != judged.version:
        outcome = f"Nothing was written, because {judged.key} has changed again."
    elif reporter is None or proposal is None:
        outcome = f"Nothing was written, because the token of {question.asked_by} no longer allows it."
    else:
        value = Draft.of(bytes(value_of(proposal, Proposal).value), tx.settings)
        with tx.acting_as(Origin(reporter, "conflicts.resolve", question.trace_id, proposal.model)):
            written = await write_entry(tx, space, judged.key, value, judged.version, inputs=(proposed,))
        outcome = f"{judged.key} is now at version {written.version}."
    question.reason = f"{question.reason} {outcome}"
    with tx.acting_as(arbiter_of(question)):
        await save(tx, question, "question.carried_out")
