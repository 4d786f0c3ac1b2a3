"""Whose word counts, and for how much."""

from collections import Counter

from blackboard.arbiter.case import Case, Seat
from blackboard.arbiter.sections.rules import Rules


def is_suggestion(rules: Rules, domain: str | None, seat: Seat) -> bool:
    """A domain that lists its voters is closed to others. One that has an agent is closed to specialists."""
    here = rules.domain(domain)
    if seat.in_person or here.names(seat.agent):
        return False
    return bool(here.voters) or (here.agent is not None and seat.agent in rules.specialists)


def may_veto(rules: Rules, domain: str | None, seat: Seat) -> bool:
    here = rules.domain(domain)
    return seat.person == here.owner if seat.in_person else seat.agent == here.agent


def authority_notice(rules: Rules, domain: str | None, seat: Seat, *, veto: bool = False) -> str | None:
    """What to tell an agent whose opinion will count for less than it meant, or None if it counts in full."""
    if is_suggestion(rules, domain, seat):
        return (
            f"{seat.agent} has no vote in the domain {domain}, so this opinion is recorded as a suggestion: "
            "people see it, and it carries no weight."
        )
    if veto and not may_veto(rules, domain, seat):
        return (
            "Only the agent that owns a question's domain may veto, so this veto is recorded as a "
            "suggestion. The answer counts as an ordinary vote."
        )
    return None


def panel_weights(rules: Rules, case: Case) -> dict[str, float]:
    """The weight of each seat that votes. Seats with no stated weight share their person's weight of 1."""
    in_domain = rules.domain(case.domain).weights
    voting = [seat for seat in case.panel if not is_suggestion(rules, case.domain, seat)]
    stated = [in_domain.get(seat.agent, rules.weights.get(seat.agent)) for seat in voting]
    sharing = Counter(seat.person for seat, weight in zip(voting, stated, strict=True) if weight is None)
    return {
        seat.agent: 1 / sharing[seat.person] if weight is None else weight
        for seat, weight in zip(voting, stated, strict=True)
    }
