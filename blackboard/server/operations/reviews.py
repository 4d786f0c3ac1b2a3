"""Reviewing a document against the rule file's checklist."""

import asyncio
from typing import Annotated, Literal

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from blackboard.access.installed import permit_model
from blackboard.board import Transaction, View
from blackboard.board.content.context_policy import shared_text
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.models.providers import check_name
from blackboard.server import composed
from blackboard.server.call import Body, Call, Limit, Wait
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.sessions.escalations import Escalation
from blackboard.sessions.grounding.evidence import Evidence, check_evidence
from blackboard.sessions.panels.questions import QUESTIONS, Question
from blackboard.sessions.records.pages import Block, as_html, as_markdown
from blackboard.sessions.review import passes
from blackboard.sessions.review.outcome import KIND, Outcome, outcome_of, reconcile, signoff_of
from blackboard.sessions.review.page import page
from blackboard.sessions.review.plan import NewReview, plan
from blackboard.sessions.review.report import Report, report_of
from blackboard.sessions.review.reviews import REVIEWS, NewConcern, Review, ReviewId, progress_of
from blackboard.sessions.session import Session

feature = Feature("Reviews")

# The bytes that the names of its fields add to a document's entry.
_WRAPPING = 64

PageFormat = Literal["markdown", "html"]


def page_response(blocks: list[Block], format: PageFormat) -> web.Response:
    text = as_html(blocks) if format == "html" else as_markdown(blocks)
    return web.Response(
        text=text, content_type=f"text/{format}", headers={"X-Content-Type-Options": "nosniff"}
    )


async def _find(view: View, space: str, id: str) -> Review:
    if review := await view.load(space, REVIEWS + id, Review):
        return review
    raise Problem(404, "no_such_review", f"There is no review {id} in {space}.")


async def read_report(call: Call, space: str, id: str) -> Report:
    """A report quotes the document, so it is for those who may read that."""
    review = await _find(call.board, space, id)
    if not call.caller.covers(review.document.key):
        raise Problem(403, "prefix_not_granted", "This token may not read the document under review.")
    report = await report_of(call.board, call.caller, review)
    await composed.gave_version(call, space, review.document)
    await composed.gave_all(call, report.questions)
    await composed.gave_under(call, space, review.concerns_prefix)
    return report


class Started(Struct):
    id: str
    session: str
    version: int
    asked: list[str]
    """The checks that this call put to a panel: none if it only resumed the review."""
    public_url: str
    """Where guests reach this server."""


@feature.operation("POST S/reviews", "reviews.start", action="ask", withholds=True)
async def start(call: Call, space: str, body: NewReview) -> Started:
    """Put a document on the board and ask the checklist's questions of it.

    With the id of an earlier review, only what has changed is asked again, and rulings are kept.
    Without a `model` it is a coverage check, which only a person's sign-off can turn into an approval.
    """
    if len(msgspec.json.encode([body.name, body.text])) + _WRAPPING > (
        most := call.node.settings.max_value_bytes
    ):
        raise Problem(
            413,
            "value_too_large",
            f"A document may be {most} bytes at most (max_value_bytes). Review it in parts.",
        )
    body.text = shared_text(body.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    if not body.text.strip():
        raise Problem(422, "empty_document", f"{body.name} is empty.")
    last = await call.board.load(space, REVIEWS + body.id, Review)
    if last and last.owner != call.caller.principal:
        raise Problem(403, "owner_only", f"The review {body.id} is {last.owner}'s. Choose another id.")
    if body.model:
        check_name(body.model, (await call.node.rulebook.in_force(call.board, None)).models.available)
    body.invite = sorted({*body.invite, *(last.invited if last else ())} - {call.caller.principal})
    rules = await call.node.rulebook.in_force(call.board, space)
    panels = await passes.panels_for(call.board, rules, space, body)
    earlier = await passes.recall(call.board, last) if last else None
    # Comparing two long versions takes too long for the loop, let alone for a transaction.
    planned = await asyncio.to_thread(plan, body, rules, panels, earlier)
    await call.node.schemas.check(space, dict([passes.document_entry(body, planned.version)]))

    async def work(tx: Transaction) -> Started:
        if last and passes.changes_nothing(planned, last):
            return Started(last.id, last.session, last.version, [], call.node.public_url)
        if last and call.caller.is_agent:
            await passes.check_rulings_stand(tx, await _find(tx, space, body.id), body, planned)
        if body.model:
            await permit_model(tx, space, body.model)
        review = await passes.begin_pass(tx, rules, space, body, planned, earlier)
        return Started(review.id, review.session, review.version, list(planned.asking), call.node.public_url)

    return await call.write(work)


class Listed(Struct):
    id: str
    name: str
    owner: str
    version: int
    session: str
    outcome: Outcome


class Reviews(Struct):
    reviews: list[Listed]
    next: str | None
    """Pass as `after` for the next page."""


@feature.operation("GET S/reviews", "reviews.list", action="read")
async def list_reviews(call: Call, space: str, limit: Limit = 100, after: ReviewId | None = None) -> Reviews:
    """List reviews in the order of their ids."""
    found: list[Listed] = []
    async for event in call.board.entries(space, REVIEWS, after and REVIEWS + after):
        review = value_of(event, Review)
        if not call.caller.covers(review.document.key):
            continue
        if len(found) == limit:
            return Reviews(found, found[-1].id)
        outcome = outcome_of(await progress_of(call.board, review), await signoff_of(call.board, review))
        found.append(Listed(review.id, review.name, review.owner, review.version, review.session, outcome))
    return Reviews(found, None)


@feature.operation("GET S/reviews/{id}", "reviews.get", action="read")
async def get_review(call: Call, space: str, id: ReviewId, wait: Wait = 0, seen: str | None = None) -> Report:
    """Read a review's report, waiting while agents are still at work on it.

    To follow its progress, pass the last `progress` as `seen`: the wait then ends when that changes.
    """

    async def moved() -> Report | None:
        report = await read_report(call, space, id)
        is_news = report.outcome != "reviewing" if seen is None else report.progress != seen
        return report if is_news else None

    watch = call.board.watch(space, f"{QUESTIONS}{id}.", f"_opinions/{id}.", f"_sessions/{id}.", REVIEWS + id)
    return await call.until(moved, watch, wait) or await read_report(call, space, id)


@feature.operation("GET S/reviews/{id}/page", "reviews.page", action="read")
async def get_page(
    call: Call, space: str, id: ReviewId, format: PageFormat = "markdown"
) -> web.StreamResponse:
    """Read a review's report as Markdown, or as HTML that needs no other file."""
    return page_response(page(await read_report(call, space, id)), format)


class NewConcerns(Body):
    document: Annotated[str, Meta(description="The key of the version that you read.")]
    concerns: Annotated[list[NewConcern], Meta(max_length=10)]
    failure: Annotated[str, Meta(max_length=5000, description="Why you could not read it all.")] | None = None


@feature.operation("PUT S/reviews/{id}/concerns", "reviews.raise_concerns", action="answer")
async def raise_concerns(call: Call, space: str, id: ReviewId, body: NewConcerns) -> None:
    """Raise concerns beyond the checklist, in place of any that you raised in this pass.

    Each quotes the document. One that is `major` or a `blocker` leaves approval to a person.
    """
    document = (await _find(call.board, space, id)).document
    cited = [Evidence(document.key, document.version, each.quote) for each in body.concerns]
    if body.document == document.key:
        await check_evidence(call.board, call.caller, space, cited)

    async def work(tx: Transaction) -> None:
        review = await _find(tx, space, id)
        if not body.document == document.key == review.document.key:
            raise Problem(409, "superseded", f"The version under review is now {review.document.key}.")
        await passes.raise_concerns(tx, review, body.concerns, body.failure)
        await reconcile(tx, await call.node.rulebook.in_force(tx, space), review)

    await call.write(work)


@feature.ended(KIND)
async def session_ended(node: Node, tx: Transaction, name: str, _: Question | Session) -> None:
    space, _slash, id = name.partition("/")
    if review := await tx.load(space, REVIEWS + id, Review):
        await reconcile(tx, await node.rulebook.in_force(tx, space), review)


@feature.ruling(KIND)
async def signed_off(node: Node, tx: Transaction, escalation: Escalation) -> None:
    """The ruling stays on the escalation. This event is for those who watch the review."""
    review = await _find(tx, escalation.space, escalation.question)
    await tx.put(review.space, review.key, review, type="review.signed_off")
