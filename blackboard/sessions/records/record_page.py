"""A decision record, laid out for a person."""

from collections.abc import Iterator
from datetime import datetime

from blackboard.sessions.brainstorm.ranking import Group
from blackboard.sessions.escalations import Ruling
from blackboard.sessions.records.pages import Block, Heading, Items, Paragraph, Quotes, section, spoken
from blackboard.sessions.records.record import Citation, Decision, Record, Statement


def page(record: Record) -> list[Block]:
    facts = [
        ("Session", f"{record.session} in {record.space}, {record.state}"),
        ("Outcome", spoken(record.outcome) if record.outcome else ""),
        ("Sign-off", _ruled(record.signoff) if record.signoff else ""),
        (
            "People",
            ", ".join(f"{name} (owner)" if name == record.owner else name for name in record.participants),
        ),
        ("About", ", ".join(f"{each.key} (version {each.version})" for each in record.about)),
        ("Time", " to ".join(_when(moment) for moment in (record.opened_at, record.ended_at) if moment)),
    ]
    blocks: list[Block] = [
        Heading(f"Decision record: {record.topic}", 1),
        Items([fact for fact in facts if fact[1]]),
        *section("Decisions", [(_result(each), each.text) for each in record.decisions]),
        *section("Ideas, best first", [(_score(each), _idea(each)) for each in record.ideas]),
        Heading("Open actions"),
        Items([(each.who, each.what) for each in record.open_actions])
        if record.open_actions
        else Paragraph("None."),
    ]
    for decision in record.decisions:
        blocks += _decision(decision)
    for group in record.ideas:
        blocks += _grounds(group)
    return blocks


def _score(group: Group) -> str:
    return "not scored" if group.score is None else f"{group.score:g} of 5"


def _idea(group: Group) -> str:
    return f"{group.text} ({', '.join(group.authors)})"


def _grounds(group: Group) -> Iterator[Block]:
    yield Heading(f"Idea {group.id}: {group.text}")
    for idea in group.ideas:
        builds = f", building on idea {idea.builds_on}" if idea.builds_on else ""
        wording = "" if idea.text == group.text else f" as “{idea.text}”"
        yield Items([(idea.agent, f"Proposed it{wording} ({idea.basis}{builds}). {idea.rationale}")])
        yield Quotes(
            [(f"{each.key} version {each.version}", each.quote) for each in idea.evidence if each.quote]
        )
    yield Items([(each.agent, f"Scored it {each.score:g}. {each.comment}") for each in group.critiques])


def _when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _ruled(ruling: Ruling) -> str:
    return f"{ruling.person} ruled {spoken(ruling.answer)} on {_when(ruling.time)}. {ruling.reason}"


def _result(decision: Decision) -> str:
    if decision.answer is not None:
        return spoken(decision.answer)
    return {"open": "still open", "escalated": "undecided"}.get(decision.state, "no answer")


def _decision(decision: Decision) -> Iterator[Block]:
    standing: str = decision.basis or ""
    if decision.rests_on:
        standing += (
            f", and rests on {'an inference' if decision.rests_on == 'inferred' else 'confirmed evidence'}"
        )
    by = f"the {decision.decided_by}" if decision.decided_by else ""
    facts = [
        ("Decision", _result(decision)),
        ("Decided by", _ruled(decision.ruling) if decision.ruling else by),
        (
            "Why a person" if decision.ruling or decision.state == "escalated" else "Why",
            decision.reason or "",
        ),
        ("Standing", standing),
        ("Rule", f"{decision.rule}, of the rules {decision.rules_hash[:12]}" if decision.rules_hash else ""),
        ("Did not answer", ", ".join(decision.silent)),
        *(("Reopened", f"By {each.by} on {_when(each.time)}. {each.reason}") for each in decision.reopenings),
    ]
    yield Heading(decision.text)
    yield Items([fact for fact in facts if fact[1]])
    for title, statements in (
        ("Reasons" if decision.answer is not None else "Opinions", decision.reasons),
        ("Dissent", decision.dissent),
        ("Abstained", decision.abstentions),
        ("Mediation", [decision.mediation] if decision.mediation else []),
    ):
        if statements:
            yield Heading(title, 3)
        for statement in statements:
            yield Items([(statement.by, _said(statement))])
            yield Quotes([(_source(each), each.quote) for each in statement.evidence if each.quote])


def _said(statement: Statement) -> str:
    notes = [
        f"{statement.confidence:.0%} sure" if statement.answer is not None and statement.confidence else "",
        f"for {statement.person}" if statement.person not in (None, statement.by) else "",
        f"by {statement.model}" if statement.model else "",
        "a veto" if statement.veto else "",
        "followed the others with no new evidence" if statement.followed else "",
        "a suggestion from outside its domain" if statement.suggestion else "",
    ]
    noted = f" ({', '.join(filter(None, notes))})" if any(notes) else ""
    unquoted = ", ".join(f"{each.key} ({each.basis})" for each in statement.evidence if not each.quote)
    return f"{spoken(statement.answer)}{noted}. {statement.rationale}" + (
        f" Cites {unquoted}." if unquoted else ""
    )


def _source(citation: Citation) -> str:
    changed = ", changed since" if citation.changed_since else ""
    place = f"line {citation.line}" if citation.line else f"{citation.key} version {citation.version}"
    return f"{place}, {citation.basis}{changed}"
