"""Reading one file of YAML, with the place of every value."""

import difflib
import re
from functools import lru_cache
from typing import Any

from msgspec import Struct
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from blackboard.errors import Problem

MAX_CHARACTERS = 256 * 1024
MAX_VALUES = 50_000
MAX_DEPTH = 32

_PASTED_SPACES = re.compile(
    r"^[ \xa0]*(?:-[ \xa0]+)*|[,:\[{][ \xa0]+|(?<![ \xa0])[ \xa0]+(?=[\]}#]|$)", re.MULTILINE
)
"""Indentation, and the spaces beside YAML's own marks. Copied from a web page, many are no-break ones."""


class Layer(Struct, frozen=True):
    """The text of one rule file, and the name to call it by in messages."""

    name: str
    text: str


class Place(Struct, frozen=True):
    file: str
    line: int = 1
    column: int = 1


class Finding(Struct, frozen=True):
    """An error or a warning about a rule file."""

    file: str
    line: int
    column: int
    message: str

    @classmethod
    def at(cls, place: Place, message: str) -> "Finding":
        return cls(place.file, place.line, place.column, message)

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}, column {self.column}: {self.message}"


class Placed(Struct, frozen=True):
    """A YAML value and where it was written. Lists and mappings hold more of these."""

    value: Any
    place: Place
    blank: bool = False
    """Nothing follows the key, not even ``null``. Often what did has been commented out."""

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value

    @property
    def id(self) -> str | None:
        return str(self.value["id"].value) if isinstance(self.value, dict) and "id" in self.value else None


def refusal(*findings: Finding) -> Problem:
    first = findings[0]
    more = f" (and {len(findings) - 1} more; `blackboard rules check` lists them)" if findings[1:] else ""
    return Problem(
        422,
        "bad_rules",
        f"{first}{more}",
        file=first.file,
        line=first.line,
        column=first.column,
        errors=[{name: getattr(found, name) for name in found.__struct_fields__} for found in findings],
    )


def refusal_at(place: Place, message: str) -> Problem:
    return refusal(Finding.at(place, message))


@lru_cache(maxsize=32)
def parse(layer: Layer) -> Placed:
    """The file's top-level mapping. The result is shared between callers, so it is never changed."""
    start = Place(layer.name)
    if len(layer.text) > MAX_CHARACTERS:
        raise refusal_at(start, f"the file is over {MAX_CHARACTERS // 1024} KiB. Shorten it.")
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    source = _PASTED_SPACES.sub(_plain_spaces, layer.text.removeprefix("\ufeff"))
    try:
        root = yaml.compose(source)
    except MarkedYAMLError as error:
        raise _syntax_error(layer, error) from error
    except Exception as error:  # The library meets some bad text with a KeyError, a ValueError and the like.
        raise refusal_at(start, "this is not YAML text. Save the rule file as plain UTF-8.") from error
    document = Placed(None, start) if root is None else _Reader(layer.name, source, yaml).read(root, root, 0)
    if document.value is None:
        return Placed({}, start)
    if not isinstance(document.value, dict):
        raise refusal_at(document.place, "expected `key: value` lines, such as `weights: {data: 0.5}`.")
    return document


def _plain_spaces(found: re.Match[str]) -> str:
    return found[0].replace("\xa0", " ")


def _syntax_error(layer: Layer, error: MarkedYAMLError) -> Problem:
    mark = error.problem_mark or error.context_mark
    problem = str(error.problem or error.context)
    fix = "Check the indentation, brackets and quotes here and just above."
    if "'\\t'" in problem:
        fix = "Indent with spaces, not tabs."
    elif "'`'" in problem:
        fix = "Remove the ``` lines around it, or put this value in quotes."
    elif "depth" in problem:
        problem, fix = f"values are nested over {MAX_DEPTH} deep", "Flatten them."
    return refusal_at(Place(layer.name, mark.line + 1, mark.column + 1), f"not valid YAML: {problem}. {fix}")


class _Reader:
    def __init__(self, file: str, source: str, yaml: YAML) -> None:
        self.file = file
        self.source = source
        self.yaml = yaml
        self.values = 0
        self.characters = 0

    def place(self, node: Node) -> Place:
        return Place(self.file, node.start_mark.line + 1, node.start_mark.column + 1)

    def read(self, node: Node, label: Node, depth: int) -> Placed:
        """``label`` is the node that messages point at: a value's key, where it has one."""
        place = self.place(label)
        # Counted as aliases expand, since a few lines of them can stand for billions of values.
        self.values += 1
        self.characters += len(node.value)
        if self.values > MAX_VALUES or self.characters > 4 * MAX_CHARACTERS or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values, 1 MiB or {MAX_DEPTH} levels"
            raise refusal_at(place, f"with its aliases written out, the file is over {limits}. Use fewer.")
        if isinstance(node, MappingNode):
            return Placed(self.mapping(node, depth), place)
        if isinstance(node, SequenceNode):
            return Placed([self.read(item, item, depth + 1) for item in node.value], place)
        value = self.scalar(node)
        return Placed(value, place, blank=value is None and node.value == "")

    def mapping(self, node: Node, depth: int) -> dict[str, Placed]:
        children: dict[str, Placed] = {}
        for key, value in node.value:
            if not isinstance(key.value, str):
                raise refusal_at(self.place(key), "a key must be plain text.")
            name = self.text(key)
            if name in children:
                first = children[name].place.line
                raise refusal_at(self.place(key), f"`{name}` is already set on line {first}. Keep one.")
            if ":" in name and not key.style and value.value == "":
                raise refusal_at(self.place(key), f"`{name}` has no value. Put a space after the colon.")
            children[name] = self.read(value, key, depth + 1)
        return children

    def scalar(self, node: Node) -> Any:
        tag, written = str(node.tag), self.source[node.start_mark.index : node.end_mark.index]
        # A bare ! leaves no tag behind, and would turn `! numeric` into `numeric`.
        if tag.startswith("!") or written.split(maxsplit=1)[:1] == ["!"]:
            raise refusal_at(self.place(node), "YAML reads a leading ! as a tag. Put the value in quotes.")
        if tag.rpartition(":")[2] not in ("null", "bool", "int", "float"):
            return self.text(node)
        try:
            return self.yaml.constructor.construct_object(node)
        except (ValueError, LookupError) as error:
            raise refusal_at(self.place(node), "this value cannot be read. Put it in quotes.") from error

    def text(self, node: Node) -> str:
        try:
            # JSON, which is also YAML, writes a rare character as two escapes that belong together.
            return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError as error:
            raise refusal_at(self.place(node), "this text holds half of a character. Retype it.") from error


def unified_diff(old: Layer, new: Layer) -> str:
    lines = difflib.unified_diff(
        old.text.splitlines(), new.text.splitlines(), old.name, new.name, lineterm=""
    )
    return "".join(line + "\n" for line in lines)
