"""The templates' environment."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from blackboard.prose import counted, duration
from blackboard.server.console import figures, values
from blackboard.server.console.markup import markdown
from blackboard.server.console.words import anchor, answer, deed, percent, spoken, tone, when

_environment = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
for _filter in (tone, spoken, deed, answer, percent, when, anchor, duration, counted, markdown):
    _environment.filters[_filter.__name__] = _filter
_environment.filters |= {
    "json": lambda value: msgspec.json.encode(value).decode(),
    "tree": values.tree,
    "pretty": values.pretty,
    "preview": values.preview,
    "visible": values.visible,
    "colour": figures.colour_of,
}
_environment.globals["figures"] = figures
_environment.tests["held_by"] = lambda note, document: document.holds(note)


def compile_templates() -> None:
    for name in _environment.list_templates():
        _environment.get_template(name)


def render(template: str, context: Mapping[str, object]) -> str:
    return _environment.get_template(template).render(context)
