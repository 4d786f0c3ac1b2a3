"""Writing a proposal into a rule file."""

import io
import re
from typing import Any

from msgspec.structs import replace
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.util import load_yaml_guess_indent

from blackboard.arbiter.files.layers import Layer, unified_diff
from blackboard.arbiter.hindsight.proposal import Proposal
from blackboard.arbiter.sections.rules import Thresholds


def written_into(file: Layer, proposal: Proposal, present: Thresholds) -> Proposal:
    """The proposal with its ``text`` and ``diff``. The file's comments, order and line ends are kept."""
    before = file.text.removeprefix("\ufeff")
    source = before.replace("\r\n", "\n")
    yaml, output = YAML(), io.StringIO()
    yaml.width, yaml.preserve_quotes, yaml.explicit_start = 10_000, True, source.startswith("---")
    document, indent, offset = load_yaml_guess_indent(source, yaml=yaml)
    comments = ""
    if not isinstance(document, CommentedMap):
        document = CommentedMap()
        comments = "".join(line + "\n" for line in source.splitlines() if line.lstrip().startswith("#"))
    scope = document if proposal.domain is None else _section(_section(document, "domains"), proposal.domain)
    for agent, weight in proposal.weights.items():
        weights = _section(scope, "weights")
        # YAML read a name such as 7 as a number.
        weights[next((key for key in weights if str(key) == agent), agent)] = weight
    for name in ("support", "margin"):
        if getattr(proposal.thresholds, name) != getattr(present, name):
            _section(scope, "thresholds")[name] = getattr(proposal.thresholds, name)

    # The guess is of lists, if there are any. Mappings are measured by the first key under another.
    nested = re.search(r"^\w+: *(?:#.*)?\n(?: *(?:#.*)?\n)*( +)[^-\s#]", source, re.MULTILINE)
    yaml.indent(mapping=len(nested[1]) if nested else 2, sequence=indent or 2, offset=offset or 0)
    yaml.dump(document, output)
    text = comments + output.getvalue()
    text = text.replace("\n", "\r\n") if "\r\n" in before else text
    return replace(proposal, text=text, diff=unified_diff(Layer(file.name, before), Layer(file.name, text)))


def _section(parent: Any, name: str) -> Any:
    if parent.get(name) is None:
        parent[name] = CommentedMap()
    elif parent[name].anchor.value:
        # Changing it in place would also change every alias of it.
        parent[name] = CommentedMap(parent[name])
    return parent[name]
