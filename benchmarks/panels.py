"""The learner against plain votes, on recorded panels: `python -m benchmarks.panels FOLDER...`.

Each folder holds `opinions.csv` and `truth.csv`, as `blackboard rules simulate` reads them.
"""

import math
import sys
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from statistics import fmean, median

from blackboard.arbiter import load_rules
from blackboard.arbiter.hindsight.recordings import Recording, read_recording
from blackboard.arbiter.hindsight.simulation import Simulation, Summary, with_target

TARGET = 0.1
SEEDS = range(20)


def hindsight(recording: Recording, *, by_confidence: bool) -> float:
    """The least that a vote could escalate, given the best threshold on its winning margin."""
    outcomes = []
    for case in recording.cases:
        totals: dict[object, float] = defaultdict(float)
        for vote in case.votes:
            if vote.answer is not None:
                totals[vote.answer] += vote.certainty if by_confidence else 1
        first, second, *_ = [*sorted(totals.values(), reverse=True), 0, 0]
        winner = max(totals, key=totals.__getitem__, default=None)
        outcomes.append((round(first - second, 9), winner != recording.truth[case.question]))
    decided = wrong = most = 0
    for _margin, group in groupby(sorted(outcomes, reverse=True), key=lambda outcome: outcome[0]):
        misses = [miss for _, miss in group]
        decided, wrong = decided + len(misses), wrong + sum(misses)
        most = decided if wrong <= TARGET * decided else most
    return 1 - most / len(outcomes)


def simulate(recording: Recording, seed: int) -> Summary:
    simulation = Simulation(with_target(load_rules(), TARGET), recording.truth, seed)
    return simulation.summary(list(simulation.run(simulation.shuffled(recording.cases))))


def main(folders: list[Path]) -> None:
    print(
        "| Panel | Questions | Error (worst seed) | Limit | Escalated | Audited | Majority | By confidence |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    rows = []
    for folder in folders:
        recording = read_recording(folder / "opinions.csv", folder / "truth.csv")
        runs, count = [simulate(recording, seed) for seed in SEEDS], len(recording.cases)
        decided = fmean(run.decided for run in runs) or 1
        error, worst = fmean(run.wrong for run in runs) / decided, max(run.error or 0 for run in runs)
        limit = TARGET + math.sqrt(TARGET * (1 - TARGET) / decided)
        escalated, audited = fmean(r.escalated for r in runs) / count, fmean(r.audited for r in runs) / count
        votes = [hindsight(recording, by_confidence=weighted) for weighted in (False, True)]
        shares = " | ".join(f"{share:.1%}" for share in (limit, escalated, audited, *votes))
        print(f"| {folder.name} | {count:,} | {error:.1%} ({worst:.1%}) | {shares} |", flush=True)
        rows.append((*(escalated / vote if vote else math.inf for vote in votes), audited))
    majority, weighted, audits = map(median, zip(*rows, strict=True))
    print(f"\nMedian escalations: {majority:.2f}x the majority vote's (target 0.5x),")
    print(f"{weighted:.2f}x the vote by confidence (target 0.7x). Median audits: {audits:.1%} (target 5%).")


if __name__ == "__main__":
    if not sys.argv[1:]:
        raise SystemExit(__doc__)
    main([Path(argument) for argument in sys.argv[1:]])
