"""Sending one webhook's events, in order, from its cursor.

A webhook that is failing sleeps and watches nothing, so a dead receiver costs writers nothing.
"""

import asyncio
from collections import Counter
from http import HTTPStatus

import aiohttp
import msgspec

from blackboard.access.gate import caller_of
from blackboard.board import Board, Caller, Event, as_entry
from blackboard.board.shapes import moment
from blackboard.connect.addresses import check_allowed, web_destination
from blackboard.connect.courier import Courier, pause_after
from blackboard.connect.signatures import signed_headers
from blackboard.connect.webhooks import Delivered, FailedEvent, Target, Webhook
from blackboard.errors import Problem

_REJECTIONS = (400, 413, 415, 422)
"""With these a receiver finds fault with one event. Any other failure is waited out."""
_REJECTIONS_BORNE = 5
_MOST_SET_ASIDE = 100
_IDLE_SECONDS = 300


def _describe(error: Exception) -> str:
    """Never the library's own words, which quote the URL."""
    if isinstance(error, TimeoutError):
        return "The receiver did not answer in time."
    if isinstance(error, aiohttp.ClientSSLError):
        return "The TLS connection failed. Check the receiver's certificate."
    if isinstance(error, aiohttp.ClientConnectorError):
        return "The receiver could not be reached."
    return "The connection broke."


class Delivery:
    def __init__(
        self,
        board: Board,
        courier: Courier,
        session: aiohttp.ClientSession,
        hook: Webhook,
        sent: Counter[str],
    ) -> None:
        self._board, self._courier, self._session, self._hook, self._sent = (
            board,
            courier,
            session,
            hook,
            sent,
        )

    async def run(self) -> None:
        hook = self._hook
        target = await self._board.load_row(hook.secret_row, Target)
        progress = await self._courier.saved(hook.progress_row, Delivered)
        if target is None or progress is None:
            return
        self._target, self._progress = target, progress
        if progress.retries < hook.retries:
            await self._try_set_aside()
        while not (progress.failing and progress.next_try is None):
            if progress.next_try:
                left = progress.next_try.timestamp() - self._board.now
                await asyncio.sleep(min(left, self._board.settings.delivery_longest_pause))
            await self._advance()
            self._save()

    def _save(self) -> None:
        self._courier.save(self._hook.progress_row, self._progress)

    async def _reader(self) -> Caller:
        """The owner's rights at this moment, once there is leave to send."""
        board, hook, progress = self._board, self._hook, self._progress
        looks = 0
        while True:
            if board.store.shared:
                await board.sync()
            try:
                await check_allowed(board, hook.owner, web_destination(self._target.url))
                reader = await caller_of(board, hook.owner)
            except Problem as problem:
                if problem.status >= 500:
                    raise
                held = problem.detail
            else:
                if reader.may_enter(hook.space):
                    progress.held = None
                    return reader
                held = f"{hook.owner} is not a member of {hook.space}."
            if held != progress.held:
                progress.held = held
                self._save()
            looks += 1
            await asyncio.sleep(pause_after(looks, board.settings))

    async def _advance(self) -> None:
        """Send the next event or wait for one. It is read anew for each try, as it may have been erased."""
        board, hook, progress = self._board, self._hook, self._progress
        reader = await self._reader()
        with board.watch(hook.space, hook.prefix, wanted=hook.wants) as watch:
            events, through = await board.changes(
                hook.space, hook.prefix, progress.revision, 1, lambda e: hook.wants(e) and reader.may_read(e)
            )
            if not events:
                progress.revision, progress.failing, progress.next_try = through, None, None
                self._save()
                await watch.sleep(_IDLE_SECONDS)
                progress.revision = max(through, watch.first - 1 if watch.first else board.head.revision)
                return
        status, failure = await self._send(events[0], progress.failing)
        if failure is None:
            progress.count += 1
        elif (
            status in _REJECTIONS
            and failure.attempts >= _REJECTIONS_BORNE
            and len(progress.set_aside) < _MOST_SET_ASIDE
        ):
            progress.set_aside.append(failure)
        else:
            pause = pause_after(failure.attempts, board.settings)
            progress.failing, progress.next_try = failure, moment(board.now + pause)
            if status == HTTPStatus.GONE:
                progress.next_try, progress.held = None, "The receiver wants no more. Retry to go on."
            return
        progress.revision, progress.failing, progress.next_try = through, None, None

    async def _try_set_aside(self) -> None:
        progress = self._progress
        for earlier in list(progress.set_aside):
            reader = await self._reader()
            event = await self._board.version(self._hook.space, earlier.key, earlier.version)
            failure = None
            if event and reader.may_read(event):
                _, failure = await self._send(event, earlier)
                progress.count += failure is None
            place = progress.set_aside.index(earlier)
            progress.set_aside[place : place + 1] = [failure] if failure else []
            self._save()
        progress.retries, progress.next_try = self._hook.retries, moment(self._board.now)

    async def _send(self, event: Event, earlier: FailedEvent | None) -> tuple[int | None, FailedEvent | None]:
        entry, now = as_entry(event), self._board.now
        body = msgspec.json.encode({"type": entry.type, "timestamp": entry.time, "data": entry})
        # The hash tells this event from one that had the same revision before a restore.
        id = f"msg_{self._hook.id}_{event.revision}_{event.hash[:6].hex()}"
        headers = signed_headers(self._target.secret, id, body, now)
        status = None
        try:
            async with self._session.post(
                self._target.url, data=body, headers=headers, allow_redirects=False
            ) as response:
                status = response.status
            error = f"The receiver answered {status}."
        except (aiohttp.ClientError, OSError, ValueError) as cause:
            error = _describe(cause)
        if status and 200 <= status < 300:
            self._sent["delivered"] += 1
            return status, None
        self._sent["failed"] += 1
        if status and 300 <= status < 400:
            error += " Redirects are not followed."
        again = earlier and (earlier.key, earlier.version) == (event.key, event.version)
        return status, FailedEvent(
            key=event.key,
            version=event.version,
            type=event.type,
            attempts=earlier.attempts + 1 if earlier and again else 1,
            error=error,
            time=moment(now),
        )
