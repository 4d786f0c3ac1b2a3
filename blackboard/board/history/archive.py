"""A whole board as a stream of parts, and those parts as a file: MessagePack with lengths, in gzip."""

import asyncio
import gzip
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from blackboard.board.content.files import MARKER, stored_objects
from blackboard.errors import Problem
from blackboard.store import FORMAT_VERSION, Event, KeyRange, Row, Store
from blackboard.store.base import check_format
from blackboard.store.objects import Objects

SECRETS = "secret/"
"""Rows that let someone in, or sign for the server. No backup holds them."""

_MAGIC = b"Blackboard backup\n"
_LENGTH_BYTES = 4
_STRIDE = 500
_ROW_STRIDE = 100
_PAGE_BYTES = 1024 * 1024
_LARGEST_PART = 256 * 1024 * 1024
"""Far above a page and one largest value. A small file can unpack to any size that it claims."""
_GZIP = 31


class Events(Struct, tag=True):
    events: list[Event]


class Rows(Struct, tag=True):
    rows: list[Row]


class Chunk(Struct, tag=True):
    """A piece of a file. An empty one ends it."""

    name: str
    data: bytes


class End(Struct, tag=True):
    pass


Part = Events | Rows | Chunk | End
Parts = AsyncGenerator[Part]
OpenObjects = Callable[[], Awaitable[Objects]]

_decode = msgspec.msgpack.Decoder(Part).decode


async def parts_of(store: Store, open_objects: OpenObjects, *, secrets_too: bool = False) -> Parts:
    """The board as of one moment, while writes go on. Files come last: they never change."""
    left_out = (MARKER,) if secrets_too else (MARKER, SECRETS)
    async with store.snapshot() as snapshot:
        revision, more = 0, True
        while more:
            events, more = await snapshot.log(revision, _STRIDE, _PAGE_BYTES)
            revision = events[-1].revision if events else revision
            yield Events(events)
        after = None
        while rows := await snapshot.scan_rows(KeyRange.under("", after), _ROW_STRIDE):
            after = rows[-1].key
            rows = [row for row in rows if not row.key.startswith(left_out)]
            together = sum(len(row.value) for row in rows) <= _PAGE_BYTES
            for some in [rows] if together else [[row] for row in rows]:
                yield Rows(some)
        names = [name async for name, _ in stored_objects(snapshot)]
    for name in names:
        try:
            chunks = await (await open_objects()).open(name)
        except FileNotFoundError:
            continue  # Checking the backup tells of it. All the rest is still worth saving.
        async for data in chunks:
            if data:
                yield Chunk(name, data)
        yield Chunk(name, b"")
    yield End()


async def packed(parts: Parts) -> AsyncIterator[bytes]:
    compressor = zlib.compressobj(1, wbits=_GZIP)
    pending = _MAGIC + FORMAT_VERSION.to_bytes(_LENGTH_BYTES)
    async with aclosing(parts):
        async for part in parts:
            data = msgspec.msgpack.encode(part)
            pending += len(data).to_bytes(_LENGTH_BYTES) + data
            if compressed := await asyncio.to_thread(compressor.compress, pending):
                yield compressed
            pending = b""
    yield compressor.flush()


def damaged(why: str) -> Problem:
    return Problem(422, "bad_backup", f"This is not a whole Blackboard backup: {why}.")


async def unpacked(backup: Path | BinaryIO) -> Parts:
    with gzip.open(backup) as file:

        def read_part() -> Part:
            if (length := int.from_bytes(file.read(_LENGTH_BYTES))) > _LARGEST_PART:
                raise damaged("a part of it is larger than any that is written")
            part: Part = _decode(file.read(length))
            # The checksum is compared only by reading past the end.
            if isinstance(part, End) and file.read(1):
                raise damaged("there is more after its end")
            return part

        try:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise damaged("it does not start as one")
            check_format(int.from_bytes(file.read(_LENGTH_BYTES)))
            while not isinstance(part := await asyncio.to_thread(read_part), End):
                yield part
        except EOFError as error:
            raise damaged("it is cut short") from error
        except (gzip.BadGzipFile, zlib.error, msgspec.DecodeError) as error:
            raise damaged("it is damaged, or another kind of file") from error
        yield part
