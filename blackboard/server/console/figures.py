"""The geometry of the console's pictures, which templates draw as SVG."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from statistics import fmean
from typing import NamedTuple

from blackboard.arbiter import Answer
from blackboard.sessions.panels.opinions import Opinion
from blackboard.sessions.views import EscalationView
from blackboard.tasks.views import StepView

COLOURS = 6
BOX_WIDTH, BOX_HEIGHT = 176, 68
_ACROSS, _DOWN = BOX_WIDTH + 44, BOX_HEIGHT + 20


class Voice(NamedTuple):
    opinion: Opinion
    colour: int
    weight: float | None
    """Its share of the whole panel's. None where the arbiter's arithmetic is not to be shown."""

    @property
    def tint(self) -> str:
        return f"c{self.colour}"

    @property
    def pull(self) -> float:
        return (self.weight or 0) * self.opinion.vote.certainty


class Side(NamedTuple):
    answer: Answer | None
    colour: int
    support: float | None
    voices: list[Voice]


def colour_of(answer: Answer | None, options: Sequence[Answer]) -> int:
    """From 1. An abstention is 0."""
    return options.index(answer) % COLOURS + 1 if answer in options and answer is not None else 0


def sides_of(escalation: EscalationView) -> list[Side]:
    """The strongest first, and abstentions last. An audit keeps the options' order, which favours none."""
    audit = escalation.code == "audit" and escalation.ruling is None
    weights = {} if audit else escalation.weights
    whole = sum(weights.values())
    options: list[Answer] = [*escalation.options] or sorted({side.answer for side in escalation.sides})
    answers: list[Answer | None] = [*options] if audit else [side.answer for side in escalation.sides]
    sides = []
    for answer in [*answers, None]:
        colour = colour_of(answer, options)
        voices = [
            Voice(opinion, colour, weights.get(opinion.agent, 0) / whole if whole else None)
            for opinion in escalation.opinions
            if opinion.answer == answer
        ]
        support = sum(voice.pull for voice in voices) if whole and answer is not None else None
        if voices:
            sides.append(Side(answer, colour, support, sorted(voices, key=lambda voice: -voice.pull)))
    return sides


class Box(NamedTuple):
    step: StepView
    x: int
    y: int


class Graph(NamedTuple):
    boxes: list[Box]
    arrows: list[tuple[Box, Box]]
    width: int
    height: int


def graph_of(steps: Sequence[StepView]) -> Graph:
    """Each step stands to the right of all that it needs, and near their height."""
    by_id = {step.id: step for step in steps}
    needs = {step.id: [id for id in step.needs if id in by_id] for step in steps}
    order = TopologicalSorter(needs)
    order.prepare()
    columns: list[tuple[str, ...]] = []
    while ready := order.get_ready():
        columns.append(ready)
        order.done(*ready)
    boxes: dict[str, Box] = {}
    for column, ids in enumerate(columns):
        free = 0
        for wanted, _, id in sorted(
            (fmean([boxes[n].y for n in needs[id]] or [0]), i, id) for i, id in enumerate(ids)
        ):
            boxes[id] = Box(by_id[id], column * _ACROSS, max(free, round(wanted)))
            free = boxes[id].y + _DOWN
    return Graph(
        boxes=list(boxes.values()),
        arrows=[(boxes[need], boxes[id]) for id in boxes for need in needs[id]],
        width=max((box.x for box in boxes.values()), default=0) + BOX_WIDTH,
        height=max((box.y for box in boxes.values()), default=0) + BOX_HEIGHT,
    )
