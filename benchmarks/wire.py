"""A bare connection. The load shares the machine with the server, so it should cost next to nothing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from benchmarks.peers import Peer


class Reply(NamedTuple):
    status: int
    headers: dict[bytes, bytes]
    body: bytes


def request_bytes(peer: Peer, method: str, path: str, body: str = "") -> bytes:
    headers = {"Host": "127.0.0.1", "Content-Length": len(body), **peer.headers}
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", body]).encode()


def port_of(peer: Peer) -> int:
    return int(peer.url.rpartition(":")[2])


class Connection:
    def __init__(self, peer: Peer, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._peer, self._reader, self._writer = peer, reader, writer

    def send(self, method: str, path: str, body: str = "") -> None:
        self._writer.write(request_bytes(self._peer, method, path, body))

    async def head(self) -> Reply:
        first, *lines = (await self._reader.readuntil(b"\r\n\r\n"))[:-4].lower().split(b"\r\n")
        return Reply(int(first.split()[1]), dict(line.partition(b": ")[::2] for line in lines), b"")

    async def chunk(self) -> bytes:
        size = int(await self._reader.readline(), 16)
        return (await self._reader.readexactly(size + 2))[:-2]

    async def receive(self) -> Reply:
        status, headers, body = await self.head()
        if b"transfer-encoding" in headers:
            while chunk := await self.chunk():
                body += chunk
        else:
            body = await self._reader.readexactly(int(headers.get(b"content-length", 0)))
        if status >= 400 and status != 404:
            raise SystemExit(f"{self._peer.name} answered {status}: {body[:300]!r}")
        return Reply(status, headers, body)

    async def command(self, *words: str) -> list[bytes]:
        """A Redis command, and the strings of its answer in order, however they were nested."""
        self._writer.write(" ".join(words).encode() + b"\r\n")
        strings, parts = [], 1
        while parts:
            line = (await self._reader.readline()).strip()
            parts += max(int(line[1:]), 0) - 1 if line.startswith(b"*") else -1
            if line.startswith(b"$"):
                strings.append((await self._reader.readexactly(int(line[1:]) + 2))[:-2])
            elif line.startswith(b"-"):
                raise SystemExit(f"Redis answered {line!r}")
        return strings

    async def call(self, method: str, path: str, body: str = "") -> Reply:
        self.send(method, path, body)
        return await self.receive()


@asynccontextmanager
async def connect(peer: Peer) -> AsyncIterator[Connection]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port_of(peer))
    try:
        yield Connection(peer, reader, writer)
    finally:
        writer.close()


async def gathered(calls: Iterable[Awaitable[Any]], at_once: int = 32) -> list[Any]:
    room = asyncio.Semaphore(at_once)

    async def one(call: Awaitable[Any]) -> Any:
        async with room:
            return await call

    return await asyncio.gather(*map(one, calls))
