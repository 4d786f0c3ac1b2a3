"""The shared store: one PostgreSQL database, written by any number of nodes in turn."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from typing import Self, TypeVar

from msgspec.structs import astuple

from blackboard.errors import Problem
from blackboard.store.base import (
    GENESIS,
    Lock,
    Parameters,
    Queries,
    Record,
    Store,
    StoreUnavailable,
    not_scrubbed,
    outcome_unknown,
)
from blackboard.store.connections import Connection, Pool, check_url, patiently
from blackboard.store.postgres_queries import Connected, Link, columns
from blackboard.store.postgres_schema import migrate
from blackboard.store.records import Event, Head, Row

log = logging.getLogger(__name__)

T = TypeVar("T")

_READERS = 6
_SCANNERS = 2
_SNAPSHOT_SECONDS = 600
_PART_BYTES = 8 << 20
_HEARTBEAT_SECONDS = 1.0
_RECONNECT_SECONDS = 0.2

# Each quick query has an index that gives its order. Left to choose, the planner would fix on reading
# whole tables while they are small, and keep that plan as they grow.
_BY_INDEX = """
SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;
SET enable_sort = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
"""

# Large values are compressed while the lock is held, and the default method is several times slower.
_QUICK_COMPRESSION = """
SELECT set_config(name, 'lz4', false) FROM pg_settings
WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals);
"""

# Entries are deleted by look-up and not by a join, which might be planned as a walk of the whole table.
_APPEND = """
WITH appended AS (
    INSERT INTO events SELECT * FROM unnest(
        $1::int8[], $2::text[], $3::text[], $4::int8[], $5::text[], $6::text[], $7::text[], $8::text[],
        $9::text[], $10::text[], $11::float8[], $12::text[], $13::bytea[], $14::bytea[], $15::bytea[],
        $16::bytea[], $17::bytea[]
    )
), written AS (
    INSERT INTO entries SELECT * FROM unnest($18::text[], $19::text[], $20::int8[])
    ON CONFLICT (space, key) DO UPDATE SET revision = excluded.revision
), deleted AS (
    DELETE FROM entries WHERE ctid = ANY(ARRAY(
        SELECT (SELECT ctid FROM entries WHERE space = gone.space AND key = gone.key)
        FROM unnest($21::text[], $22::text[]) AS gone (space, key)
    ))
), rows_set AS (
    INSERT INTO side_rows (key, value, expires, due, revision)
    SELECT * FROM unnest($23::text[], $24::bytea[], $25::float8[], $26::float8[], $27::int8[])
    ON CONFLICT (key) DO UPDATE
    SET value = excluded.value, expires = excluded.expires, due = excluded.due, revision = excluded.revision
), rows_dropped AS (
    DELETE FROM side_rows WHERE key = ANY($28::text[])
)
SELECT pg_notify($29, $30) WHERE cardinality($1) > 0
"""


class Turn(Link, Lock):
    """One transaction that holds the lock."""

    def __init__(self, connection: Connection, timeout: float, notice: tuple[str, str]) -> None:
        super().__init__(connection, timeout)
        self._notice = notice
        self.confirmed: Head | None = None
        """The head, where that is known without asking."""

    async def begin(self, expected: Head) -> None:
        """Take the lock, and learn in the same trip whether the head is the expected one."""
        # This mode keeps out other writers, and lets in readers and pg_dump.
        status = await self.execute(
            "BEGIN; LOCK TABLE blackboard IN EXCLUSIVE MODE; "
            "SELECT FROM (SELECT hash FROM events ORDER BY revision DESC LIMIT 1) e "
            f"WHERE hash = decode('{expected.hash.hex()}', 'hex')"
        )
        self.confirmed = expected if status == "SELECT 1" else None

    async def head(self) -> Head:
        return self.confirmed or await super().head()

    async def append(self, events: Sequence[Event], rows: Mapping[str, Row | None]) -> None:
        last = {(event.space, event.key): event for event in events if event.version}
        parameters = (
            *columns([astuple(event) for event in events], len(Event.__struct_fields__)),
            *columns([(e.space, e.key, e.revision) for e in last.values() if e.value is not None], 3),
            *columns([address for address, event in last.items() if event.value is None], 2),
            *columns([astuple(row) for row in rows.values() if row is not None], 5),
            [key for key, row in rows.items() if row is None],
            *self._notice,
        )
        await self.fetch(_APPEND, parameters)
        if events:
            self.confirmed = Head(events[-1].revision, events[-1].hash)

    async def clear(self) -> None:
        await self.execute("TRUNCATE events, entries, side_rows")
        self.confirmed = None

    async def commit(self, events: Sequence[Event], rows: Mapping[str, Row | None]) -> None:
        # A large batch goes in parts, so that each is quick and far below the largest message.
        start = size = 0
        for position, event in enumerate(events):
            if size > _PART_BYTES:
                await self.append(events[start:position], {})
                start, size = position, 0
            size += len(event.value or b"")
        await self.append(events[start:], rows)
        try:
            await self.execute("COMMIT")
        except StoreUnavailable as error:
            raise outcome_unknown(error.cause) from error


class PostgresStore(Connected, Store):
    shared = True

    def __init__(self, url: str, timeout: float) -> None:
        self._timeout = timeout
        self._writer = Pool(url, 1, timeout, _BY_INDEX + _QUICK_COMPRESSION)
        self._readers = Pool(url, _READERS, timeout, _BY_INDEX)
        self._scanners = Pool(url, _SCANNERS, timeout)
        self._channel = ""
        self._name = secrets.token_hex(8)
        self._likely_head = GENESIS
        self._pools = self._writer, self._readers, self._scanners

    @classmethod
    async def open(cls, url: str, timeout: float) -> Self:
        check_url(url)
        store = cls(url, timeout)
        try:
            schema = await store._writer.run(migrate, 6 * timeout)
        except StoreUnavailable as error:
            raise Problem(
                503, error.code, f"Cannot open the database ({error.cause}). Check its URL, and that it runs."
            ) from None
        store._channel = f"blackboard_{sha256(schema.encode()).hexdigest()[:16]}"
        return store

    async def run(self, query: Callable[[Connection], Awaitable[T]]) -> T:
        return await self._readers.run(query, self._timeout)

    async def run_long(self, query: Callable[[Connection], Awaitable[T]]) -> T:
        """As ``run``, for work that may take long and that the planner is free to plan."""
        return await self._scanners.run(query, None)

    async def scan(self, sql: str, parameters: Parameters = ()) -> Sequence[Record]:
        return await self.run_long(lambda connection: Link(connection, None).fetch(sql, parameters))

    async def head(self) -> Head:
        head = self._likely_head = await super().head()
        return head

    @asynccontextmanager
    async def lock(self) -> AsyncIterator[Turn]:
        connection = await self._writer.take()
        turn = Turn(connection, self._timeout, (self._channel, self._name))
        try:
            await turn.begin(self._likely_head)
            yield turn
            self._likely_head = turn.confirmed or self._likely_head
        finally:
            try:
                if not connection.is_closed() and connection.is_in_transaction():
                    await turn.execute("ROLLBACK")
            finally:
                self._writer.give_back(connection)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Queries]:
        connection = await self._scanners.connect()
        try:
            turn = Link(connection, _SNAPSHOT_SECONDS)
            await turn.execute(
                f"SET idle_in_transaction_session_timeout = '{_SNAPSHOT_SECONDS}s'; "
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
            )
            await turn.head()
            yield turn
        finally:
            connection.terminate()

    async def scrub(self) -> None:
        connection = await self._scanners.connect()
        try:
            # While it waits for a table everyone else waits behind it. The planner's samples hold values too.
            await patiently(connection, connection.execute("SET lock_timeout = '2s'"), self._timeout)
            await patiently(
                connection, connection.execute("VACUUM (FULL, ANALYZE) events, side_rows, file_chunks"), None
            )
        except StoreUnavailable as error:
            log.error("The tables could not be written anew (%s).", error.cause)
            raise not_scrubbed() from error
        finally:
            connection.terminate()

    async def follow(self, appended: Callable[[], object]) -> None:
        while True:
            try:
                await self._listen(appended)
            except Problem as error:
                # A URL that was right turns wrong while a certificate that it needs is being replaced.
                cause = error.cause if isinstance(error, StoreUnavailable) else error.detail
                if self._readers.refusal != cause:
                    log.error("The database is not available (%s).", cause)
                for pool in self._pools:
                    pool.refuse(cause)
                appended()
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _listen(self, appended: Callable[[], object]) -> None:
        """A notification is only a hint, so the log is also looked at on each heartbeat."""

        def notified(connection: Connection, process: int, channel: str, sender: str) -> None:
            if sender != self._name:
                appended()

        lost = asyncio.Event()
        connection = await self._readers.connect()
        try:
            connection.add_termination_listener(lambda _: lost.set())
            await patiently(connection, connection.add_listener(self._channel, notified), self._timeout)
            if self._readers.refusal is not None:
                log.warning("The database is back.")
            for pool in self._pools:
                pool.refusal = None
            while True:
                appended()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_HEARTBEAT_SECONDS):
                        await lost.wait()
                await patiently(connection, connection.execute("SELECT"), self._timeout)
        finally:
            connection.terminate()

    async def close(self) -> None:
        for pool in self._pools:
            pool.refuse("the server is stopping")
