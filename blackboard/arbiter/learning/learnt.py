"""What has been learnt about one domain, and how it scores a case."""

import math
from collections.abc import Iterable

from msgspec import Struct

from blackboard.arbiter.case import Case
from blackboard.arbiter.weighing import Tally

# Rulings that a voter needs before its vote may tip a decision in a settled team.
FAMILIAR_AFTER = 12
# A stated confidence counts up to this many standard deviations from the voter's habit.
BOLDNESS_LIMIT = 2.5
SCORE_LIMIT = 12.0
# The next stretch of decisions is at least this long, and its error is kept between these multiples of the
# target.
STRETCH = 60
TIGHTEST = 0.95
LOOSEST = 1.8


class Ballot(Struct, frozen=True, array_like=True, gc=False):
    """A vote as the learner sees it. ``share`` is the voter's part of the panel's written weight."""

    agent: str
    model: str
    answer: str
    share: float
    log_odds: float | None


def ballots_of(case: Case, tally: Tally) -> list[Ballot]:
    whole = sum(tally.weights.values())
    return [
        Ballot(
            vote.agent,
            vote.model or "",
            str(vote.answer),
            tally.weights[vote.agent] / whole,
            None if vote.confidence is None else _log_odds(vote.confidence),
        )
        for vote in tally.votes
    ]


def _log_odds(confidence: float) -> float:
    bounded = min(max(confidence, 0.1), 0.99)
    return math.log(bounded / (1 - bounded))


class Voter(Struct, frozen=True, omit_defaults=True):
    """One agent on one model, since its behaviour last changed.

    ``trust`` and ``candour`` are what its vote and its confidence earn beyond the panel's shared terms.
    ``usual`` and ``scatter`` are the mean and deviation of the log-odds of its stated confidence.
    """

    rulings: int = 0
    trust: float = 0.0
    candour: float = 0.0
    usual: float = 0.0
    scatter: float = 0.0
    changed: bool = False

    def boldness(self, ballot: Ballot) -> float:
        if ballot.log_odds is None or not self.scatter:
            return 0.0
        return min(max((ballot.log_odds - self.usual) / self.scatter, -BOLDNESS_LIMIT), BOLDNESS_LIMIT)


class Point(Struct, frozen=True, array_like=True):
    """Deciding from ``score`` up covers ``share`` of questions. ``bound`` is a cautious ``error``."""

    score: float
    share: float
    error: float
    bound: float


class Curve(Struct, frozen=True):
    """The error to expect from each cut, and from the decisions lately made.

    ``safest`` is the lowest target that the evidence can support at all.
    """

    points: list[Point]
    safest: float
    decided: int
    decided_error: float

    def cut(self, target: float) -> Point | None:
        """The lowest score to decide at.

        The target is for the whole record, so the next stretch makes up for decisions that now look rash,
        and uses the room that cautious ones left.
        """
        if self.safest > target:
            return None
        room = (target - self.decided_error) * self.decided / max(STRETCH, self.decided / 2)
        allowed = min(max(target + room, TIGHTEST * target, self.safest), LOOSEST * target)
        return next((point for point in reversed(self.points) if point.bound <= allowed), None)


class Audits(Struct, frozen=True):
    """The error of automatic decisions as audits alone measure it, with a 95% interval."""

    count: int = 0
    wrong: int = 0
    error: float | None = None
    low: float = 0.0
    high: float = 1.0


class Learnt(Struct, frozen=True, kw_only=True):
    """``voters`` is by agent, then model. ``curves`` and ``audits`` are by the id of the rule."""

    version: int = 0
    rules_hash: str = ""
    questions: int = 0
    rulings: int = 0
    trust: float = 0.0
    candour: float = 0.0
    voters: dict[str, dict[str, Voter]] = {}
    leanings: dict[str, float] = {}
    settled_team: bool = False
    curves: dict[str, Curve] = {}
    audits: dict[str, Audits] = {}
    audit_rate: float = 0.0

    def voter(self, ballot: Ballot) -> Voter:
        return self.voters.get(ballot.agent, {}).get(ballot.model, _STRANGER)

    def credit(self, ballot: Ballot) -> float:
        """What one vote adds to its option, in log-odds."""
        voter = self.voter(ballot)
        boldness = voter.boldness(ballot)
        return (self.trust + self.candour * boldness) * ballot.share + voter.trust + voter.candour * boldness

    def scores(self, options: Iterable[str], ballots: list[Ballot]) -> dict[str, float]:
        """For each option that has a backer, the log-odds that it is the right one."""
        totals = {option: self.leanings.get(option, 0.0) for option in options}
        for ballot in ballots:
            totals[ballot.answer] = totals.get(ballot.answer, 0.0) + self.credit(ballot)
        top = max(totals.values(), default=0.0)
        odds = {option: math.exp(total - top) for option, total in totals.items()}
        whole = sum(odds.values())
        least = math.exp(-SCORE_LIMIT)
        return {
            ballot.answer: math.log(
                max(odds[ballot.answer] / whole, least) / max(1 - odds[ballot.answer] / whole, least)
            )
            for ballot in ballots
        }

    def on_probation(self, ballot: Ballot) -> bool:
        """Whether too little is known of this voter. In a crowd, strangers are the usual and are not."""
        voter = self.voter(ballot)
        if voter.rulings >= FAMILIAR_AFTER:
            return False
        other_models = self.voters.get(ballot.agent, {}).keys() - {ballot.model}
        return self.settled_team or voter.changed or bool(other_models)

    def cut(self, rule: str, target: float) -> Point | None:
        """The lowest score at which the evidence supports the target."""
        return self.curves[rule].cut(target) if rule in self.curves else None


_STRANGER = Voter()
