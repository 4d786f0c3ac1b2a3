"""``blackboard brainstorm``."""

import asyncio
import secrets
import sys
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from blackboard.cli.sessions.brainstorm_dialogue import propose, ranking_lines, take_part
from blackboard.cli.sessions.invitations import brainstorm_line, make_room, print_invitations
from blackboard.cli.shared.advice import command_line
from blackboard.cli.shared.clients import reach
from blackboard.cli.shared.documents import read_document
from blackboard.cli.shared.options import data_option, format_option, token_option, url_option
from blackboard.cli.shared.printing import Json, print_json, say
from blackboard.cli.shared.terminal import printable
from blackboard.client import AsyncClient
from blackboard.sessions.brainstorm.stages import brainstormers

_WORKERS_SECONDS = 60

Document = tuple[str, str, str]
"""Its name, its text and how that is marked up."""


class Flags(Struct):
    topic: str | None
    files: tuple[Path, ...]
    model: str | None
    idea: tuple[str, ...]
    invite: tuple[str, ...]
    deadline: float
    id: str | None
    no_input: bool
    format: str
    space: str | None
    data: Path
    url: str | None
    token: str | None


@click.command("brainstorm")
@click.argument("topic", required=False)
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(path_type=Path, readable=False))
@click.option("--model", metavar="NAME", help="Let the bundled agents propose and criticise with a model.")
@click.option("--idea", multiple=True, metavar="TEXT", help="An idea of yours. Repeatable.")
@click.option("--invite", multiple=True, metavar="NAME", help="Wait for this person and their agents.")
@click.option(
    "--deadline",
    type=click.FloatRange(1),
    default=1800,
    show_default=True,
    metavar="SECONDS",
    help="Ideas get up to half of it, and ranking the rest.",
)
@click.option("--id", help="Name it. With no TOPIC, take part in the brainstorm of this name.")
@click.option("--no-input", is_flag=True, help="Ask nothing at the terminal.")
@format_option
@click.option("--space", "-s", envvar="BLACKBOARD_SPACE", help="Hold it there. By default it gets its own.")
@data_option
@url_option
@token_option
def brainstorm_command(**given: Any) -> None:
    """Gather ideas on TOPIC from people and agents, then have them criticised and ranked.

    Each FILE is background for them to read. It starts a server of its own unless one is running.
    """
    flags = Flags(**given)
    if not (flags.topic or "").strip() and (flags.topic is not None or not flags.id):
        raise click.UsageError("Give a TOPIC, or with --id a brainstorm to take part in.")
    documents: list[Document] = [(printable(file.name), *read_document(file)) for file in flags.files]
    asyncio.run(_brainstorm(flags, documents))


async def _brainstorm(flags: Flags, documents: list[Document]) -> None:
    interactive = not flags.no_input and sys.stdin.isatty()
    id = flags.id or f"ideas-{secrets.token_hex(3)}"
    async with reach(flags.url, flags.token, flags.data) as reached:
        client = reached.client.using(space=flags.space or id)
        me = await client.request("GET", "/v1/me")
        if flags.topic:
            await make_room(reached, me, flags.space, id, flags.invite, members=flags.invite)
            session = await _open(client, flags, id, documents, me["principal"], reached.embedded)
        else:
            session = await client.request("GET", client.path("sessions", id))
        # In a shared space with nobody to wait for, others get the whole stage in which to turn up.
        alone = not (session["seats"] or session["wait_for"])
        open_house = alone and flags.space is not None and not reached.embedded
        if session["state"] in ("proposing", "ranking") and not alone:
            in_person = me["actor"] == me["principal"] and (interactive or bool(flags.idea))
            await client.request("POST", client.path("sessions", id, "join"), {"in_person": in_person})
        for text in flags.idea:
            await propose(client, id, text)
        await take_part(client, id, me["actor"], interactive=interactive, hurry=alone and not open_house)
        ranking = await client.request("GET", client.path("sessions", id, "ideas"))
        session = await client.request("GET", client.path("sessions", id))
    for agent, note in session["notes"].items():
        say(f"{agent}: {' '.join(note.split())}", err=True)
    if flags.format == "json":
        print_json({"id": id, "space": session["space"], **ranking})
    else:
        say("\n".join(ranking_lines(ranking)))
    if not ranking["groups"]:
        raise click.exceptions.Exit(1)
    say(f"\nFor the record of it:\n  {command_line('record', id)}", err=True)


async def _brainstormers(client: AsyncClient, model: str | None) -> list[str]:
    if model:
        await client.request("POST", client.path("plugins", "models"), {"model": model})
    plugins = await client.request("GET", client.path("plugins"), params={"wait": _WORKERS_SECONDS})
    return brainstormers({agent["name"]: agent["kinds"] for agent in plugins["agents"]}, model)


async def _open(
    client: AsyncClient, flags: Flags, id: str, documents: list[Document], person: str, embedded: bool
) -> Json:
    panel, about = await _brainstormers(client, flags.model), []
    for number, (name, text, format) in enumerate(documents, 1):
        written = await client.put(
            f"brainstorms/{id}/{number}", {"name": name, "format": format, "text": text}
        )
        about.append({"key": written.key, "version": written.version})
    spaces = (await client.request("GET", "/v1/spaces"))["spaces"]
    body = {
        "id": id,
        "kind": "brainstorm",
        "topic": flags.topic,
        "about": about,
        "context": {"model": flags.model} if flags.model else {},
        "panel": panel,
        "participants": next(space["members"] for space in spaces if space["name"] == (flags.space or id)),
        # Quick agents must not end the first stage before whoever asked has had a word.
        "wait_for": [*flags.invite, *([person] if panel else [])],
        "deadline": flags.deadline,
    }
    session: Json = await client.request("POST", client.path("sessions"), body)
    if not flags.model:
        say("No --model was given, so people and outside agents supply the ideas.", err=True)
    if flags.invite:
        print_invitations(flags.invite, id, session["space"], session["public_url"], brainstorm=True)
    elif flags.space and not embedded:
        line = brainstorm_line(id, session["space"], session["public_url"])
        say(f"To propose and score ideas at a terminal: {line}", err=True)
    return session
