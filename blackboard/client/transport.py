"""One HTTP exchange with a server, repeated until it is answered."""

import asyncio
import random
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
from yarl import URL

from blackboard.errors import Problem

DEFAULT_URL = "http://127.0.0.1:8750"
TRY_AGAIN = frozenset({502, 503, 504})

_NO_ANSWER = (aiohttp.ClientError, TimeoutError)
_STANDARD_FIELDS = frozenset({"type", "title", "status", "code", "detail"})


def segment(text: str) -> str:
    """Any text as one part of a path. Dots are escaped too, or a proxy would take ``..`` for a step up."""
    return quote(text, safe="").replace(".", "%2E")


def pauses(first: float = 0.05, longest: float = 2) -> Iterator[float]:
    """Seconds to wait between attempts: doubling, and jittered so that clients do not return together."""
    while True:
        yield first * random.uniform(0.5, 1)
        first = min(2 * first, longest)


def checked_url(text: str) -> str:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user or url.query_string or url.fragment:
        raise Problem(400, "bad_url", f"The server's address must look like {DEFAULT_URL}.")
    return str(url).rstrip("/")


def problem_from(status: int, body: bytes, url: str) -> Problem:
    try:
        document = msgspec.json.decode(body, type=dict[str, Any])
        extra = {name: value for name, value in document.items() if name not in _STANDARD_FIELDS}
        return Problem(status, document["code"], document["detail"], **extra)
    except (msgspec.DecodeError, KeyError):
        return Problem(
            status if status >= 400 else 421,
            "bad_answer",
            f"{url} answered {status}, and not as a Blackboard server does. Check the address and any proxy.",
        )


class Transport:
    """A pool of connections to one server, which many clients may share."""

    def __init__(self, url: str, timeout: float) -> None:
        self.url = checked_url(url)
        self._timeout = timeout
        self._session: aiohttp.ClientSession | None = None
        self._reached = False

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def open(
        self,
        method: str,
        path: str,
        params: Mapping[str, object] | None,
        headers: Mapping[str, str],
        data: object,
        wait: float | None,
    ) -> aiohttp.ClientResponse:
        """One attempt, up to the answer's headers. With ``wait`` None it may take any time."""
        if self._session is None:
            # No limit on connections: parked long-polls would hold them all and starve the writes.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
            )
        if params:
            given = {
                k: str(v).lower() if isinstance(v, bool) else v for k, v in params.items() if v is not None
            }
            path += "?" + urlencode(given, doseq=True, quote_via=quote)
        total = None if wait is None else wait + self._timeout
        try:
            response = await self._session.request(
                method,
                URL(self.url + path, encoded=True),
                headers=headers,
                data=data,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=total),
            )
        except _NO_ANSWER as error:
            raise self._unreachable(error) from error
        self._reached = True
        if response.status >= 300:
            raise problem_from(response.status, await self._read(response), self.url)
        return response

    async def exchange(
        self,
        method: str,
        path: str,
        params: Mapping[str, object] | None,
        headers: Mapping[str, str],
        body: bytes | None,
        wait: float,
        retry_for: float,
    ) -> bytes:
        """A server that has never answered is not waited for, since the likely cause is a wrong address."""
        give_up = None
        delays = pauses()
        while True:
            try:
                return await self._read(await self.open(method, path, params, headers, body, wait))
            except Problem as problem:
                give_up = give_up or time.monotonic() + retry_for
                delay = max(next(delays), problem.extra.get("retry_after", 0))
                passing = problem.status in TRY_AGAIN or problem.code == "too_many_at_once"
                if not passing or not self._reached or time.monotonic() + delay > give_up:
                    raise
            await asyncio.sleep(delay)

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        try:
            return await response.read()
        except _NO_ANSWER as error:
            raise self._unreachable(error) from error
        finally:
            response.release()

    def _unreachable(self, error: Exception) -> Problem:
        if isinstance(error, aiohttp.ClientSSLError):
            return Problem(503, "unreachable", f"The TLS connection to {self.url} failed: {error.os_error}")
        if isinstance(error, aiohttp.ClientConnectorError):
            advice = "Start one with `blackboard serve`, or check the address."
            return Problem(503, "unreachable", f"No server answers at {self.url}. {advice}")
        self._reached = True
        cause = "in time" if isinstance(error, TimeoutError) else "before the connection broke"
        return Problem(503, "unreachable", f"The server at {self.url} did not answer {cause}. Try again.")
