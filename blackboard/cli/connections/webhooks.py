"""``blackboard webhooks``: events out to other programs, and their requests in."""

from typing import Any

import click

from blackboard.cli.shared.clients import in_served_space, with_server
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.cli.shared.prompts import read_secret
from blackboard.client import AsyncClient, segment

own_secret_option = click.option(
    "--own-secret", is_flag=True, help="Ask for the other side's secret, in place of making one."
)


@click.group("webhooks")
def webhooks_command() -> None:
    """Post events to other programs, and turn their requests into entries or tasks."""


def _show_secret(secret: str, own: bool) -> None:
    if not own:
        say(f"Its signing secret, shown only now: {secret}")


@webhooks_command.command("add")
@click.argument("address")
@click.option("--prefix", default="", help="Only keys that start with this.")
@click.option("--type", "types", multiple=True, help="Only these, such as task.completed, or task for all.")
@click.option("--from-start", is_flag=True, help="Send the space's whole history first.")
@own_secret_option
@format_option
@in_served_space
async def add(
    client: AsyncClient,
    address: str,
    prefix: str,
    types: tuple[str, ...],
    from_start: bool,
    own_secret: bool,
    format: str,
) -> None:
    """Post the events that you may read in a space to ADDRESS."""
    body = {
        "url": address,
        "prefix": prefix,
        "types": types,
        "cursor": "0" if from_start else None,
        "secret": read_secret("The signing secret") if own_secret else None,
    }
    added = await client.request("POST", client.path("webhooks"), body)
    if format == "json":
        print_json(added)
        return
    say(f"Added {added['id']}.")
    _show_secret(added["secret"], own_secret)


@webhooks_command.command("receive")
@click.argument("name")
@click.option("--prefix", help="Of the entries' keys; hooks/NAME/ unless given.")
@click.option("--task", is_flag=True, help="Each message is a task, with a goal and perhaps steps.")
@click.option("--goal", help="Make a task with this goal, and the message as its input.")
@click.option("--capability", help="What it takes to do that task.")
@own_secret_option
@format_option
@in_served_space
async def receive(
    client: AsyncClient,
    name: str,
    prefix: str | None,
    task: bool,
    goal: str | None,
    capability: str | None,
    own_secret: bool,
    format: str,
) -> None:
    """Make an address whose signed requests become entries or tasks, written by your agent NAME."""
    body = {
        "agent": name,
        "makes": "task" if task or goal else "entry",
        "prefix": prefix,
        "goal": goal,
        "capability": capability,
        "secret": read_secret("The signing secret") if own_secret else None,
    }
    added = await client.request("POST", client.path("receivers"), body)
    if format == "json":
        print_json(added)
        return
    say(f"Have the sender post to {added['url']}")
    _show_secret(added["secret"], own_secret)


def _note(hook: dict[str, Any]) -> str:
    aside = f", {len(hook['set_aside'])} set aside" if hook["set_aside"] else ""
    return f"{hook['delivered']} delivered{aside}. {hook['reason'] or ''}"


@webhooks_command.command("list")
@format_option
@with_server
async def list_webhooks(client: AsyncClient, format: str) -> None:
    """List yours in both directions, or as the admin everyone's."""
    found = await client.request("GET", "/v1/webhooks") | await client.request("GET", "/v1/receivers")
    if format == "json":
        print_json(found)
        return
    outgoing = [
        (each["id"], each["owner"], each["space"], f"to {each['address']}", each["state"], _note(each))
        for each in found["webhooks"]
    ]
    incoming = [
        (each["id"], each["owner"], each["space"], f"from {each['agent']}", "listening", each["url"])
        for each in found["receivers"]
    ]
    print_table(["id", "owner", "space", "direction", "state", "note"], outgoing + incoming)


@webhooks_command.command("failures")
@format_option
@with_server
async def failures(client: AsyncClient, format: str) -> None:
    """List the events that have not been delivered, and why."""
    hooks = (await client.request("GET", "/v1/webhooks"))["webhooks"]
    if format == "json":
        print_json({"webhooks": [hook for hook in hooks if hook["failing"] or hook["set_aside"]]})
        return
    rows = []
    for hook in hooks:
        for failure in filter(None, [hook["failing"], *hook["set_aside"]]):
            again = "set aside" if failure is not hook["failing"] else (hook["next_try"] or "held")[:19]
            what = f"{failure['type']} {failure['key']}"
            rows.append((hook["id"], what, failure["attempts"], again, failure["error"]))
    print_table(["webhook", "event", "tries", "next try", "error"], rows, empty="No failures.")


@webhooks_command.command("retry")
@click.argument("id")
@with_server
async def retry(client: AsyncClient, id: str) -> None:
    """Try a webhook again now, with the events that were set aside."""
    await client.request("POST", f"/v1/webhooks/{segment(id)}/retry")
    say(f"{id} is trying again.")


@webhooks_command.command("remove")
@click.argument("id")
@with_server
async def remove(client: AsyncClient, id: str) -> None:
    """Remove an outgoing or incoming webhook."""
    await client.request("DELETE", f"/v1/{'webhooks' if id.startswith('w') else 'receivers'}/{segment(id)}")
    say(f"Removed {id}.")


def _print_allowed(answer: dict[str, list[str]]) -> None:
    print_table(["allowed"], [[each] for each in answer["addresses"]], empty="No address is allowed.")


@webhooks_command.command("allow")
@click.argument("address", required=False)
@with_server
async def allow(client: AsyncClient, address: str | None) -> None:
    """As the admin, let people point webhooks and notices at ADDRESS. Without one, list those allowed."""
    if address is None:
        _print_allowed(await client.request("GET", "/v1/addresses"))
    else:
        _print_allowed(await client.request("POST", "/v1/addresses", {"address": address}))


@webhooks_command.command("disallow")
@click.argument("address")
@with_server
async def disallow(client: AsyncClient, address: str) -> None:
    """As the admin, take ADDRESS off that list."""
    _print_allowed(await client.request("DELETE", "/v1/addresses", params={"address": address}))
