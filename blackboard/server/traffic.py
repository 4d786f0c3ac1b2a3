"""Sharing out connections and memory, so that a caller who floods or stalls hurts only itself."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from itertools import islice
from typing import Any, Literal, NamedTuple

from aiohttp import web
from aiohttp.http import HttpProcessingError

from blackboard.board.board import too_many_at_once
from blackboard.errors import Problem
from blackboard.resources import file_limit
from blackboard.settings import KIB, Settings

LARGE_BYTES = 16 * KIB
"""A body or answer up to this size counts as part of its connection."""

_OWN_FILES = 200
"""Descriptors kept for the database, stored files and workers."""
_SLOWEST_BYTES_A_SECOND = KIB
_LOOKS_TO_A_TIMEOUT = 4


class Limit(NamedTuple):
    of: Literal["request", "file"]
    bytes: int


class _Allowance:
    """Anyone may use the first three quarters. The rest is kept for those who hold little."""

    def __init__(self, capacity: int, what: str) -> None:
        self.used = 0
        self.free_for_all = capacity * 3 // 4
        self._capacity = capacity
        self._what = what
        self._held: dict[str, int] = {}

    def crowded_by(self, amount: int) -> bool:
        return self.used + amount > self.free_for_all

    def check(self, actor: str, amount: int) -> None:
        if not self.crowded_by(amount) or not self.used:
            return
        held = self._held.get(actor, 0)
        if held and held + amount > self._capacity // 32:
            raise too_many_at_once(self._what)
        if amount and self.used + amount > self._capacity:
            raise Problem(503, "overloaded", f"There are too many {self._what}. Try again.", retry_after=1)

    def add(self, actor: str, amount: int) -> None:
        self.used += amount
        if held := self._held.pop(actor, 0) + amount:
            self._held[actor] = held


class Traffic:
    def __init__(self, settings: Settings) -> None:
        self._timeout = settings.client_timeout
        files = file_limit()
        self._most_connections = min(settings.max_connections, max(files - _OWN_FILES, files // 2))
        # Some connections are never calls, so that a newcomer can always be let in and answered.
        self._calls = _Allowance(self._most_connections * 15 // 16, "calls in progress (max_connections)")
        self._bytes = _Allowance(settings.max_buffered_bytes, "large calls in progress (max_buffered_bytes)")
        self._transports: dict[web.RequestHandler, asyncio.Transport] = {}
        self._actors: dict[web.RequestHandler, str] = {}
        self._holdings: dict[web.RequestHandler, int] = {}

    # Calls

    def enter(self, request: web.BaseRequest, actor: str) -> None:
        """Count a request as this actor's until it is answered, or refuse it."""
        if self._calls.used >= self._calls.free_for_all or self._bytes.used > self._bytes.free_for_all:
            self._calls.check(actor, 1)
            self._bytes.check(actor, 0)
        self._calls.add(actor, 1)
        self._actors[request.protocol] = actor

    def crowded_by(self, size: int) -> bool:
        return self._bytes.crowded_by(size)

    def hold(self, request: web.BaseRequest, size: int, *, refusable: bool = True) -> None:
        """Count memory against the request's actor until it is answered."""
        connection = request.protocol
        if connection not in self._actors:
            self.enter(request, "anonymous")
        if refusable:
            self._bytes.check(self._actors[connection], size)
        self._bytes.add(self._actors[connection], size)
        self._holdings[connection] = self._holdings.get(connection, 0) + size

    def leave(self, request: web.BaseRequest) -> None:
        if actor := self._actors.pop(request.protocol, None):
            self._calls.add(actor, -1)
            if self._holdings:
                self._bytes.add(actor, -self._holdings.pop(request.protocol, 0))

    # Bodies

    async def body(self, request: web.BaseRequest, max_bytes: int) -> bytes:
        content = request.content
        if content.is_eof() and content.total_bytes <= min(LARGE_BYTES, max_bytes):
            _check_uncompressed(request)
            return content.read_nowait()
        chunks: list[bytes] = []
        async for chunk in self.chunks(request, Limit("request", max_bytes)):
            # All that it declares is counted at once, so that no upload is refused when it is half done.
            if not chunks or request.content_length is None:
                self.hold(request, request.content_length or len(chunk))
            chunks.append(chunk)
        return b"".join(chunks)

    async def chunks(self, request: web.BaseRequest, limit: Limit | None = None) -> AsyncIterator[bytes]:
        """A body as it arrives. It may neither stop for long nor trickle."""
        _check_uncompressed(request)
        clock, patience, size = asyncio.get_running_loop().time, self._timeout, 0
        while limit is None or max(request.content_length or 0, size) <= limit.bytes:
            began = clock()
            try:
                async with asyncio.timeout(patience):
                    chunk = await request.content.readany()
            except TimeoutError:
                raise too_slow() from None
            if not chunk:
                return
            size += len(chunk)
            patience = min(patience - (clock() - began) + len(chunk) / _SLOWEST_BYTES_A_SECOND, self._timeout)
            yield chunk
        raise Problem(
            413,
            f"{limit.of}_too_large",
            f"A {limit.of} may be {limit.bytes} bytes at most (max_{limit.of}_bytes).",
        )

    # Connections

    def connected(self, connection: web.RequestHandler, transport: asyncio.Transport) -> None:
        """When there are too many, the oldest of those that carry no caller's request make way."""
        if len(self._transports) >= self._most_connections:
            idle = (each for each in self._transports if each not in self._actors)
            for each in list(islice(idle, 1 + self._most_connections // 64)):
                self._transports.pop(each).abort()
        self._transports[connection] = transport

    def disconnected(self, connection: web.RequestHandler) -> None:
        self._transports.pop(connection, None)

    async def drop_stalled(self) -> None:
        """Close connections whose answers are not being read. A look now and then costs requests nothing."""
        stalled: dict[tuple[asyncio.Transport, int], int] = {}
        while True:
            await asyncio.sleep(self._timeout / _LOOKS_TO_A_TIMEOUT)
            unsent = [
                (each, size) for each in self._transports.values() if (size := each.get_write_buffer_size())
            ]
            stalled = {state: stalled.get(state, 0) + 1 for state in unsent}
            for (transport, _), looks in stalled.items():
                if looks > _LOOKS_TO_A_TIMEOUT:
                    transport.abort()


def too_slow() -> Problem:
    return Problem(
        408, "body_too_slow", "The request's body came too slowly (client_timeout). Send it again."
    )


def _check_uncompressed(request: web.BaseRequest) -> None:
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise Problem(415, "compressed_body", "Send the body uncompressed.")


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Anyone can send malformed HTTP without end, and aiohttp's record of it may quote a token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


log = logging.getLogger(__name__)
log.addFilter(_is_our_fault)


class Server(web.Server):
    """aiohttp's server, which tells ``Traffic`` of its connections."""

    def __init__(
        self,
        handler: Callable[[web.BaseRequest], Awaitable[Any]],
        traffic: Traffic,
        settings: Settings,
    ) -> None:
        super().__init__(
            handler,
            handler_cancellation=True,
            logger=log,
            access_log=None,
            auto_decompress=False,
            read_bufsize=LARGE_BYTES,
            # It also ends headers that trickle. A proxy's minute of keep-alive should end first.
            keepalive_timeout=2 * settings.client_timeout,
        )
        self._traffic = traffic

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._traffic.connected(handler, transport)

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._traffic.disconnected(handler)
