"""What clients asked and were told.

No clock is needed to order things. Each record has a ``floor``: the highest revision that any client had
been shown when the request was sent. Whatever the request does or sees must come at or after it.
An ``answer`` of None means that the client never learnt the outcome.
"""

from dataclasses import dataclass, field


@dataclass
class Write:
    """A PUT or a transaction. Its first value is never None, and is in no other write."""

    floor: int
    guards: dict[str, int]
    values: dict[str, object]
    answer: list[dict] | None = None
    refused: bool = False


@dataclass
class Read:
    floor: int
    found: dict[str, tuple[int, object]]
    """The version and value of each key asked for; (0, None) if it was absent."""


@dataclass
class Put:
    value: dict
    answer: dict | None = None


@dataclass
class Hold:
    """A tuple that was taken, and the status of its ack if one was sent and answered."""

    taken: dict
    result: object = None
    ack: int | None = None


@dataclass
class History:
    writes: list[Write] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    puts: list[Put] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    repeats: list[tuple[object, object]] = field(default_factory=list)
    """An answer, and the answer to the same request sent again with the same Idempotency-Key."""
    watched: dict[str, list[dict]] = field(default_factory=dict)
    surprises: list[str] = field(default_factory=list)
    log: list[dict] = field(default_factory=list)
    """Every event, read from a fresh server after all else has stopped."""
    floor: int = 0
    interrupted: int = 0

    def saw(self, *revisions):
        self.floor = max((self.floor, *revisions))

    def summary(self):
        writes = sum(write.answer is not None for write in self.writes)
        refused = sum(write.refused for write in self.writes)
        unknown = len(self.writes) - writes - refused
        finished, lost = (sum(hold.ack == status for hold in self.holds) for status in (200, 409))
        return (
            f"{writes} writes acknowledged, {refused} refused, {unknown} unknown; "
            f"{len(self.reads)} reads; {len(self.repeats)} repeats; {len(self.puts)} tuples, {finished} acks "
            f"accepted, {lost} too late; {len(self.log)} events; {self.interrupted} requests interrupted"
        )
