"""The process that runs one distribution's agents: ``python -m blackboard.agents.worker NAME SECONDS``."""

import asyncio
import faulthandler
import logging
import os
import signal
import sys
import threading
import time
import traceback
from importlib.metadata import distribution
from typing import NoReturn

import msgspec

from blackboard.access.hosting import Assignment
from blackboard.agents import hooks, pipe
from blackboard.agents.agent import Agent
from blackboard.agents.runner import Observer, Runner
from blackboard.client import AsyncClient, Problem


def _die() -> NoReturn:
    """End now, with whatever the plugins have started."""
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


class Worker(Observer):
    def __init__(self, patience: float) -> None:
        # The pipes move out of the way, so that a plugin's print() or input() cannot disturb them.
        self._from_supervisor = os.fdopen(os.dup(0), "rb")
        self._to_supervisor = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        if sys.platform != "win32":
            # The end of this pipe is what tells of a crash, so no fork may keep it open.
            news = self._to_supervisor.fileno()
            os.register_at_fork(after_in_child=lambda: os.dup2(0, news, inheritable=False))
        self._patience = patience
        self._sending = threading.Lock()
        self._turned = time.monotonic()
        self._loop = asyncio.new_event_loop()
        self._inbox: asyncio.Queue[pipe.Instructions] = asyncio.Queue()
        self._lost: dict[str, int] = {}
        self._runners: dict[str, Runner] = {}

    def run(self, name: str) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        threading.Thread(target=self._watch_loop, args=[threading.get_ident()], daemon=True).start()
        self._note_turn()
        agents, errors = hooks.load(distribution(name))
        self._send(pipe.Loaded(tuple(map(hooks.manifest_of, agents.values())), errors))
        if agents:
            self._loop.call_soon(self._pulse)
            self._loop.run_until_complete(self._serve(agents))

    def began(self, job: str) -> int:
        self._send(pipe.Began(job))
        return self._lost.get(job, 0)

    def ended(self, job: str) -> None:
        self._send(pipe.Ended(job))

    def failed(self, agent: str, reason: str) -> None:
        self._send(pipe.Failed(agent, reason))

    def _send(self, news: pipe.News) -> None:
        with self._sending:
            self._to_supervisor.write(msgspec.json.encode(news) + b"\n")
            self._to_supervisor.flush()

    def _listen(self) -> None:
        """The pipe closes however the supervisor ends, ``kill -9`` included."""
        try:
            for line in self._from_supervisor:
                instructions = msgspec.json.decode(line, type=pipe.Instructions)
                self._loop.call_soon_threadsafe(self._inbox.put_nowait, instructions)
        finally:
            _die()

    def _note_turn(self) -> None:
        self._turned = time.monotonic()
        # This timer needs no interpreter lock, so it ends even an orphan that is stuck in C code.
        faulthandler.dump_traceback_later(self._patience + 5, exit=True)

    def _pulse(self) -> None:
        self._note_turn()
        self._send(pipe.Pulse([id for id, runner in self._runners.items() if runner.idle]))
        self._loop.call_later(pipe.PULSE_SECONDS, self._pulse)

    def _watch_loop(self, main: int) -> None:
        """Say where the main thread is when it stops moving. A long import still moves."""
        # Pauses are added up, since the clock would blame the plugin when the whole machine has stood still.
        pause, progress, still, told = pipe.PULSE_SECONDS / 4, (0.0, 0), 0.0, False
        while True:
            time.sleep(pause)
            still += pause
            if progress != (now := (self._turned, len(sys.modules))):
                progress, still, told = now, 0.0, False
            elif not told and still > min(pipe.STUCK_SECONDS, self._patience / 2):
                told = True
                self._send(pipe.Stuck(hooks.where(traceback.extract_stack(sys._current_frames()[main]))))

    async def _serve(self, agents: dict[str, type[Agent]]) -> None:
        instructions = await self._inbox.get()
        working: dict[str, tuple[Assignment, asyncio.Task[None]]] = {}
        async with AsyncClient(instructions.url, "") as client:
            while True:
                self._lost = instructions.lost
                wanted = {each.id: each for each in instructions.assignments if each.agent in agents}
                for id in [id for id, (assignment, _) in working.items() if wanted.get(id) != assignment]:
                    _, task = working.pop(id)
                    task.cancel()
                    self._runners.pop(id, None)
                for id in wanted.keys() - working.keys():
                    work = self._work(agents[wanted[id].agent], wanted[id], client)
                    working[id] = wanted[id], asyncio.create_task(work)
                instructions = await self._inbox.get()

    async def _work(self, kind: type[Agent], assignment: Assignment, client: AsyncClient) -> None:
        try:
            agent = kind(assignment.settings)
            agent.name = assignment.name
            runner = self._runners[assignment.id] = Runner(agent, assignment, client, self)
            await runner.run()
        except Exception as error:
            # A revoked token is how an assignment ends. The next instructions will say so.
            if not (isinstance(error, Problem) and error.status == 401):
                logging.exception("%s stopped", assignment.name)
                self.failed(assignment.agent, hooks.describe(error))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    Worker(float(sys.argv[2])).run(sys.argv[1])
    os._exit(0)  # The thread that reads the pipe would hold up a normal exit.
