"""Proposing weights and thresholds from people's rulings.

Rulings are mostly on the questions that were hard, so counting them alone would misjudge any rule. Each ruled
question counts by its ruling, and each other by the chance of error that the learner gives it. The whole
proposal is cross-validated: every question is judged by weights and thresholds that were fitted without it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from blackboard.arbiter.case import Case
from blackboard.arbiter.files.layers import Layer
from blackboard.arbiter.hearing import Hearing, RuleFailed
from blackboard.arbiter.hindsight.agent_records import agent_records
from blackboard.arbiter.hindsight.editing import written_into
from blackboard.arbiter.hindsight.past import Past
from blackboard.arbiter.hindsight.proposal import Performance, Proposal, TradeOff
from blackboard.arbiter.learning.calibration import Calibration, audited_error
from blackboard.arbiter.learning.fitting import OWN_TERM_AFTER, PanelModel
from blackboard.arbiter.learning.history import Example, History
from blackboard.arbiter.learning.interval import wilson
from blackboard.arbiter.learning.table import Flags, Floats, Table
from blackboard.arbiter.sections.rules import Rules, ThresholdChanges, Thresholds
from blackboard.errors import Problem

FOLDS = 5
USUAL_TARGET = 0.1
FEWEST_RULINGS = 10
TARGETS = (0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3, 0.4)
# An agent keeps a sliver of its weight, so that its votes are still seen and it can earn more.
LEAST_SHARE = 0.01
_SUPPORTS, _MARGINS = (axis.reshape(-1, 1) / 20 for axis in np.meshgrid(np.arange(6, 21), np.arange(1, 20)))


class Outlook(Struct):
    """For each question under some weights: its leading answer's support, lead and chance of error."""

    support: Floats
    margin: Floats
    wrong: Floats

    def decided(self, thresholds: Thresholds) -> Flags:
        return (self.support >= thresholds.support) & (self.margin >= max(thresholds.margin, 1e-9))


class Fit:
    """What one set of rulings says about each answer and each agent."""

    def __init__(self, examples: list[Example]) -> None:
        self.examples = examples
        self.rulings = sum(example.ruling is not None for example in examples)
        self.model = model = PanelModel(Table(examples))
        calibration = Calibration(model.held_out_scores, model.held_out_wrong, model.table.panel_size)
        self.error = calibration.error_at(model.scores)
        self.leaders = [model.table.labels[label] for label in model.table.label[model.leaders]]

    def chance_wrong(self, number: int, answer: object) -> float:
        example, error = self.examples[number], float(self.error[number])
        if example.ruling is not None:
            return float(answer != example.ruling)
        return error if answer == self.leaders[number] else 1 - error / max(len(example.options) - 1, 1)

    def weights(self, written: dict[str, float]) -> dict[str, float]:
        """In proportion to what each agent's vote is worth, and with the same sum as before."""
        model, credits = self.model, defaultdict(list)
        current = model.voter < len(model.table.voters)
        for voter, credit in zip(model.voter[current].tolist(), model.credit[current].tolist(), strict=True):
            if model.rulings[voter] >= OWN_TERM_AFTER:
                credits[model.table.voters[voter][0]].append(credit)
        worth = {agent: max(fmean(values), 0.0) for agent, values in credits.items()}
        if not (whole := sum(worth.values())):
            return {}
        least, total = LEAST_SHARE * max(worth.values()), sum(written[agent] for agent in worth)
        return {
            agent: float(f"{max(value, least) / whole * total:.2g}") for agent, value in sorted(worth.items())
        }


def tune_file(
    rules: Rules, file: Layer, history: Sequence[Past], domain: str | None, target: float | None
) -> Proposal:
    """With no domain, the general weights and thresholds are tuned, on the questions that use them."""
    target = target or next((rule.target_error for rule in rules.rules if rule.target_error), USUAL_TARGET)
    tuning = _Tuning(rules, history, domain)
    return written_into(file, tuning.propose(target), tuning.thresholds)


class _Tuning:
    def __init__(self, rules: Rules, history: Sequence[Past], domain: str | None) -> None:
        self.rules, self.domain = rules, domain
        self.thresholds = rules.thresholds_in(domain)
        cases, window = [], History()
        for number, past in enumerate(history):
            if self._in_scope(past.case) and (example := past.example(rules)):
                cases.append(past.case)
                window.add(number, example)
        self.examples = window.examples
        self.cases = cases[len(cases) - len(self.examples) :]
        self.ruled = np.array([example.ruling is not None for example in self.examples], dtype=bool)
        self.auditable = np.array([example.decided for example in self.examples], dtype=bool)
        if self.ruled.sum() < FEWEST_RULINGS:
            raise self._too_few_rulings(history)
        seen = defaultdict(list)
        for case in self.cases:
            for agent, weight in Hearing(rules, case).tally.weights.items():
                seen[agent].append(weight)
        self.written = {agent: fmean(weights) for agent, weights in seen.items()}

    def _too_few_rulings(self, history: Sequence[Past]) -> Problem:
        ruled = (past.case for past in history if past.ruling is not None)
        elsewhere = Counter(case.domain for case in ruled if case.domain and not self._in_scope(case))
        others = ", ".join(f"{domain} ({count})" for domain, count in elsewhere.most_common(5))
        advice = f"tune a domain that has some: {others}" if others else "look at another space or domain"
        return Problem(
            409,
            "too_few_rulings",
            f"Tuning needs {FEWEST_RULINGS} rulings on questions with options and no risk, and there are "
            f"{self.ruled.sum()}{f' in {self.domain}' if self.domain else ''}. Rule on more, or {advice}.",
        )

    def _in_scope(self, case: Case) -> bool:
        if self.domain is not None:
            return case.domain == self.domain
        own = self.rules.domain(case.domain)
        return not own.weights and own.thresholds == ThresholdChanges()

    def _outlooks(self, weights: dict[str, float], *fits: Fit) -> list[Outlook]:
        """The same tallies as each of the fits would judge them."""
        rules = replace(self.rules, weights=self.rules.weights | weights)
        if self.domain is not None:
            own = self.rules.domain(self.domain)
            rules = replace(
                rules, domains={**rules.domains, self.domain: replace(own, weights=own.weights | weights)}
            )
        hearings = [Hearing(rules, case) for case in self.cases]
        support, margin = np.array([_standing(hearing) for hearing in hearings]).T
        return [
            Outlook(
                support,
                margin,
                np.array([fit.chance_wrong(n, h.tally.leading) for n, h in enumerate(hearings)]),
            )
            for fit in fits
        ]

    def _choose(self, outlook: Outlook, rulings: int, target: float) -> tuple[Thresholds, bool]:
        """The thresholds that decide most within the target and True, or else the safest and False."""
        decided = (outlook.support >= _SUPPORTS) & (outlook.margin >= _MARGINS)
        counts = decided.sum(axis=1)
        if not counts.any():
            return self.thresholds, False
        doubt = 0.5 * np.sqrt(target * (1 - target) / np.clip(counts, 1, rulings))
        bound = np.where(counts > 0, decided @ outlook.wrong / np.maximum(counts, 1) + doubt, np.inf)
        safe = bound <= max(target, bound.min())
        # Of those that are about as good, the nearest to today's.
        distance = np.ravel(abs(_SUPPORTS - self.thresholds.support) + abs(_MARGINS - self.thresholds.margin))
        best = np.where(safe & (counts >= 0.99 * counts[safe].max()), distance, np.inf).argmin()
        chosen = replace(self.thresholds, support=_SUPPORTS[best].item(), margin=_MARGINS[best].item())
        return chosen, bool(bound[best] <= target)

    def _performance(self, decided: Flags, wrong: Floats) -> Performance:
        unruled = decided & ~self.ruled
        samples = [
            (example.audit.rate, bool(wrong[number]))
            for number, example in enumerate(self.examples)
            if example.audit and decided[number] and self.ruled[number]
        ]
        # An audit stands only for what it was drawn from: decisions made under an error target.
        audits, sampled = audited_error(samples), int((unruled & self.auditable).sum()) if samples else 0
        unchecked, count = int(unruled.sum()) - sampled, int(decided.sum())
        known = float(wrong[decided & self.ruled].sum())
        fewest, most = known + sampled * audits.low, known + sampled * audits.high + unchecked
        return Performance(
            to_people=float(1 - decided.mean()),
            error=float(wrong[decided].mean()) if decided.any() else None,
            error_low=wilson(fewest / max(count, 1), count)[0],
            error_high=wilson(min(most / max(count, 1), 1.0), count)[1],
            decided=count,
            unchecked=unchecked,
            rulings_decided=int((decided & self.ruled).sum()),
            rulings_agreed=int((decided & self.ruled & (wrong == 0)).sum()),
            leanings_agreed=int((self.ruled & (wrong == 0)).sum()),
        )

    def _cross_validate(self, whole: Fit, targets: list[float]) -> dict[float, Performance]:
        folds = np.where(self.ruled, np.cumsum(self.ruled), np.cumsum(~self.ruled)) % FOLDS
        decided = {target: np.zeros(len(folds), dtype=bool) for target in targets}
        wrong = np.zeros(len(folds))
        for held_out in (folds == fold for fold in range(FOLDS)):
            pairs = zip(self.examples, held_out, strict=True)
            fit = Fit([replace(example, ruling=None) if hidden else example for example, hidden in pairs])
            seen, judged = self._outlooks(fit.weights(self.written), fit, whole)
            training = Outlook(seen.support[~held_out], seen.margin[~held_out], seen.wrong[~held_out])
            wrong[held_out] = judged.wrong[held_out]
            for target in targets:
                thresholds, _ = self._choose(training, fit.rulings, target)
                decided[target][held_out] = judged.decided(thresholds)[held_out]
        return {target: self._performance(decided[target], wrong) for target in targets}

    def propose(self, target: float) -> Proposal:
        whole = Fit(self.examples)
        weights = whole.weights(self.written)
        (today,), (tuned,) = self._outlooks({}, whole), self._outlooks(weights, whole)
        held_out = self._cross_validate(whole, sorted({*TARGETS, target}))
        thresholds, in_reach = self._choose(tuned, whole.rulings, target)
        return Proposal(
            domain=self.domain,
            target_error=target,
            questions=len(self.cases),
            rulings=whole.rulings,
            weights=weights,
            thresholds=thresholds,
            target_in_reach=in_reach,
            target_shown=held_out[target].error_high <= target,
            current=self._performance(today.decided(self.thresholds), today.wrong),
            proposed=held_out[target],
            curve=[TradeOff(t, p.to_people, p.error) for t, p in held_out.items() if p.error is not None],
            agents=agent_records(self.cases, self.examples, self.written),
            learns=any(example.rule for example in self.examples),
        )


def _standing(hearing: Hearing) -> tuple[float, float]:
    """The support and lead that the tuned thresholds are held against.

    Where a gate or a rule's own threshold settles the matter, they are 1 for met and -1 for missed.
    """
    tally = hearing.tally
    try:
        if hearing.gate() or hearing.stop_by_rule(tally.leading, "escalate", "mediate"):
            return -1, -1
        rule = hearing.first_rule("weigh", tally.leading)
    except RuleFailed:
        return -1, -1
    own = rule.thresholds if rule else ThresholdChanges()
    return _against(tally.support, own.support), _against(tally.margin, own.margin)


def _against(value: float, fixed: float | None) -> float:
    return value if fixed is None else 1 if value and value >= fixed else -1
