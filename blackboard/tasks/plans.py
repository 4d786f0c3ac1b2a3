"""What a plan says, and whether it can be carried out. No I/O."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, field
from msgspec.structs import asdict

from blackboard.access.names import Name
from blackboard.board.limits import check_value
from blackboard.board.shapes import null
from blackboard.errors import Problem
from blackboard.risks import Risk
from blackboard.sessions.panels.questions import NewQuestion, Option
from blackboard.sessions.panels.seating import Panel
from blackboard.sessions.session import Deadline
from blackboard.settings import Settings

PLAN = "plan"
"""The capability that turns a goal into steps, and the id of the step in which it does."""

StepId = Annotated[str, Meta(pattern=r"^[^/\x00-\x1f\x7f]{1,100}$(?!\n)", description="Any text without /.")]
Text = Annotated[str, Meta(max_length=20_000)]
Title = Annotated[str, Meta(min_length=1, max_length=200)]


class PlannedQuestion(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Give either options or `numeric: true`. The panel is shown the results that the step needs."""

    text: Annotated[str, Meta(min_length=1, max_length=20_000)]
    panel: Panel = []
    options: Annotated[list[Option], Meta(max_length=200)] = []
    numeric: bool = False
    deadline: Deadline | None = None
    blind: bool = False

    def __post_init__(self) -> None:
        self.named("checked")

    def named(self, id: str, **more: Any) -> NewQuestion:
        return NewQuestion(id=id, **asdict(self) | more)


class PlannedSession(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    topic: Annotated[str, Meta(min_length=1, max_length=20_000)]
    kind: Literal["review", "brainstorm"] = "review"
    panel: Annotated[list[Name], Meta(min_length=1, max_length=1000)]
    participants: Panel = []
    questions: Annotated[list[PlannedQuestion], Meta(max_length=100)] = []
    rounds: Annotated[int, Meta(ge=1, le=10)] | None = None
    deadline: Deadline | None = None

    def __post_init__(self) -> None:
        if (self.kind == "review") != bool(self.questions):
            raise ValueError("a review has `questions`, and a brainstorm has none")


class StepPlan(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    id: StepId
    capability: Name | None = None
    question: PlannedQuestion | None = None
    session: PlannedSession | None = None
    description: Text = ""
    milestone: Title | None = None
    needs: list[str] = []
    risk: Risk | None = None
    domain: Name | None = None
    """Its owner approves the step, in place of the task's."""
    checkpoint: bool = False
    """A person accepts or returns its result before the steps that need it start."""
    assignee: Name | None = None
    """The one agent that may take it."""
    sensitive: bool = False
    """Keep the work of this space away from models that are not local."""
    timeout: Deadline | None = None
    """Seconds for one attempt, however often its lease is renewed."""


class NewStep(StepPlan, kw_only=True):
    """Give a `capability` for an agent to take it, or a `question` or a `session` for a panel."""

    input: Raw = field(default_factory=null)

    def __post_init__(self) -> None:
        if (self.capability, self.question, self.session).count(None) != 2:
            raise ValueError(f"give the step {self.id} one of `capability`, `question` and `session`")
        if self.question and not self.question.panel:
            raise ValueError(f"the question of the step {self.id} needs a `panel`")


class Plan(Struct, forbid_unknown_fields=True):
    """What a planner finishes its step with."""

    steps: list[NewStep]


def bad_plan(detail: str) -> Problem:
    return Problem(422, "bad_plan", detail)


def check_plan(steps: Sequence[NewStep], settings: Settings) -> None:
    if not steps:
        raise bad_plan("The plan has no steps. Give it some, or leave `steps` out for a planner to make.")
    if len(steps) > settings.max_steps:
        raise bad_plan(f"A task may have {settings.max_steps} steps at most (max_steps). Split it.")
    needs: dict[str, list[str]] = {}
    for step in steps:
        if needs.setdefault(step.id, step.needs) is not step.needs:
            raise bad_plan(f"Two steps have the id {step.id}. Rename one.")
        check_value(bytes(step.input), settings)
    for id, needed in needs.items():
        if unknown := [other for other in needed if other not in needs]:
            raise bad_plan(f"The step {id} needs {unknown[0][:100]}, and no step has that id.")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = " needs ".join(cycle if len(cycle) <= 12 else [*cycle[:10], "...", cycle[-1]])
        raise Problem(422, "plan_has_cycle", f"The steps form a cycle: {shown}. Drop one need.") from error
