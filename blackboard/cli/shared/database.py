"""The ``--database`` option."""

import os

import click

VARIABLE = "BLACKBOARD_DATABASE"


def _hide(context: click.Context, option: click.Parameter, url: str | None) -> str | None:
    # Taken out of the environment, so that no child process inherits the password.
    os.environ.pop(VARIABLE, None)
    return url


database_option = click.option(
    "--database",
    metavar="URL",
    envvar=VARIABLE,
    show_envvar=True,
    callback=_hide,
    help="Keep the board in PostgreSQL, which several servers can share: postgresql://USER@HOST/NAME.",
)
