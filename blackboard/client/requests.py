"""Requests made as someone: a token, a space, a trace and a model."""

import copy
import os
import random
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Self, TypeVar, overload
from urllib.parse import quote

import aiohttp
import msgspec
from msgspec import UNSET

from blackboard.client.loop_transport import LoopTransport
from blackboard.client.transport import DEFAULT_URL, Remote, Transport, segment, with_query
from blackboard.client.values import decode, encode
from blackboard.errors import Problem

T = TypeVar("T")
Params = Mapping[str, object] | None
Headers = Mapping[str, str] | None


def _authorization(token: str) -> dict[str, str]:
    if not re.fullmatch(r"[!-~]*", token := token.strip()):
        raise Problem(
            400, "bad_token", "That is not a token: it has spaces or unusual characters. Copy it again."
        )
    return {"Authorization": f"Bearer {token}"} if token else {}


class Requests:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        space: str | None = None,
        retry_for: float = 30,
        timeout: float = 30,
    ) -> None:
        """What is not given comes from BLACKBOARD_URL, BLACKBOARD_TOKEN and BLACKBOARD_SPACE.

        A call is repeated for ``retry_for`` seconds while the server is away. One attempt may take
        ``timeout`` seconds more than the wait that it asks for.
        """
        self.remote = Remote(url or os.environ.get("BLACKBOARD_URL") or DEFAULT_URL, timeout)
        self._streams = LoopTransport(self.remote)
        self._transport: Transport = self._streams
        self._headers = _authorization(os.environ.get("BLACKBOARD_TOKEN", "") if token is None else token)
        self._retry_for = retry_for
        self.url = self.remote.url
        self.space = space or os.environ.get("BLACKBOARD_SPACE") or None
        self.trace_id: str | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._streams.close()

    def over(self, transport: Transport) -> Self:
        """The same client, with all but its streams sent another way."""
        other = copy.copy(self)
        other._transport = transport
        return other

    def using(
        self,
        *,
        space: str | None = None,
        token: str | None = None,
        trace_id: str | None = None,
        model: str | None = None,
        headers: Headers = None,
    ) -> Self:
        """A client on the same connections, with these changed. It needs no closing."""
        other = copy.copy(self)
        other.space = space or self.space
        other.trace_id = trace_id or self.trace_id
        other._headers = {**self._headers, **(headers or {})}
        if token is not None:
            other._headers.pop("Authorization", None)
            other._headers |= _authorization(token)
        if model is not None:
            other._headers["Blackboard-Model"] = quote(model, safe="")
        if trace_id is not None:
            other._headers["traceparent"] = f"00-{trace_id}-{random.getrandbits(64) | 1:016x}-01"
        return other

    @property
    def token(self) -> str:
        return self._headers.get("Authorization", "").removeprefix("Bearer ")

    def path(self, *parts: str) -> str:
        """A path in this client's space, with each part escaped."""
        if not self.space:
            raise Problem(400, "no_space", "Name a space: --space, BLACKBOARD_SPACE, or space= in Python.")
        return "/v1/spaces/" + "/".join(map(segment, (self.space, *parts)))

    @overload
    async def request(
        self, method: str, path: str, body: object = ..., *, params: Params = ..., headers: Headers = ...
    ) -> Any: ...
    @overload
    async def request(
        self,
        method: str,
        path: str,
        body: object = ...,
        *,
        params: Params = ...,
        headers: Headers = ...,
        shape: type[T],
    ) -> T: ...
    async def request(
        self,
        method: str,
        path: str,
        body: object = UNSET,
        *,
        params: Params = None,
        headers: Headers = None,
        shape: Any = Any,
    ) -> Any:
        """Call any operation. An empty answer gives None, and a refusal raises ``Problem``.

        A write carries an Idempotency-Key, so that repeating it after a lost answer does nothing twice.
        """
        sent = self._headers.copy()
        if method != "GET":
            sent["Idempotency-Key"] = secrets.token_hex(16)
        if body is not UNSET:
            sent["Content-Type"] = "application/json"
        if headers:
            sent.update(headers)
        wait = (body if method == "POST" and isinstance(body, dict) else params or {}).get("wait")
        answer = await self._transport.exchange(
            method,
            with_query(path, params),
            sent,
            None if body is UNSET else encode(body),
            wait if isinstance(wait, int | float) else 0,
            self._retry_for,
        )
        try:
            return decode(answer, shape) if answer else None
        except msgspec.DecodeError as error:
            raise Problem(
                502, "bad_answer", f"{self.url} did not answer as a Blackboard server does ({error})."
            ) from error

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, data: object = None, *, params: Params = None, headers: Headers = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send or receive something large, such as a file. It is tried once, and has no time limit."""
        sent = {**self._headers, **(headers or {})}
        async with await self._streams.open(method, with_query(path, params), sent, data, None) as response:
            yield response
