"""Waiting for longer than one long-poll lasts."""

import time
from collections.abc import Iterable

POLL_SECONDS = 25.0
"""One long-poll's wait: short enough for the idle limits of proxies."""


def polls(wait: float | None) -> Iterable[float]:
    """Cut a wait of any length, or an endless one, into long-polls. There is always one."""
    end = time.monotonic() + (float("inf") if wait is None else wait)
    while True:
        yield round(min(max(end - time.monotonic(), 0), POLL_SECONDS), 3)
        if time.monotonic() >= end - 0.002:
            return
