"""What waits for a person, and ruling on it."""

from collections.abc import Sequence

from aiohttp import web

from blackboard.errors import Problem
from blackboard.server.console.documents import Annotated
from blackboard.server.console.figures import Side, Voice, sides_of
from blackboard.server.console.subjects import subject_of
from blackboard.server.console.visit import Visit, page
from blackboard.server.console.words import answer
from blackboard.sessions.grounding.evidence import Evidence
from blackboard.sessions.panels.opinions import OPINIONS
from blackboard.sessions.panels.questions import QUESTIONS
from blackboard.sessions.views import EscalationView

_LISTED = 40
_DOCUMENTS = 8
"""The most that one screen quotes from. Each opinion links to the rest."""


async def _waiting(visit: Visit) -> tuple[list[EscalationView], int]:
    inbox = await visit.do("escalations.list", limit=10_000, brief=True)
    return inbox.escalations, inbox.total


async def _quoted(visit: Visit, shown: EscalationView, sides: Sequence[Side]) -> list[Annotated]:
    cited: dict[tuple[str, int], list[tuple[Evidence, Voice]]] = {}
    for voice in (voice for side in sides for voice in side.voices):
        for item in voice.opinion.evidence:
            cited.setdefault((item.key, item.version), []).append((item, voice))
    documents = []
    for (key, version), citations in list(cited.items())[:_DOCUMENTS]:
        entry = await visit.maybe("entries.get", space=shown.space, key=key, version=version)
        if entry and (quotes := [(item.quote, voice) for item, voice in citations if item.quote]):
            documents.append(Annotated(entry, quotes))
    return documents


@page("GET /inbox")
@page("GET /inbox/{id}")
async def inbox(visit: Visit, id: str | None = None) -> web.Response:
    queue, total = await _waiting(visit)
    if id is None and not queue:
        return await visit.show("inbox_empty.html", waiting=0)
    shown: EscalationView = await visit.do("escalations.get", id=id or queue[0].id)
    position = next((n for n, each in enumerate(queue) if each.id == shown.id), None)
    first = (position or 0) // _LISTED * _LISTED
    same = shown.space, shown.kind, shown.task, shown.question
    sides = sides_of(shown)
    return await visit.show(
        "inbox.html",
        watch={shown.space: [QUESTIONS + shown.question, f"{OPINIONS}{shown.question}/"]},
        # Never another question under the reader's finger: a page that is drawn again shows the same one.
        address=visit.url("inbox", shown.id),
        waiting=total,
        queue=queue,
        first=first,
        listed=queue[first : first + _LISTED],
        position=position,
        shown=shown,
        successor=next((e for e in queue if (e.space, e.kind, e.task, e.question) == same), None),
        sides=sides,
        documents=await _quoted(visit, shown, sides),
        subject=subject_of(shown),
    )


@page("POST /inbox/{id}")
async def rule(visit: Visit, id: str) -> web.Response:
    queue, _ = await _waiting(visit)
    shown: EscalationView = await visit.do("escalations.get", id=id)
    given = visit.answer(shown.options)
    try:
        await visit.once("escalations.rule", {"answer": given, "reason": visit.field("reason")}, id=id)
    except Problem as problem:
        if problem.code not in ("already_ruled", "withdrawn"):
            raise
        return visit.go(visit.url("inbox", id), f"Your ruling was not recorded. {problem.detail}")
    ids = [each.id for each in queue]
    following = ids[ids.index(id) + 1 :][:1] if id in ids else []
    return visit.go(visit.url("inbox", *following), f"You ruled “{answer(given)[:60]}” on: {shown.text}")
