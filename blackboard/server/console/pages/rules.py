"""Editing the rules, replaying them before they apply, and what rulings say about them."""

from aiohttp import web

from blackboard.errors import Problem
from blackboard.server.console import differences
from blackboard.server.console.visit import Visit, page


def _scope(visit: Visit) -> str | None:
    """A space, or None for the whole server."""
    return visit.field("space") or None


def _draft(visit: Visit) -> dict[str, str]:
    return {"text": visit.field("text", exact=True), "name": visit.field("name") or "rules.yaml"}


@page("GET /rules")
async def rules(visit: Visit) -> web.Response:
    space = _scope(visit)
    history = await visit.do("rules.history", space=space, limit=10) if visit.caller.admin else None
    return await visit.show(
        "rules.html",
        space=space,
        spaces=await visit.spaces(),
        rules=await visit.do("rules.show", space=space),
        versions=history.versions if history else [],
    )


@page("POST /rules/check")
async def check(visit: Visit) -> web.Response:
    draft = _draft(visit)
    checked = await visit.do("rules.check", draft, space=_scope(visit))
    return await visit.fragment("rules_findings.html", checked=checked, name=draft["name"])


@page("POST /rules/replay")
async def replay(visit: Visit) -> web.Response:
    draft, space = _draft(visit), _scope(visit)
    report = await visit.do("rules.replay", {"draft": draft}, space=space)
    current = await visit.do("rules.show", space=space)
    return await visit.fragment(
        "rules_replay.html",
        report=report,
        draft=draft,
        space=space,
        version=current.version,
        overtaken=current.version != visit.whole("version"),
        changes=differences.difference(
            current.file.text.splitlines() if current.file else [], draft["text"].splitlines()
        ),
    )


@page("POST /rules")
async def apply(visit: Visit) -> web.Response:
    body = _draft(visit) | {"comment": visit.field("comment"), "if_version": visit.whole("version")}
    done = await visit.do("rules.apply", body, space=_scope(visit))
    notice = " ".join([f"Version {done.applied.version} is in force.", *done.warnings])
    return visit.go(visit.url("rules", space=_scope(visit)), notice)


@page("GET /rules/evidence")
async def evidence(visit: Visit) -> web.Response:
    """Fetched after the page, since fitting takes a while."""
    body = {"domain": visit.field("domain") or None}
    try:
        proposal, lack = await visit.do("rules.tune", body, space=_scope(visit)), None
    except Problem as problem:
        if problem.status != 409:
            raise
        proposal, lack = None, problem.detail
    return await visit.fragment("rules_evidence.html", proposal=proposal, lack=lack)
