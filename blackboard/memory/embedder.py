"""The server's end of the embedding worker, a process of its own that starts on first use."""

from __future__ import annotations

import asyncio
import logging
import sys
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

if TYPE_CHECKING:
    from blackboard.store.memory import Vector

log = logging.getLogger(__name__)

# A first start may download a model.
_START_SECONDS, _BATCH_SECONDS = 900, 120
REST_SECONDS = 30


class Embedded(Struct):
    """The worker's answer to one line of texts."""

    vectors: list[bytes] = []
    local: bool = False
    error: str | None = None


class EmbedderDown(Exception):
    pass


class EmbedderProcess:
    def __init__(self, name: str, environment: Mapping[str, str]) -> None:
        self.name = name
        self.local = False
        self._environment = environment
        self._process: Process | None = None
        self._turn = asyncio.Lock()
        self._failure = ""
        self._resting_until = 0.0

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """Must not be cancelled midway, which would leave an answer in the pipe for the next caller."""
        import numpy as np

        async with self._turn:
            if time.monotonic() < self._resting_until:
                raise EmbedderDown(self._failure)
            try:
                answer = await self._ask(texts)
            except (OSError, TimeoutError, msgspec.DecodeError):
                answer = Embedded(error="its worker stopped or did not answer")
            if answer.error:
                await self.close()
                self._failure, self._resting_until = answer.error, time.monotonic() + REST_SECONDS
                log.warning("The embedder %s failed: %s", self.name, answer.error)
                raise EmbedderDown(answer.error)
        self.local = answer.local
        return [np.frombuffer(vector, np.float32) for vector in answer.vectors]

    async def _ask(self, texts: Sequence[str]) -> Embedded:
        patience = _BATCH_SECONDS
        if self._process is None or self._process.returncode is not None:
            patience = _START_SECONDS
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "blackboard.models.embedding_worker", self.name),
                stdin=PIPE,
                stdout=PIPE,
                env=self._environment,
                start_new_session=True,
                limit=2**24,
            )
        assert self._process.stdin and self._process.stdout
        async with asyncio.timeout(patience):
            self._process.stdin.write(msgspec.json.encode(texts) + b"\n")
            return msgspec.json.decode(await self._process.stdout.readline(), type=Embedded)

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
