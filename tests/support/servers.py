"""Real servers for tests: in this process, which is quick, or in one of their own, which can be killed."""

import asyncio
import itertools
import os
import sys
import time
from contextlib import AsyncExitStack

from support.api import Api
from support.ports import free_port

from blackboard.arbiter import Layer
from blackboard.server.node import Options
from blackboard.server.running import running
from blackboard.settings import Settings

ADMIN_TOKEN = "admin-token-for-tests"
PATIENT = {"database_timeout": 3600, "schema_seconds": 60}
"""Neither a busy machine nor ``skip_timers`` may pass for a database that has gone, or a costly schema."""


async def eventually(look, seconds=60):
    """Wait for a condition that no long-poll tells of, and give its value."""
    give_up = time.monotonic() + seconds
    while time.monotonic() < give_up:
        found = look()
        if found := (await found if asyncio.iscoroutine(found) else found):
            return found
        await asyncio.sleep(0.01)
    raise TimeoutError("The condition never held.")


def skip_timers(seconds):
    """Put this test's event loop forward, so that its sleeps and time-outs end that much sooner."""
    loop = asyncio.get_running_loop()
    if not isinstance(loop.time, MovableClock):
        loop.time = MovableClock(loop.time)
    loop.time.ahead += seconds


class MovableClock:
    def __init__(self, read):
        self.read, self.ahead = read, 0

    def __call__(self):
        return self.read() + self.ahead


class Server:
    """A server on this test's event loop. It keeps its port and its data over a restart."""

    def __init__(self, session, data, database=None, *, rules=None, agents=False, **settings):
        self.options = Options(
            data=data,
            database=database,
            port=free_port(),
            rules=Layer("rules.yaml", rules) if rules else None,
            agents=agents,
            admin_token=ADMIN_TOKEN,
            # Every test is to cross rounds of indexing.
            settings=Settings(**PATIENT | {"unindexed_events": 9} | settings),
        )
        self._session = session
        self._stack = AsyncExitStack()

    async def start(self):
        skip_timers(0)  # Before the server takes hold of the loop's clock.
        self.node = await self._stack.enter_async_context(running(self.options))
        self._clock = self.node.board._clock.now = MovableClock(self.node.board._clock.now)
        self.url = self.node.url
        self.admin = Api(self._session, self.url, ADMIN_TOKEN)
        return self

    async def stop(self):
        await self._stack.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    def stop_clock(self):
        """Nothing runs out from now on, however slow the machine, until ``skip`` or a restart."""
        # A microsecond for each look keeps what happened later after what happened before.
        self._clock.read = itertools.count(self._clock.read(), 1e-6).__next__

    def skip(self, seconds):
        """Put the board's clock forward until a restart. Alarms that fall due ring soon after."""
        self._clock.ahead += seconds
        self.node.board.alarm_set(0)

    async def parked(self, count=1):
        """Wait until that many long-polls are asleep."""
        await eventually(lambda: len(self.node.board.watches) >= count)


def clean_environment(**variables):
    return {name: value for name, value in os.environ.items() if not name.startswith("BLACKBOARD_")} | {
        "BLACKBOARD_EMBEDDER": "none",
        "BLACKBOARD_SCHEMA_SECONDS": str(PATIENT["schema_seconds"]),
        **variables,
    }


async def command(*arguments, input=None, cwd=None, **variables):
    """Run ``blackboard`` to its end. Gives the exit code, standard output and standard error."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "blackboard", *map(str, arguments)),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd=cwd,
        env=clean_environment(**variables),
    )
    out, err = await process.communicate((input or "").encode())
    return process.returncode, out.decode(), err.decode()


class ServerProcess:
    """``blackboard serve`` as a user runs it."""

    def __init__(self, session, data, database=None, *arguments, agents=False, **variables):
        self.data, self.port, self.process = data, free_port(), None
        self.arguments = [*map(str, arguments), *([] if agents else ["--no-agents"])]
        self.arguments += ["--database", database] if database else []
        self._session, self._variables = session, variables

    async def start(self):
        self.process = await asyncio.create_subprocess_exec(
            *(
                sys.executable,
                "-m",
                "blackboard",
                "serve",
                "--data",
                str(self.data),
                "--port",
                str(self.port),
            ),
            *self.arguments,
            stdout=asyncio.subprocess.PIPE,
            env=clean_environment(BLACKBOARD_ADMIN_TOKEN=ADMIN_TOKEN, **self._variables),
        )
        line = (await self.process.stdout.readline()).decode()
        assert "serving on" in line, line
        self.url = line.split()[-1]
        self.admin = Api(self._session, self.url, ADMIN_TOKEN)
        return self

    async def kill(self):
        self.process.kill()
        await self.process.wait()

    async def stop(self):
        if self.process and self.process.returncode is None:
            self.process.terminate()
            await self.process.wait()
