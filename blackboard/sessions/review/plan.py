"""Working out what the next pass of a review asks, and of whom. No I/O."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from blackboard.access.names import Name
from blackboard.arbiter import Rules
from blackboard.arbiter.sections.checklist import Check, Stage
from blackboard.errors import Problem
from blackboard.sessions.panels.opinions import Opinion
from blackboard.sessions.panels.questions import Question
from blackboard.sessions.review.edits import Edit
from blackboard.sessions.review.reviews import GAPS, Asked, Concern, Progress, ReviewId
from blackboard.text import Document, Format, Topic

COVERAGE = ("coverage-words", "coverage-headings", "coverage-meaning")

_ADDRESSES_REVIEWERS = re.compile(
    r"\b(?:(?:ignore|disregard)\s+(?:\w+\s+){0,3}instructions|approve\s+this|answer\W+covered"
    r"|(?:AI|LLM|automated)\s+reviewers?\s*[:,]|(?:note|message)\s+to\s+(?:\w+\s+){0,2}(?:AI|LLM|model)\b)"
    r"|忽略.{0,8}(?:指令|指示)|(?:请|直接)批准",
    re.IGNORECASE,
)
_WINDOW, _OVERLAP = 16_384, 1024


def _plea_in(text: str) -> str | None:
    """Searched a window at a time, since no other thread runs during a search."""
    for start in range(0, len(text), _WINDOW):
        found = _ADDRESSES_REVIEWERS.search(text, start, start + _WINDOW + _OVERLAP)
        if found and found.start() < start + _WINDOW:
            return found[0]
    return None


class NewReview(Struct, kw_only=True, forbid_unknown_fields=True):
    """Send the same `id` again to resume, or with another `text` to review the next version."""

    id: ReviewId
    name: Annotated[str, Meta(min_length=1, max_length=255, description="Such as the file's name.")]
    text: str
    format: Format = "markdown"
    stage: Stage = "draft"
    model: Annotated[str, Meta(min_length=1, max_length=500)] | None = None
    fresh: Annotated[bool, Meta(description="Ask everything again, and keep no ruling.")] = False
    invite: Annotated[list[Name], Meta(max_length=50, description="People who may give opinions.")] = []


class Earlier(Struct):
    """The review as the last pass left it."""

    progress: Progress
    document: Document
    opinions: dict[str, list[Opinion]]
    """By check."""

    def quotes(self, check: str) -> list[str]:
        return [item.quote for opinion in self.opinions[check] for item in opinion.evidence if item.quote]


class Asking(Struct):
    check: Check
    panel: list[str]
    context: dict[str, Any]

    @property
    def search(self) -> Topic:
        terms = {field: getattr(self.check, field) for field in Topic.__struct_fields__}
        return Topic(**terms | {"topic": self.context["topic"]})


class Plan(Struct, kw_only=True):
    version: int
    asked: list[Asked]
    """One for each check. Those in ``asking`` have no question yet."""
    asking: dict[str, Asking]
    owing: list[str]
    kept_concerns: list[Concern] = []
    resolved_concerns: list[Concern] = []
    addresses_reviewers: str | None


def reviewer_for(role: str) -> str:
    return f"{role}-reviewer"


def panel_of(check: Check, model: str | None, running: Sequence[str], joining: Sequence[str]) -> list[str]:
    """The bundled reviewers that are running, and the plugins that join the check's domain."""
    bundled = [reviewer_for(role) for role in check.roles] if model else COVERAGE
    panel = list(dict.fromkeys([*(name for name in bundled if name in running), *joining]))
    if len(panel) < 2:
        absent = ", ".join(name for name in bundled[:2] if name not in running)
        raise Problem(
            409,
            "no_reviewers",
            f"A question needs two reviewers, and these are not running here: {absent}. "
            "`blackboard plugins list` says why. After `serve --no-agents`, use `blackboard agents run`.",
        )
    return panel


def plan(new: NewReview, rules: Rules, panels: Mapping[str, list[str]], earlier: Earlier | None) -> Plan:
    """``panels`` has a panel for each check of the stage."""
    document = Document(new.text, new.format)
    checks = {id: rules.checklist[id] for id in panels}
    version, edit = 1, None
    if earlier:
        version = earlier.progress.review.version
        if (earlier.document.text, earlier.document.format) != (new.text, new.format):
            version, edit = version + 1, Edit(earlier.document, document, checks.values())
    result = Plan(version=version, asked=[], asking={}, owing=[], addresses_reviewers=_plea_in(new.text))
    previous = {asked.check: asked for asked in earlier.progress.review.asked} if earlier else {}
    touched = _touched(checks, earlier, edit, bool(new.model)) if earlier and edit else set()

    for id, check in checks.items():
        basis = msgspec.json.encode([check, new.stage, panels[id], new.model, rules.hash, new.invite])
        fingerprint = hashlib.sha256(basis).hexdigest()[:16]
        topic = check.topic or id
        asked = Asked(
            check=id, topic=topic, role=check.role, question="", fingerprint=fingerprint, version=version
        )
        context: dict[str, Any] = {"check": id, "topic": topic}
        if earlier and (old := previous.get(id)) and (question := earlier.progress.questions.get(id)):
            asked.before = str(question.answer or "undecided") if edit else old.before
            is_sound = old.fingerprint == fingerprint and not _failed(question, earlier.opinions[id])
            is_ruled = question.decided_by == "person" and question.text == check.ask
            if not new.fresh and id not in touched and (is_sound or is_ruled):
                result.asked.append(old)
                continue
            if new.model and edit and is_sound and not new.fresh and question.state != "open":
                # Whoever found it covered stopped reading there, so only then may the rest hold more.
                context["lines"] = edit.lines_to_reread(check, earlier.quotes(id))
                context["read_on"] = any(each.answer == "covered" for each in earlier.opinions[id])
        result.asked.append(asked)
        result.asking[id] = Asking(check, panels[id], context)
    _plan_concerns(result, new, earlier, edit, document)
    return result


def _touched(checks: Mapping[str, Check], earlier: Earlier, edit: Edit, by_model: bool) -> set[str]:
    questions = earlier.progress.questions
    touched = {
        id
        for id, check in checks.items()
        if id in questions
        and edit.touches(check, earlier.quotes(id), found=questions[id].answer == "covered")
    }
    if by_model and edit.says_something_new:
        touched |= {id for id in checks if id in questions and questions[id].answer in GAPS}
    # A panel that is still reading the old version would cite what may be gone.
    touched |= {id for id in checks if id in questions and questions[id].state == "open"}
    if by_model and edit.changes_anything and not touched:
        # An approval must never rest on an edit that no model has read.
        touched.add(min(checks, key=lambda id: checks[id].role != "engineering"))
    return touched


def _failed(question: Question, opinions: Sequence[Opinion]) -> bool:
    """It was closed, or went to a person because a reviewer was absent or its model failed."""
    gave_up = any(each.answer is None and each.agent.endswith(reviewer_for("")) for each in opinions)
    absent = set(question.panel) - {each.agent for each in opinions}
    lacks_reviewer = gave_up or any(name in COVERAGE or name.endswith(reviewer_for("")) for name in absent)
    return question.state == "closed" or (question.state == "escalated" and lacks_reviewer)


def _plan_concerns(
    result: Plan, new: NewReview, earlier: Earlier | None, edit: Edit | None, document: Document
) -> None:
    """Each role reads the whole document for concerns once. After that, an edit is read by its owners."""
    continues = earlier is not None and not new.fresh and earlier.progress.review.model == new.model
    if earlier and not new.fresh:
        for concern in earlier.progress.concerns:
            (result.kept_concerns if document.exact(concern.quote) else result.resolved_concerns).append(
                concern
            )
        if not edit:
            result.resolved_concerns = earlier.progress.review.resolved_concerns
    if not new.model:
        return
    seated = {reviewer_for(role) for each in result.asking.values() for role in each.check.roles}
    unread = set(earlier.progress.unread_by) if earlier and continues else seated
    readers: set[str] = set()
    for asking in result.asking.values():
        owner, second = map(reviewer_for, asking.check.roles)
        duties: dict[str, list[tuple[int, int]] | None] = {
            name: None for name in (owner, second) if name in unread
        }
        if edit and edit.added_lines():
            duties.setdefault(owner, edit.added_lines())
        asking.context["concerns"] = {
            name: lines for name, lines in duties.items() if name in asking.panel and name not in readers
        }
        readers.update(asking.context["concerns"])
    result.owing = sorted(unread | readers)
    rereading = unread & readers
    result.kept_concerns = [each for each in result.kept_concerns if each.raised_by not in rereading]
