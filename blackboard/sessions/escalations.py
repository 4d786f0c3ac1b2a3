"""What waits for a person: a question that the arbiter should not decide, or anything else of a ``kind``."""

from datetime import datetime
from typing import Literal

from msgspec import Raw, Struct, field

from blackboard.access.spaces import Space, require_space
from blackboard.arbiter import Answer, Rules
from blackboard.board import Caller, Transaction, View, team_of
from blackboard.board.shapes import moment, null
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.panels.answers import check_answer

ESCALATIONS = "_escalations/"


class Ruling(Struct):
    answer: Answer
    reason: str
    person: str
    time: datetime


class Escalation(Struct, kw_only=True):
    """What it asks never changes, so a ruling covers exactly what was shown. To ask anew, open another."""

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
    asker: str = ""
    person: str = ""
    deputy: str | None = None
    deputy_from: datetime | None = None
    opened_at: datetime | None = None
    state: Literal["open", "ruled", "withdrawn"] = "open"
    ruling: Ruling | None = None


class Waiting(Struct):
    """Enough of an escalation to put it in order. The whole may be a megabyte."""

    id: str
    space: str
    kind: str
    question: str
    state: str
    risk: str | None
    group: str | None
    person: str
    deputy: str | None
    deputy_from: datetime | None
    opened_at: datetime


def space_of(id: str) -> str:
    return id.rpartition("-")[0]


def _inbox_rows(escalation: Escalation) -> list[str]:
    return [f"inbox/{person}/{escalation.id}" for person in (escalation.person, escalation.deputy) if person]


def _is_theirs(escalation: Escalation | Waiting, person: str, now: float) -> bool:
    deputy_may = escalation.deputy_from is not None and escalation.deputy_from <= moment(now)
    return person == escalation.person or (person == escalation.deputy and deputy_may)


async def _deliver(
    tx: Transaction, rules: Rules, escalation: Escalation, type: str, audience: list[str] | None
) -> None:
    """Put it in its person's inbox, and later in their deputy's."""
    space = await require_space(tx, escalation.space)
    deputy = rules.deputy_of(escalation.domain, escalation.person)
    escalation.deputy = escalation.deputy_from = None
    if deputy and deputy != escalation.person and space.admits(deputy):
        escalation.deputy, escalation.deputy_from = deputy, moment(tx.now + rules.deputy_after)
        tx.set_row(f"deputy/{escalation.id}", due=tx.now + rules.deputy_after + 0.001)
    if audience is not None:
        audience = [*audience, *filter(None, (escalation.person, escalation.deputy))]
    await tx.put(space.name, ESCALATIONS + escalation.id, escalation, type=type, audience=audience)
    for row in _inbox_rows(escalation):
        tx.set_row(row)


def _first_member(space: Space, *people: str | None) -> str:
    return next((person for person in people if person and space.admits(person)), space.owner)


async def escalate(
    tx: Transaction,
    rules: Rules,
    escalation: Escalation,
    asker: str,
    audience: list[str] | None = None,
    *,
    to: str | None = None,
) -> Escalation:
    """Send it to the domain's owner, or else the asker. Nobody outside the space is shown anything of it."""
    space = await require_space(tx, escalation.space)
    owner = rules.owner_of(escalation.domain, asker)
    escalation.asker, escalation.person = asker, _first_member(space, to, owner, asker)
    if escalation.person not in (to, owner):
        escalation.reason += f" It would go to {owner}, who is not a member of this space."
    escalation.id = f"{space.name}-{tx.next_revision}"
    escalation.opened_at = moment(tx.now)
    tx.never_written(space.name, ESCALATIONS + escalation.id)
    await _deliver(tx, rules, escalation, "escalation.opened", audience)
    return escalation


async def find_open(view: View, id: str | None) -> Escalation | None:
    escalation = await view.load(space_of(id), ESCALATIONS + id, Escalation) if id else None
    return escalation if escalation and escalation.state == "open" else None


async def _audience(view: View, escalation: Escalation) -> list[str] | None:
    event = await view.get(escalation.space, ESCALATIONS + escalation.id)
    return event.audience.split() if event and event.audience is not None else None


async def call_deputy(tx: Transaction, id: str) -> None:
    """Their person has stayed silent. The event wakes a deputy who is waiting on their inbox."""
    escalation = await find_open(tx, id)
    if escalation and escalation.deputy:
        audience = await _audience(tx, escalation)
        await tx.put(
            space_of(id), ESCALATIONS + id, escalation, type="escalation.deputy_called", audience=audience
        )


async def _ids_in_inbox(view: View, person: str) -> list[str]:
    prefix = f"inbox/{person}/"
    return [row.key.removeprefix(prefix) async for row in view.rows(prefix)]


async def pass_on(tx: Transaction, rules: Rules, space: Space, person: str) -> None:
    """Someone has left a space: what waited for them goes to their deputy, the asker or the space's owner.

    What is private to them is shown to nobody new, and so is withdrawn. That approves nothing.
    """
    for id in await _ids_in_inbox(tx, person):
        escalation = await find_open(tx, id) if space_of(id) == space.name else None
        if escalation is None or escalation.person != person:
            continue
        heir, audience = (
            _first_member(space, escalation.deputy, escalation.asker),
            await _audience(tx, escalation),
        )
        if audience is not None and not {heir, team_of(heir)} & set(audience):
            await withdraw(tx, id)
            continue
        for row in _inbox_rows(escalation):
            tx.drop_row(row)
        escalation.person = heir
        escalation.reason += f" It was with {person}, who has left this space."
        await _deliver(tx, rules, escalation, "escalation.passed_on", audience)


async def inbox(view: View, caller: Caller) -> list[Waiting]:
    """The person's open escalations, related ones together: risks first, then the oldest."""
    ids = [id for id in await _ids_in_inbox(view, caller.actor) if caller.may_enter(space_of(id))]
    await view.prefetch([(space_of(id), ESCALATIONS + id) for id in ids])
    found = [await view.load(space_of(id), ESCALATIONS + id, Waiting) for id in ids]
    waiting = [e for e in found if e and e.state == "open" and _is_theirs(e, caller.actor, view.now)]
    related: dict[tuple[str, str | None, bool], list[Waiting]] = {}
    for e in sorted(waiting, key=lambda e: (e.risk is None, e.opened_at, len(e.id), e.id)):
        related.setdefault((e.space, e.group or e.id, e.group is None), []).append(e)
    return [escalation for group in related.values() for escalation in group]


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
    if not escalation.ruling and not _is_theirs(escalation, caller.actor, tx.now):
        raise Problem(
            403,
            "not_yours_yet",
            f"This is {escalation.person}'s until {escalation.deputy_from:%Y-%m-%d %H:%M:%S} UTC. "
            "If they stay silent, you may rule from then.",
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
    if escalation := await find_open(tx, id):
        escalation.state = "withdrawn"
        await _close(tx, escalation)


async def _close(tx: Transaction, escalation: Escalation) -> None:
    key, audience = ESCALATIONS + escalation.id, await _audience(tx, escalation)
    await tx.put(escalation.space, key, escalation, type=f"escalation.{escalation.state}", audience=audience)
    for row in _inbox_rows(escalation):
        tx.drop_row(row)
    if escalation.deputy:
        tx.drop_row(f"deputy/{escalation.id}")
