"""``blackboard notify``: where a person's notices go."""

import click

from blackboard.cli.connections.webhooks import allow, disallow
from blackboard.cli.shared.clients import with_server
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.cli.shared.prompts import read_secret
from blackboard.client import AsyncClient, segment


@click.group("notify", commands=[allow, disallow])
def notify_command() -> None:
    """Send escalations, loop alarms and finished tasks to people's chat or mail."""


@notify_command.command("add")
@click.argument("address", required=False)
@click.option("--person", help="Whose it is, if you are the admin.")
@with_server
async def add(client: AsyncClient, address: str | None, person: str | None) -> None:
    """Add a channel. ADDRESS is an Apprise URL; leave it out to be asked for it unseen."""
    body = {"url": address or read_secret("The Apprise URL"), "person": person}
    channel = await client.request("POST", "/v1/channels", body)
    say(f"Notices for {channel['person']} now go to {channel['service']}.")
    say(f"Try it with: blackboard notify test {channel['id']}")


@notify_command.command("list")
@format_option
@with_server
async def list_channels(client: AsyncClient, format: str) -> None:
    """List your channels and how they fare, or as the admin everyone's."""
    channels = (await client.request("GET", "/v1/channels"))["channels"]
    if format == "json":
        print_json(channels)
        return
    print_table(
        ["id", "person", "service", "last sent", "error"],
        [(c["id"], c["person"], c["service"], (c["last_sent"] or "")[:19], c["error"]) for c in channels],
        empty="No channels. Add one with `blackboard notify add`.",
    )


@notify_command.command("test")
@click.argument("id")
@with_server
async def try_channel(client: AsyncClient, id: str) -> None:
    """Send a trial notice to a channel now."""
    await client.request("POST", f"/v1/channels/{segment(id)}/test")
    say("The service took it.")


@notify_command.command("remove")
@click.argument("id")
@with_server
async def remove(client: AsyncClient, id: str) -> None:
    """Stop sending to a channel, and forget its URL."""
    await client.request("DELETE", f"/v1/channels/{segment(id)}")
    say(f"Removed {id}.")
