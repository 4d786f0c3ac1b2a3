"""One session: following it, and downloading its record."""

from typing import NamedTuple
from urllib.parse import quote

from aiohttp import web

from blackboard.server.console.documents import Annotated
from blackboard.server.console.visit import Visit, page
from blackboard.server.console.words import tone
from blackboard.sessions.panels.opinions import Opinion
from blackboard.sessions.review.report import Finding, Report
from blackboard.sessions.views import QuestionView, SessionView

_QUESTIONS_A_PAGE = 60
_WATCHED = ["_sessions/", "_questions/", "_opinions/", "_ideas/", "_critiques/", "_reviews/", "_concerns/"]
_WORST_FIRST = ("undecided", "escalated", "missing", "weak", "open")


class Topic(NamedTuple):
    """A question, as the margin and the list both show it."""

    question: QuestionView
    finding: Finding | None

    @property
    def title(self) -> str:
        return self.finding.topic if self.finding else self.question.text

    @property
    def status(self) -> str:
        return self.finding.status if self.finding else self.question.state

    @property
    def tint(self) -> str:
        return tone(self.status)

    @property
    def backing(self) -> list[Opinion]:
        """The opinions that are behind its answer, or all while it has none. The surest first."""
        given = [each for each in self.question.opinions if each.answer is not None]
        behind = [each for each in given if each.answer == self.question.answer] or given
        return sorted(behind, key=lambda each: -each.vote.certainty)


async def _report(visit: Visit, session: SessionView) -> Report | None:
    """A review's report belongs to its latest pass."""
    if session.parent is None or session.parent.kind != "review":
        return None
    report: Report = await visit.do("reviews.get", space=session.space, id=session.parent.name.split("/")[1])
    return report


async def _document(
    visit: Visit, session: SessionView, topics: list[Topic], report: Report | None
) -> Annotated | None:
    """What the session is about, with each topic beside the first thing that it quotes."""
    about = next(iter(session.about + [each for asked in session.questions for each in asked.about]), None)
    entry = about and await visit.maybe(
        "entries.get", space=session.space, key=about.key, version=about.version
    )
    if not entry:
        return None
    quotes: list[tuple[str, object]] = [(each.quote, each) for each in report.concerns] if report else []
    for topic in topics:
        cited = [item.quote for each in topic.backing for item in each.evidence if item.quote]
        quotes += [(quote, topic) for quote in cited]
    return Annotated(entry, quotes, each_note_once=True)


def _urgency(topic: Topic) -> int:
    return _WORST_FIRST.index(topic.status) if topic.status in _WORST_FIRST else len(_WORST_FIRST)


@page("GET /sessions/{space}/{id}")
async def session_page(visit: Visit, space: str, id: str) -> web.Response:
    session: SessionView = await visit.do("sessions.get", space=space, id=id)
    report = await _report(visit, session)
    later = report.session if report and report.session != id else None
    report = None if later else report
    findings = {each.question: each for each in report.findings} if report else {}
    topics = [Topic(each, findings.get(each.id)) for each in (report or session).questions]
    first = visit.whole("from") or 0
    return await visit.show(
        "brainstorm.html" if session.kind == "brainstorm" else "session.html",
        watch={space: _WATCHED},
        session=session,
        report=report,
        later=later,
        topics=sorted(topics, key=_urgency),
        listed=topics[first : first + _QUESTIONS_A_PAGE],
        more=first + _QUESTIONS_A_PAGE if len(topics) > first + _QUESTIONS_A_PAGE else None,
        document=await _document(visit, session, topics, report),
        ideas=(await visit.do("ideas.list", space=space, id=id)).groups,
        owns=visit.acts_as(session.owner),
        takes_part=visit.caller.actor in session.participants,
        invitable=[name for name in await _may_be_invited(visit, space) if name not in session.participants],
    )


async def _may_be_invited(visit: Visit, name: str) -> list[str]:
    """Whoever may let people into the space can invite anyone whom they know."""
    space = await visit.space(name)
    if space is None or not visit.acts_as(space.owner):
        return list(space.members) if space else []
    return [person.name for person in (await visit.do("users.list")).users]


@page("GET /sessions/{space}/{id}/record")
async def record(visit: Visit, space: str, id: str) -> web.StreamResponse:
    format = visit.field("format") or "markdown"
    response: web.Response = await visit.do("records.page", space=space, id=id, format=format)
    name = quote(f"{id}.{'html' if format == 'html' else 'md'}", safe="")
    response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{name}"
    return response
