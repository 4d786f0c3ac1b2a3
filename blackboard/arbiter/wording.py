"""The arbiter's reasons, as sentences for the person who has to act on them."""

from collections.abc import Sequence

from blackboard.arbiter.case import Answer, Case
from blackboard.arbiter.sections.rules import Thresholds
from blackboard.arbiter.weighing import Tally


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def shown(answer: Answer | None) -> str:
    if answer is None:
        return "no answer"
    return f'"{answer}"' if isinstance(answer, str) else f"{answer:.10g}"


def beside(value: float, limit: float) -> str:
    """A value with as many digits as it takes not to look equal to the limit that it missed."""
    return f"{value:.3g}" if f"{value:.3g}" != f"{limit:.3g}" else f"{value:.9g}"


def settled(case: Case, tally: Tally) -> str:
    if case.numeric:
        return (
            f"The weighted mean is {shown(tally.leading)}, with support {tally.support:.3g} "
            f"and a spread of {tally.spread:.1%}."
        )
    return f"{shown(tally.leading)} has support {tally.support:.3g}, {tally.margin:.3g} ahead of the next."


def unsettled(code: str, tally: Tally, limits: Thresholds) -> tuple[str, str]:
    """Why the votes fall short, and what would settle the question."""
    leading = shown(tally.leading)
    if code == "no_support":
        return "No voter backs any answer.", f"An answer needs support of {limits.support:g}."
    if code == "wide_spread":
        numbers = [float(vote.answer or 0) for vote in tally.votes]
        extent = f"The answers run from {shown(min(numbers))} to {shown(max(numbers))}"
        change = f"Answers within {limits.spread * 100:g}% of each other would settle it."
        if tally.spread is None:
            return f"{extent}, too far apart around a mean of {leading}.", change
        spread = beside(tally.spread * 100, limits.spread * 100)
        return f"{extent}, a spread of {spread}% where {limits.spread * 100:g}% is allowed.", change
    lacking = max(limits.support - tally.support, limits.margin - tally.margin)
    change = f"{leading} would be decided with {lacking:.3g} more support."
    if not tally.margin:
        tied = [shown(option) for option, support in tally.by_option.items() if support == tally.support]
        return f"{listed(tied)} are tied, with support {tally.support:.3g} each.", (
            f"One of them needs support of {limits.support:g} and a lead of {limits.margin:g}."
        )
    if code == "low_support":
        support = beside(tally.support, limits.support)
        return f"{leading} leads with support {support}, short of the {limits.support:g} it needs.", change
    margin = beside(tally.margin, limits.margin)
    return f"{leading} is only {margin} ahead of the next, short of the {limits.margin:g} it needs.", change


def slack(case: Case, tally: Tally, limits: Thresholds) -> str:
    """What would unsettle a decided question."""
    spare = tally.support - limits.support
    if case.numeric:
        return f"A spread over {limits.spread * 100:g}%, or over {spare:.3g} less support, would unsettle it."
    spare = min(spare, tally.margin - limits.margin)
    return f"Losing over {spare:.3g} of its support would unsettle it."
