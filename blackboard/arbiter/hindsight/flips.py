"""Searching for the smallest change that turns a decision."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from blackboard.arbiter.case import Answer, Case, Verdict, Vote
from blackboard.arbiter.decision import decide
from blackboard.arbiter.hearing import Hearing
from blackboard.arbiter.learning.learnt import Learnt
from blackboard.arbiter.sections.rules import Rule, Rules, ThresholdChanges
from blackboard.arbiter.weighing import scale_of
from blackboard.arbiter.wording import shown

# Changes are tried for this many of the weightiest voters.
MOST_VOTERS = 8
_STEPS = 20


class Flip(Struct):
    """``size`` is how far the change goes, as a share of what it changes. Another answer counts as 1."""

    change: str
    size: float
    outcome: str
    answer: Answer | None


Variant = Callable[[Any], tuple[Rules, Case]]


class Flips:
    def __init__(self, hearing: Hearing, learnt: Learnt | None, verdict: Verdict, rule: Rule | None) -> None:
        self.rules, self.case, self.tally = hearing.rules, hearing.case, hearing.tally
        self.learnt, self.verdict = learnt, verdict
        self.limits = hearing.thresholds(rule)
        counted = [vote for vote in self.case.votes if self.tally.weights.get(vote.agent)]
        self.votes = sorted(counted, key=lambda vote: -self.tally.weights[vote.agent])[:MOST_VOTERS]

    def smallest(self) -> list[Flip]:
        kinds = (self._confidences(), self._weights(), self._answers(), self._thresholds())
        best = (min(filter(None, kind), key=lambda flip: flip.size, default=None) for kind in kinds)
        return sorted(filter(None, best), key=lambda flip: flip.size)

    def _turned(self, variant: Variant, value: Any) -> Verdict | None:
        verdict = decide(*variant(value), self.learnt)
        was_decided, is_decided = self.verdict.outcome == "decided", verdict.outcome == "decided"
        other_option = is_decided and not self.case.numeric and verdict.answer != self.verdict.answer
        return verdict if was_decided != is_decided or other_option else None

    def _nearest(self, what: str, variant: Variant, start: float, end: float, scale: float) -> Flip | None:
        """The first round value between ``start`` and ``end`` at which the outcome turns."""
        stride = (end - start) / _STEPS
        if not (0 < abs(stride) / 2 < math.inf and scale):
            return None
        far = next((n for n in range(1, _STEPS + 1) if self._turned(variant, start + n * stride)), None)
        if far is None:
            return None
        grain = 10 ** math.floor(math.log10(abs(stride) / 2))
        lowest, highest = sorted((start + (far - 1) * stride, start + far * stride))
        if not (grain and math.isfinite(lowest / grain) and math.isfinite(highest / grain)):
            return None
        ticks = range(math.floor(lowest / grain), math.ceil(highest / grain) + 1)
        for tick in ticks if stride > 0 else reversed(ticks):
            value = min(max(float(f"{tick * grain:.12g}"), min(start, end)), max(start, end))
            if verdict := self._turned(variant, value):
                change = f"{what} is {value:.10g} and not {start:.6g}"
                return Flip(change, abs(value - start) / scale, verdict.outcome, verdict.answer)
        return None

    def _with_vote(self, vote: Vote, field: str, value: Any) -> tuple[Rules, Case]:
        votes = tuple(replace(v, **{field: value}) if v is vote else v for v in self.case.votes)
        return self.rules, replace(self.case, votes=votes)

    def _confidences(self) -> Iterator[Flip | None]:
        for vote in self.votes:
            variant = partial(self._with_vote, vote, "confidence")
            for end in (0.0, 1.0):
                yield self._nearest(f"the confidence of {vote.agent}", variant, vote.certainty, end, 1.0)

    def _answers(self) -> Iterator[Flip | None]:
        mean = self.tally.leading
        for vote in self.votes:
            variant = partial(self._with_vote, vote, "answer")
            if isinstance(vote.answer, int | float) and isinstance(mean, int | float):
                scale = scale_of(self.case, mean)
                reach = 2 * scale * self.limits.spread
                for end in (mean, vote.answer - reach, vote.answer + reach):
                    yield self._nearest(f"the answer of {vote.agent}", variant, vote.answer, end, scale)
            for option in sorted(self.case.options, key=lambda name: -self.tally.by_option[name])[:5]:
                if verdict := self._turned(variant, option):
                    yield Flip(f"{vote.agent} answers {shown(option)}", 1.0, verdict.outcome, verdict.answer)
            if vote.veto and (verdict := self._turned(partial(self._with_vote, vote, "veto"), False)):
                yield Flip(f"{vote.agent} withdraws its veto", 0.5, verdict.outcome, verdict.answer)

    def _weights(self) -> Iterator[Flip | None]:
        def variant(agent: str, weight: float) -> tuple[Rules, Case]:
            name, weights = self.case.domain or "", self.tally.weights | {agent: weight}
            domain = replace(self.rules.domain(name), weights=weights)
            return _unhashed(self.rules, domains=self.rules.domains | {name: domain}), self.case

        whole = sum(self.tally.weights.values())
        for vote in self.votes:
            weight = self.tally.weights[vote.agent]
            for end in (0.0, weight + 2 * whole):
                yield self._nearest(
                    f"the weight of {vote.agent}", partial(variant, vote.agent), weight, end, whole
                )

    def _thresholds(self) -> Iterator[Flip | None]:
        def variant(name: str, value: float) -> tuple[Rules, Case]:
            limits = ThresholdChanges(**asdict(self.limits) | {name: value})
            return _unhashed(
                self.rules, rules=(Rule(id="changed", thresholds=limits), *self.rules.rules)
            ), self.case

        if self.learnt is not None:
            return
        for name in ("support", "spread" if self.case.numeric else "margin"):
            for end in (0.0, 1.0):
                start = getattr(self.limits, name)
                yield self._nearest(f"the {name} threshold", partial(variant, name), start, end, 1.0)


def _unhashed(original: Rules, **changes: Any) -> Rules:
    """A trial copy. Hashing each of thousands would cost far more than deciding with them."""
    trial = replace(original, **changes)
    vars(trial)["hash"] = original.hash
    return trial
