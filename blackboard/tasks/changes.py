"""Changes that can reach any number of a task's steps, each with how far it has come. No I/O."""

from msgspec import Struct

from blackboard.tasks.states import State


class Lay(Struct, tag=True):
    """Write the steps of the task's draft."""

    part: int = 0
    done: int = 0
    """Of the steps in that part."""


class Visit(Struct, tag=True, kw_only=True):
    """A change that goes from step to step: through all of them, unless it is given a list."""

    left: list[str] = []
    listed_to: str | None = ""
    """The key of the last step that has been put in ``left``. None once there are no more."""


class Release(Visit, kw_only=True):
    """One need of each of these steps has been met."""

    listed_to: str | None = None


class Cancel(Visit, kw_only=True):
    reason: str


class Redo(Visit, kw_only=True):
    named: set[str] = set()
    again: set[str] = set()
    """The named steps and all that rest on them."""
    states: set[State] = set()
    """Steps in these are redone too. Whatever rests on such a step has yet to begin."""
    spare_panels: bool = False
    feedback: str = ""


class Survey(Visit, kw_only=True):
    """Find what a stalled task waits for, and tell its owner."""

    causes: list[str] = []


Change = Lay | Release | Cancel | Redo | Survey
