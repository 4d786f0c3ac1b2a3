"""The agents that wait on this node for steps, and which of them to wake.

A step that becomes ready wakes one agent, the best, and not all who could do it. Nothing here is needed for
correctness: the queues are on the board, whoever asks gets the oldest step, and a waiting agent looks again
by itself now and then.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Struct

from blackboard.board import Board, Event, Watch
from blackboard.tasks.queues import Taker, queue_of
from blackboard.tasks.records import Holder
from blackboard.tasks.standings import standing_in, standing_row

_BACK_SOON_SECONDS = 1.0
"""An agent that finished a step this recently is about to ask for another."""
_PATIENCE_SECONDS = 0.1
"""How long a step waits for such an agent, if its score leads those who are waiting by ``_CLEAR_LEAD``."""
_CLEAR_LEAD = 0.05


class _Queued(Struct):
    queued: list[str]


class Waiter:
    def __init__(self, taker: Taker, watch: Watch) -> None:
        self.taker = taker
        self.watch = watch
        self.offered: tuple[str, ...] | None = None
        """The queues of the step that it was woken for."""


class Lobby:
    def __init__(self, board: Board, spawn: Callable[[Coroutine[Any, Any, None]], object]) -> None:
        self._board = board
        self._spawn = spawn
        self._waiting: dict[str, dict[Waiter, None]] = {}
        self._takers: dict[tuple[str, Holder], Taker] = {}
        self._finished: dict[tuple[str, Holder], float] = {}
        self._decode = msgspec.json.Decoder(_Queued).decode
        board.listeners.append(self._notice)

    @contextmanager
    def waiting(self, waiter: Waiter) -> Iterator[None]:
        """Whoever leaves with an offer unanswered passes it on."""
        taker = waiter.taker
        self._takers[taker.space, taker.holder] = taker
        for queue in taker.queues:
            self._waiting.setdefault(queue, {})[waiter] = None
        try:
            yield
        finally:
            for queue in taker.queues:
                del self._waiting[queue][waiter]
                if not self._waiting[queue]:
                    del self._waiting[queue]
            if waiter.offered:
                self._spawn(self._offer(waiter.offered, 1))

    def _notice(self, events: Sequence[Event]) -> None:
        ready = []
        for event in events:
            if event.type == "step.ready":
                ready.append(event)
            elif event.type == "step.result":
                self._finished[event.space, Holder(event.actor, event.principal)] = event.time
        if ready and self._waiting:
            rows = (self._decode(event.value or b"").queued for event in ready)
            for queues, count in Counter(tuple(map(queue_of, each)) for each in rows).items():
                self._spawn(self._offer(queues, count, patient=True))

    async def _offer(self, queues: tuple[str, ...], count: int, *, patient: bool = False) -> None:
        waiters = [
            waiter for queue in queues for waiter in self._waiting.get(queue, ()) if not waiter.offered
        ]
        if not waiters:
            return
        expected = self._expected(queues, waiters) if patient and count == 1 else []
        ranks = await self._rank([*(waiter.taker for waiter in waiters), *expected], queues)
        best = max(ranks[: len(waiters)])
        if any(rank[0] > best[0] + _CLEAR_LEAD for rank in ranks[len(waiters) :]):
            await asyncio.sleep(_PATIENCE_SECONDS)
            await self._offer(queues, count)
            return
        for rank, waiter in sorted(zip(ranks, waiters, strict=False), key=lambda pair: pair[0], reverse=True):
            still_here = any(waiter in self._waiting.get(queue, ()) for queue in queues)
            if count and rank[0] >= 0 and still_here and not waiter.offered:
                waiter.offered, count = queues, count - 1
                waiter.watch.stir()

    def _expected(self, queues: tuple[str, ...], waiters: Sequence[Waiter]) -> list[Taker]:
        since = self._board.now - _BACK_SOON_SECONDS
        self._finished = {who: time for who, time in self._finished.items() if time > since}
        here = {waiter.taker.holder for waiter in waiters}
        takers = (self._takers.get(who) for who in self._finished if who[1] not in here)
        return [taker for taker in takers if taker and not taker.queues.keys().isdisjoint(queues)]

    async def _rank(self, takers: Sequence[Taker], queues: tuple[str, ...]) -> list[tuple[float, float]]:
        """By score, and among equals by who has gone longest without a step. An open breaker is below 0."""
        keys = [standing_row(taker.space, taker.holder) for taker in takers]
        rows = {row.key: row for row in await self._board.store.rows(set(keys))}
        now, ranks = self._board.now, []
        for taker, key in zip(takers, keys, strict=True):
            standing = standing_in(rows.get(key))
            confidence = max(taker.queues.get(queue, 0) for queue in queues)
            score = standing.score(confidence, now, self._board.settings) if standing.may_take(now) else -1
            ranks.append((round(score, 2), -standing.given_at))
        return ranks
