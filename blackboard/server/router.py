"""Finding the target of a path.

aiohttp's router tries every pattern under ``/v1/spaces/`` in turn, on a path that it has already
normalised. This one walks the path as it was sent, so its cost does not grow with the catalogue and a key
such as ``a/../b`` stays that key.
"""

from typing import Generic, TypeVar
from urllib.parse import unquote

from blackboard.errors import Problem

T = TypeVar("T")

_ONE, _REST = "{}", "{*}"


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
        self._branches: dict[str, Router[T]] = {}
        self._methods: dict[str, tuple[T, list[str]]] = {}

    def add(self, method: str, path: str, target: T) -> None:
        branch, names = self, []
        for segment in path.split("/"):
            if segment.startswith("{"):
                names.append(segment.strip("{*}"))
                segment = _REST if segment.endswith("*}") else _ONE
            branch = branch._branches.setdefault(segment, Router())
        branch._methods[method] = target, names

    def find(self, method: str, path: str) -> tuple[T, dict[str, str]]:
        """A literal segment wins over a placeholder."""
        branch, values, segments = self, [], path.split("/")
        for position, segment in enumerate(segments):
            branches = branch._branches
            if segment in branches and segment not in (_ONE, _REST):
                branch = branches[segment]
            elif segment and _ONE in branches:
                branch = branches[_ONE]
                values.append(unescape(segment))
            elif _REST in branches:
                branch = branches[_REST]
                values.append(unescape("/".join(segments[position:])))
                break
            else:
                raise _no_such_path()
        if method not in branch._methods:
            if not branch._methods:
                raise _no_such_path()
            allow = ", ".join(branch._methods)
            raise Problem(405, "method_not_allowed", f"This path takes {allow}.", allow=allow)
        target, names = branch._methods[method]
        return target, dict(zip(names, values, strict=True))


def _no_such_path() -> Problem:
    return Problem(404, "no_such_path", "There is no such path. /openapi.json lists them all.")
