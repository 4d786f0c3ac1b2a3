"""``blackboard rules``: checking and testing rule files, and their versions on a server."""

import click

from blackboard.arbiter import Layer, load_rules, read_layer
from blackboard.arbiter.files.checking import check
from blackboard.arbiter.files.rule_tests import cases_beside, run_cases
from blackboard.arbiter.files.schema import rule_file_schema
from blackboard.cli.rules.evidence import (
    explain_command,
    learning_command,
    replay_command,
    simulate_command,
    tune_command,
)
from blackboard.cli.shared.clients import anywhere_or_in_space
from blackboard.cli.shared.options import MAYBE_FILE, format_option
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.client import AsyncClient, encode

# A shipped section with more parts than this is summed up in one line unless it is asked for.
_LONG_SECTION = 25


@click.group(
    "rules", commands=[explain_command, learning_command, replay_command, simulate_command, tune_command]
)
def rules_command() -> None:
    """Check, test, apply and tune rule files.

    FILE is a path, or a shipped file: default, design-review or strict. Commands that talk to a server are
    about its rules as a whole, or with --space about one space's.
    """


@rules_command.command("check")
@click.argument("files", type=MAYBE_FILE, metavar="FILE...", nargs=-1, required=True)
@format_option
def check_command(files: tuple[str, ...], format: str) -> None:
    """List errors and warnings. Exits 1 on an error.

    Several files are laid one over another, as a space's is over the server's.
    """
    checked = check([read_layer(file) for file in files])
    if format == "json":
        print_json(checked)
    else:
        for kind, findings in (("error", checked.errors), ("warning", checked.warnings)):
            for found in findings:
                say(f"{found.file}:{found.line}:{found.column}: {kind}: {found.message}")
        if checked.hash:
            say(f"{files[-1]} is valid. Warnings: {len(checked.warnings)}. Hash: {checked.hash[:12]}.")
    if checked.errors:
        raise click.exceptions.Exit(1)


@rules_command.command("test")
@click.argument("file", type=MAYBE_FILE)
@click.option("--cases", type=MAYBE_FILE, help="By default, the cases of team.yaml are in team.tests.yaml.")
@format_option
def test_command(file: str, cases: str | None, format: str) -> None:
    """Run the example cases of a rule file. Exits 1 unless all pass."""
    results = run_cases(load_rules([read_layer(file)]), read_layer(cases) if cases else cases_beside(file))
    failures = [result for result in results if result.status != "passed"]
    if format == "json":
        print_json({"cases": results})
    else:
        for result in failures:
            say(f"{result.file}:{result.line}: {result.status}: {result.name}: {result.message}")
        say(f"{len(results) - len(failures)} of {len(results)} cases passed.")
    if failures:
        raise click.exceptions.Exit(1)


@rules_command.command("schema")
def schema_command() -> None:
    """Print the JSON Schema of a rule file, for editors."""
    print_json(rule_file_schema())


def _scope(client: AsyncClient) -> str:
    return f"the space {client.space}" if client.space else "the server"


@rules_command.command("show")
@click.argument("section", default="")
@click.option("--source", is_flag=True, help="Print the text of the applied file instead.")
@format_option
@anywhere_or_in_space
async def show_command(client: AsyncClient, section: str, source: bool, format: str) -> None:
    """Print the rules in force, and where each part came from."""
    shown = await client.request("GET", "/v1/rules", params={"space": client.space})
    parts = shown["parts"] = [part for part in shown["parts"] if f"{part['path']}.".startswith(section)]
    if format == "json":
        print_json(shown)
        return
    if source:
        if shown["file"] is None:
            raise click.ClickException(f"There is no file of {_scope(client)} that you can read.")
        say("\n".join(shown["file"]["text"].splitlines()))
        return
    say(f"The rules of {_scope(client)}: version {shown['version']}, hash {shown['hash'][:12]}.")
    groups: dict[tuple[str, str], list[tuple[str, str, str]]] = {}
    for part in parts:
        row = part["path"], f"{part['file']}:{part['line']}", encode(part["value"]).decode()
        groups.setdefault((part["path"].partition(".")[0], part["file"]), []).append(row)
    rows = []
    for (name, file), group in groups.items():
        summed = not section and len(group) > _LONG_SECTION and file.startswith("shipped ")
        rows += [(name, file, f"{len(group)} values; see `rules show {name}`")] if summed else group
    print_table(["part", "from", "value"], rows, empty=f"The rules have no part {section}.")


async def _change(client: AsyncClient, method: str, path: str, body: object) -> None:
    answer = await client.request(method, path, body, params={"space": client.space})
    for warning in answer["warnings"]:
        say(f"Warning: {warning}", err=True)
    applied = answer["applied"]
    what = f"{applied['name']}, hash {applied['hash'][:12]}" if applied["hash"] else "no applied file"
    say(f"The rules of {_scope(client)} are at version {applied['version']}: {what}.")


@rules_command.command("apply")
@click.argument("file", type=MAYBE_FILE)
@click.option("--comment", "-m", default="", help="Why, for the history.")
@click.option("--if-version", type=click.IntRange(0), help="Refuse if the rules are at another version.")
@anywhere_or_in_space
async def apply_command(client: AsyncClient, file: str, comment: str, if_version: int | None) -> None:
    """Put a rule file in force, with no restart."""
    layer = read_layer(file)
    body = {"name": layer.name, "text": layer.text, "comment": comment, "if_version": if_version}
    await _change(client, "PUT", "/v1/rules", body)


@rules_command.command("revert")
@click.argument("version", type=click.IntRange(0), required=False)
@anywhere_or_in_space
async def revert_command(client: AsyncClient, version: int | None) -> None:
    """Go back to the version before, or to VERSION.

    Version 0 withdraws the applied file.
    """
    await _change(client, "POST", "/v1/rules/revert", {"version": version})


@rules_command.command("history")
@format_option
@anywhere_or_in_space
async def history_command(client: AsyncClient, format: str) -> None:
    """List the versions that were applied."""
    history = await client.request("GET", "/v1/rules/history", params={"space": client.space, "limit": 1000})
    if format == "json":
        print_json(history)
        return
    print_table(
        ["version", "time (UTC)", "by", "file", "hash", "comment"],
        (
            (
                v["version"],
                v["time"][:19].replace("T", " "),
                v["person"],
                v["name"],
                (v["hash"] or "")[:12],
                v["comment"],
            )
            for v in history["versions"]
        ),
        empty=f"No rules have been applied to {_scope(client)}.",
    )


@rules_command.command("diff")
@click.argument("sides", type=MAYBE_FILE, metavar="[OLD] [NEW | FILE]", nargs=-1)
@anywhere_or_in_space
async def diff_command(client: AsyncClient, sides: tuple[str, ...]) -> None:
    """Show the last change, or compare versions and files.

    OLD and NEW are version numbers. With one side alone, the other is the version in force.
    """
    versions = [int(side) for side in sides if side.isdecimal()]
    if len(sides) > 2 or not all(side.isdecimal() for side in sides[:-1]):
        raise click.UsageError("Give at most two versions, or a version and then a file.")
    body: dict[str, int | Layer] = dict(zip(("old", "new"), versions, strict=False))
    if len(versions) < len(sides):
        body["draft"] = read_layer(sides[-1])
    answer = await client.request("POST", "/v1/rules/diff", body, params={"space": client.space})
    say(answer["diff"].rstrip("\n") or "No difference.")
