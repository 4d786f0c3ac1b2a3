"""The words in which pages show states, events, times and figures."""

from datetime import UTC, datetime
from hashlib import sha256

from markupsafe import Markup

from blackboard.prose import duration
from blackboard.sessions.records import pages

_TONES = {
    "good": "covered approved approve concluded completed decided available confirmed resolved",
    "bad": "missing changes_requested reject failed stuck blocker major veto refused",
    "waiting": "weak waiting waiting_approval escalated undecided away expired new",
    "active": "open reviewing proposing ranking running busy starting",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}
_WORDS = {
    "waiting": "waiting for a person",
    "waiting_approval": "waiting for a person",
    "waiting_dependency": "waiting for a step",
    "escalated": "with a person",
    "undecided": "with a person",
    "cannot_check": "not checked",
}
_DEEDS = {
    "read": "read under",
    "refused": "was refused",
    "model.called": "called the model",
    "opinion.given": "gave the opinion",
    "opinion.kept": "stood by the opinion",
    "message.sent": "sent the message",
    "question.ruled": "ruled on the question",
    "escalation.ruled": "ruled on the escalation",
    "step.ready": "queued the step",
    "step.gated": "asked for approval of the step",
    "step.input": "gave the input of",
    "step.result": "gave the result of",
    "task.running": "began the task",
    "task.waiting_approval": "paused the task",
    "trace.rolled_back": "rolled back a trace",
}


def tone(state: object) -> str:
    return _TONE_OF.get(str(state).lower(), "quiet")


def spoken(state: object) -> str:
    """One of the server's own names for a state, as a person would say it."""
    name = str(state).lower()
    return _WORDS.get(name, name.replace("_", " ")).capitalize()


def deed(type: str) -> str:
    """An event's type as what its actor did: `step.started` is "started the step"."""
    noun, _, verb = type.replace("_", " ").partition(".")
    return _DEEDS.get(type) or (f"{verb} the {noun}" if verb.endswith("ed") else f"· {noun} {verb} ·")


def answer(given: str | float | None) -> str:
    if given is None:
        return "Abstains"
    return pages.spoken(given) if isinstance(given, str) else f"{given:,.10g}"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def when(time: datetime) -> Markup:
    past = (datetime.now(UTC) - time).total_seconds()
    words = f"in {duration(-past)}" if past < -1 else "just now" if past < 60 else f"{duration(past)} ago"
    tag = Markup('<time datetime="{}" title="{:%Y-%m-%d %H:%M:%S} UTC">{}</time>')
    return tag.format(time.isoformat(timespec="seconds"), time, words)


def anchor(text: object) -> str:
    """An element's id for something that anyone may have named."""
    return "at-" + sha256(str(text).encode()).hexdigest()[:12]
