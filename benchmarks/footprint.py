"""What it costs to start: the command's help, the server, and the server's memory when idle."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.figures import OURS, Row, show
from benchmarks.peers import blackboard

LIMIT = "the limit"


def _help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("blackboard"), "--help"], check=True, capture_output=True)
    return time.perf_counter() - start


def _server() -> tuple[float, float, float]:
    start = time.perf_counter()
    with blackboard(agents=True) as peer:
        started = time.perf_counter() - start
        time.sleep(3)
        workers = sum(child.memory_info().rss for child in peer.process.children(recursive=True))
        return started, peer.memory() / 1e6, (peer.memory() + workers) / 1e6


def measure(rounds: int) -> list[Row]:
    started, alone, together = map(list, zip(*(_server() for _ in range(rounds)), strict=True))
    return [
        Row(work, unit, {OURS: samples, LIMIT: [limit] * rounds}, {LIMIT: 1})
        for work, unit, samples, limit in (
            ("`blackboard --help`", "s", [_help_seconds() for _ in range(rounds)], 0.3),
            ("Server start", "s", started, 1.5),
            ("Idle server", "MB", alone, 120),
            ("Idle server with the bundled agents' worker", "MB", together, 120),
        )
    ]


if __name__ == "__main__":
    show(measure(5))
