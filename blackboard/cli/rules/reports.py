"""How the ``rules`` commands print what they find."""

from typing import TYPE_CHECKING

from blackboard.arbiter.hindsight.explanation import Explanation
from blackboard.arbiter.hindsight.proposal import AgentRecord, Performance, Proposal
from blackboard.arbiter.hindsight.replay import Agreement, ReplayReport, Result
from blackboard.arbiter.learning.progress import Progress
from blackboard.arbiter.wording import listed, shown
from blackboard.cli.shared.printing import print_table, say

if TYPE_CHECKING:
    from blackboard.arbiter.hindsight.simulation import Summary

_PLOT_WIDTH, _PLOT_HEIGHT = 50, 10
_FEW_RULINGS = 60
_MOST_AGENTS = 20


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _agreement(agreement: Agreement) -> str:
    if not agreement.compared:
        return "-"
    return f"{agreement.agreed} of {agreement.compared} ({agreement.low:.0%} to {agreement.high:.0%})"


def _outcome(outcome: str, answer: str | float | None) -> str:
    return {"decided": f"decided {shown(answer)}", "mediate": "sent to mediation"}.get(outcome, outcome)


def print_explanation(explained: Explanation) -> None:
    verdict, rule = explained.verdict, explained.rule
    say(f"{explained.question}: {_outcome(verdict.outcome, verdict.answer)}. {verdict.reason}")
    if explained.afterwards:
        say(explained.afterwards)
    if explained.ruling is not None:
        say(f"A person ruled {shown(explained.ruling)}.")
    when = f", when {rule.when}" if rule and isinstance(rule.when, str) else ""
    say(f"Rule: {verdict.rule}{when} (rules {verdict.rules_hash[:12]})\n")
    learnt = verdict.learnt_version is not None
    print_table(
        ["voter", "answer", "confidence", "weight", "learnt credit" if learnt else "adds", ""],
        (
            (
                line.agent,
                "-" if line.answer is None else shown(line.answer),
                "-" if line.confidence is None else f"{line.confidence:.3g}",
                f"{line.weight:.3g}",
                f"{line.credit or 0 if learnt else line.adds:.3g}",
                line.note,
            )
            for line in explained.lines
        ),
    )
    say("\n" + "".join(f"{line}\n" for line in explained.arithmetic))
    if not explained.flips:
        say(f"No change to one vote, weight or threshold turns it. {verdict.would_change}")
        return
    say("The smallest changes that turn it:")
    for flip in explained.flips:
        say(f"  {_outcome(flip.outcome, flip.answer)} if {flip.change}")


def print_replay(report: ReplayReport, *, draft: bool) -> None:
    for warning in report.warnings:
        say(f"Warning: {warning}", err=True)
    if not report.questions:
        say("There are no past questions to replay.")
        return
    if not draft and not report.changed:
        say(f"The rules then in force reproduce all {report.questions:,} past decisions.")
        return
    before, after = report.before, report.after
    more = after.to_people - before.to_people
    reach = f"{abs(more):,} {'more' if more > 0 else 'fewer'}" if more else "As many as before"
    say(f"{report.changed:,} of {report.questions:,} outcomes change. {reach} would reach a person.\n")
    print_table(
        ["", "as it was", "with the draft" if draft else "replayed"],
        [
            ("Decided by the arbiter", f"{before.decided:,}", f"{after.decided:,}"),
            ("Left to the mediator or a person", f"{before.to_people:,}", f"{after.to_people:,}"),
            ("Decisions that agree with a ruling", *(_agreement(s.decisions_agree) for s in (before, after))),
            ("Leading answers that agree with one", *(_agreement(s.leanings_agree) for s in (before, after))),
        ],
    )
    say(f"\nPeople ruled on {report.rulings:,} of these questions. Ranges are 95% intervals.")
    if report.changes:
        say("")
        print_table(
            ["space", "question", "as it was", "would be", "ruling"],
            (
                (
                    c.space,
                    c.question,
                    _result(c.before),
                    _result(c.after),
                    "" if c.ruling is None else shown(c.ruling),
                )
                for c in report.changes
            ),
        )
    if report.changed > len(report.changes):
        say(f"... and {report.changed - len(report.changes):,} more.")


def _result(result: Result) -> str:
    return _outcome(result.outcome, result.answer)


def print_proposal(proposal: Proposal) -> None:
    target = f"{proposal.target_error * 100:g}%"
    say(
        f"Aiming at an error of at most {target}, "
        f"on {proposal.questions:,} questions and {proposal.rulings:,} rulings."
    )
    say("The proposal is judged on questions that it was not fitted on.\n")

    def column(side: Performance) -> list[str]:
        return [
            _percent(side.to_people),
            f"{side.error_low:.0%} to {side.error_high:.0%}" if side.decided else "-",
            "-" if side.error is None else f"about {side.error:.0%}",
            f"{side.rulings_agreed} of {side.rulings_decided}" if side.rulings_decided else "-",
            f"{side.leanings_agreed} of {proposal.rulings}",
        ]

    labels = (
        "Sent to people",
        "Error of the rest, by rulings and audits",
        "A model's guess at that error",
        "Decisions that agree with a ruling",
        "Leading answers that agree with one",
    )
    print_table(
        ["", "now", "proposed"], zip(labels, column(proposal.current), column(proposal.proposed), strict=True)
    )
    for caution in _cautions(proposal, target):
        say(caution)
    say(f"\n{proposal.diff or 'The file needs no change.'}")
    say("\n".join(_plot(proposal)) + "\n")
    _print_records(proposal.agents)


def _cautions(proposal: Proposal, target: str) -> list[str]:
    proposed, error = proposal.proposed, proposal.proposed.error
    cautions = {
        f"\nThe {target} target is not shown to hold.": not proposal.target_shown,
        f"Do not rely on the guess: no ruling or audit has checked {proposed.unchecked:,} of the "
        f"{proposed.decided:,} decisions.\nTo measure the error, add a rule with a target_error.": (
            proposed.unchecked > 0 and not (proposal.target_shown or proposal.learns)
        ),
        f"Even by the guess no thresholds hold the error to {target}, so these are the safest.": (
            not proposal.target_in_reach
        ),
        f"By the guess, the proposal missed {target} on the held-out questions.": bool(
            error and error > proposal.target_error
        ),
        "With so few rulings, take these figures as rough.": proposal.rulings < _FEW_RULINGS,
        "Thresholds are not used where a rule has a target_error.": proposal.learns,
    }
    return [caution for caution, applies in cautions.items() if applies]


def _plot(proposal: Proposal) -> list[str]:
    marks = [(point.to_people, point.error, "·") for point in proposal.curve]
    marks += [
        (side.to_people, side.error, mark)
        for side, mark in ((proposal.current, "N"), (proposal.proposed, "P"))
        if side.error is not None
    ]
    top = max([1.25 * proposal.target_error, *(error for _, error, _ in marks)])
    target_row = round(proposal.target_error / top * _PLOT_HEIGHT)
    rows = [["-" if row == target_row else " "] * (_PLOT_WIDTH + 1) for row in range(_PLOT_HEIGHT + 1)]
    for to_people, error, mark in marks:
        rows[round(error / top * _PLOT_HEIGHT)][round(to_people * _PLOT_WIDTH)] = mark
    labels = {0: 0.0, _PLOT_HEIGHT: top, target_row: proposal.target_error}
    lines = [
        f"{_percent(labels[n]) if n in labels else '':>6} |{''.join(row).rstrip()}"
        for n, row in enumerate(rows)
    ]
    return [
        "Guessed error against questions sent to people (N now, P proposed, · other targets, - the target)",
        *reversed(lines),
        " " * 7 + "+" + "-" * (_PLOT_WIDTH + 1),
        " " * 8 + "0%" + "50%".center(_PLOT_WIDTH - 4) + "100%",
    ]


def _print_records(records: list[AgentRecord]) -> None:
    print_table(
        ["agent", "weight now", "agrees with rulings", "says → is right (times)"],
        (
            (
                record.agent,
                f"{record.weight:.3g}",
                _agreement(record.right),
                ", ".join(f"{b.stated:.0%} → {b.right:.0%} ({b.count})" for b in record.calibration) or "-",
            )
            for record in records[:_MOST_AGENTS]
        ),
    )
    if len(records) > _MOST_AGENTS:
        say(f"... and {len(records) - _MOST_AGENTS} more, in --format json.")
    say("Rulings are mostly on hard questions, so agents do better overall than here.")
    if spare := [record.agent for record in records if record.adds_nothing]:
        say(f"Adds nothing so far: {listed(spare)}. The rest of the panel foresees the rulings as well.")
    elif any(record.adds_nothing is not None for record in records):
        say("No agent was found to add nothing.")


def print_learning(domains: list[Progress]) -> None:
    if not domains:
        say("No rule here has a target_error, so the arbiter is not learning.")
    for progress in domains:
        where = f"Domain {progress.domain}" if progress.domain else "Questions with no domain"
        say(
            f"{where}, rule {progress.rule}: "
            f"fitted on {progress.questions:,} questions and {progress.rulings:,} rulings."
        )
        if cut := progress.cut:
            say(
                f"It decides about {cut.share:.0%} alone, expects {cut.error:.1%} of those to be wrong, "
                f"and audits {progress.audit_rate:.0%} of them."
            )
        else:
            say("It sends every question to a person until the rulings support the target.")
        say(progress.standing)
        if progress.voters:
            print_table(
                ["agent", "model", "rulings", "trust beyond its weight", ""],
                ((v.agent, v.model or "-", v.rulings, f"{v.extra:+.2f}", v.note) for v in progress.voters),
            )
        say("")


def print_simulation(summary: "Summary") -> None:
    counts = {"decided": summary.decided, "audited": summary.audited, "escalated": summary.escalated}
    print_table(
        ["outcome", "questions", "share"],
        ((k, f"{n:,}", _percent(n / summary.questions)) for k, n in counts.items()),
    )
    if summary.error is None:
        say("\nIt decided nothing alone.")
    else:
        say(
            f"\nWrong among its own decisions: "
            f"{summary.wrong:,} of {summary.decided:,}, or {_percent(summary.error)}."
        )
    for standing in summary.standing:
        say(f"What the arbiter could tell from its audits: {standing}")
