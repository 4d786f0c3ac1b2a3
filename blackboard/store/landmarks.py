"""The latest events of a few types, found without walking the log.

A partial index holds just these, so that other writes pay nothing for it.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple, get_args

from blackboard.store.base import Queries, Store
from blackboard.store.records import Address, KeyRange

Type = Literal["session.opened", "task.submitted", "message.sent", "model.called"]

_INDEXED = f"type IN {get_args(Type)!r}"
INDEX = f"CREATE INDEX events_landmarks ON events (type, revision, space) WHERE {_INDEXED};"

_END = 2**62


class Landmark(NamedTuple):
    revision: int
    space: str
    key: str


async def latest(
    store: Store, type: Type, spaces: Collection[str] | None, limit: int, before: int | None = None
) -> list[Landmark]:
    """The newest first, in these spaces or in all."""
    if spaces is not None and not spaces:
        return []
    among = "" if spaces is None else f"AND space IN ({', '.join('?' * len(spaces))})"
    found = await store.scan(
        f"SELECT revision, space, key FROM events WHERE {_INDEXED} AND type = ? AND revision < ? {among} "
        f"ORDER BY revision DESC LIMIT {limit:d}",
        (type, before or _END, *(spaces or ())),
    )
    return [Landmark(*record) for record in found]


async def lives(store: Queries, addresses: Collection[Address]) -> list[list[tuple[str, float]]]:
    """For each key, the type and time of its versions."""
    sources = [store.revisions_under(space, KeyRange(key, key + "\x01")) for space, key in addresses]
    if not sources:
        return []
    found: dict[Address, list[tuple[str, float]]] = {}
    # Sorted here: given ORDER BY revision, PostgreSQL walks the whole log for each key.
    records = await store.fetch_each(
        f"SELECT revision, space, key, type, time FROM events WHERE revision IN ({sources[0][0]})",
        [parameters for _, parameters in sources],
    )
    for _, space, key, type, time in sorted(map(tuple, records)):
        found.setdefault((space, key), []).append((type, time))
    return list(found.values())
