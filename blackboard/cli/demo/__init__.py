"""``blackboard demo``."""

import asyncio
import tempfile
from pathlib import Path

import click

from blackboard.cli.admin.console import launch, no_browser_option
from blackboard.cli.demo.team import example_board
from blackboard.cli.shared.printing import say
from blackboard.cli.shared.signals import when_told_to_stop


async def _demo(data: Path, port: int, no_browser: bool) -> None:
    stop = asyncio.Event()
    when_told_to_stop(stop.set)
    async with example_board(data, port=port) as (node, admin):
        url = (await admin.request("POST", "/v1/logins"))["url"]
        say(f"Blackboard is serving on {node.url}")
        say("Its team is an example: the people, agents and figures are made up. Ctrl-C throws it away.")
        say(f"Your inbox is at {url}")
        say(f"That link works once. For another: blackboard open --data {data}")
        if not no_browser:
            await asyncio.to_thread(launch, url)
        await stop.wait()


@click.command("demo")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default a free one.")
@no_browser_option
def demo_command(port: int, no_browser: bool) -> None:
    """Run a server with an example team in a temporary folder, and open its inbox."""
    with tempfile.TemporaryDirectory(prefix="blackboard-demo-") as data:
        asyncio.run(_demo(Path(data), port, no_browser))
