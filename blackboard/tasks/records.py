"""How a task lies on the board.

Each step is an entry of its own, and so are its input and its result. A move rewrites one step, and costs
the same whatever the size of the task.
"""

from datetime import datetime

from msgspec import Raw, Struct, field

from blackboard.board import Caller, Reference, View
from blackboard.board.shapes import null
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.risks import Risk
from blackboard.sessions.panels.seating import seats_for
from blackboard.tasks.plans import StepPlan
from blackboard.tasks.states import PENDING, WAITING_DEPENDENCY, State

TASKS = "_tasks/"


class Task(Struct, kw_only=True):
    id: str
    space: str
    goal: str
    owner: str
    """The person behind whoever submitted it."""
    submitted_by: str
    agent: str | None = None
    """The agent that was given the goal, which is told how it ends."""
    chain: tuple[str, ...]
    sensitive: bool = False
    depth: int = 0
    """How many tasks above this one each had a step that submitted the next."""
    trace_id: str
    submitted_at: datetime
    state: State = PENDING
    changing: bool = False
    """A change to many of its steps is still being written."""

    @property
    def key(self) -> str:
        return TASKS + self.id

    def step_key(self, step: str) -> str:
        return f"{self.key}/steps/{step}"

    def input_key(self, step: str) -> str:
        return f"{self.key}/inputs/{step}"

    def result_key(self, step: str) -> str:
        return f"{self.key}/results/{step}"

    def call_key(self, step: str) -> str:
        return f"{self.key}/calls/{step}"

    def row(self, kind: str, step: str | None = None) -> str:
        return f"{kind}/{self.space}/{self.id}" + ("" if step is None else f"/{step}")


class Holder(Struct, frozen=True):
    agent: str
    person: str


async def holder_named(view: View, space: str, name: str, asker: str) -> Holder:
    """An agent with the person that it speaks for here, as on a panel. A person speaks for themselves."""
    (seat,) = await seats_for(view, space, [name], asker)
    return Holder(seat.agent, seat.person)


async def agent_named(view: View, space: str, name: str, asker: str) -> Holder:
    holder = await holder_named(view, space, name, asker)
    if holder.agent == holder.person:
        raise Problem(422, "not_an_agent", f"{name} is a person. Name an agent, or ask them with a question.")
    return holder


class RiskyCall(Struct, kw_only=True):
    """A call of a tool, before which an agent put its step down to wait for a person."""

    tool: str
    arguments: Raw
    risk: Risk
    memo: Raw = field(default_factory=null)
    """Whatever the agent needs in order to carry on where it stopped."""
    approved: bool = False
    reason: str = ""


class Step(StepPlan, kw_only=True):
    position: int
    state: State = WAITING_DEPENDENCY
    feeds: list[str] = []
    """The steps that need this one."""
    plans: bool = False
    """Its result is more steps."""
    input: Reference | None = None
    result: Reference | None = None
    holder: Holder | None = None
    """Who holds it, or last did."""
    lease: str | None = None
    queued: list[str] = []
    """Its rows in the queues, while it can be taken."""
    attempts: int = 0
    degraded: bool = False
    fell_back_from: tuple[str | None, str | None] | None = None
    """The capability and the assignee of the plan, while it has a rule's fallback in their place."""
    reason: str | None = None
    feedback: list[str] = []
    """Why people sent it back."""
    escalation: str | None = None
    approved_by: str | None = None
    cleared: bool = False
    """Approved, and not taken since."""
    paused: bool = False
    """Put down before a risky call, for the same holder to take up again."""
    put_to: str | None = None
    """The key of the question or session that it is."""


def ids_of(key: str) -> tuple[str, str]:
    """The task and the step that a step's key names."""
    _, task, _, step = key.split("/")
    return task, step


def no_such_task(space: str, id: str) -> Problem:
    return Problem(404, "no_such_task", f"There is no task {id} in {space}.")


def no_such_step(task: Task, id: str) -> Problem:
    return Problem(404, "no_such_step", f"The task {task.id} has no step {id}.")


def may_see(caller: Caller, task: Task) -> bool:
    """A token that is limited to other prefixes still sees the tasks that it submitted."""
    return caller.covers(task.key) or (task.submitted_by, task.owner) == (caller.actor, caller.principal)


async def find_task(view: View, caller: Caller, space: str, id: str) -> Task:
    event = await view.get(space, TASKS + id) if id.isalnum() else None
    if event and caller.in_audience(event) and may_see(caller, task := value_of(event, Task)):
        return task
    raise no_such_task(space, id)


async def value_at(view: View, space: str, reference: Reference | None) -> Raw:
    event = await view.version(space, reference.key, reference.version) if reference else None
    return Raw((event and event.value) or b"null")
