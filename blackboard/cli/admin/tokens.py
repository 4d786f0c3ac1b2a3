"""``blackboard tokens``, and the flags that say what an agent may do."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import click

from blackboard.cli.admin.people import print_token
from blackboard.cli.shared.clients import only_space, with_client
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.client import AsyncClient, segment

_ACTIONS = ("read", "write", "take", "ask", "answer", "message")
_USUAL_CONFIDENCE = 0.8

capability_option = click.option(
    "--capability",
    "capabilities",
    metavar="NAME[=CONFIDENCE]",
    multiple=True,
    help=f"A kind of step that it takes, with confidence {_USUAL_CONFIDENCE} unless given. Repeat for more.",
)


def rights_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--prefix", "prefixes", multiple=True, help="Only keys that start so. Repeat for more."),
        click.option(
            "--action",
            "actions",
            type=click.Choice(_ACTIONS),
            multiple=True,
            help="Only this right. Repeat for more.",
        ),
        capability_option,
        click.option(
            "--space",
            "-s",
            "spaces",
            multiple=True,
            help="Where it may work. Repeat for more.",
        ),
    ):
        command = option(command)
    return command


def read_capabilities(given: Sequence[str]) -> dict[str, float]:
    try:
        pairs = (each.partition("=") for each in given)
        return {name: float(confidence or _USUAL_CONFIDENCE) for name, _, confidence in pairs}
    except ValueError:
        raise click.UsageError("--capability takes NAME, or NAME=CONFIDENCE as in web_search=0.9.") from None


async def binding(
    client: AsyncClient,
    agent: str,
    spaces: Sequence[str],
    capabilities: Sequence[str],
    actions: Sequence[str],
    prefixes: Sequence[str],
) -> dict[str, Any]:
    """An agent is never given several spaces by default."""
    spaces = spaces or [os.environ.get("BLACKBOARD_SPACE") or await only_space(client)]
    return {
        "agent": agent,
        "spaces": spaces,
        "capabilities": read_capabilities(capabilities),
        "actions": actions or None,
        "prefixes": prefixes or None,
    }


@click.group("tokens")
def tokens_command() -> None:
    """Make, list and revoke the tokens with which agents act for you."""


@tokens_command.command("add")
@click.argument("agent")
@rights_options
@click.option("--role", help="A template, such as observer, reviewer, worker or assistant.")
@click.option("--ttl", type=click.FloatRange(0, min_open=True), help="Seconds until it runs out.")
@format_option
@with_client
async def add_token(
    client: AsyncClient, role: str | None, ttl: float | None, format: str, **rights: Any
) -> None:
    """Make a token for AGENT, and print it."""
    body = await binding(client, **rights) | {"role": role, "ttl": ttl}
    issued = await client.request("POST", "/v1/tokens", body)
    print_token(issued, f"The token {issued['id']} lets {body['agent']} act for you.", format)


def _limit(names: Sequence[str] | None) -> str:
    return "all" if names is None else ", ".join(names) or "none"


@tokens_command.command("list")
@format_option
@with_client
async def list_tokens(client: AsyncClient, format: str) -> None:
    """List the tokens that act for you, or as the admin everyone's."""
    tokens = (await client.request("GET", "/v1/tokens"))["tokens"]
    if format == "json":
        print_json(tokens)
        return
    rows = [
        (
            token["id"],
            token["person"],
            token["agent"] or "(in person)",
            *(_limit(token[name]) for name in ("spaces", "actions", "prefixes")),
            token["expires_at"][:16].replace("T", " ") + " UTC" if token["expires_at"] else "never",
        )
        for token in tokens
    ]
    print_table(["id", "person", "agent", "spaces", "actions", "prefixes", "expires"], rows)


@tokens_command.command("remove")
@click.argument("id")
@with_client
async def remove_token(client: AsyncClient, id: str) -> None:
    """Revoke a token at once."""
    await client.request("DELETE", f"/v1/tokens/{segment(id)}")
    say(f"Revoked {id}.")
