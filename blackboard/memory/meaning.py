"""Giving items and queries their vectors, all from one model."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from blackboard.board import SYSTEM, Board
from blackboard.errors import Problem, to_be_retried
from blackboard.memory.embedder import REST_SECONDS, EmbedderDown, EmbedderProcess
from blackboard.memory.indexing import Indexer
from blackboard.memory.items import read_item

if TYPE_CHECKING:
    from blackboard.store.memory import Indexed, Vector

log = logging.getLogger(__name__)

Payer = tuple[str, str]
"""A space and a person."""
Pay = Callable[[Payer, Sequence[str]], Awaitable[None]]
Spawn = Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]

# A query waits for the batch that is under way, so batches are small.
_BATCH, _BATCH_CHARACTERS = 32, 4000
_MOST_ABANDONED = 32
"""Queries whose callers have gone on. They still wait, since the embedder cannot be interrupted."""
_BUSY = "the embedder is still loading or busy"
PROBE = "The team chose a database. 团队选定了数据库。"


def identity_of(name: str, probe: Vector) -> str:
    return f"{name} {probe.tobytes().hex()}"


class Meaning:
    def __init__(
        self,
        board: Board,
        indexer: Indexer,
        embedder: EmbedderProcess,
        sensitive: Callable[[str], Awaitable[bool]],
        pay: Pay,
        spawn: Spawn,
    ) -> None:
        self._board, self._indexer, self._embedder = board, indexer, embedder
        self._sensitive, self._pay, self._spawn = sensitive, pay, spawn
        self._identity = ""
        self._dimensions = 0
        self._adopting = asyncio.Lock()
        self._turn = asyncio.Lock()
        self._news = asyncio.Event()
        self._abandoned: set[asyncio.Task[Vector | str]] = set()
        self._backlog: asyncio.Task[None] | None = None

    @property
    def started(self) -> bool:
        return self._backlog is not None

    def wake(self) -> None:
        """Embed, in the background, whatever has no vector yet."""
        self._backlog = self._backlog or self._spawn(self._work_off())
        self._news.set()

    async def for_query(self, query: str, payer: Payer, scopes: Sequence[str], wait: float) -> Vector | str:
        """The query's vector, once the newest items in its scopes have theirs; or why there is none."""
        self.wake()
        if len(self._abandoned) >= _MOST_ABANDONED:
            return _BUSY
        task: asyncio.Task[Vector | str] = self._spawn(self._query(query, payer, scopes))
        try:
            await asyncio.wait([task], timeout=wait)
        finally:
            if not task.done():
                self._abandoned.add(task)
                task.add_done_callback(self._abandoned.discard)
        return task.result() if task.done() else _BUSY

    async def _query(self, query: str, payer: Payer, scopes: Sequence[str]) -> Vector | str:
        try:
            await self._adopt()
            if await self._withheld(payer[0]):
                return "this space is sensitive and the embedder is not local"
            async with self._turn:
                # What was just added is worth a wait. A long backlog is not.
                if len(await (await self._indexer.current()).unembedded(_BATCH, scopes)) in range(1, _BATCH):
                    while await self._embed_some(scopes):
                        pass
                if refusal := await self._charge(payer, [query]):
                    return refusal
                return (await self._embed([query]))[0]
        except EmbedderDown as error:
            return f"the embedder failed ({error})"

    async def _work_off(self) -> None:
        while await self._news.wait():
            self._news.clear()
            more = True
            with to_be_retried(log, "Embedding"), suppress(EmbedderDown):
                await self._adopt()
                while more:
                    async with self._turn:
                        more = await self._embed_some()
            if more:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), REST_SECONDS)
                self._news.set()

    async def _withheld(self, space: str) -> bool:
        return not self._embedder.local and space != SYSTEM and await self._sensitive(space)

    async def _charge(self, payer: Payer | None, texts: Sequence[str]) -> str | None:
        """Why these texts may not be embedded, if a budget says so."""
        try:
            if payer and not self._embedder.local:
                await self._pay(payer, texts)
        except Problem as problem:
            return problem.detail.rstrip(".")
        return None

    async def _embed(self, texts: Sequence[str]) -> list[Vector]:
        try:
            vectors = await self._embedder.embed(texts)
            if any(len(vector) != self._dimensions for vector in vectors):
                raise EmbedderDown("its model has changed")
        except EmbedderDown:
            # It may come back with another model.
            self._identity = ""
            raise
        return vectors

    async def _adopt(self) -> None:
        """Make this model the index's. A name can stay while the model behind it changes, so it is probed."""
        import numpy as np

        index = await self._indexer.current()
        async with self._adopting:
            stored = await index.embedder()
            # An index that was rebuilt after damage has no embedder yet.
            if self._identity and stored:
                if self._identity != stored:
                    raise EmbedderDown("another server of this board uses a different one")
                return
            (probe,) = await self._embedder.embed([PROBE])
            name, _, known = stored.rpartition(" ")
            before = np.frombuffer(bytes.fromhex(known), np.float32)
            if name != self._embedder.name or len(before) != len(probe) or before @ probe < 0.99:
                stored = identity_of(self._embedder.name, probe)
                await index.use_embedder(stored)
            self._identity, self._dimensions = stored, len(probe)

    async def _embed_some(self, scopes: Sequence[str] = ()) -> bool:
        index = await self._indexer.current()
        waiting = await index.unembedded(_BATCH, scopes)
        if not waiting:
            return False
        await self._adopt()
        identity = self._identity
        if self._board.store.shared:
            await self._board.sync()
        await self._board.prefetch([(indexed.space, indexed.key) for indexed in waiting])
        batches, skipped = await self._batches(waiting)
        vectors: dict[int, Vector] = {}
        # The items of someone whose budget is spent stay as they are, and hold up nobody's search.
        for payer, texts in batches.items():
            if not await self._charge(payer, [*texts.values()]):
                vectors = dict(zip(texts, await self._embed([*texts.values()]), strict=True))
                break
        if settled := {**dict.fromkeys(skipped), **vectors}:
            await index.set_vectors(identity, settled)
        return bool(settled)

    async def _batches(
        self, waiting: Sequence[Indexed]
    ) -> tuple[dict[Payer | None, dict[int, str]], list[int]]:
        """The next texts of each payer, by id; and the items that are to have no vector."""
        batches: dict[Payer | None, dict[int, str]] = {}
        skipped = []
        for indexed in waiting:
            event = await self._board.get(indexed.space, indexed.key)
            item = read_item(event)
            if event and item and event.revision == indexed.id and not await self._withheld(event.space):
                payer = None if self._embedder.local else (event.space, event.principal)
                texts = batches.setdefault(payer, {})
                if sum(map(len, texts.values())) <= _BATCH_CHARACTERS:
                    texts[indexed.id] = item.text
            else:
                skipped.append(indexed.id)
        return batches, skipped
