"""Spaces and their members."""

from collections.abc import Iterable

from msgspec import Struct

from blackboard.access.names import ADMIN
from blackboard.access.people import is_person
from blackboard.board import SYSTEM, Transaction, View
from blackboard.errors import Problem


class Space(Struct):
    name: str
    owner: str
    members: list[str]
    """The owner is one of them."""

    def admits(self, person: str) -> bool:
        return person == ADMIN or person in self.members


def space_key(name: str) -> str:
    return f"_spaces/{name}"


def not_a_member(space: str) -> Problem:
    """The same whether or not the space exists."""
    return Problem(
        403, "not_a_member", f"This token has no access to a space {space}. Ask the space's owner."
    )


async def find_space(view: View, name: str) -> Space | None:
    return await view.load(SYSTEM, space_key(name), Space)


async def require_space(view: View, name: str) -> Space:
    if space := await find_space(view, name):
        return space
    raise Problem(404, "no_such_space", f"There is no space {name}. Create it first.")


async def spaces_of(view: View, person: str) -> frozenset[str]:
    prefix = f"member/{person}/"
    return frozenset([row.key.removeprefix(prefix) async for row in view.rows(prefix)])


async def create_space(tx: Transaction, name: str, members: Iterable[str]) -> Space:
    if await tx.latest(SYSTEM, space_key(name)):
        raise Problem(409, "name_taken", f"There is already a space {name}. Choose another name.")
    return await set_members(tx, Space(name, tx.origin.caller.principal, []), members)


async def set_members(tx: Transaction, space: Space, members: Iterable[str]) -> Space:
    wanted = {space.owner, *members}
    for person in sorted(wanted.difference(space.members)):
        if not await is_person(tx, person):
            raise Problem(422, "unknown_user", f"There is no person {person}. An admin can add them.")
        tx.set_row(f"member/{person}/{space.name}")
    for person in set(space.members) - wanted:
        tx.drop_row(f"member/{person}/{space.name}")
    changed = Space(space.name, space.owner, sorted(wanted))
    await tx.put(
        SYSTEM, space_key(space.name), changed, type="space.changed" if space.members else "space.created"
    )
    return changed
