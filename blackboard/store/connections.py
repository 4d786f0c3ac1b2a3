"""Connections to PostgreSQL: never waiting without end, and never telling the password."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeAlias, TypeVar
from urllib.parse import urlsplit

import asyncpg

from blackboard.errors import Problem
from blackboard.store.base import StoreUnavailable

T = TypeVar("T")
Connection: TypeAlias = asyncpg.Connection

_FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)

# A node that freezes or is cut off while it holds the lock must lose it, or no other node could write.
# Of the settings of synchronous_commit, only "off" acknowledges a commit that is not yet on disk.
_SESSION = """
SET idle_in_transaction_session_timeout = {milliseconds};
SET tcp_user_timeout = {milliseconds};
SET tcp_keepalives_idle = 10;
SET tcp_keepalives_interval = 5;
SET default_transaction_isolation = 'read committed';
SET jit = off;
SET client_min_messages = warning;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
"""


def _bad_url() -> Problem:
    # No part of the URL is quoted: in one that is malformed, any part may be a piece of the password.
    return Problem(
        400,
        "bad_database_url",
        "The database URL is malformed. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "and in the password write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25.",
    )


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise _bad_url() from None
    if parts.scheme not in ("postgresql", "postgres") or url.count("@") != ("@" in parts.netloc):
        raise _bad_url()


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    # The lines after the first may quote the data, and these words go to every writer in a batch.
    return str(error).partition("\n")[0] or type(error).__name__


async def patiently(connection: Connection, query: Awaitable[T], seconds: float | None) -> T:
    """Wait for a query. If the wait is broken off, so is the connection, whose state is then unknown."""
    try:
        async with asyncio.timeout(seconds):
            return await query
    except BaseException as error:
        connection.terminate()
        if isinstance(error, _FAILURES):
            raise StoreUnavailable(_cause(error)) from None
        raise


async def _connect(url: str, timeout: float) -> Connection:
    try:
        return await asyncpg.connect(
            url,
            timeout=timeout,
            server_settings={"application_name": "blackboard"},
            target_session_attrs="read-write",
            max_cached_statement_lifetime=0,
        )
    except asyncpg.ClientConfigurationError as error:
        raise Problem(400, "bad_database_url", f"The database URL is wrong: {_cause(error)}.") from None
    except asyncpg.TargetServerAttributeNotMatched:
        raise StoreUnavailable("it is read-only, as a standby is") from None
    except (ValueError, IndexError, OverflowError):
        raise _bad_url() from None
    except _FAILURES as error:
        raise StoreUnavailable(_cause(error), private=True) from None


async def _connect_to_any(url: str, timeout: float) -> Connection:
    """Try all of a URL's hosts at once. The driver would spend all its time on a first that is silent."""
    authority = urlsplit(url).netloc
    user, at, hosts = authority.rpartition("@")
    urls = [url.replace(authority, user + at + host, 1) for host in hosts.split(",")]
    tries = [asyncio.create_task(_connect(each, timeout)) for each in urls]
    chosen = None

    def discard(attempt: asyncio.Task[Connection]) -> None:
        if not attempt.cancelled() and not attempt.exception() and attempt.result() is not chosen:
            attempt.result().terminate()

    try:
        for finished in asyncio.as_completed(tries):
            with suppress(StoreUnavailable):
                chosen = await finished
                return chosen
        return await tries[0]  # All have failed, and this raises the first host's cause.
    finally:
        for attempt in tries:
            attempt.cancel()
            attempt.add_done_callback(discard)


class Pool:
    """Opens connections as they are needed.

    The driver's own pool waits for a failed query to be cancelled before it lets go of the connection,
    and a database that hangs never confirms that.
    """

    def __init__(self, url: str, size: int, timeout: float, setup: str = "") -> None:
        self._url = url
        self._timeout = timeout
        self._setup = _SESSION.format(milliseconds=round(timeout * 1000)) + setup
        self._room = asyncio.Semaphore(size)
        self._idle: list[Connection] = []
        self._lent: set[Connection] = set()
        self.refusal: str | None = None
        """While this is set, callers are told it at once and do not queue up."""

    async def connect(self) -> Connection:
        """A connection that is the caller's to close."""
        connection = await _connect_to_any(self._url, self._timeout)
        await patiently(connection, connection.execute(self._setup), self._timeout)
        return connection

    async def take(self) -> Connection:
        await self._room.acquire()
        try:
            if self.refusal is not None:
                raise StoreUnavailable(self.refusal, private=True)
            while self._idle and self._idle[-1].is_closed():
                self._idle.pop()
            connection = self._idle.pop() if self._idle else await self.connect()
        except BaseException:
            self._room.release()
            raise
        self._lent.add(connection)
        return connection

    def give_back(self, connection: Connection) -> None:
        self._lent.remove(connection)
        if self.refusal is None:
            self._idle.append(connection)
        else:
            connection.terminate()
        self._room.release()

    async def run(self, query: Callable[[Connection], Awaitable[T]], seconds: float | None) -> T:
        connection = await self.take()
        try:
            return await patiently(connection, query(connection), seconds)
        finally:
            self.give_back(connection)

    def refuse(self, cause: str) -> None:
        """Break off every connection, in use or not."""
        self.refusal = cause
        for connection in (*self._idle, *self._lent):
            connection.terminate()
        self._idle.clear()
