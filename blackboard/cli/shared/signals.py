"""Ending a long-running command cleanly."""

import asyncio
import signal
from collections.abc import Callable


def when_told_to_stop(stop: Callable[[], object]) -> None:
    """Call it on the running loop at Ctrl-C or SIGTERM. The loop's own handlers do not exist on Windows."""
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
