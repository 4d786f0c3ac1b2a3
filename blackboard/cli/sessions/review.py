"""``blackboard review``."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec import Struct

from blackboard.arbiter import read_layer
from blackboard.cli import INTERRUPTED
from blackboard.cli.sessions.invitations import make_room, print_invitations
from blackboard.cli.sessions.review_dialogue import ask_person, follow
from blackboard.cli.shared.advice import PLACE, command_line
from blackboard.cli.shared.clients import reach
from blackboard.cli.shared.documents import read_document
from blackboard.cli.shared.embedded import names_a_server
from blackboard.cli.shared.options import MAYBE_FILE, data_option, formats_option, token_option, url_option
from blackboard.cli.shared.pages import show
from blackboard.cli.shared.printing import print_json, say
from blackboard.cli.shared.terminal import printable
from blackboard.client import AsyncClient
from blackboard.errors import Problem
from blackboard.prose import counted
from blackboard.sessions.review.page import headline, page
from blackboard.sessions.review.report import Report
from blackboard.sessions.review.reviews import ReviewId, id_for

EXIT_CODES = {"approved": 0, "changes_requested": 3, "waiting": 4}
_WORKERS_SECONDS = 10
_TAKEOVERS = 10


class Flags(Struct):
    file: Path
    model: str | None
    stage: str
    rules: str | None
    no_input: bool
    format: str
    id: str | None
    fresh: bool
    sensitive: bool
    invite: tuple[str, ...]
    space: str | None
    data: Path
    url: str | None
    token: str | None


@click.command("review")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option(
    "--model", metavar="NAME", help="Judge with a model, as ollama:qwen3:8b. Without: check coverage."
)
@click.option(
    "--stage",
    type=click.Choice(["draft", "final"]),
    default="draft",
    help="A final design is asked more than a draft.",
)
@click.option("--rules", type=MAYBE_FILE, help="A rule file, laid over the shipped checklist and weights.")
@click.option("--no-input", is_flag=True, help="Ask nothing. What needs a person waits in the inbox.")
@formats_option("text", "markdown", "html", "json")
@click.option("--id", help="The review to start or continue. By default each file has its own.")
@click.option("--fresh", is_flag=True, help="Ask everything again, and keep no ruling.")
@click.option("--sensitive", is_flag=True, help="Keep it, and all else in its space, to local models.")
@click.option("--invite", metavar="NAME", multiple=True, help="Wait for this person and their agents.")
@click.option("--space", "-s", envvar="BLACKBOARD_SPACE", help="Share it there. By default it gets its own.")
@data_option
@url_option
@token_option
def review_command(**given: Any) -> None:
    """Review a design document: Markdown, reStructuredText, plain text, .docx or PDF.

    It starts a server of its own unless one is running. Run it again to resume, or after an edit to see
    what is resolved. Exits 0 if approved, 3 if changes are requested, 4 if it waits for a person.
    """
    flags = Flags(**given)
    try:
        msgspec.convert(flags.id, ReviewId | None)
    except msgspec.ValidationError as error:
        raise click.BadParameter("use up to 48 letters, digits, - and _.", param_hint="--id") from error
    text, format = read_document(flags.file)
    body = {"name": printable(flags.file.name), "text": text, "format": format}
    body |= {name: given[name] for name in ("stage", "model", "fresh", "invite")}
    try:
        outcome = asyncio.run(_review_to_the_end(flags, body))
    except KeyboardInterrupt:
        say(f"\nStopped, and nothing is lost. To go on: {_resume_command(flags)}", err=True)
        raise click.exceptions.Exit(INTERRUPTED) from None
    raise click.exceptions.Exit(EXIT_CODES[outcome])


async def _review_to_the_end(flags: Flags, body: dict[str, Any]) -> str:
    """The folder's server may be another command's, and end with it. Then this one takes over."""
    for _ in range(0 if names_a_server(flags.url) else _TAKEOVERS):
        try:
            return await _review(flags, body)
        except Problem as problem:
            if problem.code not in ("unreachable", "no_server"):
                raise
    return await _review(flags, body)


async def _review(flags: Flags, body: dict[str, Any]) -> str:
    interactive = not flags.no_input and sys.stdin.isatty() and sys.stderr.isatty()
    async with reach(flags.url, flags.token, flags.data, flags.rules) as reached:
        me = await reached.client.request("GET", "/v1/me")
        id = flags.id or id_for(flags.file.resolve(), me["principal"])
        await make_room(reached, me, flags.space, id, flags.invite)
        client = reached.client.using(space=flags.space or id)
        if flags.rules:
            await _use_rules(client, flags.rules, shared=bool(flags.space), embedded=reached.embedded)
        if flags.sensitive:
            await client.request("PUT", client.path("sensitivity"), {"sensitive": True})
        if flags.model and reached.embedded:
            await _try_model(client, id, flags.model)
        plugins = await client.request("GET", client.path("plugins"), params={"wait": _WORKERS_SECONDS})
        for name in plugins["not_ready"]:
            say(f"The plugin {name} takes no part. `blackboard plugins list` says why.", err=True)
        started = await client.request("POST", client.path("reviews"), body | {"id": id})
        # Should this command have to take over from its server, the rulings given by then must stand.
        body["fresh"] = False
        if flags.invite and started["asked"]:
            print_invitations(flags.invite, started["session"], flags.space or id, started["public_url"])
        report = await follow(client, id, wait_for_people=interactive)
        if interactive:
            report = await ask_person(client, report, me["actor"])
        _print(report, flags, embedded=reached.embedded)
        return report.outcome


async def _use_rules(client: AsyncClient, file: str, *, shared: bool, embedded: bool) -> None:
    """A server that was not started with the file takes it as the rules of the review's own space."""
    if embedded and not (await client.request("GET", "/v1/rules"))["version"]:
        return
    if shared:
        raise click.UsageError(
            "--rules would change the whole space's. Use `blackboard rules apply --space`."
        )
    layer = read_layer(file)
    body = {"name": layer.name, "text": layer.text}
    await client.request("PUT", "/v1/rules", body, params={"space": client.space})


async def _try_model(client: AsyncClient, id: str, name: str) -> None:
    """A mistyped model is one line of error, and not a review in which everyone abstains."""
    from blackboard.models import open_model
    from blackboard.models.providers import AUTO

    # Weights would be loaded twice, and a review that is resumed may need no model at all.
    if name == AUTO or name.startswith("local:"):
        return
    with suppress(Problem):
        await client.request("GET", client.path("reviews", id))
        return
    table = (await client.request("POST", client.path("models", "route"), {}))["table"]
    if name not in table and all(listed["model"] != name for listed in table.values()):
        await open_model(name)


def _print(report: Report, flags: Flags, *, embedded: bool) -> None:
    if flags.format == "json":
        print_json(report)
    else:
        show(page(report), flags.format)
    # The top of a long report has scrolled away by now, so its outcome is said again.
    closing = [f"\n{headline(report)}."]
    if report.outcome == "waiting":
        if report.waiting:
            people = ", ".join(sorted({each.person for each in report.waiting}))
            inbox = "" if embedded else f" in the inbox of {people}"
            closing.append(f"{counted(len(report.waiting), 'question')} to answer{inbox}.")
        closing.append(f"To resume, with all rulings kept:\n  {_resume_command(flags)}")
    elif report.outcome == "changes_requested":
        closing.append(f"After editing, see what is resolved:\n  {_resume_command(flags)}")
    record = command_line("record", report.session)
    say(" ".join(closing) + f"\nFor the decision record:\n  {record}", err=flags.format != "text")


def _resume_command(flags: Flags) -> str:
    return command_line("review", flags.file, repeating=("model", "stage", "rules", "id", *PLACE))
