"""Testing an agent against a real server, which runs in this process on a temporary folder."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from blackboard.agents import Agent, Opinion
from blackboard.agents.hooks import manifest_of
from blackboard.agents.personal import assignment_for, issue_token
from blackboard.agents.runner import Observer, Runner
from blackboard.client import AsyncClient, Entry
from blackboard.server.node import Options
from blackboard.server.running import running

_SECONDS = 30
_SPACE = "sandbox"


class Sandbox(Observer):
    """The agent's person, in a space of their own. If the agent fails, the call that waits on it raises."""

    def __init__(self, board: AsyncClient, agent: str) -> None:
        self.board = board
        self._agent = agent
        self._ids = count(1)
        self._failures: list[str] = []

    def failed(self, agent: str, reason: str) -> None:
        self._failures.append(reason)

    def _raise_failures(self) -> None:
        if self._failures:
            raise AssertionError(f"{self._agent} failed at {self._failures.pop(0)}")

    async def ask(self, text: str, **question: object) -> Opinion:
        """Ask the agent a question with any fields of the API, and get the opinion that the server took."""
        id = f"q{next(self._ids)}"
        await self.board.ask(id, text, panel=[self._agent], **question)
        opinions = (await self.board.question(id, wait=_SECONDS))["opinions"]
        self._raise_failures()
        if not opinions:
            raise AssertionError(f"{self._agent} gave no opinion in {_SECONDS} s.")
        return msgspec.convert(opinions[0] | {"confidence": opinions[0]["confidence"] or 0}, Opinion)

    async def review(
        self, text: str, document: str, *, format: str = "markdown", **question: object
    ) -> Opinion:
        """Ask about a document, as ``blackboard review`` does."""
        value = {"name": "document", "format": format, "text": document}
        written = await self.board.put("document", value, version="*")
        about = [{"key": written.key, "version": written.version}]
        return await self.ask(
            text, options=["covered", "weak", "missing", "not_applicable"], about=about, **question
        )

    async def written(self, key: str) -> Entry:
        """Wait until the key's latest version is the agent's."""
        async with asyncio.timeout(_SECONDS):
            cursor = (await self.board.events(key)).cursor
            while (entry := await self.board.find(key)) is None or entry.actor != self._agent:
                self._raise_failures()
                cursor = (await self.board.events(key, cursor=cursor, wait=0.2)).cursor
            return entry


@asynccontextmanager
async def sandbox(agent: type[Agent], settings: Mapping[str, Any] | None = None) -> AsyncIterator[Sandbox]:
    manifest = manifest_of(agent)
    with TemporaryDirectory() as folder:
        async with (
            running(Options(data=Path(folder), port=0, agents=False)) as node,
            AsyncClient(node.url, node.admin_token, space=_SPACE) as board,
        ):
            await board.request("POST", "/v1/spaces", {"name": _SPACE})
            token = await issue_token(board, manifest.name, [_SPACE], manifest.capabilities)
            assignment = await assignment_for(board, token, manifest.name)
            box = Sandbox(board, manifest.name)
            runner = Runner(agent(settings), msgspec.structs.replace(assignment, watch_from="0"), board, box)
            working = asyncio.create_task(runner.run())
            try:
                yield box
            finally:
                working.cancel()
                await asyncio.gather(working, return_exceptions=True)
