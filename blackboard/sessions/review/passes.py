"""Carrying out a pass of a review, and taking in reviewers' concerns."""

from collections.abc import Sequence

import msgspec

from blackboard.access.installed import installed_for
from blackboard.access.people import is_person
from blackboard.access.spaces import require_space, set_members
from blackboard.arbiter import Rules
from blackboard.board import Details, Reference, Transaction, View
from blackboard.board.limits import check_value
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.sessions.convening import NewSession, open_session
from blackboard.sessions.escalations import Ruling, withdraw
from blackboard.sessions.panels.opinions import Opinion, filled_slots, spend_opinion
from blackboard.sessions.panels.questions import NewQuestion, load_questions
from blackboard.sessions.panels.reopening import close_question
from blackboard.sessions.review.outcome import KIND, reconcile, signoff_of
from blackboard.sessions.review.plan import Earlier, NewReview, Plan, panel_of
from blackboard.sessions.review.reviews import (
    ANSWERS,
    CHECKLISTS,
    REVIEWS,
    Concern,
    NewConcern,
    Progress,
    Raised,
    Review,
    Source,
    document_of,
    progress_of,
)
from blackboard.sessions.session import Parent

# A model on a laptop, or a guest who must first be told, needs longer than a rule file's usual deadline.
_UNHURRIED_SECONDS = 3600


async def panels_for(view: View, rules: Rules, space: str, new: NewReview) -> dict[str, list[str]]:
    installed = await installed_for(view, space)
    running = [agent.name for agent in installed]
    panels = {
        id: panel_of(check, new.model, running, [each.name for each in installed if each.joins(check.role)])
        for id, check in rules.checklist.items()
        if new.stage in check.stages
    }
    if not panels:
        raise Problem(
            409, "empty_checklist", f"The rules' checklist has no question for a {new.stage} design."
        )
    return panels


async def recall(view: View, review: Review) -> Earlier:
    progress = await progress_of(view, review)
    opinions = {
        check: [value_of(slot, Opinion) for slot in await filled_slots(view, question)]
        for check, question in progress.questions.items()
    }
    return Earlier(progress, await document_of(view, review), opinions)


def changes_nothing(plan: Plan, review: Review) -> bool:
    return plan.version == review.version and plan.asked == review.asked


async def check_rulings_stand(view: View, review: Review, new: NewReview, plan: Plan) -> None:
    """An agent may bring a new version, but may not ask again until a person's word is gone."""
    signoff, questions = await signoff_of(view, review), (await progress_of(view, review)).questions
    signed = signoff is not None and signoff.ruling is not None and plan.version == review.version
    if signed or (new.fresh and any(question.ruling for question in questions.values())):
        raise Problem(403, "person_only", "That would set aside a person's ruling. Ask your person to do it.")


def _objections(progress: Progress) -> tuple[list[Concern], list[Ruling | None]]:
    return progress.concerns, [question.ruling for question in progress.questions.values()]


async def begin_pass(
    tx: Transaction, rules: Rules, space: str, new: NewReview, plan: Plan, earlier: Earlier | None
) -> Review:
    """The plan was made outside the transaction, from ``earlier``."""
    review = await tx.load(space, REVIEWS + new.id, Review)
    if (review and review.passes) != (earlier and earlier.progress.review.passes):
        raise Problem(409, "started_meanwhile", f"Another pass of {new.id} has just begun. Try again.")
    progress = await progress_of(tx, review) if review else None
    if progress and earlier and _objections(progress) != _objections(earlier.progress):
        raise Problem(
            409, "changed_meanwhile", f"A concern or a ruling on {new.id} has just come. Try again."
        )
    passes = review.passes + 1 if review else 1
    is_same_text = review is not None and review.version == plan.version
    document = (
        review.document if review and is_same_text else await _put_document(tx, space, new, plan.version)
    )
    session = f"{new.id}.{passes}" if plan.asking or not review else review.session
    for asked in plan.asked:
        asked.question = asked.question or f"{session}.{asked.check}"
    if plan.asking:
        await _admit(tx, rules, space, new)
        await _convene(tx, rules, space, new, plan, session, document, review)
    if review:
        await _set_aside(tx, review, plan)
    review = Review(
        id=new.id,
        space=space,
        name=new.name,
        owner=tx.origin.caller.principal,
        trace_id=tx.origin.trace_id,
        stage=new.stage,
        model=new.model,
        passes=passes,
        session=session,
        version=plan.version,
        document=document,
        asked=plan.asked,
        carried=_carried(progress, session) if progress else [],
        invited=new.invite,
        addresses_reviewers=plan.addresses_reviewers,
        owing=plan.owing,
        kept_concerns=plan.kept_concerns,
        resolved_concerns=plan.resolved_concerns,
    )
    await tx.put(space, review.key, review, type="review.began", details=Details(inputs=(document,)))
    await reconcile(tx, rules, review)
    return review


def _carried(progress: Progress, session: str) -> list[str]:
    if session == progress.review.session:
        return progress.review.carried
    return [question.id for question in progress.added if question.undecided]


def document_entry(new: NewReview, version: int) -> tuple[str, bytes]:
    """Each version has a key of its own, so that what was cited in an earlier one never goes stale."""
    return f"reviews/{new.id}/v{version}", msgspec.json.encode(Source(new.name, new.format, new.text))


async def _put_document(tx: Transaction, space: str, new: NewReview, version: int) -> Reference:
    key, value = document_entry(new, version)
    check_value(value, tx.settings)
    if not (tx.origin.caller.covers(key) and tx.origin.caller.may("write")):
        raise Problem(403, "prefix_not_granted", f"This token may not write {key}, where the document goes.")
    if await tx.get(space, key):
        raise Problem(409, "id_taken", f"The entry {key} is in use. Give the review another id.")
    event = await tx.put(space, key, value, type="review.document_added")
    return Reference(key, event.version)


async def _admit(tx: Transaction, rules: Rules, name: str, new: NewReview) -> None:
    """A space that was made for this review alone lets in its guests, and those who rule on its domains."""
    space, caller = await require_space(tx, name), tx.origin.caller
    if name != new.id or caller.actor != space.owner:
        return
    owners = {check.role: rules.owner_of(check.role, caller.actor) for check in rules.checklist.values()}
    rulers = {*owners.values(), *(rules.deputy_of(role, owner) for role, owner in owners.items())}
    people = {*new.invite, *[person for person in rulers if person and await is_person(tx, person)]}
    if not people <= set(space.members):
        await set_members(tx, space, [*space.members, *people])


async def _convene(
    tx: Transaction,
    rules: Rules,
    space: str,
    new: NewReview,
    plan: Plan,
    id: str,
    document: Reference,
    last: Review | None,
) -> None:
    """Guests are waited for once. In later passes their agents keep their seats."""
    members = await require_space(tx, space)
    seats = (await progress_of(tx, last)).session.seats if last else []
    known = last.invited if last else []
    newcomers = [person for person in new.invite if person not in known]
    seconds = max(rules.deadline, _UNHURRIED_SECONDS) if new.model or new.invite else rules.deadline
    questions = [
        NewQuestion(
            id=f"{id}.{check}",
            text=asking.check.ask,
            panel=asking.panel,
            options=ANSWERS,
            domain=asking.check.role,
            deadline=seconds,
            context=asking.context,
        )
        for check, asking in plan.asking.items()
    ]
    session = NewSession(
        id=id,
        kind=KIND,
        topic=f"Review of {new.name}" + (f", version {plan.version}" if plan.version > 1 else ""),
        about=[document],
        context={"review": new.id, "stage": new.stage, "checklist": CHECKLISTS + id}
        | ({"model": new.model} if new.model else {}),
        participants=[person for person in known if members.admits(person)],
        wait_for=newcomers,
        panel=[seat.agent for seat in seats if members.admits(seat.person)],
        deadline=min(max(tx.settings.session_seconds, 2 * seconds), 365 * 86_400),
        rounds=2,
        questions=questions,
    )
    # Apart from the questions, which are read far more often and by many who have no use for search terms.
    searches = {check: asking.search for check, asking in plan.asking.items()}
    await tx.put(space, CHECKLISTS + id, searches, type="review.checklist_chosen")
    await open_session(tx, rules, space, session, parent=Parent(KIND, f"{space}/{new.id}"))


async def _set_aside(tx: Transaction, last: Review, plan: Plan) -> None:
    """Take out of people's inboxes whatever the new pass replaces."""
    kept = {asked.question for asked in plan.asked}
    replaced = [asked.question for asked in last.asked if asked.question not in kept]
    for question in await load_questions(tx, last.space, replaced):
        await close_question(tx, question, "A later pass of the review replaced it.")
    if last.signoff:
        await withdraw(tx, last.signoff)


async def raise_concerns(
    tx: Transaction, review: Review, new: Sequence[NewConcern], failure: str | None
) -> None:
    """Fill the caller's one slot in this pass. The quotes have been checked."""
    caller, key = tx.origin.caller, review.concerns_prefix + tx.origin.caller.actor
    progress = await progress_of(tx, review)
    if caller.is_agent and not any(question.seat_of(caller) for question in progress.questions.values()):
        raise Problem(403, "not_on_panel", f"You are on no panel of the review {review.id}.")
    await spend_opinion(tx, review.space, f"{review.session}.concerns")
    concerns = [
        Concern(
            **msgspec.structs.asdict(each),
            raised_by=caller.actor,
            model=tx.origin.model,
            version=review.version,
        )
        for each in new
    ]
    details = Details(inputs=(review.document,))
    await tx.put(review.space, key, Raised(concerns, failure), type="review.concerns_raised", details=details)
