"""Reading the manual: its pages, their blocks, and the commands that they speak of."""

import functools
import re
import tomllib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from markdown_it import MarkdownIt

from blackboard.cli import COMMANDS

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted([*DOCS.rglob("*.md"), *ROOT.glob("*.md"), *ROOT.glob("examples/*/README.md")])

_MARK = re.compile(
    r"<!-- (not run|file|exits|background|run|slow run|slow|with|server)(?::\s(.*?))?\s-->", re.DOTALL
)


@dataclass
class Block:
    """A fenced block, with the marks that stand above it. A hidden step has the language ``hidden``."""

    language: str
    text: str
    line: int
    marks: dict


def _as_markdown(rst):
    """The README's blocks, each on the line where it was."""
    return re.sub(r"(?m)^\.\. code:: (\w+)\n\n((?:    .*\n)+)\n", r"\n```\1\n\2```\n", rst)


@functools.cache
def tokens(page):
    text = page.read_text(encoding="utf-8")
    return MarkdownIt().enable("table").parse(_as_markdown(text) if page.suffix == ".rst" else text)


def blocks(page):
    found, marks = [], {}
    for token in tokens(page):
        if token.type == "fence":
            found.append(Block(token.info, token.content, token.map[0] + 1, marks))
            marks = {}
        elif token.type == "html_block":
            for name, value in _MARK.findall(token.content):
                if name == "server":
                    found.append(Block(name, value, token.map[0] + 1, {}))
                elif name in ("run", "slow run"):
                    found.append(
                        Block("hidden", value, token.map[0] + 1, {} if name == "run" else {"slow": ""})
                    )
                elif name == "with":
                    marks.setdefault(name, []).append(value.split(" => "))
                else:
                    marks[name] = value
    return found


def documented(page, holding):
    """The text of the first block on a page of docs/ that holds some words."""
    return next(block.text for block in blocks(DOCS / page) if holding in block.text)


def entry_points(page, holding):
    """What a block of ``pyproject.toml`` becomes in an installed distribution's ``entry_points.txt``."""
    ((group, points),) = tomllib.loads(documented(page, holding))["project"]["entry-points"].items()
    return f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())


def inline(page, kind):
    """The page's inline tokens of one type, such as ``code_inline`` or ``link_open``."""
    return [child for token in tokens(page) for child in token.children or () if child.type == kind]


@functools.cache
def every_command():
    """Each command and subcommand, by the words that name it."""
    found = {}
    for name, (module, _) in COMMANDS.items():
        found[name] = getattr(import_module(f"blackboard.cli.{module}"), f"{name}_command")
        found |= {f"{name} {word}": each for word, each in getattr(found[name], "commands", {}).items()}
    return found
