"""Ringing alarms and sweeping expired rows. Times live on the board; the scheduler only wakes up."""

import asyncio
import logging
import math
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from blackboard.board import Board, Origin, Transaction
from blackboard.board.shapes import moment
from blackboard.errors import Problem, to_be_retried
from blackboard.store import Row

log = logging.getLogger(__name__)

Ring = Callable[[Transaction, str, str, bytes], Awaitable[None]]

_STRIDE = 500
_LOOK_SECONDS = 1.0
"""Between looks at the store anyway, for alarms that another node set and for a clock that jumps."""
_RETRY_SECONDS = 30


async def _put_off(tx: Transaction, row: Row) -> None:
    tx.set_row(row.key, row.value, due=tx.now + _RETRY_SECONDS)


class Alarms:
    def __init__(self, board: Board, ring: Ring) -> None:
        self._board = board
        self._ring = ring
        # No wake-up may be skipped, for being late or because the one before has not been cleared away.
        always = {"misfire_grace_time": None, "max_instances": sys.maxsize}
        self._scheduler = AsyncIOScheduler(timezone=UTC, job_defaults=always)
        self._woken = asyncio.Event()
        self._next = math.inf

    async def run(self) -> None:
        self._scheduler.start()
        self._board.alarm_set = self._wake_at
        try:
            while True:
                self._woken.clear()
                self._next = math.inf
                with to_be_retried(log, "Ringing the alarms"):
                    await self._ring_due()
                    await self._sweep()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_SECONDS):
                        await self._woken.wait()
        finally:
            self._board.alarm_set = lambda due: None
            self._scheduler.shutdown(wait=False)

    def _wake_at(self, due: float) -> None:
        if due < min(self._next, self._board.now + 2 * _LOOK_SECONDS):
            self._next = due
            self._scheduler.add_job(
                self._wake, "date", run_date=moment(due), id="alarm", replace_existing=True
            )

    async def _wake(self) -> None:
        self._woken.set()

    async def _ring_due(self) -> None:
        while alarms := await self._board.store.next_alarms(_STRIDE):
            due = [key for key, time in alarms if time <= self._board.now]
            if not due:
                self._wake_at(alarms[0][1])
                return
            outcomes = await asyncio.gather(
                *(self._if_due(key, self._once) for key in due), return_exceptions=True
            )
            for key, error in zip(due, outcomes, strict=True):
                if isinstance(error, Problem) and error.status == 503:
                    raise error
                if error is not None:
                    # In a write of its own, because what failed may be a trigger, after the alarm had rung.
                    log.error("The alarm %r failed, and will ring again", key, exc_info=error)
                    await self._if_due(key, _put_off)

    def _if_due(self, key: str, act: Callable[[Transaction, Row], Awaitable[None]]) -> Awaitable[None]:
        async def work(tx: Transaction) -> None:
            row = await tx.row(key)
            if row is not None and row.due is not None and row.due <= tx.now:
                await act(tx, row)

        return self._board.write(Origin.of_server("alarm"), work, rows=[key])

    async def _once(self, tx: Transaction, row: Row) -> None:
        kind, _, name = row.key.partition("/")
        tx.drop_row(row.key)
        await self._ring(tx, kind, name, row.value)

    async def _sweep(self) -> None:
        async def drop_expired(tx: Transaction) -> None:
            for key in await tx.lock.expired_rows(tx.now, _STRIDE):
                if key not in tx.changed_rows:
                    tx.drop_row(key)

        # Bounded, so that a large backlog never keeps an alarm waiting for long.
        for _ in range(50):
            if not await self._board.store.expired_rows(self._board.now, 1):
                return
            await self._board.write(Origin.of_server("sweep"), drop_expired)
