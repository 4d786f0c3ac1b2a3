"""Memory items: what one is, who may see it, and who may change it."""

import hashlib
import secrets
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from blackboard.access.spaces import require_space
from blackboard.board import SYSTEM, Caller, Details, Event, Reference, Transaction, View, team_of
from blackboard.board.content.context_policy import shared_text
from blackboard.board.content.entries import check_guard
from blackboard.board.shapes import moment
from blackboard.errors import Problem
from blackboard.store.memory import scope_tag

MEMORY = "_memory/"
TASKS = "_tasks/"
RULING_IDS = "ruling-"
RULED = "\n\nRuling: "
"""In a remembered ruling, this ends the question."""
LONGEST_TEXT = 20_000

Tier = Literal["private", "task", "project", "global"]
Status = Literal["confirmed", "inferred"]
ItemId = Annotated[str, Meta(pattern=r"^[\w.@-]{1,120}$(?!\n)")]
TaskId = Annotated[str, Meta(pattern=r"^[^/\x00-\x1f]{1,200}$(?!\n)")]
Text = Annotated[str, Meta(pattern=r"\S", max_length=LONGEST_TEXT)]
Source = Annotated[str, Meta(min_length=1, max_length=1000, description="Where it came from.")]


class Item(Struct, kw_only=True):
    text: str
    tier: Tier
    source: str
    status: Status
    person: str
    """Whose it is: the person behind whoever added it."""
    confirmed_by: str | None = None
    task: str | None = None
    sensitive: bool = False


class Recalled(Item, kw_only=True):
    """An item. Cite one of the project's by `key` and `version`."""

    id: str
    key: str
    version: int
    time: datetime
    score: float | None = None


def recalled(event: Event, item: Item, score: float | None = None) -> Recalled:
    id = event.key.removeprefix(MEMORY)
    return Recalled(
        **asdict(item), id=id, key=event.key, version=event.version, time=moment(event.time), score=score
    )


def read_item(event: Event | None) -> Item | None:
    """Nothing for an item that is forgotten, rolled back or erased."""
    try:
        return msgspec.json.decode(event.value, type=Item) if event and event.value else None
    except msgspec.ValidationError:
        return None


def scope(space: str, tier: Tier, holder: str | None = None, *, rulings: bool = False) -> str:
    """Rulings have scopes of their own, so that a search for them reads nothing else."""
    return scope_tag(SYSTEM if tier == "global" else space, tier, holder or "", "rulings" if rulings else "")


def scope_of(event: Event, item: Item) -> str:
    holder = {"private": item.person, "task": item.task}.get(item.tier)
    return scope(event.space, item.tier, holder, rulings=event.key.startswith(MEMORY + RULING_IDS))


def may_see(caller: Caller, event: Event) -> bool:
    if event.space == SYSTEM:
        return caller.covers(event.key) and caller.may("read")
    return caller.may_read(event)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def new_item(caller: Caller, text: str, tier: Tier, source: str | None, task: str | None) -> Item:
    """What a person says is confirmed. What an agent says is inferred, whatever it claims."""
    if tier == "global" and caller.is_agent:
        raise Problem(403, "person_only", "An agent cannot add to global memory. Add it here and promote it.")
    if (tier == "task") != (task is not None):
        raise Problem(422, "invalid_request", "The tier `task` and the field `task` go together.")
    return Item(
        text=text,
        tier=tier,
        source=source or (f"{caller.actor}, for {caller.principal}" if caller.is_agent else caller.actor),
        status="inferred" if caller.is_agent else "confirmed",
        person=caller.principal,
        confirmed_by=None if caller.is_agent else caller.actor,
        task=task,
    )


async def find_task(view: View, caller: Caller, space: str, task: str) -> Event:
    event = await view.get(space, TASKS + task)
    if event is None or not caller.in_audience(event):
        raise Problem(404, "no_such_task", f"There is no task {task} in {space}.")
    return event


def home(space: str, item: Item) -> str:
    return SYSTEM if item.tier == "global" else space


async def store(
    tx: Transaction, space: str, id: str, item: Item, *, type: str, inputs: tuple[Reference, ...] = ()
) -> Event:
    audience = [team_of(item.person)] if item.tier == "private" else None
    if item.task is not None:
        readers = (await find_task(tx, tx.origin.caller, space, item.task)).audience
        audience = None if readers is None else readers.split()
    details = Details(inputs=inputs) if inputs and item.tier != "global" else None
    return await tx.put(home(space, item), MEMORY + id, item, type=type, audience=audience, details=details)


async def add(tx: Transaction, space: str, item: Item, inputs: tuple[Reference, ...] = ()) -> Event:
    return await store(tx, space, secrets.token_hex(8), item, type="memory.added", inputs=inputs)


async def find(view: View, caller: Caller, space: str, id: str) -> tuple[Event, Item]:
    for place in (space, SYSTEM):
        event = await view.get(place, MEMORY + id)
        if event and (place == SYSTEM or caller.in_audience(event)) and (item := read_item(event)):
            return event, item
    raise Problem(404, "no_such_memory", f"There is no memory {id} in {space}. Search to get an id.")


async def check_may_change(view: View, caller: Caller, event: Event, item: Item) -> None:
    if caller.is_agent and (item.status == "confirmed" or item.tier == "global"):
        raise Problem(403, "person_only", "This is confirmed, so only a person may change it. Ask yours.")
    if caller.principal == item.person or caller.admin:
        return
    if item.tier == "global":
        if caller.actor != item.confirmed_by:
            raise Problem(403, "not_your_memory", f"Only {item.person} or the admin may change this.")
    elif caller.actor != (await require_space(view, event.space)).owner:
        raise Problem(403, "not_your_memory", f"Only {item.person} or the space's owner may change this.")


def check_version(caller: Caller, event: Event, version: int | None) -> None:
    if version is not None:
        check_guard(caller, event.key, event, version)


def confirmed(item: Item, by: str) -> Item:
    return replace(item, status="confirmed", confirmed_by=by)


async def correct(tx: Transaction, space: str, id: str, version: int, text: str, source: str | None) -> Event:
    caller = tx.origin.caller
    event, item = await find(tx, caller, space, id)
    await check_may_change(tx, caller, event, item)
    check_version(caller, event, version)
    item = replace(
        item, text=text if item.tier == "private" else shared_text(text), source=source or item.source
    )
    return await store(
        tx, space, id, item if caller.is_agent else confirmed(item, caller.actor), type="memory.corrected"
    )


async def forget(tx: Transaction, space: str, id: str) -> None:
    event, item = await find(tx, tx.origin.caller, space, id)
    await check_may_change(tx, tx.origin.caller, event, item)
    await tx.delete(event.space, event.key, type="memory.forgotten")
