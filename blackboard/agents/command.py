"""Any program as an agent: it is started for each piece of work, which it reads from standard input."""

import asyncio
from asyncio.subprocess import PIPE
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from blackboard.agents.agent import Agent, Opinion, Work
from blackboard.agents.job import Job
from blackboard.agents.supervision import child_environment, end_process
from blackboard.client import Message, Problem, Step, decode, encode

_OUTPUT_BYTES = 2**20
_OURS = ("json", "result", "lost", "lease")
"""The lease is held for the command, which only prints its result."""


def _failure(detail: str) -> Problem:
    return Problem(502, "command_failed", detail)


def _printed(output: bytes) -> object:
    """A step's result or a reply: JSON, or else text."""
    text = output.decode(errors="replace").strip()
    try:
        return decode(text.encode()) if text else None
    except msgspec.DecodeError:
        return text


class CommandAgent(Agent):
    """A command that is started for each piece of work."""

    def __init__(self, command: Sequence[str], token: str, kinds: Sequence[str] = ()) -> None:
        """No ``kinds`` means every kind of work."""
        super().__init__()
        self._command = command
        self._token = token
        self._kinds = kinds

    def handles(self, kind: str) -> bool:
        return not self._kinds or kind in self._kinds

    @property
    def takes_steps(self) -> bool:
        return self.handles("step")

    async def perform(self, step: Step, job: Job) -> object:
        work = msgspec.structs.asdict(step) | {"kind": "step", "space": job.board.space}
        return _printed(
            await self._run(encode({name: work[name] for name in work if name not in _OURS}) + b"\n", job)
        )

    async def receive(self, message: Message, job: Job) -> object:
        work = msgspec.structs.asdict(message) | {"kind": "message", "space": job.board.space}
        return _printed(await self._run(encode(work) + b"\n", job))

    async def handle(self, work: Work, job: Job) -> None:
        if work["kind"] == "message":
            await self.on_message(work, job)
            return
        entries = []
        for cited in work.get("about") or ():
            with suppress(Problem):  # The token may not reach it. The command can still do without.
                entries.append(await job.board.get(cited["key"], version=cited["version"]))
        output = await self._run(encode(work | {"entries": entries}) + b"\n", job)
        if work["kind"] != "question":
            return
        try:
            opinion = msgspec.json.decode(output, type=Opinion)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            if work not in await job.board.work():
                return
            raise _failure(
                f"The command neither gave an opinion nor printed one as JSON: {error}."
            ) from error
        await self.submit(work, opinion, job)

    async def _run(self, work: bytes, job: Job) -> bytes:
        variables = {
            "BLACKBOARD_URL": job.board.url,
            "BLACKBOARD_TOKEN": self._token,
            "BLACKBOARD_SPACE": job.board.space or "",
        }
        process = await asyncio.create_subprocess_exec(
            *self._command,
            stdin=PIPE,
            stdout=PIPE,
            env=child_environment() | variables,
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(work)
            process.stdin.close()
            output = bytearray()
            while chunk := await process.stdout.read(65_536):
                output += chunk
                if len(output) > _OUTPUT_BYTES:
                    raise _failure(f"The command printed more than {_OUTPUT_BYTES} bytes.")
            if status := await process.wait():
                raise _failure(f"The command exited with status {status}.")
            return bytes(output)
        finally:
            await end_process(process)
