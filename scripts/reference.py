"""Write the pages of docs/reference that are drawn from the code: python scripts/reference.py"""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from itertools import groupby
from pathlib import Path

import click
import msgspec

from blackboard.cli import COMMANDS, SECTIONS
from blackboard.server.catalogue import Operation, Who, load_catalogue
from blackboard.settings import Settings

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
GENERATED = "<!-- Written by scripts/reference.py. Change the code, and run that. -->\n"

# The manual's page on command lines explains these once.
COMMON_FLAGS = ("--url", "--token", "--data")
WHO = {
    Who.PUBLIC: "no token",
    Who.ANYONE: "any",
    Who.PERSON: "person",
    Who.AGENT: "agent",
    Who.ADMIN: "admin",
}


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [columns, *([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows)]
    heading, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([heading, "|---" * len(columns) + "|", *body]) + "\n"


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _fields(struct: object, leave_out: Sequence[str] = ()) -> list[str]:
    if not (isinstance(struct, type) and issubclass(struct, msgspec.Struct)):
        return []
    fields = [field for field in msgspec.structs.fields(struct) if field.name not in leave_out]
    return [f"**{field.encode_name}**" if field.required else field.encode_name for field in fields]


def _takes(operation: Operation) -> str:
    query = _fields(operation.parameters_type, [*operation.path_names, "if_match"])
    body = ", ".join(_fields(operation.body_type)) or (
        "any JSON" if operation.body_type is msgspec.Raw else ""
    )
    header = "If-Match" if "if_match" in operation.parameter_names else ""
    return "; ".join(filter(None, [body, "?" + ", ".join(query) if query else "", header]))


def _call(operation: Operation) -> Sequence[str]:
    path = operation.path.replace("/v1/spaces/{space}/", "S/").replace("*", "")
    who = WHO[operation.who] + (f", `{operation.action}`" if operation.action else "")
    return f"`{operation.method} {path}`", who, operation.description.partition("\n\n")[0], _takes(operation)


def operations() -> Iterator[str]:
    yield """# Operations

Every call of [the HTTP API](../http.md). A server's `/openapi.json` has each field's type, and the answers.

- `S` stands for `/v1/spaces/{space}`.
- **Token** says whose token may make the call, and which action a [limited token](../delegation.md) needs.
- **Takes** lists the JSON body's fields, and after `?` the query's parameters. Bold ones are required.
"""
    ordered = sorted(load_catalogue().operations.values(), key=lambda operation: operation.tag)
    subjects = {tag: list(each) for tag, each in groupby(ordered, lambda operation: operation.tag)}
    yield " · ".join(f"[{tag}](#{anchor(tag)})" for tag in subjects) + "\n"
    for tag, each in subjects.items():
        yield f"## {tag}\n"
        yield table(["Call", "Token", "What it does", "Takes"], map(_call, each))


def _setting(field: msgspec.structs.FieldInfo) -> Sequence[str]:
    about = next(meta.description for meta in field.type.__metadata__ if meta.description)
    default = field.default
    shown = "" if default == "" else f"`{default}`"
    if field.name.endswith("_bytes"):
        power = max(power for power in range(4) if default % 1024**power == 0)
        shown += f" ({default // 1024**power} {'BKMG'[power]}iB)" if power else ""
    return f"`{field.name}`", shown, about


def settings() -> Iterator[str]:
    yield """# Settings

A server's limits and defaults. Change one with `blackboard serve --set max_wait=60`, or with a variable
such as `BLACKBOARD_MAX_WAIT=60`; the flag wins. Times are in seconds.
What the arbiter weighs by is in [the rule file](../rules.md#keys) instead.
"""
    yield table(["Setting", "Default", "Meaning"], map(_setting, msgspec.structs.fields(Settings)))


def _option(option: click.Option, context: click.Context) -> Sequence[str]:
    flags, about = option.get_help_record(context) or ("", "")
    return f"`{flags}`", about.replace("*", "\\*")


def _command(name: str, command: click.Command) -> Iterator[str]:
    if isinstance(command, click.Group):
        for word, each in command.commands.items():
            yield from _command(f"{name} {word}", each)
        return
    context = click.Context(command)
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    common = [each.opts[0] for each in options if each.opts[0] in COMMON_FLAGS]
    own = [each for each in options if each.opts[0] not in COMMON_FLAGS]
    arguments = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    yield f"### {name}\n"
    yield f"`{' '.join(['blackboard', name, *arguments])}`\n"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        verbatim = paragraph.startswith("\b\n")
        yield f"```text\n{paragraph[2:]}\n```\n" if verbatim else paragraph + "\n"
    rows = [_option(each, context) for each in own]
    rows += [
        (", ".join(f"`{flag}`" for flag in common), "[Which server](../commands.md#finding-the-server).")
    ] * bool(common)
    if rows:
        yield table(["Option", "Meaning"], rows)


def commands() -> Iterator[str]:
    yield """# Commands

Every command and option, as `blackboard help COMMAND` prints them. [Using the commands](../commands.md) has
what they share: how they find the server, their exit codes, and shell completion.
"""
    loaded = {
        name: getattr(import_module(f"blackboard.cli.{module}"), f"{name}_command")
        for name, (module, _) in COMMANDS.items()
    }
    first = {
        name: " ".join([name, *list(getattr(each, "commands", ()))[:1]]) for name, each in loaded.items()
    }
    yield table(
        ["To", "Use"],
        [
            (heading, ", ".join(f"[{name}](#{anchor(first[name])})" for name in section))
            for heading, section in SECTIONS.items()
        ],
    )
    for heading, section in SECTIONS.items():
        yield f"## {heading}\n"
        for name in section:
            yield from _command(name, loaded[name])


def pages() -> dict[Path, str]:
    return {
        FOLDER / f"{page.__name__}.md": "\n".join([GENERATED, *page()])
        for page in (operations, settings, commands)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
