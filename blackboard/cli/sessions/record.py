"""``blackboard record``."""

import asyncio
from pathlib import Path

import click

from blackboard.cli.shared.clients import only_space, reach
from blackboard.cli.shared.options import data_option, formats_option, space_option, token_option, url_option
from blackboard.cli.shared.pages import show
from blackboard.cli.shared.printing import print_json
from blackboard.sessions.records.record import Record
from blackboard.sessions.records.record_page import page


@click.command("record")
@click.argument("session")
@formats_option("markdown", "html", "json", "text")
@space_option
@data_option
@url_option
@token_option
def record_command(
    session: str, format: str, space: str | None, data: Path, url: str | None, token: str | None
) -> None:
    """Print a session's decision record: decisions, reasons, evidence, dissent and open actions."""

    async def fetch() -> Record:
        async with reach(url, token, data, agents=False) as (client, _):
            # Given no space, a brainstorm has one of its own name, and a review's versions share one.
            mine = [] if space else (await client.request("GET", "/v1/me"))["spaces"]
            own = next((name for name in (session, session.rpartition(".")[0]) if name in mine), None)
            client = client.using(space=space or own or await only_space(client))
            return await client.request("GET", client.path("sessions", session, "record"), shape=Record)

    record = asyncio.run(fetch())
    if format == "json":
        print_json(record)
    else:
        show(page(record), format)
