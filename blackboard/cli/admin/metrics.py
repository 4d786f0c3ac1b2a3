"""``blackboard metrics``."""

import click

from blackboard.cli.shared.clients import with_server
from blackboard.cli.shared.printing import say
from blackboard.client import AsyncClient


@click.group("metrics")
def metrics_command() -> None:
    """Read the server's Prometheus metrics, or make a token that can."""


@metrics_command.command("show")
@with_server
async def show(client: AsyncClient) -> None:
    """Print them."""
    async with client.stream("GET", "/metrics") as response:
        say((await response.text()).rstrip())


@metrics_command.command("token")
@with_server
async def make_token(client: AsyncClient) -> None:
    """As the admin, print a new token that opens metrics and no space."""
    say((await client.request("POST", "/v1/metrics/tokens"))["token"])
