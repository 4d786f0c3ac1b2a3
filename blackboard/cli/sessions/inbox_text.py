"""How escalations and opinions read in a terminal."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from blackboard.cli.shared.printing import Json
from blackboard.client import encode
from blackboard.prose import one_line

_WIDTH = 100


def wrapped(text: str, indent: int = 0) -> str:
    margin = " " * indent
    return textwrap.fill(one_line(text), _WIDTH, initial_indent=margin, subsequent_indent=margin + "  ")


def shown(answer: object) -> str:
    if answer is None:
        return "no answer"
    return one_line(answer) if isinstance(answer, str) else f"{float(str(answer)):.10g}"


def citation_lines(claim: Json, stale: Iterable[Json], indent: int, most: int | None = None) -> Iterator[str]:
    """A claim's evidence, saying which of it is an agent's inference or has changed since."""
    changed = {(item["key"], item["version"]) for item in (*stale, *claim.get("outdated", ()))}
    inferred = {(item["key"], item["version"]) for item in claim.get("inferences", ())}
    for item in claim["evidence"][:most]:
        version = item["key"], item["version"]
        marks = [
            "inferred" if version in inferred else "confirmed",
            *["changed since"] * (version in changed),
        ]
        quote = f'"{one_line(item["quote"], 300)}"' if item.get("quote") else "no quote"
        yield wrapped(f"> {quote} ({item['key']} v{item['version']}, {', '.join(marks)})", indent)


def opinion_lines(opinion: Json, stale: Sequence[Json], indent: int) -> Iterator[str]:
    marks = [] if opinion["confidence"] is None else [f"confidence {float(opinion['confidence']):g}"]
    marks += [mark for mark in ("veto", "followed") if opinion[mark]]
    marks += [f"rebuts {name}" for name in opinion["rebuts"]]
    note = f" ({', '.join(marks)})" if marks else ""
    answer = "abstains" if opinion["answer"] is None else shown(opinion["answer"])
    yield wrapped(f"{opinion['agent']}: {answer}{note}. {opinion['rationale']}", indent)
    yield from citation_lines(opinion, (s for s in stale if s["agent"] == opinion["agent"]), indent + 2)


def mediation_lines(mediation: Json, indent: int) -> Iterator[str]:
    advice = (
        "has no recommendation" if mediation["answer"] is None else f"suggests {shown(mediation['answer'])}"
    )
    yield wrapped(f"The mediator {advice}. {mediation['rationale']}", indent)
    yield from citation_lines(mediation, (), indent + 2)


def _side_lines(escalation: Json) -> Iterator[str]:
    opinions = {opinion["agent"]: opinion for opinion in escalation["opinions"]}
    for side in escalation["sides"]:
        support = "" if side["support"] is None else f", support {float(side['support']):.2f}"
        yield wrapped(f"For {shown(side['answer'])} ({one_line(', '.join(side['backers']), 70)}{support})", 2)
        yield wrapped(f"{side['speaker']}: {one_line(side['reason'], 600) or 'no reason given'}", 4)
        stale = (item for item in escalation["stale"] if item["agent"] == side["speaker"])
        yield from citation_lines(opinions[side["speaker"]], stale, 4, most=2)


def escalation_text(escalation: Json, *, every_opinion: bool = False) -> str:
    lines = [wrapped(escalation["text"]), wrapped(f"Why you: {escalation['reason']}", 2)]
    if escalation["subject"] is not None:
        # Never cut: a ruling covers what was shown.
        subject = msgspec.json.format(encode(escalation["subject"]), indent=2).decode()
        lines.append(textwrap.indent(subject, "  | "))
    if every_opinion:
        for opinion in escalation["opinions"]:
            lines += opinion_lines(opinion, escalation["stale"], 2)
    else:
        lines += _side_lines(escalation)
    if escalation["recommendation"]:
        lines += mediation_lines(escalation["recommendation"], 2)
    for earlier in escalation.get("precedents", ()):
        asked, _, ruled = earlier["text"].rpartition("\n\nRuling: ")
        like = "" if asked in ("", escalation["text"]) else f' on "{one_line(asked, 120)}"'
        lines.append(wrapped(f"Earlier ruling{like}: {one_line(ruled, 300)} [{earlier['source']}]", 2))
    if escalation["would_change"]:
        lines.append(wrapped(f"What would change it: {escalation['would_change']}", 2))
    if ruling := escalation["ruling"]:
        lines.append(wrapped(f"{ruling['person']} ruled: {shown(ruling['answer'])}. {ruling['reason']}", 2))
    return "\n".join(lines)


def heading(escalation: Json) -> str:
    """What related escalations have in common."""
    where = ", ".join(filter(None, (escalation["space"], escalation["group"])))
    return one_line(f"{one_line(escalation['topic'], 70)} ({where})" if escalation["topic"] else where)
