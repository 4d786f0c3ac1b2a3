"""From an operation's answer, or its refusal, to an HTTP response."""

import time
from email.utils import formatdate
from functools import lru_cache
from typing import Any

import msgspec
from aiohttp import HttpVersion11, web

from blackboard.errors import Problem

_encode = msgspec.json.Encoder().encode


@lru_cache(1)
def _date(second: int) -> str:
    return formatdate(second, usegmt=True)


class JsonResponse:
    """A 200 with JSON, which is nearly every answer.

    aiohttp's own response negotiates compression, chunks and cookies, and takes as long as a whole read.
    This has only the three members that aiohttp's server asks a response for.
    """

    __slots__ = ("body", "keep_alive", "version")

    def __init__(self, body: bytes, version: int | None) -> None:
        self.body = body
        self.version = version

    async def prepare(self, request: web.BaseRequest) -> None:
        """Send all of it, unless that has been done."""
        if not self.body:
            return
        self.keep_alive = request.keep_alive and request.version == HttpVersion11
        head = (
            f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(self.body)}\r\n"
            f"Date: {_date(int(time.time()))}\r\n"
        )
        if self.version is not None:
            head += f'ETag: "{self.version:d}"\r\n'
        head += "\r\n" if self.keep_alive else "Connection: close\r\n\r\n"
        connection = request.protocol
        if connection.transport is None or connection.transport.is_closing():
            raise ConnectionResetError
        connection.transport.write(head.encode() + self.body)
        self.body = b""
        if connection.writing_paused:
            await request.writer.drain()

    async def write_eof(self) -> None:
        pass


Response = web.StreamResponse | JsonResponse


def answer_response(answer: Any, version: int | None) -> Response:
    if answer is None:
        return web.Response(status=204)
    # The first test only spares most answers the second, which is slow for an abstract class.
    if isinstance(answer, msgspec.Struct) or not isinstance(answer, web.StreamResponse):
        return JsonResponse(_encode(answer), version)
    return answer


def problem_response(problem: Problem) -> web.Response:
    headers = {"Content-Type": "application/problem+json"}
    if "retry_after" in problem.extra:
        headers["Retry-After"] = str(problem.extra["retry_after"])
    if "allow" in problem.extra:
        headers["Allow"] = problem.extra["allow"]
    if problem.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return web.Response(status=problem.status, body=_encode(problem.document()), headers=headers)
