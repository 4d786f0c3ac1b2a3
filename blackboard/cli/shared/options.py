"""The flags that commands share."""

import os
import re
import shutil
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click
import msgspec
from platformdirs import user_data_path

from blackboard.errors import Problem

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _folder(context: click.Context, option: click.Parameter, path: Path) -> Path:
    if str(path).startswith(("postgres:", "postgresql:")):
        raise click.BadParameter("it takes a folder. A database's URL goes after --database.")
    return path


data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="BLACKBOARD_DATA",
    default=lambda: user_data_path("blackboard"),
    callback=_folder,
    help="The data folder of a server on this machine.  [env: BLACKBOARD_DATA]",
)
url_option = click.option("--url", envvar="BLACKBOARD_URL", help="The server.  [env: BLACKBOARD_URL]")
token_option = click.option(
    "--token",
    envvar="BLACKBOARD_TOKEN",
    help="Your token. On the server's machine the default is the admin's.  [env: BLACKBOARD_TOKEN]",
)
space_option = click.option(
    "--space",
    "-s",
    envvar="BLACKBOARD_SPACE",
    help="The space, if you have several.  [env: BLACKBOARD_SPACE]",
)


def formats_option(default: str, *others: str) -> Callable[[Any], Any]:
    choice = click.Choice([default, *others])
    return click.option("--format", type=choice, default=default, show_default=True, help="How to print it.")


format_option = formats_option("text", "json")


class _InputFile(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if os.path.isdir(value) or not os.path.exists(value):
            raise Problem(404, "no_such_file", f"There is no file {value}.")
        return Path(value)


INPUT_FILE = _InputFile(dir_okay=False)
# For text that may name a file. It is not checked, and the shell completes it as a path.
MAYBE_FILE = click.Path(readable=False)


def read_time(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    try:
        if text and (ago := re.fullmatch(r"([0-9]+)([smhd])", text)):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        time = datetime.fromisoformat(text) if text else None
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "give a time such as 2027-01-31T09:00, or an age such as 30m or 2d"
        ) from None
    return time and time.replace(tzinfo=time.tzinfo or UTC)


def require_program(name: str) -> None:
    if shutil.which(name) is None:
        raise Problem(404, "no_such_command", f"There is no command {name} that can be run.")


def refuse_to_overwrite(file: Path, force: bool) -> None:
    if file.exists() and not force:
        raise Problem(409, "file_exists", f"{file} exists. Name another file, or add --force.")


def read_assignments(given: tuple[str, ...]) -> dict[str, Any]:
    """Each NAME=VALUE, where a value that is not JSON is text."""
    settings = {}
    for setting in given:
        name, equals, text = setting.partition("=")
        if not equals:
            raise click.UsageError(f"--set takes NAME=VALUE, not {setting!r}.")
        try:
            settings[name] = msgspec.json.decode(text)
        except msgspec.DecodeError:
            settings[name] = text
    return settings


set_option = click.option(
    "--set", "settings", metavar="NAME=VALUE", multiple=True, help="A setting; null restores its default."
)
