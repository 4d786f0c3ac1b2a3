"""One request to the console: who makes it, what it sent, and the answers that it can get."""

import asyncio
import hmac
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urlencode, urlsplit

import msgspec
from aiohttp import web

from blackboard.access.spaces import Space
from blackboard.arbiter import Answer
from blackboard.board.watches import EVERY_SPACE
from blackboard.errors import Problem
from blackboard.server.console import assets
from blackboard.server.console.templating import render
from blackboard.server.http import ANONYMOUS
from blackboard.server.node import Node
from blackboard.server.repeats import Once, Repeated
from blackboard.server.router import Router
from blackboard.sessions.escalations import ESCALATIONS

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[web.StreamResponse]])

_NOTICE_SECONDS = 30
_NOTICE_CHARS = 300
_COOKIE_SECONDS = 400 * 86_400
"""The longest that browsers keep one. It is the board that ends a sign-in."""


class Page(NamedTuple):
    handler: Callable[..., Awaitable[web.StreamResponse]]
    public: bool


ROUTES: Router[Page] = Router()


def page(route: str, *, public: bool = False) -> Callable[[Handler], Handler]:
    """Declare ``METHOD /path`` under /console. The handler is given the visit and the path's placeholders."""

    def declare(handler: Handler) -> Handler:
        method, path = route.split()
        ROUTES.add(method, path, Page(handler, public))
        return handler

    return declare


class Visit:
    def __init__(self, node: Node, request: web.BaseRequest, board_mark: str) -> None:
        self.node, self.request = node, request
        self.root = f"{urlsplit(node.public_url).path}/console"
        self.path = request.raw_path.removeprefix("/console")
        """With its query."""
        # Cookies ignore ports, so two boards on one machine need different names for theirs.
        self._cookie, self._notice_cookie = f"blackboard-{board_mark}", f"blackboard-{board_mark}-notice"
        self.secret = request.cookies.get(self._cookie, "")
        self.caller = ANONYMOUS
        self.cursor = ""
        """From before anything was read, so that the page misses no change."""
        self.form: Mapping[str, Any] = {}

    @property
    def scripted(self) -> bool:
        """Whether the console's script asks, and not the browser itself."""
        return "Console-Script" in self.request.headers

    @property
    def csrf(self) -> str:
        return hmac.new(self.secret.encode(errors="replace"), b"csrf", "sha256").hexdigest()

    @cached_property
    def attempt(self) -> str:
        """The same for a form that is sent again unchanged, because its answer was lost."""
        fields = [(name, value) for name, value in self.form.items() if name != "csrf"]
        mark = self.field("attempt") or secrets.token_hex()
        return sha256(ascii([mark, self.path, fields]).encode()).hexdigest()

    def field(self, name: str, *, exact: bool = False) -> str:
        """From the form, or else the query."""
        given = self.form.get(name) or self.request.query.get(name, "")
        text = given.replace("\r\n", "\n") if isinstance(given, str) else ""
        return text if exact else text.strip()

    def number(self, name: str) -> float | None:
        try:
            return float(text) if (text := self.field(name)) else None
        except ValueError:
            raise Problem(422, "invalid_request", f"The {name} must be a number.") from None

    def whole(self, name: str) -> int | None:
        text = self.field(name)
        if text and not (text.isascii() and text.isdigit() and len(text) < 16):
            raise Problem(422, "invalid_request", f"The {name} must be a whole number.")
        return int(text) if text else None

    def answer(self, options: Sequence[str]) -> Answer:
        """An option travels as its position, since a form would change its line ends."""
        position, number = self.whole("option"), self.number("answer")
        if position is not None and position < len(options):
            return options[position]
        if number is None or options:
            raise Problem(422, "invalid_request", "Choose an answer.")
        return number

    def acts_as(self, owner: str) -> bool:
        """Whether this person may do what the owner of a space or session may."""
        return self.caller.admin or self.caller.actor == owner

    async def spaces(self) -> list[str]:
        return list((await self.do("me.get")).spaces)

    async def space(self, name: str) -> Space | None:
        return next((each for each in (await self.do("spaces.list")).spaces if each.name == name), None)

    async def do(self, operation: str, body: object = None, /, **parameters: object) -> Any:
        given = {name: value for name, value in parameters.items() if value is not None}
        return await self.node.perform(operation, self.caller, given, body)

    async def once(self, operation: str, body: object, /, **parameters: object) -> Any:
        """Do what a form asks, unless it was done at an earlier try. Gives the answer as plain data."""
        once = Once(self.caller, self.attempt, b"", False)
        try:
            answer = await self.node.perform(operation, self.caller, parameters, body, once=once)
        except Repeated as repeat:
            answer = repeat.first.answer
        return msgspec.json.decode(msgspec.json.encode(answer))

    async def maybe(self, operation: str, body: object = None, /, **parameters: object) -> Any:
        """None where there is no such thing, or it is not for this person to see."""
        try:
            return await self.do(operation, body, **parameters)
        except Problem as problem:
            if problem.status not in (403, 404):
                raise
            return None

    def url(self, *segments: object, **query: object) -> str:
        path = "/".join([self.root, *(quote(str(segment), safe="") for segment in segments)])
        given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return f"{path}?{given}" if given else path

    async def fragment(self, template: str, /, **context: object) -> web.Response:
        context |= {"visit": self, "url": self.url, "me": self.caller, "assets": assets.version()}
        # A long document takes a while to lay out, and nobody else should wait for that.
        text = await asyncio.to_thread(render, template, context)
        return web.Response(text=text, content_type="text/html")

    async def show(
        self, template: str, /, watch: Mapping[str, list[str]] | None = None, **context: Any
    ) -> web.Response:
        """A whole page, which is drawn again when a key under a prefix in ``watch`` changes in its space."""
        watched = [(EVERY_SPACE, [ESCALATIONS]), *(watch or {}).items()]
        if "waiting" not in context:
            context["waiting"] = (await self.do("escalations.list", limit=1, brief=True)).total
        following = self.request.headers.get("Console-Script") == "following"
        notice = "" if following else unquote(self.request.cookies.get(self._notice_cookie, ""))
        response = await self.fragment(
            template,
            watch=[{"space": space, "prefix": prefix} for space, prefixes in watched for prefix in prefixes],
            notice=notice,
            **context,
        )
        if notice:
            response.del_cookie(self._notice_cookie, path=self.root)
        return response

    def go(self, url: str, notice: str = "") -> web.Response:
        """Send the browser on, with a line to show when it gets there."""
        response = web.Response(status=204 if self.scripted else 303, headers={"Location": url})
        if notice:
            self._set(response, self._notice_cookie, quote(notice[:_NOTICE_CHARS]), _NOTICE_SECONDS)
        return response

    def remember(self, response: web.Response, secret: str | None) -> web.Response:
        """Set the cookie of a sign-in, or clear it."""
        self._set(response, self._cookie, secret or "", _COOKIE_SECONDS if secret else 0)
        return response

    def _set(self, response: web.Response, name: str, value: str, seconds: int) -> None:
        secure = self.node.public_url.startswith("https:")
        # Lax, because a link in a chat notice must arrive signed in. No GET changes anything for a cookie.
        response.set_cookie(
            name, value, max_age=seconds, path=self.root, httponly=True, samesite="Lax", secure=secure
        )
