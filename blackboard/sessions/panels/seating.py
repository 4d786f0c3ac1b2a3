"""Turning the names on a panel into seats."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from blackboard.access.names import Name
from blackboard.access.people import agent_key, find_agent, is_person
from blackboard.access.spaces import require_space
from blackboard.arbiter import Seat
from blackboard.board import SYSTEM, View
from blackboard.errors import Problem

LARGEST_PANEL = 1000

Panel = Annotated[list[Name], Meta(max_length=LARGEST_PANEL)]


async def seats_for(view: View, space_name: str, names: Sequence[str], asker: str) -> list[Seat]:
    """Settle whom each agent speaks for: the asker if it can, or else the first of its people who is here."""
    space, seats = await require_space(view, space_name), []
    await view.prefetch([(SYSTEM, agent_key(name)) for name in names])
    for name in names:
        agent = await find_agent(view, name)
        if agent and agent.installed:
            seats.append(Seat(name, asker))
        elif agent and agent.people:
            ranked = sorted(agent.people, key=lambda person: (person != asker, not space.admits(person)))
            seats.append(Seat(name, ranked[0]))
        elif space.admits(name) and await is_person(view, name):
            seats.append(Seat(name, name, in_person=True))
        else:
            raise Problem(
                422,
                "unknown_agent",
                f"{name} is neither an agent nor a member of {space_name}. Make it a token or install it.",
            )
    return seats


def with_seats(seats: Sequence[Seat], more: Sequence[Seat]) -> list[Seat]:
    """A name has one seat, which stays with whoever had it first."""
    by_name: dict[str, Seat] = {}
    for seat in (*seats, *more):
        by_name.setdefault(seat.agent, seat)
    if len(by_name) > LARGEST_PANEL:
        raise Problem(422, "panel_too_large", f"A panel may have {LARGEST_PANEL} seats at most.")
    return list(by_name.values())
