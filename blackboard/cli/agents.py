"""``blackboard agents``."""

import click


@click.group("agents")
def agents_command() -> None:
    """Run and manage agents."""
