"""A review's report, laid out for a person: one screen of findings, then the evidence."""

from collections.abc import Iterator

from blackboard.prose import counted, one_line
from blackboard.sessions.records.pages import Block, Heading, Items, Paragraph, Quotes, Tone, section, spoken
from blackboard.sessions.review.report import Finding, PlacedConcern, Quote, Report, Voice
from blackboard.sessions.review.reviews import ANSWERS

_OUTCOMES: dict[str, tuple[str, Tone]] = {
    "reviewing": ("still being reviewed", "waiting"),
    "waiting": ("waiting for a person", "waiting"),
    "changes_requested": ("changes requested", "bad"),
    "approved": ("approved", "good"),
}
_TONES: dict[str, Tone] = {"covered": "good", "missing": "bad", "weak": "bad", "not_applicable": "quiet"}
_TALLIED = {
    status: "unchecked" if status == "cannot_check" else status.replace("_", " ")
    for status in (*ANSWERS, "not found", "undecided", "cannot_check", "open", "closed")
}
_HOW_TO_FILL = (
    "If one is there in other words, use its name above as a heading. "
    "If it does not apply, write “Not applicable” under that heading."
)
_CONCERNS_ON_TOP = 3
_SLIGHT = 0.1


def page(report: Report) -> list[Block]:
    return [*summary(report), *details(report)]


def headline(report: Report) -> str:
    return f"{report.name}: {_OUTCOMES[report.outcome][0]}"


def summary(report: Report) -> list[Block]:
    unfound = [(each.topic, _gap(each, report)) for each in _unfound(report)]
    gaps = [
        (each.topic, _gap(each, report)) for each in _with(report, "missing") if report.model or each.ruling
    ]
    weak = [(each.topic, _gap(each, report)) for each in _with(report, "weak")]
    serious = [each for each in report.concerns if each.severity != "minor"][:_CONCERNS_ON_TOP]
    waiting = [(each.topic, _sides(each)) for each in _with(report, "undecided")]
    waiting += [(each.topic, f"Closed with no answer. {each.reason}") for each in _with(report, "closed")]
    waiting += [(name, "Has yet to join or to answer.") for name in report.awaited_people]
    added = [
        (each.state if each.answer is None else spoken(each.answer), each.text)
        for each in report.questions[len(report.findings) :]
    ]
    if report.signoff and report.signoff.state == "open":
        waiting.append(("Approval", report.signoff.reason))
    return [
        Heading(headline(report), 1, _OUTCOMES[report.outcome][1]),
        Paragraph(_tally(report)),
        Paragraph(_method(report), "quiet"),
        *_since_last_version(report),
        *section("Missing", gaps, "bad"),
        *section("Missing, or put in words that this check does not know", unfound, "bad"),
        *([Paragraph(_HOW_TO_FILL, "quiet")] if unfound else []),
        *section("Needs more", weak, "bad"),
        *section("Gravest concerns", [_concern(each) for each in serious], "bad"),
        *section("Cannot check", _unchecked(report), "waiting"),
        *section("For a person to decide", waiting, "waiting"),
        *section("Where reviewers disagreed", _disputes(report)),
        *section("Added questions", added),
        *section("In place", _in_place(report), "good"),
    ]


def details(report: Report) -> Iterator[Block]:
    if report.concerns or report.unread_by:
        yield Heading("Concerns beyond the checklist")
        for concern in report.concerns:
            yield Items([_concern(concern)])
            yield Quotes([(f"line {concern.line}", concern.quote)])
        yield Items([(agent, f"Did not finish reading: {why}") for agent, why in report.unread_by.items()])
    shown = [each for each in report.findings if each.voices and each.status != "cannot_check"]
    if shown:
        yield Heading("Evidence")
        yield Paragraph("A finding is confirmed if a person ruled on it, and otherwise inferred.", "quiet")
    for finding in shown:
        basis = f" ({finding.basis})" if finding.basis else ""
        tone = _TONES.get(finding.status, "waiting")
        status = "not found" if finding in _unfound(report) else spoken(finding.status)
        yield Heading(f"{finding.topic}: {status}{basis}", 3, tone)
        yield from evidence(finding)


def evidence(finding: Finding) -> list[Block]:
    voices = [(voice.agent, _opinion(voice)) for voice in finding.voices]
    if finding.mediation:
        voices.append((finding.mediation.agent, _opinion(finding.mediation)))
    if ruling := finding.ruling:
        voices.append((ruling.person, f"Ruled {spoken(ruling.answer)}. {ruling.reason}"))
    quotes = [(f"line {quote.line}", _brief(quote.text, 280)) for quote in _quotes(finding.voices)]
    return [Paragraph(finding.ask, "quiet"), Items(voices), Quotes(quotes)]


def _with(report: Report, status: str) -> list[Finding]:
    return [finding for finding in report.findings if finding.status == status]


def _unfound(report: Report) -> list[Finding]:
    """A coverage check that finds nothing has not shown that nothing is there."""
    return [each for each in _with(report, "missing") if not (report.model or each.ruling)]


def _tally(report: Report) -> str:
    counts = {name: len(_with(report, status)) for status, name in _TALLIED.items()}
    counts["not found"] = len(_unfound(report))
    counts["missing"] -= counts["not found"]
    listed = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
    text = f"{counted(len(report.findings), 'question')} for a {report.stage} design: {listed}."
    if report.concerns:
        text += f" {counted(len(report.concerns), 'concern')} raised."
    if report.signoff and (ruling := report.signoff.ruling):
        text += f" {'Approved' if ruling.answer == 'approve' else 'Rejected'} by {ruling.person}"
        text += f": {ruling.reason}" if ruling.reason else "."
    return text


def _method(report: Report) -> str:
    if report.model:
        return f"Judged by {report.model}. Each quote is checked against the text."
    return "A coverage check: it finds topics, cannot judge them and never approves. --model adds judgement."


def _since_last_version(report: Report) -> list[Block]:
    if report.version == 1:
        return []
    reopened = [each.topic for each in report.findings if each.reopened]
    kept = len(report.findings) - len(reopened)
    resolved = [each.topic for each in report.findings if each.change == "resolved"]
    new = [f"{each.topic} ({each.status})" for each in report.findings if each.change == "new"]
    fresh = sum(each.version == report.version for each in report.concerns)
    items = [
        ("Resolved", ", ".join(resolved)),
        *(("Concern gone", each.concern) for each in report.resolved_concerns),
        ("New", ", ".join(new + ([counted(fresh, "concern")] if fresh else []))),
        ("Asked again", f"{', '.join(reopened) or 'Nothing'}. {counted(kept, 'finding')} kept."),
    ]
    return section(f"Since version {report.version - 1}", [item for item in items if item[1]])


def _quotes(voices: list[Voice]) -> list[Quote]:
    """About one for each voice, in the document's order, without those that are part of another."""
    ranked = sorted((rank, quote) for voice in voices for rank, quote in enumerate(voice.quotes))
    quotes = list(dict.fromkeys(quote for _, quote in ranked))
    whole = [one for one in quotes if not any(one != other and one.text in other.text for other in quotes)]
    return sorted(whole[: max(2, len(voices))])


def _backers(finding: Finding) -> list[Voice]:
    """Those who gave the answer that stands, the most telling first."""
    backers = [voice for voice in finding.voices if voice.answer == finding.status]
    return sorted(backers, key=lambda voice: -(voice.weight or 0) * (voice.confidence or 1))


def _first_line(voices: list[Voice]) -> int | None:
    return min((voice.quotes[0].line for voice in voices if voice.quotes), default=None)


def _gap(finding: Finding, report: Report) -> str:
    backers = _backers(finding)
    if finding.ruling and finding.ruling.reason:
        text = f"{finding.ask} {finding.ruling.person}: {finding.ruling.reason}"
    else:
        text = _brief(backers[0].rationale) if report.model and backers else finding.ask
    nearest = next((quote for voice in (*backers, *finding.voices) for quote in voice.quotes), None)
    if nearest is None:
        return text
    return f"{text} (line {nearest.line})" if report.model else f"{text} Nearest: {_cited(nearest)}"


def _cited(quote: Quote) -> str:
    return f"line {quote.line}, “{_brief(quote.text, 60)}”"


def _brief(text: str, longest: int = 240) -> str:
    text = one_line(text)
    return text if len(text) <= longest else text[: max(text.rfind(" ", 0, longest), longest // 2)] + "…"


def _concern(concern: PlacedConcern) -> tuple[str, str]:
    return f"{concern.severity.capitalize()}, line {concern.line}", f"{concern.concern} ({concern.raised_by})"


def _sides(finding: Finding) -> str:
    sides: dict[str | None, list[Voice]] = {}
    for voice in finding.voices:
        sides.setdefault(voice.answer, []).append(voice)
    said = []
    for answer, voices in sides.items():
        line = _first_line(voices)
        names = " and ".join(voice.agent for voice in voices)
        said.append(f"{names}: {spoken(answer)}{f' (line {line})' if line else ''}")
    text = "; ".join(said) + "."
    return text if finding.disputed or finding.decided_by else f"{text} {finding.reason}"


def _disputes(report: Report) -> list[tuple[str, str]]:
    """Dissent with next to no weight shares one item, so that it does not crowd out the rest."""
    settled = [each for each in report.findings if each.disputed and each.decided_by]
    slight = [
        each
        for each in settled
        if each.decided_by == "arbiter"
        and sum(each.support.values()) - each.support.get(each.status, 0) < _SLIGHT
    ]
    items = [(each.topic, _settlement(each)) for each in settled if each not in slight]
    if slight:
        items.append(("Slightly", f"{', '.join(each.topic for each in slight)}. See the evidence."))
    return items


def _settlement(finding: Finding) -> str:
    by = (
        finding.ruling.person
        if finding.ruling
        else "weight"
        if finding.decided_by == "arbiter"
        else "mediator"
    )
    if finding.decided_by == "arbiter":
        by += ", " + " to ".join(f"{share:.0%}" for share in sorted(finding.support.values())[::-1] if share)
    return f"Settled as {spoken(finding.status)} by {by}. {_sides(finding)}"


def _unchecked(report: Report) -> list[tuple[str, str]]:
    """One item for each cause, since it is usually the same for all."""
    causes: dict[str, list[str]] = {}
    for finding in _with(report, "cannot_check"):
        cause = finding.voices[0].rationale if finding.voices else finding.reason or ""
        causes.setdefault(cause.removeprefix("Cannot check: "), []).append(finding.topic)
    return [
        ("Everything" if len(topics) == len(report.findings) else ", ".join(topics), _brief(cause))
        for cause, topics in causes.items()
    ]


def _in_place(report: Report) -> list[tuple[str, str]]:
    covered = [
        f"{each.topic} (line {line})" if (line := _first_line(_backers(each))) else each.topic
        for each in _with(report, "covered")
    ]
    waived = [each.topic for each in _with(report, "not_applicable")]
    return [
        (label, ", ".join(topics))
        for label, topics in (("Covered", covered), ("Not applicable", waived))
        if topics
    ]


def _opinion(voice: Voice) -> str:
    sure = f" ({voice.confidence:.0%})" if voice.answer and voice.confidence is not None else ""
    followed = " It followed the others, with no new evidence." if voice.followed else ""
    return f"{spoken(voice.answer).capitalize()}{sure}. {voice.rationale}{followed}"
