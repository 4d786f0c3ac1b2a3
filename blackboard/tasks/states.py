"""The states of steps and tasks. No I/O.

A step moves only along ``MOVES``. A task has no moves of its own: its state follows from its steps'.
"""

from enum import StrEnum

from msgspec import Struct


class State(StrEnum):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    WAITING_DEPENDENCY = "WAITING_DEPENDENCY"
    WAITING_APPROVAL = "WAITING_APPROVAL"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


PENDING, RUNNING, WAITING_DEPENDENCY, WAITING_APPROVAL, COMPLETED, FAILED, CANCELLED = State

_UNFINISHED = (WAITING_DEPENDENCY, PENDING, RUNNING, WAITING_APPROVAL)
_STARTABLE = (WAITING_DEPENDENCY, PENDING, RUNNING, WAITING_APPROVAL, FAILED, COMPLETED, CANCELLED)

MOVES: dict[str, tuple[tuple[State, ...], State]] = {
    "planned": ((WAITING_DEPENDENCY,), WAITING_DEPENDENCY),
    "ready": (_STARTABLE, PENDING),
    "gated": (_STARTABLE, WAITING_APPROVAL),
    "asked": (_STARTABLE, RUNNING),
    "started": ((PENDING,), RUNNING),
    "paused": ((RUNNING,), WAITING_APPROVAL),
    "delivered": ((RUNNING,), WAITING_APPROVAL),
    "completed": ((RUNNING, WAITING_APPROVAL), COMPLETED),
    "delayed": ((RUNNING,), PENDING),
    "rejected": ((WAITING_APPROVAL,), FAILED),
    "degraded": ((RUNNING,), FAILED),
    "failed": (_STARTABLE, FAILED),
    "skipped": ((RUNNING, FAILED), COMPLETED),
    "reset": (_STARTABLE, WAITING_DEPENDENCY),
    "cancelled": ((*_UNFINISHED, FAILED), CANCELLED),
}
"""By name, which is the event's type after ``step.``: the states that it leaves, and the one it enters."""


def after(state: State, move: str) -> State:
    sources, target = MOVES[move]
    if state not in sources:
        raise ValueError(f"A step that is {state} cannot be {move}")
    return target


class Progress(Struct, kw_only=True):
    """A task's tally, kept up at each move so that no move has to look at the other steps."""

    counts: dict[State, int] = {}
    with_people: int = 0
    """Steps whose escalation is open."""
    with_panels: int = 0
    """Running steps that are a question or a session, and so keep their own time."""
    begun: bool = False
    stalled: str | None = None
    """The escalation that tells of a stall."""

    def count(self, state: State) -> int:
        return self.counts.get(state, 0)

    @property
    def with_agents(self) -> int:
        return self.count(PENDING) + self.count(RUNNING) - self.with_panels

    @property
    def state(self) -> State:
        if self.count(CANCELLED):
            return CANCELLED
        if self.count(PENDING) or self.count(RUNNING):
            return RUNNING if self.begun else PENDING
        if self.with_people:
            return WAITING_APPROVAL
        if self.count(FAILED):
            return FAILED
        return WAITING_DEPENDENCY if self.count(WAITING_DEPENDENCY) else COMPLETED
