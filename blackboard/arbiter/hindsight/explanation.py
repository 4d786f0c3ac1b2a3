"""One decision laid open: its arithmetic, and the smallest changes that would have turned it."""

from msgspec import Struct
from msgspec.structs import replace

from blackboard.arbiter.case import Answer, Verdict, Vote
from blackboard.arbiter.decision import decide
from blackboard.arbiter.hearing import Hearing
from blackboard.arbiter.hindsight.flips import Flip, Flips
from blackboard.arbiter.hindsight.past import Past
from blackboard.arbiter.learning.judgement import judge
from blackboard.arbiter.learning.learnt import Learnt, ballots_of
from blackboard.arbiter.sections.rules import Rule, Thresholds
from blackboard.arbiter.weighing import scale_of
from blackboard.arbiter.wording import shown


class Line(Struct):
    """A seat's part in the sum. ``adds`` is to its answer's support, and ``credit`` to its learnt score."""

    agent: str
    answer: Answer | None
    confidence: float | None
    weight: float
    adds: float
    credit: float | None
    note: str


class Explanation(Struct):
    """``flips`` holds the smallest change of each kind, smallest first. Each was tried out.

    ``afterwards`` says what became of a question that the verdict did not end.
    """

    question: str
    verdict: Verdict
    ruling: Answer | None
    rule: Rule | None
    thresholds: Thresholds
    lines: list[Line]
    arithmetic: list[str]
    flips: list[Flip]
    afterwards: str = ""


def explain(past: Past) -> Explanation:
    rules, case = past.rules, replace(past.case, draw=1.0)
    verdict = decide(rules, case, past.learnt)
    hearing = Hearing(rules, case)
    rule = next((rule for rule in rules.rules if rule.id == verdict.rule), None)
    limits = hearing.thresholds(rule)
    lines = _lines(hearing, past.learnt)
    arithmetic = _number_sums(hearing, limits) if case.numeric else _option_sums(hearing)
    if past.learnt is not None and rule and rule.target_error:
        arithmetic = _learnt_sums(hearing, rule, past.learnt)
    elif not case.numeric:
        arithmetic.append(f"needed: support {limits.support:g} and a lead of {limits.margin:g}")
    if past.verdict.code == "audit":
        arithmetic.append(f"without the audit, the arbiter would have answered {shown(verdict.answer)}")
    flips = Flips(hearing, past.learnt, verdict, rule).smallest()
    return Explanation(case.question, past.verdict, past.ruling, rule, limits, lines, arithmetic, flips)


def _lines(hearing: Hearing, learnt: Learnt | None) -> list[Line]:
    case, weights = hearing.case, hearing.tally.weights
    whole, votes = sum(weights.values()) or 1.0, {vote.agent: vote for vote in case.votes}
    credits = {b.agent: learnt.credit(b) for b in ballots_of(case, hearing.tally)} if learnt else {}
    lines = []
    for seat in case.panel:
        vote, weight = votes.get(seat.agent, Vote(seat.agent, None)), weights.get(seat.agent, 0.0)
        notes = {
            "did not answer": seat.agent not in votes,
            "abstained": seat.agent in votes and vote.answer is None,
            "suggestion": seat.agent not in weights,
            "veto": vote.veto,
        }
        adds = 0.0 if vote.answer is None else weight * vote.certainty / whole
        note = ", ".join(text for text, applies in notes.items() if applies)
        lines.append(
            Line(seat.agent, vote.answer, vote.confidence, weight, adds, credits.get(seat.agent), note)
        )
    return lines


def _products(hearing: Hearing, votes: list[Vote]) -> list[str]:
    return [f"{hearing.tally.weights[vote.agent]:.3g} × {vote.certainty:.3g}" for vote in votes]


def _option_sums(hearing: Hearing) -> list[str]:
    tally = hearing.tally
    whole = sum(tally.weights.values())
    return [
        f"support for {shown(option)} = ({' + '.join(products)}) ÷ {whole:.4g} = {support:.4g}"
        for option, support in tally.by_option.items()
        if (products := _products(hearing, [vote for vote in tally.votes if vote.answer == option]))
    ]


def _number_sums(hearing: Hearing, limits: Thresholds) -> list[str]:
    tally = hearing.tally
    if tally.leading is None:
        return []
    products, numbers = _products(hearing, tally.votes), [float(vote.answer or 0) for vote in tally.votes]
    terms = " + ".join(
        f"{product} × {shown(number)}" for product, number in zip(products, numbers, strict=True)
    )
    scale = scale_of(hearing.case, float(tally.leading))
    spread = "too far" if tally.spread is None else f"{tally.spread:.4g}"
    return [
        f"mean = ({terms}) ÷ ({' + '.join(products)}) = {shown(tally.leading)}",
        f"spread = ({shown(max(numbers))} − {shown(min(numbers))}) ÷ {shown(scale)} = {spread}",
        f"support = ({' + '.join(products)}) ÷ {sum(tally.weights.values()):.4g} = {tally.support:.4g}",
        f"needed: support {limits.support:g} and a spread of at most {limits.spread:g}",
    ]


def _learnt_sums(hearing: Hearing, rule: Rule, learnt: Learnt) -> list[str]:
    ballots = ballots_of(hearing.case, hearing.tally)
    judgement, sums = judge(learnt, rule, hearing.case.options, ballots), []
    for option in hearing.case.options:
        credits = [learnt.credit(ballot) for ballot in ballots if ballot.answer == option]
        leaning = learnt.leanings.get(option, 0.0)
        terms = "".join(f" {'−' if credit < 0 else '+'} {abs(credit):.2f}" for credit in credits)
        sums.append(
            f"total for {shown(option)} = {leaning:.2f} (its base rate){terms} = {leaning + sum(credits):.2f}"
        )
    sums.append(f"score of {shown(judgement.answer)}, its log-odds against the rest = {judgement.score:.2f}")
    if judgement.on_probation:
        sums[-1] += f", not counting help from {', '.join(judgement.on_probation)}"
    needed = (
        f"a score of {judgement.cut.score:.2f}" if judgement.cut else "more rulings, as no score is yet safe"
    )
    return [*sums, f"needed for an error target of {rule.target_error:g}: {needed}"]
