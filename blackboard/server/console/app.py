"""From a request to a page: who may ask, the guards on a form, and the headers on every answer."""

import asyncio
import hmac
import pkgutil
from importlib import import_module
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.http import HttpProcessingError

from blackboard.access import logins
from blackboard.board.cursors import cursor_at
from blackboard.errors import Problem
from blackboard.server.console import assets, pages
from blackboard.server.console.templating import compile_templates
from blackboard.server.console.visit import ROUTES, Visit
from blackboard.server.node import Node
from blackboard.server.responses import problem_response
from blackboard.server.traffic import LARGE_BYTES, too_slow

for _module in pkgutil.iter_modules(pages.__path__):
    import_module(f"{pages.__name__}.{_module.name}")

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_SLOWEST_FORM_BYTES_A_SECOND = 16 * 1024
_PUBLIC_FORM_BYTES = 16 * 1024


def prepare() -> None:
    """Do now what the first pages would otherwise wait for."""
    assets.version()
    compile_templates()


async def handle(node: Node, request: web.BaseRequest) -> web.StreamResponse:
    if request.path.startswith("/console/static/"):
        response: web.StreamResponse = assets.serve(request.path)
    else:
        visit = Visit(node, request, (await node.board.hash_at(1))[:4].hex())
        try:
            response = await _answer(visit)
        except Problem as problem:
            response = await _refusal(visit, problem)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


async def _answer(visit: Visit) -> web.StreamResponse:
    board, posted, path = visit.node.board, visit.request.method == "POST", visit.path.partition("?")[0]
    if path in ("", "/"):
        return visit.go(visit.url("inbox"))
    try:
        page, parameters = ROUTES.find("POST" if posted else "GET", path)
    except Problem:
        raise Problem(404, "no_such_page", "There is no such page.") from None
    if board.store.shared:
        await board.sync()
    visit.cursor = await cursor_at(board, board.head.revision)
    if posted:
        _check_site(visit)
    if not page.public:
        visit.caller = await logins.signed_in(board, visit.secret)
        visit.node.traffic.enter(visit.request, visit.caller.actor)
    if posted:
        await _read_form(visit, _PUBLIC_FORM_BYTES if page.public else board.settings.max_request_bytes)
    if posted and not page.public:
        # A slow upload may have outlasted its sign-in.
        visit.caller = await logins.signed_in(board, visit.secret)
        if not hmac.compare_digest(visit.field("csrf").encode(errors="replace"), visit.csrf.encode()):
            raise Problem(403, "stale_form", "This form was from another sign-in. Send it again.")
    return await page.handler(visit, **parameters)


def _check_site(visit: Visit) -> None:
    """Browsers say where a form is from. Over plain HTTP they say so only in ``Origin``."""
    headers = visit.request.headers
    if site := headers.get("Sec-Fetch-Site"):
        ours = site == "same-origin"
    else:
        hosts = (visit.request.host, urlsplit(visit.node.public_url).netloc)
        ours = "Origin" not in headers or headers["Origin"].partition("://")[2] in hosts
    if not ours:
        raise Problem(403, "cross_site", "This form was sent from another site, so nothing was done.")


async def _read_form(visit: Visit, most: int) -> None:
    too_large = Problem(413, "request_too_large", f"That is over the limit of {most:,} bytes.")
    if (visit.request.content_length or 0) > most:
        raise too_large
    size = visit.request.content_length or most
    if size > LARGE_BYTES:
        visit.node.traffic.hold(visit.request, size)
    try:
        async with asyncio.timeout(visit.node.settings.client_timeout + size / _SLOWEST_FORM_BYTES_A_SECOND):
            visit.form = await visit.request.clone(client_max_size=most).post()
    except TimeoutError:
        raise too_slow() from None
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except (ValueError, LookupError, HttpProcessingError) as error:
        raise Problem(400, "bad_form", "The form did not arrive whole. Try again.") from error


async def _refusal(visit: Visit, problem: Problem) -> web.StreamResponse:
    if visit.scripted:
        return problem_response(problem)
    response = await visit.fragment(
        "sign_in.html" if problem.status == 401 else "problem.html", problem=problem
    )
    response.set_status(problem.status)
    return response
