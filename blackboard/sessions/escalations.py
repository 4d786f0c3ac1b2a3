"""What waits for a person: a question that the arbiter should not decide, or anything else of a ``kind``."""

from datetime import datetime
from typing import Literal

from msgspec import Raw, Struct, field

from blackboard.access.spaces import require_space
from blackboard.arbiter import Answer, Rules
from blackboard.board import Caller, Transaction, View
from blackboard.board.shapes import moment, null
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.answers import check_answer

ESCALATIONS = "_escalations/"


class Ruling(Struct):
    answer: Answer
    reason: str
    person: str
    time: datetime


class Escalation(Struct, kw_only=True):
    """Never changed while open, so a ruling covers exactly what was shown. To ask anew, open another."""

    id: str = ""
    space: str
    kind: str = "question"
    question: str
    """The id of the question or step."""
    task: str | None = None
    step: str | None = None
    text: str
    options: list[str] = []
    numeric: bool = False
    range: tuple[float, float] | None = None
    domain: str | None = None
    risk: str | None = None
    code: str
    reason: str
    """Why it came to a person."""
    would_change: str = ""
    group: str | None = None
    """Escalations of one session or task share this, and are shown together."""
    subject: Raw = field(default_factory=null)
    """Whatever else its kind needs the person to see."""
    person: str = ""
    deputy: str | None = None
    deputy_from: datetime | None = None
    opened_at: datetime | None = None
    state: Literal["open", "ruled", "withdrawn"] = "open"
    ruling: Ruling | None = None


def space_of(id: str) -> str:
    return id.rpartition("-")[0]


def _inbox_rows(escalation: Escalation) -> list[str]:
    return [f"inbox/{person}/{escalation.id}" for person in (escalation.person, escalation.deputy) if person]


async def escalate(
    tx: Transaction, rules: Rules, escalation: Escalation, asker: str, audience: list[str] | None = None
) -> Escalation:
    """Send it to the domain's owner, or else the asker. Nobody outside the space is shown anything of it."""
    space = await require_space(tx, escalation.space)
    owner = rules.owner_of(escalation.domain, asker)
    escalation.person = next(person for person in (owner, asker, space.owner) if space.admits(person))
    if escalation.person != owner:
        escalation.reason += f" It would go to {owner}, who is not a member of this space."
    deputy = rules.deputy_of(escalation.domain, escalation.person)
    if deputy and deputy != escalation.person and space.admits(deputy):
        escalation.deputy, escalation.deputy_from = deputy, moment(tx.now + rules.deputy_after)
    escalation.id = f"{space.name}-{tx.next_revision}"
    escalation.opened_at = moment(tx.now)
    if audience is not None:
        audience = [*audience, *filter(None, (escalation.person, escalation.deputy))]
    await tx.put(
        space.name, ESCALATIONS + escalation.id, escalation, type="escalation.opened", audience=audience
    )
    for row in _inbox_rows(escalation):
        tx.set_row(row)
    return escalation


async def inbox(view: View, caller: Caller) -> list[Escalation]:
    """The person's open escalations: risks first, then the oldest."""
    prefix = f"inbox/{caller.actor}/"
    ids = [row.key.removeprefix(prefix) async for row in view.rows(prefix)]
    addresses = [(space_of(id), ESCALATIONS + id) for id in ids if caller.may_enter(space_of(id))]
    await view.prefetch(addresses)
    now, waiting = moment(view.now), []
    for address in addresses:
        escalation = await view.load(*address, Escalation)
        if escalation is None or escalation.state != "open":
            continue
        if escalation.person == caller.actor or (escalation.deputy_from or now) <= now:
            waiting.append(escalation)
    return sorted(waiting, key=lambda escalation: (escalation.risk is None, escalation.opened_at))


async def find_escalation(view: View, caller: Caller, id: str) -> Escalation:
    event = await view.get(space_of(id), ESCALATIONS + id)
    if event is None or not caller.in_audience(event):
        raise Problem(404, "no_such_escalation", "There is no such escalation. List yours to get its id.")
    return value_of(event, Escalation)


async def rule(tx: Transaction, id: str, answer: Answer, reason: str) -> Escalation:
    caller = tx.origin.caller
    if not caller.may_enter(space_of(id)):
        raise Problem(403, "not_yours_to_rule", "This escalation is not in a space of yours.")
    escalation = await find_escalation(tx, caller, id)
    if caller.actor not in (escalation.person, escalation.deputy):
        raise Problem(
            403, "not_yours_to_rule", f"This is for {escalation.person} or their deputy to rule on."
        )
    if escalation.ruling:
        earlier = escalation.ruling
        raise Problem(409, "already_ruled", f"{earlier.person} has already ruled: {earlier.answer}.")
    if escalation.state != "open":
        raise Problem(409, "withdrawn", "This changed after it was sent to you. Look at your inbox again.")
    answer = check_answer(answer, escalation.options, escalation.range)
    escalation.state, escalation.ruling = "ruled", Ruling(answer, reason, caller.actor, moment(tx.now))
    await _close(tx, escalation)
    return escalation


async def withdraw(tx: Transaction, id: str) -> None:
    escalation = await tx.load(space_of(id), ESCALATIONS + id, Escalation)
    if escalation and escalation.state == "open":
        escalation.state = "withdrawn"
        await _close(tx, escalation)


async def _close(tx: Transaction, escalation: Escalation) -> None:
    key = ESCALATIONS + escalation.id
    opened = await tx.get(escalation.space, key)
    audience = opened.audience.split() if opened and opened.audience is not None else None
    await tx.put(escalation.space, key, escalation, type=f"escalation.{escalation.state}", audience=audience)
    for row in _inbox_rows(escalation):
        tx.drop_row(row)
