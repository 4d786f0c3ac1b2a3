"""``blackboard usage``: what calls to models have used."""

from datetime import UTC, datetime

import click

from blackboard.cli.shared.clients import with_client
from blackboard.cli.shared.options import format_option, read_time
from blackboard.cli.shared.printing import print_json, print_table
from blackboard.client import AsyncClient


@click.command("usage")
@click.option(
    "--by",
    type=click.Choice(["model", "agent", "person", "task", "space"]),
    default="model",
    show_default=True,
    help="What to add them up by.",
)
@click.option("--since", callback=read_time, metavar="DAY", help="The first day in UTC, or an age: 7d.")
@format_option
@with_client
async def usage_command(client: AsyncClient, by: str, since: datetime | None, format: str) -> None:
    """Show the calls, tokens and cost of models: your own and your spaces', or all for the admin."""
    answer = await client.request(
        "GET", "/v1/usage", params={"by": by, "since": since and since.astimezone(UTC).date().isoformat()}
    )
    if format == "json":
        print_json(answer)
        return
    lines = [*answer["usage"], {**answer["total"], "name": "(total)"}] if answer["usage"] else []
    rows = [
        (
            line["name"] or "(none)",
            line["calls"],
            line["input_tokens"],
            line["output_tokens"],
            f"{line['cost']:.4f}",
        )
        for line in lines
    ]
    print_table([by, "calls", "tokens in", "tokens out", "cost"], rows, empty="No model has been called.")
