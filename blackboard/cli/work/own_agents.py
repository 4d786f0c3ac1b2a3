"""``blackboard agents add``, ``list``, ``share`` and ``remove``."""

from typing import Any

import click

from blackboard.cli.admin.tokens import binding, rights_options
from blackboard.cli.shared.clients import with_client
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.client import AsyncClient, segment
from blackboard.prose import one_line

_GENERAL = {"general": 0.5}
"""What an agent that is given no capability takes, so that it can carry out its own plans."""


@click.command("add")
@click.argument("agent", metavar="NAME")
@click.option("--role", default="", help="What it is for, in your own words.")
@click.option("--model", help="Its model.  [default: the rule file's routes]")
@rights_options
@click.option("--template", default="assistant", show_default=True, help="The role template for its rights.")
@with_client
async def add_command(
    client: AsyncClient, role: str, model: str | None, template: str, **rights: Any
) -> None:
    """Start an agent that speaks for you. The server runs it. Add it again to change it."""
    body = await binding(client, **rights)
    body["capabilities"] = body["capabilities"] or _GENERAL
    name, space = body["agent"], client.using(space=body["spaces"][0])
    # A server that has just started is still loading the agent's code.
    await space.request("GET", space.path("plugins"), params={"wait": 20})
    settings = {"role": role} | ({"model": model} if model else {})
    await client.request("POST", "/v1/agents", body | {"role": template, "settings": settings})
    say(f"{name} now speaks for you in {', '.join(body['spaces'])}. Give it a goal:")
    say(f'  blackboard task submit "..." --agent {name} --space {space.space} --watch')
    if not (model or (await space.request("POST", space.path("models", "route"), {"kind": "act"}))["order"]):
        say("It has no model, so it can do nothing yet. Add it again with --model.", err=True)


@click.command("list")
@click.option(
    "--space", "-s", "where", metavar="SPACE", help="List every agent in this space, with its status."
)
@format_option
@with_client
async def list_command(client: AsyncClient, where: str | None, format: str) -> None:
    """List your agents, or with --space everyone's there."""
    path = client.using(space=where).path("registry") if where else "/v1/agents"
    agents = (await client.request("GET", path))["agents"]
    if format == "json":
        print_json(agents)
    elif where:
        columns = ["agent", "for", "status", "capabilities", "role"]
        print_table(columns, map(_registered, agents), empty=f"No agents are in {where}.")
    else:
        columns = ["agent", "people", "spaces", "tokens", "run by", "model"]
        print_table(
            columns, map(_owned, agents), empty="You have no agents. Try `blackboard agents add NAME`."
        )


def _registered(agent: dict[str, Any]) -> list[object]:
    status = agent["status"] + ("" if agent["breaker"] == "closed" else f", breaker {agent['breaker']}")
    able = ", ".join(f"{name} {confidence}" for name, confidence in agent["capabilities"].items())
    return [agent["agent"], agent["person"] or "(anyone)", status, able, one_line(agent["role"], 60)]


def _owned(agent: dict[str, Any]) -> list[object]:
    lists = (", ".join(agent[name]) for name in ("people", "spaces"))
    return [
        agent["name"],
        *lists,
        agent["tokens"],
        "the server" if agent["runs"] else "you",
        agent["settings"].get("model"),
    ]


@click.command("share")
@click.argument("name")
@click.argument("person")
@click.option("--stop", is_flag=True, help="Stop sharing it, and revoke their tokens for it.")
@with_client
async def share_command(client: AsyncClient, name: str, person: str, stop: bool) -> None:
    """Let PERSON make tokens of their own under your agent's name."""
    await client.request("DELETE" if stop else "PUT", f"/v1/agents/{segment(name)}/people/{segment(person)}")
    say(f"{person} may {'no longer' if stop else 'now'} use the name {name}.")


@click.command("remove")
@click.argument("name")
@with_client
async def remove_command(client: AsyncClient, name: str) -> None:
    """Stop an agent of yours, and revoke its tokens."""
    await client.request("DELETE", f"/v1/agents/{segment(name)}")
    say(f"Removed {name}.")
