"""Sending each channel its notices, a burst as one message."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from blackboard.access.gate import caller_of
from blackboard.access.names import ADMIN
from blackboard.access.sensitivity import is_sensitive
from blackboard.board import Board, Caller, Event, Origin, Transaction
from blackboard.board.shapes import moment
from blackboard.board.view import value_of
from blackboard.connect import wording
from blackboard.connect.addresses import Destination, check_allowed
from blackboard.connect.courier import Courier, Errand, pause_after
from blackboard.connect.notices import CHANNELS, NOTEWORTHY, Channel, ChannelHealth, all_channels, reader_of
from blackboard.errors import Problem
from blackboard.sessions.escalations import ESCALATIONS, Escalation
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.store import Address, KeyRange
from blackboard.tasks.records import Task
from blackboard.tasks.states import CANCELLED, COMPLETED, FAILED

if TYPE_CHECKING:
    from apprise import NotifyBase

_MOST_WORDED = 8
_MOST_GATHERED = 10_000
_LONGEST_BURST = 6
"""In quiet periods: a steady stream is still told of."""


def _open(url: str, by_admin: bool) -> tuple["NotifyBase", Destination]:
    from blackboard.connect.services import open_service

    return open_service(url, by_admin=by_admin)


class Teller:
    def __init__(self, board: Board, rulebook: Rulebook, console: str) -> None:
        self.sent: Counter[str] = Counter()
        self._board, self._rulebook, self._console = board, rulebook, console
        self._courier = Courier(board, "notices", CHANNELS)
        self._news: dict[str, set[asyncio.Event]] = {}
        # Its own threads, so that a service that hangs cannot take those that others need.
        self._threads = ThreadPoolExecutor(8, "notices")

    async def run(self) -> None:
        self._board.listeners.append(self._hear)
        try:
            await self._courier.run(self._plan)
        finally:
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def open(self, url: str, set_by: str) -> "NotifyBase":
        """The service behind a URL, if whoever set it may have it called."""
        service, destination = await asyncio.to_thread(_open, url, set_by == ADMIN)
        await check_allowed(self._board, set_by, destination)
        return service

    async def send(self, channel: Channel, title: str, parts: Sequence[str], total: int = 1) -> str | None:
        """Tell of ``total`` things, of which the first are worded. Gives the reason if it failed."""
        try:
            url = await self._board.load_row(channel.secret_row, str) or ""
            service = await self.open(url, channel.set_by)
        except Problem as problem:
            return problem.detail
        from blackboard.connect.services import send

        body = wording.digest(self._console, parts, total, service.body_maxlen - len(title) - 2)
        sent = await asyncio.get_running_loop().run_in_executor(self._threads, send, service, title, body)
        self.sent["delivered" if sent else "failed"] += 1
        return None if sent else f"{channel.service} could not be reached, or refused the message."

    async def _plan(self) -> dict[str, Errand]:
        return {channel.id: partial(self._serve, channel) for channel in await all_channels(self._board)}

    def _hear(self, events: Sequence[Event]) -> None:
        for event in events if self._news else ():
            if event.type in NOTEWORTHY:
                for news in self._news.get(reader_of(event) or "", ()):
                    news.set()

    async def _serve(self, channel: Channel) -> None:
        news = asyncio.Event()
        health = await self._courier.saved(channel.health_row, ChannelHealth) or ChannelHealth()
        self._news.setdefault(channel.person, set()).add(news)
        try:
            while True:
                news.clear()
                if not await self._board.scan_rows(KeyRange.under(channel.waiting_rows), 1):
                    await news.wait()
                await self._let_burst_pass(news)
                await self._tell(channel, health)
                self._courier.save(channel.health_row, health)
                if health.failures:
                    await asyncio.sleep(pause_after(health.failures, self._board.settings))
        finally:
            self._news[channel.person].discard(news)

    async def _let_burst_pass(self, news: asyncio.Event) -> None:
        quiet = self._board.settings.notice_seconds
        end = time.monotonic() + _LONGEST_BURST * quiet
        with suppress(TimeoutError):
            while (left := end - time.monotonic()) > 0:
                news.clear()
                async with asyncio.timeout(min(quiet, left)):
                    await news.wait()

    async def _tell(self, channel: Channel, health: ChannelHealth) -> None:
        board = self._board
        rows = await board.scan_rows(KeyRange.under(channel.waiting_rows), _MOST_GATHERED)
        # Rows can be ahead of the entries that they name.
        await board.flush()
        addresses = list(dict.fromkeys(msgspec.json.decode(row.value, type=Address) for row in rows))
        health.error = None
        if items := await self._still_news(await caller_of(board, channel.person), addresses):
            health.error = await self.send(channel, *await self._message(channel, items), len(items))
            if health.error:
                health.failures += 1
                return
            health.last_sent = moment(board.now)
        health.failures = 0

        async def forget(tx: Transaction) -> None:
            for row in rows:
                tx.drop_row(row.key)

        await board.write(Origin.of_server("notices.deliver"), forget)

    async def _still_news(self, reader: Caller, addresses: list[Address]) -> list[Escalation | Task]:
        """What waits for a ruling comes first."""
        await self._board.prefetch(addresses)
        waiting: list[Escalation | Task] = []
        ended: list[Escalation | Task] = []
        for address in addresses:
            event = await self._board.get(*address)
            if event is None or not reader.may_read(event):
                continue
            if event.key.startswith(ESCALATIONS):
                escalation = value_of(event, Escalation)
                if escalation.state == "open" and reader.actor in (escalation.person, escalation.deputy):
                    waiting.append(escalation)
            elif (task := value_of(event, Task)).state in (COMPLETED, FAILED, CANCELLED):
                ended.append(task)
        return waiting + ended

    async def _withheld(self, channel: Channel, item: Escalation | Task) -> bool:
        board = self._board
        event = await board.get(item.space, item.key if isinstance(item, Task) else ESCALATIONS + item.id)
        # The admin may read a channel that they chose, and a narrow audience is closed to the admin too.
        if channel.set_by != channel.person and (event is None or event.audience is not None):
            return True
        return await is_sensitive(board, await self._rulebook.in_force(board, None), item.space)

    async def _message(self, channel: Channel, items: list[Escalation | Task]) -> tuple[str, list[str]]:
        parts = []
        for item in items[:_MOST_WORDED]:
            withheld = await self._withheld(channel, item)
            if isinstance(item, Task):
                parts.append(wording.task_notice(self._console, item, withheld))
            else:
                parts.append(wording.escalation_notice(self._console, item, withheld))
        tasks = sum(isinstance(item, Task) for item in items)
        counts = {"waiting for you": len(items) - tasks, "finished": tasks}
        title = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        return f"Blackboard: {title}", parts
