"""The one write path: many writes to one commit, and no answer before that commit is durable."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct

from blackboard.board.callers import Origin
from blackboard.board.replica import Replica
from blackboard.board.transaction import Transaction
from blackboard.errors import Problem
from blackboard.settings import Settings
from blackboard.store import Address, Event, Head, Store, StoreUnavailable

log = logging.getLogger(__name__)

T = TypeVar("T")
Work = Callable[[Transaction], Awaitable[T]]
Trigger = Callable[[Transaction, Sequence[Event]], Awaitable[None]]

_BATCH_WRITES = 256
_BATCH_EVENTS = 1000
"""A batch ends at either, so that it holds the event loop for milliseconds."""
_BATCH_BYTES = 2 * 1024 * 1024


def too_many_at_once(what: str) -> Problem:
    return Problem(429, "too_many_at_once", f"You have too many {what}. Let some end first.", retry_after=1)


class _Write(Struct, eq=False):
    origin: Origin
    work: Work[Any]
    keys: Collection[Address]
    rows: Collection[str]
    done: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class _Spoilt(Exception):
    """Nothing of a batch was written, and it is not known which of its writes is to blame."""


class Board(Replica):
    def __init__(self, store: Store, head: Head, settings: Settings) -> None:
        super().__init__(store, head, settings)
        self.triggers: list[Trigger] = []
        """Shown each batch's events before its commit. What they write is committed with it."""
        self.alarm_set: Callable[[float], None] = lambda due: None
        self._queue: deque[_Write] = deque()
        self._large: deque[_Write] = deque()
        """These are committed in batches of their own, in turn with the small, which they must not delay."""
        self._crowded = settings.max_queued_writes // 2
        self._queued_when_crowded: Counter[str] = Counter()
        self._committer: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()

    def write(
        self, origin: Origin, work: Work[T], keys: Collection[Address] = (), rows: Collection[str] = ()
    ) -> asyncio.Future[T]:
        """Run ``work`` as one atomic step, and give its result once that is durable.

        If it raises, nothing of it is written. If a trigger fails on its batch it is run again, and only the
        last run counts. The ``keys`` and ``rows`` that it will read are a hint: the whole batch's are
        fetched in one trip.
        """
        queue = self._large if origin.size else self._queue
        if len(queue) >= self._crowded:
            self._check_room(queue, origin.caller.actor)
        done: asyncio.Future[T] = self._loop.create_future()
        queue.append(write := _Write(origin, work, keys, rows, done))
        if origin.size:
            done.add_done_callback(partial(self._withdraw, write))
        if self._committer is None:
            self._committer = self._loop.create_task(self._commit_queue())
        return done

    def _check_room(self, queue: deque[_Write], actor: str) -> None:
        """The queue's second half is shared out, so that no one caller can fill it."""
        most = self.settings.max_queued_writes
        if len(queue) >= most:
            raise Problem(
                503,
                "overloaded",
                "Too many writes are waiting (max_queued_writes). Try again.",
                retry_after=1,
            )
        if self._queued_when_crowded[actor] > most // 16:
            raise too_many_at_once("writes waiting (max_queued_writes)")
        self._queued_when_crowded[actor] += 1

    def _withdraw(self, write: _Write, done: asyncio.Future[Any]) -> None:
        """A caller who has left is no longer charged for its request, so that must not stay in memory."""
        if done.cancelled() and write in self._large:
            self._large.remove(write)

    async def flush(self) -> None:
        """Wait for every small write submitted so far, as the server's own are."""

        async def nothing(tx: Transaction) -> None:
            pass

        await self.write(Origin.of_server("flush"), nothing)

    async def close(self) -> None:
        while self._committer is not None:
            await self._committer
        await self.store.close()

    async def _commit_queue(self) -> None:
        while self._queue or self._large:
            if self._queue:
                await self._answer(
                    [self._queue.popleft() for _ in range(min(len(self._queue), _BATCH_WRITES))]
                )
            if self._large:
                await self._answer(self._large_batch())
            if self._queued_when_crowded and max(len(self._queue), len(self._large)) < self._crowded:
                self._queued_when_crowded.clear()
        self._committer = None

    def _large_batch(self) -> list[_Write]:
        batch, room = [], _BATCH_BYTES
        while self._large and room > 0:
            batch.append(self._large.popleft())
            room -= batch[-1].origin.size
        return batch

    async def _answer(self, batch: list[_Write]) -> None:
        try:
            await self._commit(batch)
        except _Spoilt:
            # Halving ends with the one write that fails alone, at the price of a few more commits.
            for write in batch:
                write.error = None
            await self._answer(batch[: len(batch) // 2])
            await self._answer(batch[len(batch) // 2 :])
            return
        except Exception as error:
            log.error("A commit failed: %s", error, exc_info=not isinstance(error, Problem))
            for write in batch:
                write.error = error
        # Refusals wait for the commit too: one may tell of a write earlier in its batch.
        for write in batch:
            if write.done.cancelled():
                continue
            if write.error is None:
                write.done.set_result(write.result)
            else:
                write.done.set_exception(write.error)

    async def _commit(self, batch: list[_Write]) -> None:
        async with self.store.lock() as lock:
            if self.store.shared or self.superseded.is_set():
                await self._catch_up(lock)
            tx = Transaction(lock, self._cache, self.head, self.now, self.settings)
            try:
                await tx.expect([address for write in batch for address in write.keys])
                await tx.prefetch_rows([key for write in batch for key in write.rows])
                await self._stage(tx, batch)
                await self._run_triggers(tx)
            except Exception as error:
                if len(batch) == 1 or isinstance(error, StoreUnavailable):
                    raise
                raise _Spoilt from error
            if not tx.events and not tx.changed_rows:
                return
            for row in filter(None, tx.changed_rows.values()):
                row.revision = tx.next_revision - 1
            await lock.commit(tx.events, tx.changed_rows)
        self._apply(tx.events)
        if alarms := [row.due for row in tx.changed_rows.values() if row and row.due is not None]:
            self.alarm_set(min(alarms))

    async def _stage(self, tx: Transaction, batch: list[_Write]) -> None:
        for position, write in enumerate(batch):
            if len(tx.events) >= _BATCH_EVENTS:
                (self._large if write.origin.size else self._queue).extendleft(reversed(batch[position:]))
                del batch[position:]
                return
            if write.done.cancelled():
                continue
            tx.origin, tx.room, savepoint = write.origin, self.settings.max_write_bytes, tx.savepoint()
            try:
                write.result = await write.work(tx)
            except Exception as error:
                tx.roll_back(savepoint)
                write.error = error

    async def _run_triggers(self, tx: Transaction) -> None:
        seen = 0
        while self.triggers and seen < len(tx.events):
            events, seen = tx.events[seen:], len(tx.events)
            tx.origin = Origin.of_server("trigger")
            for trigger in self.triggers:
                await trigger(tx, events)
