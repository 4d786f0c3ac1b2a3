"""A model's opinion on a panel, grounded in what the question is about."""

from typing import Annotated

from msgspec import Meta, Struct

from agents_plugins.assistant.acting import as_text, within
from agents_plugins.material import strings_in
from blackboard.agents import Entry, Evidence, Job, Opinion, Question

_INSTRUCTIONS = (
    "You sit on a panel. Answer the question from the documents, with a confidence from 0 to 1 and a short "
    "rationale. Put in `quote` the words that bear most on it, copied exactly, or nothing if none do. If you "
    "cannot tell, answer null."
)


class View(Struct):
    answer: str | float | None
    confidence: Annotated[float, Meta(ge=0, le=1)]
    rationale: Annotated[str, Meta(max_length=2000)]
    quote: Annotated[str, Meta(max_length=1000)] = ""


def _quoting(documents: list[Entry], quote: str) -> Entry | None:
    holders = (entry for entry in documents if any(quote in text for text in strings_in(entry.value)))
    return next(holders, None)


async def opine(question: Question, job: Job, system: str) -> Opinion:
    about = question.about or [Evidence(f"_questions/{question.id}", 1)]
    documents = [await job.board.get(each.key, version=each.version) for each in about]
    model, system = await job.model("review"), f"{system}\n\n{_INSTRUCTIONS}"
    wanted = "a number" if question.numeric else f"one of {as_text(question.options)}"
    asked = [
        *(f"{said.agent} said {said.answer}: {said.rationale[:500]}" for said in question.opinions),
        f"Question: {question.text}\nThe answer is {wanted}.",
    ]
    room = model.room(system=system, shape=View) - model.count_tokens("\n\n".join(asked))
    shown = [
        f"Document {entry.key}:\n{within(model, as_text(entry.value), room // len(documents) - 100)}"
        for entry in documents[: len(question.about)]
    ]

    def check(view: View) -> str | None:
        fits = isinstance(view.answer, float) if question.numeric else view.answer in question.options
        if view.answer is not None and not fits:
            return f"the answer must be {wanted}"
        if view.quote.strip() and not _quoting(documents, view.quote):
            return "the quote is not in any document; copy it exactly, or leave it empty"
        return None

    prompt = "\n\n".join([*shown, *asked])
    view = (await model.respond(prompt, system=system, shape=View, check=check, kind="review")).value
    if view.answer is None:
        return Opinion.abstain(view.rationale)
    quoted = _quoting(documents, view.quote) if view.quote.strip() else None
    return Opinion(
        view.answer,
        view.confidence,
        view.rationale,
        [quoted.cite(view.quote) if quoted else documents[0].cite()],
    )
