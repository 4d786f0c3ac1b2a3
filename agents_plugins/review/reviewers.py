"""The reviewers as agents. A review seats them by name, so they join no panel by themselves."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Struct

from agents_plugins.review import by_headings, by_words
from agents_plugins.review.by_meaning import Meanings
from agents_plugins.review.by_model import ROLES, Concern, Reviewer
from agents_plugins.review.parts import by_relevance, within
from agents_plugins.review.reading import Reading, Verdict
from blackboard.agents import Agent, Evidence, Job, Opinion, Question, hookimpl
from blackboard.client import Problem
from blackboard.models import ModelError, default_embedder_name
from blackboard.text import Document, Format, Passage, Topic

T = TypeVar("T")
Lines = list[tuple[int, int]]

_MOST_HEARD = 400
_REREAD_IN_DISPUTE = 5


class Source(Struct):
    text: str
    format: Format = "markdown"


class Brief(Struct, kw_only=True):
    """The ``context`` of a review's question, and its check's entry in the checklist that that names."""

    review: str
    stage: str
    search: Topic
    lines: Lines | None = None
    """After an edit, all that needs reading again."""
    read_on: bool = False
    """Whether to read the rest, too, if those lines do not answer the question."""
    concerns: dict[str, Lines | None] = {}
    """Who should also raise concerns, and about which lines. None is all of them."""


class Latest(Generic[T]):
    """What was worked out for the last document, shared by the questions that arrive together."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._kept: tuple[object, T] | None = None

    async def of(self, question: Question, job: Job, work_out: Callable[[], Awaitable[T]]) -> T:
        # One agent may serve several spaces, and a key names another document in each.
        # A later session works it out anew: it has a budget of its own, and what failed may work by then.
        document = job.board.space, job.task, question.about[0]
        async with self._lock:
            if self._kept is None or self._kept[0] != document:
                self._kept = document, await work_out()
            return self._kept[1]


class DocumentReviewer(Agent):
    concurrency = 32

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._reading: Latest[Reading] = Latest()

    async def answer(self, question: Question, job: Job) -> Opinion | None:
        if "check" not in question.context or not question.about:
            return Opinion.abstain("It answers only the questions of a review's checklist.")
        return await self.opine(question, job)

    async def opine(self, question: Question, job: Job) -> Opinion:
        source = question.about[0]

        async def read() -> Reading:
            held = (await job.board.get(source.key, version=source.version)).load(Source)
            return await asyncio.to_thread(Reading, Document(held.text, held.format))

        reading, context = await self._reading.of(question, job, read), question.context
        checklist = await job.board.get(context["checklist"])
        brief = msgspec.convert(context | {"search": checklist.value[context["check"]]}, Brief)
        try:
            verdict, method = await self.review(question, brief, reading, job)
        except ModelError as error:
            verdict, method = Verdict(None, 0, f"Cannot check: {error}"), job.model_name
        # To say that something is missing, the document is cited without a quote.
        evidence = [Evidence(source.key, source.version, quote) for quote in verdict.quotes or [None]]
        return Opinion(verdict.answer, verdict.confidence, verdict.rationale, evidence, model=method)

    async def review(
        self, question: Question, brief: Brief, reading: Reading, job: Job
    ) -> tuple[Verdict, str | None]:
        """The verdict, and the model or method behind it."""
        raise NotImplementedError


class Headings(DocumentReviewer):
    """Checks a design's coverage by its outline."""

    name = "coverage-headings"

    async def review(
        self, question: Question, brief: Brief, reading: Reading, job: Job
    ) -> tuple[Verdict, str]:
        return await asyncio.to_thread(by_headings.check, reading, brief.search), "headings"


class Words(DocumentReviewer):
    """Checks a design's coverage by the words that it uses."""

    name = "coverage-words"

    async def review(
        self, question: Question, brief: Brief, reading: Reading, job: Job
    ) -> tuple[Verdict, str]:
        return await asyncio.to_thread(by_words.check, reading, brief.search), "words"


class Meaning(DocumentReviewer):
    """Checks a design's coverage by what its sections mean."""

    name = "coverage-meaning"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._meanings: Latest[Meanings | Verdict] = Latest()

    async def review(
        self, question: Question, brief: Brief, reading: Reading, job: Job
    ) -> tuple[Verdict, str]:
        name = default_embedder_name() or ""

        async def embed() -> Meanings | Verdict:
            try:
                return await Meanings(reading, await job.embedder(name)).prepare()
            except ModelError as error:
                # Kept like a result, or every question would wait for the same download to fail.
                return Verdict(None, 0, f"Cannot check: {error}")

        meanings = await self._meanings.of(question, job, embed)
        return meanings if isinstance(meanings, Verdict) else await meanings.check(brief.search), name


# Across all roles. A server on this machine works on one prompt at a time, and those that queue behind
# it would run into their time-out.
_TURNS = {True: asyncio.Semaphore(2), False: asyncio.Semaphore(8)}


class RoleReviewer(DocumentReviewer):
    role: ClassVar[str]
    time_limit = 3500

    async def reconsider(self, question: Question, job: Job) -> Opinion | None:
        own = next(said for said in question.opinions if said.agent == self.name)
        if own.answer is None or (opinion := await self.opine(question, job)).answer is None:
            return None
        others = [said for said in question.opinions if said is not own]
        opinion.rebuts = [said.agent for said in others if said.answer not in (None, opinion.answer)]
        return opinion

    async def review(
        self, question: Question, brief: Brief, reading: Reading, job: Job
    ) -> tuple[Verdict, str | None]:
        if not job.model_name:
            return Verdict(None, 0, "It needs a model. Name one with --model."), None
        model, document = await job.model("review"), reading.document
        reviewer = Reviewer(model, self.role, document)
        rulings = await job.precedents(question.text)
        heard = [said for said in question.opinions if said.agent != self.name and said.answer is not None]
        others = "\n".join(
            f"{said.agent}: {said.answer}. {said.rationale[:_MOST_HEARD]}" for said in heard[:5]
        )
        async with _TURNS[model.local]:
            verdict = await reviewer.judge(
                question.text, brief.stage, _readings(question, brief, document), others, rulings
            )
            # Before the opinion, so that the review cannot end while they are still to come.
            if self.name in brief.concerns and not question.opinions:
                await self._raise_concerns(reviewer, document, question, brief, job)
        return verdict, reviewer.answered_by

    async def _raise_concerns(
        self, reviewer: Reviewer, document: Document, question: Question, brief: Brief, job: Job
    ) -> None:
        lines, failure = brief.concerns[self.name], None
        concerns: list[Concern] = []
        try:
            concerns = await reviewer.concerns(
                document.everything if lines is None else within(document, lines)
            )
        except ModelError as error:
            failure = str(error)
        body = {"concerns": concerns, "failure": failure, "document": question.about[0].key}
        board = job.board.using(model=reviewer.answered_by)
        try:
            await board.request("PUT", board.path("reviews", brief.review, "concerns"), body)
        except Problem as problem:
            if problem.code != "superseded":
                raise


def _readings(question: Question, brief: Brief, document: Document) -> list[list[Passage]]:
    """What to read first, and what to read only if that does not answer the question."""
    ranked = by_relevance(document.everything, brief.search)
    if question.opinions:
        quotes = [item.quote for said in question.opinions for item in said.evidence if item.quote]
        disputed = [each for each in ranked if any(quote in each.text for quote in quotes)]
        return [list(dict.fromkeys([*disputed, *ranked[:_REREAD_IN_DISPUTE], *document.prose[:1]]))]
    if brief.lines is None:
        return [ranked]
    first = within(document, brief.lines)
    read = set(first)
    return [first, [each for each in ranked if brief.read_on and each not in read]]


def _reviewer_as(role: str) -> type[Agent]:
    members = {
        "name": f"{role}-reviewer",
        "role": role,
        "__doc__": f"Reviews a design for {role}, through a model.",
    }
    return type(f"{role.title()}Reviewer", (RoleReviewer,), members)


@hookimpl
def blackboard_agents() -> list[type[Agent]]:
    by_meaning = [Meaning] if default_embedder_name() else []
    return [Headings, Words, *by_meaning, *map(_reviewer_as, ROLES)]
