"""Showing that long work goes on. Nothing is drawn unless standard error is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from blackboard.cli.shared.terminal import printable


@contextmanager
def working(label: str) -> Iterator[Callable[[float], None]]:
    """A bar with the time so far. It pulses until the function that it gives is told the share done."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(label), total=None)
        yield lambda done: bar.update(task, total=1, completed=done)
