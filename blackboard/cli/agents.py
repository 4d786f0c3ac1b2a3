"""``blackboard agents``."""

import click

from blackboard.cli.running_agents import exec_command, run_command


@click.group("agents")
def agents_command() -> None:
    """Run and manage agents."""


agents_command.add_command(run_command)
agents_command.add_command(exec_command)
