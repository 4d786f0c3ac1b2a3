"""``blackboard take``."""

import asyncio
import signal

import click

from blackboard.cli.board.entries import read_json
from blackboard.cli.shared.clients import in_served_space
from blackboard.cli.shared.options import format_option, require_program
from blackboard.cli.shared.printing import print_json, say
from blackboard.cli.shared.signals import stop_signals
from blackboard.client import AsyncClient, Held, Problem, decode


async def _run_on(held: Held, command: tuple[str, ...]) -> None:
    process = await asyncio.create_subprocess_exec(
        *command, stdin=asyncio.subprocess.PIPE, start_new_session=True
    )
    try:
        await process.communicate(bytes(held.json) + b"\n")
    finally:
        # The tuple is about to go back, and two must not work on it.
        if process.returncode != 0:
            from blackboard.agents.supervision import end_process

            await end_process(process)
    if process.returncode:
        raise Problem(422, "command_failed", f"{command[0]} exited with status {process.returncode}.")


@click.command("take")
@click.argument("template")
@click.argument("command", nargs=-1)
@click.option("--where", metavar="JSON", default="{}", help='Comparisons, as {"size": {"lt": 10}}.')
@click.option("--wait", type=click.FloatRange(0), help="Give up after this many seconds.  [default: never]")
@click.option(
    "--lease", type=click.FloatRange(1), default=30, help="Seconds before a dead taker's tuple returns."
)
@format_option
@in_served_space
async def take_command(
    client: AsyncClient,
    template: str,
    command: tuple[str, ...],
    where: str,
    wait: float | None,
    lease: float,
    format: str,
) -> None:
    """Take one tuple that matches TEMPLATE, a JSON object, and print it. Exit 3 if none came.

    With `-- COMMAND`, the tuple goes to the command's standard input instead. It is finished if the command
    succeeds, and goes back for another taker if it fails.
    """
    if command:
        require_program(command[0])
    for number in set(stop_signals()) - {signal.SIGINT}:
        signal.signal(number, signal.default_int_handler)
    fields, comparisons = decode(read_json(template, "The template")), decode(read_json(where, "--where"))
    try:
        async with client.take(fields, where=comparisons, wait=wait, lease=lease) as held:
            if command:
                await _run_on(held, command)
            else:
                print_json({"key": held.key, "value": held.json} if format == "json" else held.json, indent=0)
    except TimeoutError as error:
        say(str(error), err=True)
        raise click.exceptions.Exit(3) from None
