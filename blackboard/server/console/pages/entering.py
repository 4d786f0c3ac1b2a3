"""Signing in and out, and accepting an invitation."""

from aiohttp import web

from blackboard.access import logins
from blackboard.board import Origin
from blackboard.board.callers import new_trace_id
from blackboard.errors import Problem
from blackboard.server.console.visit import Visit, page
from blackboard.server.http import ANONYMOUS


@page("GET /enter/{secret}", public=True)
async def enter(visit: Visit, secret: str) -> web.Response:
    if visit.request.method == "HEAD":
        return web.Response()
    sign_in, wanted = await logins.follow_link(visit.node.board, secret)
    return visit.remember(visit.go(f"{visit.root}/{wanted}"), sign_in)


async def _sign_in_with(visit: Visit, token: str) -> str:
    try:
        visit.caller = await visit.node.admit(token)
    except Problem as problem:
        if problem.status != 401:
            raise
        visit.node.refusals.record(Origin(ANONYMOUS, "console.sign_in", new_trace_id()), None, "", problem)
        raise Problem(401, "bad_token", "That token is unknown, revoked or expired.") from None
    return await logins.sign_in(visit.node.board, visit.caller)


@page("POST /sign-in", public=True)
async def sign_in(visit: Visit) -> web.Response:
    secret, wanted = await _sign_in_with(visit, visit.field("token")), visit.field("page")
    usable = wanted.startswith("/") and wanted.isascii() and wanted.isprintable()
    return visit.remember(visit.go(visit.root + wanted if usable else visit.url("inbox")), secret)


@page("POST /sign-out")
async def sign_out(visit: Visit) -> web.Response:
    await logins.sign_out(visit.node.board, visit.secret)
    return visit.remember(visit.go(visit.url("inbox")), None)


@page("GET /join/{secret}", public=True)
async def invitation(visit: Visit, secret: str) -> web.Response:
    """Only the button uses it up, so a chat tool that fetches the link for a preview does not."""
    invited = await visit.do("invitations.preview", {"secret": secret})
    return await visit.fragment("join.html", invited=invited, accepted=None)


@page("POST /join/{secret}", public=True)
async def accept(visit: Visit, secret: str) -> web.Response:
    accepted = await visit.do("invitations.accept", {"secret": secret})
    sign_in = await _sign_in_with(visit, accepted.token)
    return visit.remember(await visit.fragment("join.html", accepted=accepted), sign_in)
