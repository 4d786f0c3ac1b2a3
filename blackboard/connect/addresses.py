"""Which addresses the server may call. The admin may name any, and allows the rest to others."""

from typing import NamedTuple
from urllib.parse import unquote

from yarl import URL

from blackboard.access.names import ADMIN
from blackboard.board import SYSTEM, View
from blackboard.errors import Problem

ALLOWED = "_addresses"

WEB = ("http", "https")
FIXED_HOSTS = ("dingtalk", "discord", "feishu", "gchat", "lark", "slack", "tgram", "wecombot", "wxteams")
"""Apprise schemes that reach their own service whatever the URL says, so that one can be allowed whole."""


class Destination(NamedTuple):
    scheme: str
    host: str
    port: int | None
    path: str = ""

    def __str__(self) -> str:
        """Without the path, or the host of a fixed service: those are where URLs keep their secrets."""
        if self.scheme in FIXED_HOSTS:
            return f"{self.scheme}://"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}" + (f":{self.port}" if self.port else "")

    def covers(self, other: "Destination") -> bool:
        if str(self) != str(other):
            return False
        # A receiver may resolve these itself, and end up outside the allowed path.
        climbs = any(part in unquote(other.path) for part in ("..", "\\"))
        return not self.path or (not climbs and f"{other.path}/".startswith(f"{self.path}/"))


def _parsed(text: str) -> URL:
    try:
        url = URL(text.strip())
        str(url), url.host, url.port
    except ValueError:
        return URL()
    return url


def _destination(url: URL) -> Destination:
    port = None if url.scheme in WEB and url.is_default_port() else url.explicit_port
    return Destination(url.scheme, url.raw_host or "", port, url.raw_path.rstrip("/"))


def web_destination(text: str) -> Destination:
    url = _parsed(text)
    if url.scheme not in WEB or not url.host:
        raise Problem(422, "bad_address", "A webhook's address looks like https://example.com/hooks/board.")
    return _destination(url)


def as_allowance(text: str) -> str:
    """An address in the form in which it is listed."""
    if (scheme := text.strip().lower().removesuffix("://")) in FIXED_HOSTS:
        return f"{scheme}://"
    url = _parsed(text)
    place = _destination(url)
    has_secrets = url.user or url.password or url.query or (place.path and url.scheme not in WEB)
    if not url.scheme or not url.host or has_secrets or url.scheme in FIXED_HOSTS:
        raise Problem(
            422,
            "bad_address",
            "Allow a place with no secret in it, as https://ci.example.com/hooks or mailtos://example.com, "
            f"or one of these services: {', '.join(f'{scheme}://' for scheme in FIXED_HOSTS)}.",
        )
    return str(place) + place.path


async def allowances(view: View) -> list[str]:
    return await view.load(SYSTEM, ALLOWED, list[str]) or []


async def check_allowed(view: View, chosen_by: str, destination: Destination) -> None:
    """Asked when an address is set, and again before each call."""
    if chosen_by == ADMIN:
        return
    for allowed in await allowances(view):
        if allowed == str(destination) or _destination(_parsed(allowed)).covers(destination):
            return
    raise Problem(
        403,
        "address_not_allowed",
        f"The server may not call that address. The admin can run: blackboard webhooks allow {destination}",
    )
