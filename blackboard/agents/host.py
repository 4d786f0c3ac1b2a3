"""A machine's workers, kept in step with what is installed and with what the board wants of them."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Protocol

import msgspec

from blackboard.access.hosting import REPORT_SECONDS, Assignment, Orders, Plugin, Report
from blackboard.agents.discovery import Installation, find_plugins, import_path_stamp
from blackboard.agents.supervision import Supervised
from blackboard.errors import Problem

log = logging.getLogger(__name__)

_LOOK_SECONDS = 1


class Dispatcher(Protocol):
    """Where a host's assignments come from."""

    async def report(self, report: Report) -> Orders: ...

    async def changed(self, cursor: str) -> None:
        """Return when the orders that came with this cursor may be out of date."""


class Host:
    def __init__(self, id: str, url: str, dispatcher: Dispatcher, *, patience: float) -> None:
        self._id = id
        self._url = url
        self._dispatcher = dispatcher
        self._patience = patience
        self._workers: dict[Installation, Supervised] = {}
        self._assignments: list[Assignment] = []
        self._news = asyncio.Event()
        self._troubles: set[str] = set()
        self._turn = asyncio.Lock()
        self._matched: list[float] | None = None
        """The import path's stamp when the workers were last matched to it. None unless they run."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[asyncio.Task[None]]:
        """Run the workers during the block. The task ends only if the board refuses the host."""
        tasks = []
        try:
            stamp = import_path_stamp()
            async with self._turn:
                await self._match_installed()
                cursor = await self._report()
            tasks = [
                asyncio.create_task(self._keep_reporting(cursor)),
                asyncio.create_task(self._look(stamp)),
            ]
            yield tasks[0]
        finally:
            for task in tasks:
                task.cancel()
            async with self._turn:
                self._matched = None
            await asyncio.gather(
                *tasks, *(each.stop() for each in self._workers.values()), return_exceptions=True
            )
            with suppress(Problem, TimeoutError):
                await asyncio.wait_for(self._report(leaving=True), 3)

    async def catch_up(self) -> None:
        """Notice now what was just installed or removed, for someone who is about to count on it."""
        async with self._turn:
            if self._matched not in (None, import_path_stamp()):
                await self._match_installed()
                await self._report()

    async def _look(self, stamp: list[float]) -> None:
        settling = False
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            previous, stamp = stamp, import_path_stamp()
            # An installer writes for a while, so wait until it has gone quiet.
            if settling and stamp == previous:
                async with self._turn:
                    await self._match_installed()
            settling = stamp != previous

    async def _match_installed(self) -> None:
        stamp = import_path_stamp()
        installed = set((await asyncio.to_thread(find_plugins)).values())
        for gone in self._workers.keys() - installed:
            await self._workers.pop(gone).stop()
        for new in sorted(installed - self._workers.keys()):
            plugin = Plugin(name=new.name, version=new.version)
            self._workers[new] = Supervised(plugin, self._url, self._patience, self._news.set)
        self._matched = stamp
        self._news.set()

    async def _report(self, leaving: bool = False) -> str:
        self._news.clear()
        tokens = {assignment.id: assignment.token for assignment in self._assignments}
        workers = list(self._workers.values())
        self._log_troubles([worker.plugin for worker in workers])
        report = Report(
            host=self._id,
            plugins=[worker.plugin for worker in workers],
            held=list(tokens),
            idle=[id for worker in workers if worker.plugin.state == "running" for id in worker.idle],
            leaving=leaving,
        )
        orders = await self._dispatcher.report(report)
        self._assignments = [
            msgspec.structs.replace(each, token=each.token or tokens[each.id]) for each in orders.assignments
        ]
        for worker in workers:
            worker.assign([each for each in self._assignments if each.plugin == worker.plugin.name])
        return orders.cursor

    def _log_troubles(self, plugins: list[Plugin]) -> None:
        troubles = {f"{plugin.name}: {plugin.reason}" for plugin in plugins if plugin.reason}
        troubles |= {
            f"{agent} failed at {reason}" for plugin in plugins for agent, reason in plugin.failures.items()
        }
        for trouble in sorted(troubles - self._troubles):
            log.warning("%s", trouble if trouble.isprintable() else repr(trouble))
        self._troubles = troubles

    async def _keep_reporting(self, cursor: str) -> None:
        while True:
            waits = [
                asyncio.create_task(self._news.wait()),
                asyncio.create_task(self._dispatcher.changed(cursor)),
            ]
            try:
                await asyncio.wait(waits, timeout=REPORT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for wait in waits:
                    wait.cancel()
                await asyncio.gather(*waits, return_exceptions=True)
            try:
                async with self._turn:
                    cursor = await self._report()
            except Exception as error:
                if isinstance(error, Problem) and error.status in (401, 403):
                    raise
                log.warning(
                    "The workers could not be reported: %s", error, exc_info=not isinstance(error, Problem)
                )
                await asyncio.sleep(1)
