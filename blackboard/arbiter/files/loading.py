"""From rule files to the rules in force."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from msgspec import Struct

from blackboard.arbiter.files.layers import MAX_CHARACTERS, Layer, Place, Placed, parse, refusal_at
from blackboard.arbiter.files.overlay import overlay
from blackboard.arbiter.files.validation import convert
from blackboard.arbiter.sections.rules import Rules
from blackboard.errors import Problem

# Files in rules/. Every rule file is laid over the defaults; a preset is used only when it is named.
DEFAULTS = ("default", "checklist", "tasks")
PRESETS = ("design-review", "strict")


def load_rules(layers: Iterable[Layer] = ()) -> Rules:
    """Lay each file in turn over the shipped defaults. A mistake raises ``Problem`` with its line and fix."""
    return rules_in(merge_layers(layers))


def rules_in(document: Placed) -> Rules:
    rules = convert(document, Rules)
    for item in written_rules(document):
        # Left to the default, a rule that was meant to stop its questions would let them all through.
        if not any(item.plain().get(key) for key in ("then", "thresholds", "target_error")):
            fix = "Add `then: escalate`, `then: mediate`, `thresholds` or `target_error`."
            raise refusal_at(item.place, f"the rule `{item.id}` does not say what happens. {fix}")
    return rules


def written_rules(document: Placed) -> list[Placed]:
    return list(document.value["rules"].value) if "rules" in document.value else []


def merge_layers(layers: Iterable[Layer]) -> Placed:
    merged = Placed({}, Place(DEFAULTS[0]))
    for layer in (*map(shipped_layer, DEFAULTS), *layers):
        for document in _documents(layer):
            merged = overlay(merged, document)
    return Placed(
        {key: child for key, child in merged.value.items() if not _is_absent(key, child)}, merged.place
    )


def _is_absent(key: str, section: Placed) -> bool:
    """An empty section with none below it. A misspelt key is left in, to be reported."""
    return section.value is None and key in Rules.__struct_fields__


def _documents(layer: Layer) -> Iterator[Placed]:
    document = parse(layer)
    sections = dict(document.value)
    if preset := sections.pop("extends", None):
        if preset.value not in (*PRESETS, "default"):
            raise refusal_at(preset.place, f"`extends` must name a shipped file: {', '.join(PRESETS)}.")
        if preset.value != "default":
            yield from _documents(shipped_layer(preset.value))
    yield Placed(sections, document.place)


@cache
def shipped_layer(name: str) -> Layer:
    text = files("blackboard.shipped_rules").joinpath(f"{name}.yaml").read_text(encoding="utf-8")
    return Layer(f"shipped {name}.yaml", text)


def is_shipped(source: str | Path) -> bool:
    return str(source) in (*PRESETS, "default") and not Path(source).is_file()


def read_layer(source: str | Path) -> Layer:
    """Read the rule file at a path, or else the shipped one of that name."""
    path = Path(source)
    if is_shipped(source):
        return shipped_layer(str(source))
    try:
        with path.open(encoding="utf-8-sig") as file:
            return Layer(str(source), file.read(MAX_CHARACTERS + 1))
    except UnicodeDecodeError as error:
        raise refusal_at(Place(str(source)), "the file is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        shipped = ", ".join(("default", *PRESETS))
        detail = f"Cannot read the rule file {source}: {error.strerror}. Give a path, or one of: {shipped}."
        raise Problem(404, "no_rule_file", detail) from error


class Part(Struct):
    """One value of the rules, under its dotted path, and where it was written."""

    path: str
    value: Any
    file: str
    line: int
    column: int


def parts_of(layers: Iterable[Layer]) -> list[Part]:
    return list(parts_in(merge_layers(layers)))


def parts_in(node: Placed, path: str = "") -> Iterator[Part]:
    if node.value and isinstance(node.value, dict):
        for key, child in node.value.items():
            if key != "id" or len(node.value) == 1:
                yield from parts_in(child, f"{path}.{key}" if path else key)
    elif node.value and isinstance(node.value, list) and all(item.id is not None for item in node.value):
        for item in node.value:
            yield from parts_in(item, f"{path}.{item.id}")
    else:
        yield Part(path, node.plain(), node.place.file, node.place.line, node.place.column)
