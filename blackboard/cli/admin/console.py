"""``blackboard open`` and ``blackboard status``."""

import os
import sys
import webbrowser
from datetime import UTC, datetime
from typing import Any

import click

from blackboard.cli.shared.clients import with_server
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.client import AsyncClient
from blackboard.prose import counted, duration

no_browser_option = click.option("--no-browser", is_flag=True, help="Only print the link.")


def launch(url: str) -> None:
    """Without a desktop, a browser in the terminal would use the link up."""
    if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        webbrowser.open(url)


@click.command("open")
@click.argument("page", default="inbox")
@no_browser_option
@with_server
async def open_command(client: AsyncClient, page: str, no_browser: bool) -> None:
    """Sign in to the web console, at its inbox or at a PAGE such as overview. The link works once."""
    url = (await client.request("POST", "/v1/logins", {"page": page}))["url"]
    say(url)
    if not no_browser:
        launch(url)


def _spread(spread: dict[str, Any]) -> str:
    median, most = (duration(float(spread[name])) for name in ("median", "p95"))
    return f"{median} (95% within {most}, of {spread['count']})"


def _stuck(wait: dict[str, Any]) -> tuple[str, ...]:
    waited = (datetime.now(UTC) - datetime.fromisoformat(wait["since"])).total_seconds()
    on = wait["on"] or f"any agent that can {wait['capability']}"
    return (
        on,
        counted(wait["count"], wait["kind"]),
        duration(max(waited, 0)),
        f"{wait['space']} {wait['key']}",
    )


@click.command("status")
@format_option
@with_server
async def status_command(client: AsyncClient, format: str) -> None:
    """Show each agent's state, queue and spending, how long work takes, and what is stuck on whom."""
    status = await client.request("GET", "/v1/status")
    if format == "json":
        print_json(status)
        return
    columns = ["state", "queue", "holding", "breaker", "tokens"]
    rows = [
        (each["agent"], ", ".join(each["people"]), *(each[name] for name in columns), f"{each['cost']:.2f}")
        for each in status["agents"]
    ]
    print_table(["agent", "for", *columns, "cost"], rows, empty="No agents.")
    say("")
    stuck = map(_stuck, status["stuck"])
    print_table(["stuck on", "what", "for", "oldest"], stuck, empty="Nothing is stuck.")
    say(f"\nMessage delay: {_spread(delay) if (delay := status['message_delay']) else 'no messages yet'}")
    for state, spent in status["task_states"].items():
        say(f"Time that a task is {state}: {_spread(spent)}")
    say(f"Tokens a minute, over the last hour: {status['tokens_per_minute']:,.0f}")
