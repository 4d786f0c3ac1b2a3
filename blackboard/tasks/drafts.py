"""A checked plan as the steps that it will be, made before its write so that the write is short."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Raw, Struct

from blackboard.settings import Settings
from blackboard.tasks.plans import PLAN, NewStep, Plan, StepPlan, bad_plan, check_plan
from blackboard.tasks.records import Step

_PART_STEPS, _PART_BYTES = 250, 256 * 1024


class DraftStep(Struct):
    step: Step
    input: Raw


class Part(Struct):
    """As much of a draft as one row holds."""

    steps: list[Raw]
    last: bool


class Draft(Struct):
    parts: list[bytes]
    wanted: set[tuple[str | None, str | None]]
    """Each capability that a step asks for, with the step's assignee."""
    seated: set[str]
    requests: int
    """How many things it asks of people and panels. Each shows a copy of the goal."""


def draft_of(planned: Sequence[NewStep], settings: Settings, *, first: int = 0, plans: bool = False) -> Draft:
    """``first`` is the position of its first step in the task."""
    check_plan(planned, settings)
    feeds: dict[str, list[str]] = {}
    for new in planned:
        new.needs = list(dict.fromkeys(new.needs))
        for needed in new.needs:
            feeds.setdefault(needed, []).append(new.id)

    def encoded(position: int, new: NewStep) -> Raw:
        fields = {name: getattr(new, name) for name in StepPlan.__struct_fields__}
        step = Step(**fields, position=position, plans=plans, feeds=feeds.get(new.id, []))
        return Raw(msgspec.json.encode(DraftStep(step, new.input)))

    return Draft(
        parts=list(_parts([encoded(position, new) for position, new in enumerate(planned, first)])),
        wanted={(new.capability, new.assignee) for new in planned},
        seated={name for new in planned if (asked := new.question or new.session) for name in asked.panel},
        requests=sum(
            1 + len(new.session.questions) if new.session else bool(new.risk or new.question)
            for new in planned
        ),
    )


def _parts(steps: Sequence[Raw]) -> Iterator[bytes]:
    part, size = list[Raw](), 0
    for step in steps:
        if len(part) == _PART_STEPS or size > _PART_BYTES:
            yield msgspec.json.encode(Part(part, last=False))
            part, size = [], 0
        part.append(step)
        size += len(step)
    yield msgspec.json.encode(Part(part, last=True))


def draft_in(result: bytes, settings: Settings) -> Draft:
    """The steps that a planner has finished its own with."""
    try:
        planned = msgspec.json.decode(result, type=Plan).steps
    except msgspec.DecodeError as error:
        raise bad_plan(f"The result must be a plan, as {{steps: [...]}}: {error}.") from error
    if any(step.id == PLAN for step in planned):
        raise bad_plan(f"The id {PLAN} belongs to the step that makes the plan. Choose another.")
    return draft_of(planned, settings, first=1)
