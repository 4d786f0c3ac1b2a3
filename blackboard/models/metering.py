"""Having the board count a call against its budgets, before the call is made."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from msgspec import Struct, field

from blackboard.client import AsyncClient
from blackboard.client.transport import pauses
from blackboard.errors import Problem
from blackboard.models.embedding import Embedder, tokens_to_embed
from blackboard.models.failures import ModelError

# The provider turned these away, so they cost nothing. After a time-out, nobody knows.
_UNBILLED = ("denied", "unknown", "rejected", "too_long", "rate_limited", "unavailable")


class Busy(Exception):
    """The model has as many calls under way as it may."""


class Reserved(Struct):
    id: str
    output_tokens: int
    outcome: dict[str, Any] = field(default_factory=lambda: {"outcome": "abandoned"})
    """What the board is told when the call has ended."""


@asynccontextmanager
async def metered(board: AsyncClient, call: dict[str, Any]) -> AsyncIterator[Reserved]:
    reserved = await _reserve(board, call)
    try:
        yield reserved
    except ModelError as error:
        failure = error.code.removeprefix("model_")
        reserved.outcome = {"outcome": failure, "tokens": (0, 0) if failure in _UNBILLED else None}
        raise
    finally:
        # If this is lost, the board charges the reservation when it runs out.
        with suppress(Problem):
            await board.request("PUT", board.path("models", "calls", reserved.id), reserved.outcome)


async def _reserve(board: AsyncClient, call: dict[str, Any]) -> Reserved:
    waits = pauses(0.05, 2)
    while True:
        try:
            return await board.request("POST", board.path("models", "calls"), call, shape=Reserved)
        except Problem as problem:
            if problem.code == "model_busy":
                raise Busy from None
            if problem.code == "model_over_budget":
                raise ModelError("model_over_budget", problem.detail) from None
            if problem.code == "model_needs_person":
                raise ModelError("model_needs_person", problem.detail) from None
            if problem.code != "budget_held":
                raise
        await asyncio.sleep(next(waits))


class MeteredEmbedder(Embedder):
    def __init__(self, embedder: Embedder, board: AsyncClient, task: str | None) -> None:
        self.name, self.local = embedder.name, embedder.local
        self._embedder, self._board, self._task = embedder, board, task

    async def embed_batch(self, texts: list[str]) -> Any:
        call = {
            "model": self.name,
            "kind": "embed",
            "task": self._task,
            "input_tokens": tokens_to_embed(texts),
            "output_tokens": 0,
        }
        async with metered(self._board, call) as reserved:
            vectors = await self._embedder.embed_batch(texts)
            reserved.outcome = {"outcome": "answered"}
        return vectors
