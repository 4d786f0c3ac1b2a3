"""``blackboard agents``."""

import click

from blackboard.cli.work.own_agents import add_command, list_command, remove_command, share_command
from blackboard.cli.work.running_agents import exec_command, run_command


@click.group("agents")
def agents_command() -> None:
    """Run and manage agents."""


for command in (add_command, list_command, share_command, remove_command, run_command, exec_command):
    agents_command.add_command(command)
