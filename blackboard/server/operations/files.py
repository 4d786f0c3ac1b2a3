"""Storing and fetching large content, streamed."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from urllib.parse import quote

import msgspec
from aiohttp import web
from msgspec import Struct

from blackboard.board import Origin, Transaction
from blackboard.board.content import files
from blackboard.board.content.context_policy import with_nothing_private
from blackboard.board.content.entries import Draft, check_covered, check_guard, check_writable, write_entry
from blackboard.board.content.files import MARKER, OBJECTS, Description, Measured, Stored
from blackboard.board.shapes import Version, details_of
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.server.call import Call
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.server.operations.entries import IfMatch, guard_of
from blackboard.server.traffic import Limit
from blackboard.store.objects import Objects
from blackboard.store.opening import objects_of

feature = Feature("Files")

_UPLOAD_BUFFER_BYTES = 10 * 1024 * 1024
"""About what the object store keeps of an upload in memory."""
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}(;[ -~]{0,100})?", re.ASCII)


class Storage:
    def __init__(self, node: Node) -> None:
        self._store = node.board.store
        self._objects = objects_of(self._store, node.settings.files, node.options.data)
        self.marker: bytes | None = None
        """Once this node has found that it shares the others' storage."""

    async def objects(self) -> Objects:
        if self.marker is None and (self._store.shared or self._objects.setting):
            self.marker = await files.join_storage(self._store, self._objects)
        return self._objects


@feature.service
async def check_storage(node: Node) -> AsyncIterator[None]:
    await node.provide(Storage(node)).objects()
    yield


def _body(call: Call) -> AsyncIterator[bytes]:
    request, traffic = call.http, call.node.traffic
    traffic.hold(request, min(request.content_length or _UPLOAD_BUFFER_BYTES, _UPLOAD_BUFFER_BYTES))
    return traffic.chunks(request, Limit("file", call.node.settings.max_file_bytes))


class StoredFile(Struct):
    key: str
    version: int
    revision: int
    size: int
    sha256: str


@feature.operation("PUT S/files/{key*}", "files.put", action="write", versioned=True)
async def put_file(call: Call, space: str, key: str, if_match: IfMatch | None = None) -> StoredFile:
    """Store the request's body as a file. Its entry, under this key, holds its size, SHA-256 and type.

    Replacing one needs If-Match, as for any entry. Cite it by its key and version.
    """
    request, guard, storage = call.http, guard_of(if_match), call.node.part(Storage)
    check_writable(call.caller, key, call.node.settings)
    objects = await storage.objects()
    # Whether this is a repeat shows only once the whole body has been read.
    once, call.once = call.once, None
    if once is None or not await call.board.row(once.row):
        check_guard(call.caller, key, await call.board.get(space, key), guard)
    sent = request.headers.get("Content-Type", "")
    is_form = sent == "application/x-www-form-urlencoded"  # What curl says unless told otherwise.
    media_type = sent if _MEDIA_TYPE.fullmatch(sent) and not is_form else "application/octet-stream"
    name = secrets.token_hex(16)
    pending = files.UNFINISHED + name

    async def begin(tx: Transaction) -> None:
        tx.set_row(pending, due=tx.now + files.UNFINISHED_SECONDS)

    async def give_up(tx: Transaction) -> None:
        if await tx.row(pending):
            tx.set_row(pending, due=tx.now + 1)

    def sweep_soon(_: object) -> None:
        call.board.write(call.origin, give_up).add_done_callback(lambda done: done.exception())

    async def finish(tx: Transaction) -> StoredFile:
        row, marker = await tx.row(pending), await tx.row(MARKER)
        if row is None or (row.due or 0) <= tx.now:
            raise Problem(408, "upload_too_slow", "The upload took over a day, and was dropped.")
        if storage.marker and (marker is None or marker.value != storage.marker):
            raise files.not_shared(objects)
        event = await write_entry(tx, space, key, Draft.of(value, tx.settings), guard, file=name)
        tx.drop_row(pending)
        tx.set_row(OBJECTS + name, Stored(event.revision, digest))
        return StoredFile(key, event.version, event.revision, body.size, digest)

    is_text = media_type.startswith("text/") or key.lower().endswith((".md", ".rst", ".txt"))
    body = Measured(with_nothing_private(_body(call)) if is_text else _body(call))
    await call.board.write(call.origin, begin)
    # When the sender leaves, the body fails, and the upload tidies itself away.
    storing = asyncio.create_task(objects.put(name, body))
    try:
        await call.see_through(storing)
        digest = body.hash.hexdigest()
        value = msgspec.json.encode(Description(body.size, digest, media_type))
        await call.node.schemas.check(space, {key: value})
        await call.refresh()
        await call.node.catalogue.operations["files.put"].permit(call, space)
        if once:
            once.cover(value)
        call.once = once
        return await call.write(finish, [(space, key)], [pending, MARKER])
    except BaseException:
        # A body that had all come is still being stored, and would arrive after a sweep that began now.
        storing.add_done_callback(sweep_soon)
        raise


@feature.alarm("upload")
async def drop_unfinished(node: Node, tx: Transaction, name: str, value: bytes) -> None:
    """A restore writes objects under names that were used before, so it has to see that this is going on."""
    pending = files.UNFINISHED + name

    async def finish(tx: Transaction) -> None:
        if (row := await tx.row(pending)) and row.value == files.SWEEPING:
            tx.drop_row(pending)

    async def delete() -> None:
        await (await node.part(Storage).objects()).delete(name)
        await node.board.write(Origin.of_server("sweep"), finish)

    if not await tx.row(OBJECTS + name):
        tx.set_row(pending, files.SWEEPING, due=tx.now + files.SWEEP_SECONDS)
        node.spawn(delete())


def _span(request: web.BaseRequest, size: int) -> tuple[int, int] | None:
    """As HTTP allows, a Range that is not one span of bytes is ignored."""
    try:
        wanted = request.http_range
    except ValueError:
        return None
    if wanted.start is None or "If-Range" in request.headers:
        return None
    start, end, _ = wanted.indices(size)
    if start >= end:
        raise Problem(416, "bad_range", f"The file has {size} bytes. Ask for a range within them.")
    return start, end


@feature.operation("GET S/files/{key*}", "files.get", action="read")
async def get_file(call: Call, space: str, key: str, version: Version | None = None) -> web.StreamResponse:
    """Fetch a file, one of its earlier versions, or the part that a Range header names."""
    board, request = call.board, call.http
    check_covered(call.caller, key, board.settings)
    event = await (board.get(space, key) if version is None else board.version(space, key, version))
    if event is None or not (name := details_of(event).file) or not await call.show((event,)):
        raise Problem(404, "no_such_file", f"There is no such file as {key}, or no such version of it.")
    if not await board.row(OBJECTS + name):
        raise Problem(410, "erased", f"This version of {key} held a secret, and the admin erased it.")
    about = value_of(event, Description)
    span = _span(request, about.size)
    try:
        chunks = await (await call.node.part(Storage).objects()).open(name, span)
    except FileNotFoundError as error:
        raise Problem(500, "file_lost", f"{key} is missing from the file storage. Tell the admin.") from error
    # Someone else's file is never shown as a page of this server.
    headers = {
        "Content-Type": about.media_type,
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(key.rpartition('/')[2], safe='')}",
        "Content-Security-Policy": "sandbox",
        "X-Content-Type-Options": "nosniff",
        "Accept-Ranges": "bytes",
        "ETag": f'"{event.version}"',
        "Content-Length": str(span[1] - span[0] if span else about.size),
    }
    if span:
        headers["Content-Range"] = f"bytes {span[0]}-{span[1] - 1}/{about.size}"
    return await call.stream(chunks, headers, 206 if span else 200)
