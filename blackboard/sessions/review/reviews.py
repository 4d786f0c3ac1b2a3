"""A review: one document, its versions, and the question that stands for each check of the checklist.

A review goes in passes. A pass asks the checks that need asking, in a session of its own, and keeps
the questions of earlier passes for the rest.
"""

import hashlib
import re
from pathlib import PurePath
from typing import Annotated, Literal

from msgspec import Meta, Struct

from blackboard.arbiter.sections.checklist import Role, Stage
from blackboard.board import Reference, View
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.panels.questions import Question, load_questions
from blackboard.sessions.session import Session, load_session
from blackboard.text import Document, Format

REVIEWS = "_reviews/"
CHECKLISTS = "_checklists/"
CONCERNS = "_concerns/"

ANSWERS = ["covered", "weak", "missing", "not_applicable"]
GAPS = ("weak", "missing")
SEVERITIES = ("blocker", "major", "minor")

ReviewId = Annotated[
    str, Meta(pattern=r"^(?!_)\w[\w-]{0,47}$(?!\n)", description="Up to 48 letters, digits, - and _.")
]


def id_for(file: PurePath, person: str) -> str:
    """Two files of one name, or two people's copies, are different documents."""
    digest = hashlib.sha256(repr((person, str(file))).encode()).hexdigest()
    stem = re.sub(r"[\W_]+", "-", file.stem.lower())[:32].strip("-")
    return f"{stem or 'review'}-{digest[:6]}"


class Source(Struct):
    """The entry that holds one version of the document."""

    name: str
    format: Format
    text: str


class Asked(Struct, kw_only=True):
    """A check, and the question that now answers for it."""

    check: str
    topic: str
    role: Role
    question: str
    fingerprint: str
    """Of all that the answer rests on besides the document: the check, stage, panel, model and rules."""
    version: int
    """The version of the document that the panel read."""
    before: str | None = None
    """How it stood in the version before that: an answer, or ``undecided``."""


class NewConcern(Struct, forbid_unknown_fields=True):
    severity: Literal["blocker", "major", "minor"]
    concern: Annotated[str, Meta(min_length=1, max_length=2000)]
    quote: Annotated[str, Meta(min_length=1, max_length=2000)]


class Concern(NewConcern, kw_only=True):
    raised_by: str
    model: str | None
    version: int


class Raised(Struct):
    """One reviewer's concerns in one pass."""

    concerns: list[Concern]
    failure: str | None


class Review(Struct, kw_only=True):
    id: str
    space: str
    name: str
    owner: str
    trace_id: str
    stage: Stage
    model: str | None
    passes: int
    session: str
    """That of the last pass that asked anything."""
    version: int
    document: Reference
    asked: list[Asked]
    carried: list[str] = []
    """Questions that the owner added in earlier sessions, and that were undecided when this one began."""
    invited: list[str] = []
    addresses_reviewers: str | None = None
    """Words in the document that try to tell its reviewers what to say."""
    owing: list[str] = []
    """Model reviewers that must file concerns, or a person must sign off in their place."""
    kept_concerns: list[Concern] = []
    resolved_concerns: list[Concern] = []
    signoff: str | None = None
    """The escalation that asks for a person's approval."""

    @property
    def key(self) -> str:
        return REVIEWS + self.id

    @property
    def concerns_prefix(self) -> str:
        return f"{CONCERNS}{self.id}/{self.passes}/"


class Progress(Struct):
    """Where a review stands."""

    review: Review
    questions: dict[str, Question]
    """By check."""
    session: Session
    added: list[Question]
    """What the owner has asked in the session besides the checklist."""
    concerns: list[Concern]
    unread_by: dict[str, str]
    """The reviewers that still owe their concerns, and why."""


async def progress_of(view: View, review: Review) -> Progress:
    session = await load_session(view, review.space, review.session)
    checks = {asked.question: asked.check for asked in review.asked}
    questions = {checks[each.id]: each for each in await load_questions(view, review.space, list(checks))}
    ids = [id for id in (*review.carried, *session.questions) if id not in checks]
    others = await load_questions(view, review.space, ids)
    added = [each for each in others if "check" not in each.context and each.state != "closed"]
    concerns, unread_by = list(review.kept_concerns), dict.fromkeys(review.owing, "it has not reported")
    async for event in view.entries(review.space, review.concerns_prefix):
        raised = value_of(event, Raised)
        concerns += raised.concerns
        if event.actor in unread_by and event.principal == review.owner:
            del unread_by[event.actor]
            if raised.failure:
                unread_by[event.actor] = raised.failure
    concerns.sort(key=lambda concern: SEVERITIES.index(concern.severity))
    return Progress(review, questions, session, added, concerns, unread_by)


async def document_of(view: View, review: Review) -> Document:
    event = await view.version(review.space, review.document.key, review.document.version)
    if event is None or event.value in (None, b"null"):
        raise Problem(410, "document_erased", f"The document of {review.id} was erased. Use another id.")
    source = value_of(event, Source)
    return Document(source.text, source.format)
