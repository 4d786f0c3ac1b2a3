"""One call of an operation, as its handler sees it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypeVar, cast

from aiohttp import web
from msgspec import Meta, Struct

from blackboard.access.spaces import not_a_member
from blackboard.board import Caller, Entry, Event, Origin, Transaction, Watch, as_entry
from blackboard.board.board import Work
from blackboard.board.view import in_turns
from blackboard.board.watches import EVERY_SPACE
from blackboard.errors import Problem
from blackboard.server.repeats import Once
from blackboard.store import Address

if TYPE_CHECKING:
    from blackboard.server.node import Node

T = TypeVar("T")

Wait = Annotated[float, Meta(ge=0, description="Seconds to wait for an answer; 300 at most by default.")]
Seconds = Annotated[float, Meta(gt=0, le=10 * 365 * 86_400)]
Limit = Annotated[int, Meta(ge=1, le=10_000, description="The most to return in one page.")]


class Body(Struct, forbid_unknown_fields=True):
    """A request's body. A misspelt field is refused: ignoring it could drop a guard or a risk."""


async def _quietly(task: Awaitable[object]) -> None:
    with suppress(Problem, ConnectionError):
        await task


class Call:
    __slots__ = ("_deadline", "_epoch", "board", "caller", "node", "once", "origin", "request")

    def __init__(self, node: Node, origin: Origin, request: web.BaseRequest | None = None) -> None:
        self.node = node
        self.board = node.board
        self.origin = origin
        self.caller: Caller = origin.caller
        self.request = request
        """Only for operations that stream."""
        self.once: Once | None = None
        self._epoch = node.gate.epoch
        self._deadline = 0.0

    def write(
        self,
        work: Work[T],
        keys: Collection[Address] = (),
        rows: Collection[str] = (),
        *,
        may_miss: bool = False,
    ) -> Awaitable[T]:
        """Commit the operation's write. What ``work`` returns is the answer that a repeat will get.

        That holds even if it changed nothing, since later it might. Only a take ``may_miss``: its None is no
        answer yet, and it can try again.
        """
        if self.board.store.shared or self._epoch != self.node.gate.epoch:
            work = partial(self._if_still_admitted, work)
        once = self.once
        if once is None:
            return self.board.write(self.origin, work, keys, rows)

        async def work_once(tx: Transaction) -> T:
            await once.check(tx)
            answer = await work(tx)
            if answer is not None or not may_miss:
                once.remember(tx, answer)
            return answer

        return self.board.write(self.origin, work_once, keys, (once.row, *rows))

    async def _if_still_admitted(self, work: Work[T], tx: Transaction) -> T:
        """Its token may have been revoked while the write was checked, or waited for the lock."""
        if self._epoch != self.node.gate.epoch and self.caller.token_id:
            now = await self.node.gate.readmit(self.caller, tx)
            for space in self.caller.spaces or ():
                if not now.may_enter(space):
                    raise Problem(
                        503, "rights_changed", "Your rights just changed. Try again.", retry_after=1
                    )
        return await work(tx)

    async def show(self, events: Iterable[Event]) -> list[Entry]:
        return [as_entry(event) async for event in in_turns(await self.hand_over(events))]

    def encoded(self, events: Iterable[Event]) -> list[Entry]:
        """Events that were handed over, ready for an answer that is only ever sent as JSON."""
        return cast("list[Entry]", list(map(self.board.rendered.__getitem__, events)))

    async def hand_over(self, events: Iterable[Event]) -> list[Event]:
        """The way by which entries and events reach a caller: those it may read, which it has now read."""
        if self._epoch != self.node.gate.epoch and self.caller.token_id:
            # Rights changed while the store was read, and these events may be later than that.
            await self.refresh()
        shown = self.caller.readable(events)
        if self.caller.is_agent:
            if self.node.reads.backed_up:
                await self.node.reads.flush()
            self.node.reads.notice(self.origin, shown)
        return shown

    def may_concern(self, event: Event) -> bool:
        """For a watch. Rights can grow while it is parked, and then only a fresh look can tell."""
        return self._epoch != self.node.gate.epoch or self.caller.in_audience(event)

    def may_show(self, event: Event) -> bool:
        """Like ``may_concern``, with the token's own limits."""
        return self._epoch != self.node.gate.epoch or self.caller.may_read(event)

    @property
    def http(self) -> web.BaseRequest:
        if self.request is None:
            raise Problem(400, "http_only", "This operation streams, so it needs plain HTTP.")
        return self.request

    async def stream(
        self, chunks: AsyncIterator[bytes], headers: Mapping[str, str], status: int = 200
    ) -> web.StreamResponse:
        """Answer at the caller's pace. A failure midway breaks the connection, so no part passes for all."""
        request, response = self.http, web.StreamResponse(status=status, headers=headers)
        first = await anext(chunks, b"")
        self.node.traffic.hold(request, len(first))
        await response.prepare(request)
        try:
            await response.write(first)
            async for chunk in chunks:
                await self.refresh()
                await response.write(chunk)
        except Exception as error:
            if request.transport:
                request.transport.abort()
            if not isinstance(error, Problem | ConnectionError):
                raise
        return response

    async def see_through(self, work: Awaitable[T]) -> T:
        """Await what must not stop halfway: it goes on even if the caller leaves."""
        task = asyncio.ensure_future(work)
        self.node.spawn(_quietly(task))
        return await asyncio.shield(task)

    async def refresh(self) -> None:
        """After any wait: the token may have been revoked or narrowed, or have run out."""
        self.board.check_not_replaced()
        gate, expires = self.node.gate, self.caller.expires
        while self._epoch != gate.epoch or (expires is not None and expires <= self.board.now):
            self._epoch = gate.epoch
            self.caller = self.origin.caller = await gate.readmit(self.caller, self.board)

    def wait_for(self, seconds: float) -> None:
        """Start the clock that ``park`` runs against."""
        longest = self.board.settings.max_wait
        if seconds > longest:
            raise Problem(422, "wait_too_long", f"A wait may be {longest:g} s at most (max_wait).")
        self._deadline = time.monotonic() + seconds

    @property
    def time_left(self) -> float:
        return 0 if self.node.stopping.is_set() else self._deadline - time.monotonic()

    async def park(self, watch: Watch) -> bool:
        """Sleep until the watch sees something. False when the wait is over or the server is stopping."""
        while watch.first is None:
            left = self.time_left
            if left <= 0:
                return False
            if self.caller.expires is not None:
                left = min(left, self.caller.expires - self.board.now)
            await watch.sleep(left)
            watch.stirred = False
            if self.board.outage is not None:
                raise self.board.outage
            await self.refresh()
            if watch.space != EVERY_SPACE and not self.caller.may_enter(watch.space):
                raise not_a_member(watch.space)
        return True

    async def until(self, look: Callable[[], Awaitable[T | None]], watch: Watch, wait: float) -> T | None:
        """Long-poll: look, and look again at each change that the watch sees, until there is an answer."""
        self.wait_for(wait)
        with watch:
            while (answer := await look()) is None and await self.park(watch):
                watch.reset()
        return answer
