"""Each agent's record against people's rulings."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from blackboard.arbiter.case import Case
from blackboard.arbiter.hindsight.proposal import AgentRecord, Band
from blackboard.arbiter.hindsight.replay import Agreement
from blackboard.arbiter.learning.fitting import PanelModel
from blackboard.arbiter.learning.history import Example
from blackboard.arbiter.learning.table import Table

BAND_EDGES = (0.6, 0.8, 0.9, 0.99)
# Whether an agent adds anything is tested for this many of the most often seen, from this many rulings.
MOST_TESTED = 12
TESTED_AFTER = 15
# What the panel may lose without an agent that adds nothing, in log-likelihood: per ruling, or else in all.
NEGLIGIBLE = 0.003
NEGLIGIBLE_IN_ALL = 1.0
MOST_TURNED = 0.03


def agent_records(
    cases: Sequence[Case], examples: Sequence[Example], weights: dict[str, float]
) -> list[AgentRecord]:
    said: dict[str, list[tuple[float | None, bool]]] = defaultdict(list)
    for case, example in zip(cases, examples, strict=True):
        for vote in case.votes:
            if example.ruling is not None and vote.answer is not None:
                said[vote.agent].append((vote.confidence, vote.answer == example.ruling))
    agents = sorted(said, key=lambda agent: (-len(said[agent]), agent))
    tested = [
        agent for agent in agents[:MOST_TESTED] if len(said[agent]) >= TESTED_AFTER and weights.get(agent)
    ]
    spare = _spare_agents(examples, tested) if len(tested) > 1 else set()
    return [
        AgentRecord(
            agent=agent,
            weight=weights.get(agent, 0.0),
            right=Agreement.of(sum(right for _, right in said[agent]), len(said[agent])),
            calibration=_bands(said[agent]),
            adds_nothing=agent in spare if agent in tested else None,
        )
        for agent in agents
    ]


def _bands(said: list[tuple[float | None, bool]]) -> list[Band]:
    bands = defaultdict(list)
    for confidence, right in said:
        if confidence is not None:
            bands[bisect_right(BAND_EDGES, confidence)].append((confidence, right))
    return [
        Band(fmean(stated for stated, _ in band), fmean(right for _, right in band), len(band))
        for _, band in sorted(bands.items())
    ]


def _spare_agents(examples: Sequence[Example], tested: list[str]) -> set[str]:
    """Agents are dropped one after another, so that of two copies only one is found spare."""
    whole, spare = _Without(examples, set()), set[str]()
    for agent in sorted(tested, key=lambda agent: _Without(examples, {agent}).loss):
        if len(spare) + 1 < len(tested) and _Without(examples, {*spare, agent}).is_as_good_as(whole):
            spare.add(agent)
    return spare


class _Without:
    """What the rest of the panel makes of each question."""

    def __init__(self, examples: Sequence[Example], agents: set[str]) -> None:
        rest = [replace(e, ballots=[b for b in e.ballots if b.agent not in agents]) for e in examples]
        model = PanelModel(Table(rest))
        self.rulings = len(model.held_out_losses)
        self.loss = float(model.held_out_losses.sum())
        self.likeliest, _ = model.table.choices.leaders(model.totals, np.ones(len(model.totals), dtype=bool))
        self.unruled = ~model.table.ruled

    def is_as_good_as(self, whole: "_Without") -> bool:
        # Where people rule only on disagreements, being against a poor agent foretells their rulings as well
        # as a good agent does. The questions that were not ruled on tell the two apart.
        turned = (self.likeliest != whole.likeliest)[self.unruled].sum()
        allowed = max(NEGLIGIBLE * self.rulings, NEGLIGIBLE_IN_ALL)
        return self.loss <= whole.loss + allowed and bool(turned <= MOST_TURNED * self.unruled.sum())
