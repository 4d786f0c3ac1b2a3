"""One HTTP exchange with a server, repeated until it is answered."""

import random
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from yarl import URL

from blackboard.errors import Problem

DEFAULT_URL = "http://127.0.0.1:8750"

_PLAIN = re.compile(r"[A-Za-z0-9_-]*")
_STANDARD_FIELDS = frozenset({"type", "title", "status", "code", "detail"})


def segment(text: str) -> str:
    """Any text as one part of a path. Dots are escaped too, or a proxy would take ``..`` for a step up."""
    return text if _PLAIN.fullmatch(text) else quote(text, safe="").replace(".", "%2E")


def is_passing(problem: Problem) -> bool:
    """Whether it says nothing of the request, which may well succeed later."""
    return problem.status in (502, 503, 504) or problem.code == "too_many_at_once"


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


def with_query(path: str, params: Mapping[str, object] | None) -> str:
    if not params:
        return path
    given = {k: str(v).lower() if isinstance(v, bool) else v for k, v in params.items() if v is not None}
    return f"{path}?{urlencode(given, doseq=True, quote_via=quote)}"


class Remote:
    """A server's address, and the ways in which it can fail to answer."""

    def __init__(self, url: str, timeout: float) -> None:
        self.url = checked_url(url)
        self.timeout = timeout
        self.reached = False

    def insecure(self, cause: Exception) -> Problem:
        return Problem(503, "unreachable", f"The TLS connection to {self.url} failed: {cause}")

    def absent(self) -> Problem:
        advice = "Start one with `blackboard serve`, or check the address."
        return Problem(503, "unreachable", f"No server answers at {self.url}. {advice}")

    def silent(self, error: Exception) -> Problem:
        self.reached = True
        cause = "in time" if isinstance(error, TimeoutError) else "before the connection broke"
        return Problem(503, "unreachable", f"The server at {self.url} did not answer {cause}. Try again.")


class Transport(ABC):
    """A pool of connections to one server, which many clients may share."""

    def __init__(self, remote: Remote) -> None:
        self.remote = remote

    @abstractmethod
    async def attempt(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None, seconds: float
    ) -> bytes:
        """The body of a success. Anything else is a ``Problem``."""

    @abstractmethod
    async def pause(self, seconds: float) -> None: ...

    async def exchange(
        self,
        method: str,
        path: str,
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
                return await self.attempt(method, path, headers, body, wait + self.remote.timeout)
            except Problem as problem:
                give_up = give_up or time.monotonic() + retry_for
                delay = max(next(delays), problem.extra.get("retry_after", 0))
                if not is_passing(problem) or not self.remote.reached or time.monotonic() + delay > give_up:
                    raise
            await self.pause(delay)
