"""Finding the target of a path.

aiohttp's router tries every pattern under ``/v1/spaces/`` in turn, on a path that it has already
normalised. This one walks the path as it was sent, so its cost does not grow with the catalogue and a key
such as ``a/../b`` stays that key.
"""

from typing import Generic, TypeVar
from urllib.parse import unquote

from blackboard.errors import Problem

T = TypeVar("T")


def unescape(text: str) -> str:
    if "%" not in text and text.isascii():
        return text
    try:
        decoded = unquote(text, errors="strict")
        decoded.encode()
    except UnicodeError as error:
        raise Problem(400, "bad_url", "The URL is not percent-encoded UTF-8.") from error
    if "\x00" in decoded:
        raise Problem(400, "bad_url", "The URL holds U+0000, which no key or name can.")
    return decoded


class Router(Generic[T]):
    def __init__(self) -> None:
        self.routes: list[str] = []
        self._literals: dict[str, Router[T]] = {}
        self._one: Router[T] | None = None
        self._rest: Router[T] | None = None
        self._methods: dict[str, tuple[T, list[str]]] = {}

    def add(self, method: str, path: str, target: T) -> None:
        self.routes.append(f"{method} {path}")
        branch, names = self, []
        for segment in path.split("/"):
            if segment.endswith("*}"):
                branch._rest = branch = branch._rest or Router()
            elif segment.startswith("{"):
                branch._one = branch = branch._one or Router()
            else:
                branch = branch._literals.setdefault(segment, Router())
                continue
            names.append(segment.strip("{*}"))
        branch._methods[method] = target, names

    def find(self, method: str, path: str) -> tuple[T, dict[str, str]]:
        """A literal segment wins over a placeholder."""
        branch, values, segments = self, [], iter(path.split("/"))
        for segment in segments:
            if segment in branch._literals:
                branch = branch._literals[segment]
            elif segment and branch._one:
                branch = branch._one
                values.append(segment)
            elif branch._rest:
                branch = branch._rest
                values.append("/".join((segment, *segments)))
            else:
                raise _no_such_path()
        if "%" in path or not path.isascii():
            values = list(map(unescape, values))
        if method not in branch._methods:
            if not branch._methods:
                raise _no_such_path()
            allow = ", ".join(branch._methods)
            raise Problem(405, "method_not_allowed", f"This path takes {allow}.", allow=allow)
        target, names = branch._methods[method]
        return target, dict(zip(names, values))  # noqa: B905


def _no_such_path() -> Problem:
    return Problem(404, "no_such_path", "There is no such path. /openapi.json lists them all.")
