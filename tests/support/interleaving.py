"""Stopping the server at a chosen step, so that a test can make something else happen just then."""

import asyncio
from unittest.mock import patch

from support.servers import eventually


class Hold:
    """One call of an async method waits until the block ends: the first that fits, after ``skip`` such."""

    def __init__(self, owner, method, *, when=lambda *_: True, skip=0):
        self.held, self._go_on = False, asyncio.Event()
        real = getattr(owner, method)

        async def holding(*arguments, **options):
            nonlocal skip
            if when(*arguments) and (skip := skip - 1) == -1:
                self.held = True
                await self._go_on.wait()
            return await real(*arguments, **options)

        self._patch = patch.object(owner, method, holding)

    async def reached(self):
        await eventually(lambda: self.held)

    def __enter__(self):
        self._patch.start()
        return self

    def __exit__(self, *_):
        self._patch.stop()
        self._go_on.set()


async def in_one_commit(server, *calls):
    """Make these calls so that their writes share a batch, in this order. Gives their results."""
    board, made = server.node.board, []
    with Hold(board, "_commit") as hold:
        flushed = asyncio.ensure_future(board.flush())
        await hold.reached()
        for call in calls:
            made.append(asyncio.ensure_future(call))
            await eventually(
                lambda: sum(w.origin.caller.actor != "server" for w in board._queue) == len(made)
            )
    await flushed
    return await asyncio.gather(*made)
