"""Which plugins are installed, found from their metadata alone: none is imported."""

import os
import re
import sys
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from blackboard.agents.hooks import GROUP


class Installation(NamedTuple):
    name: str
    version: str
    installed_at: float
    """Tells a reinstall of the same version."""


def canonical(name: str) -> str:
    """A distribution's name as PEP 503 compares it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def _modified(path: str | Path) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0


def import_path_stamp() -> list[float]:
    """Changes whenever something is installed or removed, and costs far less than looking."""
    return [_modified(folder) for folder in sys.path]


def find_plugins() -> dict[str, Installation]:
    found: dict[str, Installation] = {}
    for distribution in distributions():
        try:
            if not distribution.entry_points.select(group=GROUP):
                continue
            name, version = canonical(distribution.name), distribution.version
            record = next(
                (file for file in distribution.files or () if file.name == "entry_points.txt"), None
            )
        except (OSError, ValueError, TypeError):
            continue  # Half installed or damaged. That must not hide the others.
        found.setdefault(name, Installation(name, version, _modified(str(record.locate())) if record else 0))
    return found
