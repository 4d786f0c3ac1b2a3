"""Ending a command cleanly."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def stop_signals() -> list[signal.Signals]:
    """Ctrl-C, SIGTERM, and the closing of the terminal unless the command runs under nohup."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    return numbers


def when_told_to_stop(stop: Callable[[], object]) -> None:
    """Call it on the running loop at any such signal. The loop's own handlers do not exist on Windows."""
    loop = asyncio.get_running_loop()
    for number in stop_signals():
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))


@contextmanager
def interruptible() -> Iterator[None]:
    """For a read that blocks the loop. asyncio would hold the first Ctrl-C back until the read had ended."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
