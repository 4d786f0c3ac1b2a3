"""Keeping one distribution's worker process alive, and knowing why when it is not."""

import asyncio
import logging
import os
import re
import signal
import sys
import time
from asyncio.subprocess import PIPE, Process
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from blackboard.access.hosting import Assignment, Plugin
from blackboard.agents import pipe
from blackboard.agents.discovery import Installation
from blackboard.client.transport import pauses
from blackboard.settings import read_settings

log = logging.getLogger(__name__)
# What plugins print reaches any log that is set up, and stays out of the output of other commands.
log.setLevel(logging.INFO)

_news = msgspec.json.Decoder(pipe.News)
_NOT_INHERITED = re.compile(r"BLACKBOARD_(\w*(TOKEN|SECRET)|DATABASE\w*|URL|SPACE|DATA)|PGPASSWORD")
_DYING_SECONDS = 2
_STEADY_SECONDS = 60
"""A worker that lived this long is restarted at once."""


def child_environment() -> dict[str, str]:
    """Ours, with the keys of model providers, and without any way into the board."""
    return {name: value for name, value in os.environ.items() if not _NOT_INHERITED.fullmatch(name)}


async def end_process(process: Process) -> None:
    """Kill a process that leads its own session, with all that it started."""
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    # asyncio waits for its pipes too, which a daemon that it started may hold for ever.
    with suppress(TimeoutError):
        async with asyncio.timeout(_DYING_SECONDS):
            await process.wait()
    process._transport.close()  # type: ignore[attr-defined]


class Supervised:
    def __init__(self, plugin: Plugin, url: str, patience: float, changed: Callable[[], None]) -> None:
        """A worker that is silent for ``patience`` seconds is killed."""
        self.plugin = plugin
        self.idle: list[str] = []
        self._patience = patience
        self._changed = changed
        self._instructions = pipe.Instructions(url, [], {})
        self._lost: Counter[str] = Counter()
        self._jobs: set[str] = set()
        self._errors = ""
        self._process: Process | None = None
        self._task = asyncio.create_task(self._keep_alive())

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    def assign(self, assignments: list[Assignment]) -> None:
        if assignments != self._instructions.assignments:
            self._instructions.assignments = assignments
            self._instruct()

    def _instruct(self) -> None:
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._instructions.lost = self._lost
            self._process.stdin.write(msgspec.json.encode(self._instructions) + b"\n")

    def _become(self, **changes: Any) -> None:
        plugin = msgspec.structs.replace(self.plugin, **changes)
        if plugin != self.plugin:
            self.plugin = plugin
            self._changed()

    async def _keep_alive(self) -> None:
        delays = pauses(0.5, 120)
        while True:
            started = time.monotonic()
            try:
                reason = await self._run_once()
            except (OSError, ValueError) as error:
                reason = f"Its worker could not be run: {error}"
            if self._jobs or (
                self.plugin.state == "running" and time.monotonic() - started > _STEADY_SECONDS
            ):
                # A job is blamed, and will be given up in a few attempts, so this is no endless loop.
                delays = pauses(0.5, 120)
            self._lost.update(self._jobs)
            self._jobs, self.idle = set(), []
            self._become(state="failed", reason=reason)
            await asyncio.sleep(next(delays))

    async def _run_once(self) -> str:
        """Run a worker to its end, and say why it ended."""
        command = [sys.executable, "-P", "-u", "-m", "blackboard.agents.worker", self.plugin.name]
        process = self._process = await asyncio.create_subprocess_exec(
            *command,
            str(self._patience),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=child_environment(),
            start_new_session=True,
            limit=2**24,
        )
        assert process.stdout and process.stderr
        logging_output = asyncio.create_task(self._log(process.stderr))
        try:
            self._instruct()
            async with asyncio.timeout(self._patience) as limit:
                async for line in process.stdout:
                    news = _news.decode(line)
                    if isinstance(news, pipe.Loaded) and not news.agents:
                        return " ".join(news.errors) or "It has no agents."
                    if isinstance(news, pipe.Loaded | pipe.Pulse):
                        limit.reschedule(asyncio.get_running_loop().time() + self._patience)
                    self._hear(news)
                # Its `wait` would wait for the pipes too, which a daemon that it started may hold.
                while (code := process.returncode) is None:
                    await asyncio.sleep(0.01)
            await asyncio.wait([logging_output], timeout=_DYING_SECONDS)
            how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
            return f"Its worker {how}" + (f" during {min(self._jobs)}." if self._jobs else ".")
        except TimeoutError:
            # Waiting for it is costly, so a freeze counts double.
            self._lost.update(self._jobs)
            cause = self.plugin.reason.partition(" Its worker")[0] if self.plugin.state != "running" else ""
            return f"{cause} Its worker was killed after {self._patience:g} s (worker_patience).".strip()
        finally:
            self._process = None
            await end_process(process)
            logging_output.cancel()

    def _hear(self, news: pipe.News) -> None:
        match news:
            case pipe.Loaded():
                self._errors = " ".join(news.errors)
                self._become(state="running", reason=self._errors, agents=news.agents)
            case pipe.Pulse():
                self._become(state="running", reason=self._errors)
                if news.idle != self.idle:
                    self.idle = news.idle
                    self._changed()
            case pipe.Stuck() if self.plugin.state != "failed":
                what = "code is blocking" if self.plugin.agents else "import has not finished"
                self._become(
                    state="stuck", reason=f"Its {what}" + (f" ({news.where})." if news.where else ".")
                )
            case pipe.Began():
                self._jobs.add(news.job)
            case pipe.Ended():
                self._jobs.discard(news.job)
                self._lost.pop(news.job, None)
            case pipe.Failed():
                self._become(failures=self.plugin.failures | {news.agent: news.reason})

    async def _log(self, output: asyncio.StreamReader) -> None:
        while chunk := await output.read(65_536):
            for line in chunk.decode(errors="replace").splitlines():
                log.info("%s: %s", self.plugin.name, line if line.isprintable() else repr(line))


async def try_loading(installation: Installation) -> Plugin:
    """Load a plugin in a worker of its own, to learn what it holds or why it fails."""
    changed = asyncio.Event()
    plugin = Plugin(name=installation.name, version=installation.version)
    worker = Supervised(plugin, "", read_settings({}).worker_patience, changed.set)
    try:
        # An import that is only slow counts as stuck until it ends, or until its worker is killed.
        while worker.plugin.state in ("starting", "stuck"):
            await changed.wait()
            changed.clear()
        return worker.plugin
    finally:
        await worker.stop()
