"""Running errands that call out, on one node at a time.

With several nodes, the one that holds an expiring row is on duty. If it dies another takes over from the
progress that was saved, so a message may be sent twice but is never left out.
"""

import asyncio
import logging
import random
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

from blackboard.board import SYSTEM, Board, Event, Origin, Transaction, View
from blackboard.errors import Problem
from blackboard.settings import Settings

log = logging.getLogger(__name__)

T = TypeVar("T")
Errand = Callable[[], Awaitable[None]]
Plan = Callable[[], Awaitable[Mapping[str, Errand]]]

_TICK_SECONDS = 1


def pause_after(failures: int, settings: Settings) -> float:
    doubled: float = settings.delivery_retry_seconds * 2 ** min(failures - 1, 30)
    return min(doubled, settings.delivery_longest_pause) * random.uniform(0.75, 1)


class Courier:
    def __init__(self, board: Board, kind: str, prefix: str) -> None:
        """The errands are planned again after each change to the server's entries under ``prefix``."""
        self._board = board
        self._prefix = prefix
        self._origin = Origin.of_server(f"{kind}.deliver")
        self._duty_row = f"courier/{kind}"
        self._id = secrets.token_hex(8).encode()
        self._renew_at = 0.0
        self._changed = asyncio.Event()
        self._running: dict[str, asyncio.Task[None]] = {}
        self._unsaved: dict[str, bytes] = {}

    def save(self, key: str, progress: object) -> None:
        """Replace a row soon, if it still exists. All errands' progress shares one commit a second."""
        self._unsaved[key] = msgspec.json.encode(progress)

    async def saved(self, key: str, shape: type[T]) -> T | None:
        if key in self._unsaved:
            return msgspec.json.decode(self._unsaved[key], type=shape)
        return await self._board.load_row(key, shape)

    async def run(self, plan: Plan) -> None:
        """An errand runs for as long as the plan has its name."""
        self._board.listeners.append(self._hear)
        self._changed.set()
        errands: Mapping[str, Errand] = {}
        try:
            while True:
                try:
                    if self._changed.is_set():
                        self._changed.clear()
                        errands = await plan()
                    on_duty = bool(errands) and await self._keep_duty()
                except Exception as error:
                    if not isinstance(error, Problem | TimeoutError):
                        log.exception("Deliveries stopped, and will start again")
                    await self._assign({})
                    await asyncio.sleep(_TICK_SECONDS)
                    self._changed.set()
                    continue
                await self._assign(errands if on_duty else {})
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._tick if errands else None):
                        await self._changed.wait()
        finally:
            await self._assign({})
            if errands:
                with suppress(Problem):
                    await self._commit(0)

    @property
    def _tick(self) -> float:
        return min(_TICK_SECONDS, self._board.settings.delivery_takeover / 5)

    def _hear(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.space == SYSTEM and event.key.startswith(self._prefix):
                self._changed.set()

    async def _keep_duty(self) -> bool:
        shared, term = self._board.store.shared, self._board.settings.delivery_takeover
        if not self._unsaved and (not shared or time.monotonic() < self._renew_at):
            return True
        began = time.monotonic()
        async with asyncio.timeout(term / 3 if shared else None):
            on_duty = not await self._taken(self._board) and await self._commit(term)
        if on_duty:
            self._renew_at = began + term / 3
        else:
            await self._assign({})
            self._unsaved.clear()
        return on_duty

    async def _taken(self, view: View) -> bool:
        row = await view.row(self._duty_row) if self._board.store.shared else None
        return row is not None and row.value != self._id

    async def _commit(self, term: float) -> bool:
        """Save the progress and stay on duty for ``term`` seconds, unless another node is."""
        saving = dict(self._unsaved)

        async def work(tx: Transaction) -> bool:
            if await self._taken(tx):
                return False
            if self._board.store.shared:
                tx.set_row(self._duty_row, self._id, expires=tx.now + term)
            for key, value in saving.items():
                if await tx.row(key):
                    tx.set_row(key, value)
            return True

        on_duty = await self._board.write(self._origin, work, rows=[self._duty_row, *saving])
        self._unsaved = {key: value for key, value in self._unsaved.items() if value is not saving.get(key)}
        return on_duty

    async def _assign(self, errands: Mapping[str, Errand]) -> None:
        ended = [self._running.pop(name) for name in self._running.keys() - errands.keys()]
        for task in ended:
            task.cancel()
        await asyncio.gather(*ended, return_exceptions=True)
        for name in errands.keys() - self._running.keys():
            self._running[name] = asyncio.create_task(self._persist(name, errands[name]))

    async def _persist(self, name: str, errand: Errand) -> None:
        while True:
            try:
                return await errand()
            except Problem:
                await asyncio.sleep(_TICK_SECONDS)  # The store is away.
            except Exception:
                log.exception("Delivery for %s failed, and will be tried again", name)
                await asyncio.sleep(self._board.settings.delivery_longest_pause)
