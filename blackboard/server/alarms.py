"""Ringing alarms and sweeping expired rows. Times live on the board; the scheduler only wakes up."""

import asyncio
import logging
import math
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC
from functools import partial

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from blackboard.board import Board, Origin, Transaction
from blackboard.board.shapes import moment
from blackboard.errors import to_be_retried
from blackboard.store import StoreUnavailable

log = logging.getLogger(__name__)

Ring = Callable[[Transaction, str, str, bytes], Awaitable[None]]

_STRIDE = 500
_LOOK_SECONDS = 1.0
"""Between looks at the store anyway, for alarms that another node set and for a clock that jumps."""
_RETRY_SECONDS = 30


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
            await asyncio.gather(
                *(
                    self._board.write(Origin.of_server("alarm"), partial(self._once, key), rows=[key])
                    for key in due
                )
            )

    async def _once(self, key: str, tx: Transaction) -> None:
        row = await tx.row(key)
        if row is None or row.due is None or row.due > tx.now:
            return
        kind, _, name = key.partition("/")
        savepoint = tx.savepoint()
        tx.drop_row(key)
        try:
            await self._ring(tx, kind, name, row.value)
        except StoreUnavailable:
            raise
        except Exception:
            log.exception("The alarm %r failed, and will ring again", key)
            tx.roll_back(savepoint)
            tx.set_row(key, row.value, due=tx.now + _RETRY_SECONDS)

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
