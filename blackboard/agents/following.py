"""An agent's watch on one space: each change in order, with its place kept on the server."""

import os.path
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from blackboard.access.hosting import Assignment
from blackboard.client import AsyncClient, Entry, Problem


class Bookmark(Struct):
    cursor: str
    revision: int = 0
    """Events after the cursor are dealt with up to this one."""


class Follower:
    def __init__(
        self,
        assignment: Assignment,
        watches: Sequence[str],
        board: AsyncClient,
        react: Callable[[Entry], Awaitable[None]],
    ) -> None:
        self._assignment = assignment
        self._watches = watches
        self._board = board
        self._react = react

    def _watched(self, event: Entry) -> bool:
        # The server's own entries come only to those who name them.
        prefixes = tuple(prefix for prefix in self._watches if prefix or event.key[0] != "_")
        return event.key.startswith(prefixes) and event.actor != self._assignment.name

    async def run(self) -> None:
        board, path = self._board, self._board.path("bookmarks", "watches")
        prefix = os.path.commonprefix(list(self._watches))  # noqa: RUF071 - keys are text, not paths
        kept = await board.request("GET", path, shape=Bookmark)
        mark = kept or Bookmark(self._assignment.watch_from or (await board.events(prefix)).cursor)
        if not kept:
            await board.request("PUT", path, mark)
        try:
            async for page in board.watch_pages(prefix, cursor=mark.cursor):
                for event in page.events:
                    if event.revision > mark.revision and self._watched(event):
                        await self._react(event)
                        done = page.cursor if event is page.events[-1] else mark.cursor
                        mark = Bookmark(done, event.revision)
                        await board.request("PUT", path, mark)
                mark = Bookmark(page.cursor, mark.revision)
        except Problem as problem:
            if problem.code == "resync":
                await board.request("PUT", path, Bookmark((await board.events(prefix)).cursor))
            raise
