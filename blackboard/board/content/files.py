"""Files. An entry describes each, and its details, which no client can write, name the stored object."""

import secrets
from collections.abc import AsyncIterable, AsyncIterator
from hashlib import sha256

import msgspec
from msgspec import Struct

from blackboard.errors import Problem
from blackboard.store import KeyRange, Queries, Row, Store
from blackboard.store.objects import Objects

OBJECTS = "object/"
"""Rows: one for each object that some version of an entry names."""
UNFINISHED = "upload/"
"""Rows: an alarm for each object being written, which deletes it unless the board names it by then."""
UNFINISHED_SECONDS = 86_400
SWEEPING = b"sweeping"
"""The value of such a row while its object is being deleted."""
SWEEP_SECONDS = 60
MARKER = "file-storage"
"""The row that says which storage the nodes share."""


class Description(Struct):
    """The value of a file's entry."""

    size: int
    sha256: str
    media_type: str


class Stored(Struct):
    """The value of an object's row."""

    revision: int
    sha256: str


class Measured:
    """Passes chunks on, and adds them up."""

    def __init__(self, chunks: AsyncIterable[bytes]) -> None:
        self._chunks = chunks
        self.size = 0
        self.hash = sha256()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._chunks:
            self.size += len(chunk)
            self.hash.update(chunk)
            yield chunk


async def stored_objects(source: Queries) -> AsyncIterator[tuple[str, Stored]]:
    after = None
    while rows := await source.scan_rows(KeyRange.under(OBJECTS, after), 500):
        for row in rows:
            yield row.key.removeprefix(OBJECTS), msgspec.json.decode(row.value, type=Stored)
        after = rows[-1].key


class _Marker(Struct):
    name: str
    setting: str


async def _once(chunk: bytes) -> AsyncIterator[bytes]:
    yield chunk


async def join_storage(store: Store, objects: Objects) -> bytes:
    """Check that this storage is the one that the board's other nodes use, and give the marker's row.

    The first node leaves an object of a random name there, and the others look for it. Until the board holds
    a file, a node with another setting may name another storage.
    """
    while True:
        before = await store.rows((MARKER,))
        if before:
            marker = msgspec.json.decode(before[0].value, type=_Marker)
            if await objects.exists(marker.name):
                return before[0].value
            in_use = await store.scan_rows(KeyRange.under(OBJECTS), 1)
            if in_use or objects.setting in ("", marker.setting):
                raise not_shared(objects)
        marker = _Marker(f"marker-{secrets.token_hex(16)}", objects.setting)
        await objects.put(marker.name, _once(b"Blackboard's servers look for this file. Keep it.\n"))
        row = Row(MARKER, msgspec.json.encode(marker))
        async with store.lock() as lock:
            if await lock.rows((MARKER,)) == before:
                await lock.commit([], {MARKER: row})
                return row.value
        await objects.delete(marker.name)


def not_shared(objects: Objects) -> Problem:
    return Problem(
        409,
        "files_not_shared",
        f"The file storage {objects.location} is not the one that this board's other servers use. Give all "
        "of them the same setting: --set files=s3://BUCKET/PREFIX, a folder that they share, or none.",
    )
