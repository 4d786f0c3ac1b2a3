"""What a supervisor and its worker say to each other, one line of JSON at a time."""

from msgspec import Struct

from blackboard.access.hosting import Assignment, Manifest

PULSE_SECONDS = 1.0
STUCK_SECONDS = 3.0
"""A worker whose event loop has not turned for this long says where it is."""


class Instructions(Struct):
    url: str
    assignments: list[Assignment]
    lost: dict[str, int]
    """Attempts at each job that ended with the death of a worker."""


class Loaded(Struct, tag=True):
    agents: tuple[Manifest, ...]
    errors: list[str]


class Pulse(Struct, tag=True):
    idle: list[str]


class Stuck(Struct, tag=True):
    where: str


class Began(Struct, tag=True):
    job: str


class Ended(Struct, tag=True):
    job: str


class Failed(Struct, tag=True):
    agent: str
    reason: str


News = Loaded | Pulse | Stuck | Began | Ended | Failed
