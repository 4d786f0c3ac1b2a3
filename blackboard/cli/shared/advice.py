"""Telling a person what to run next."""

import shlex
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import click
from click.core import ParameterSource

PLACE = ("space", "data", "url")


def command_line(*arguments: str | Path, repeating: Iterable[str] = PLACE) -> str:
    """A command that works where this one did, with those of the options ``repeating`` that were typed."""
    program = Path(sys.argv[0])
    words: list[str | Path]
    if program.name == "__main__.py":
        words = [sys.executable, "-m", "blackboard"]
    else:
        words = [program.name if shutil.which(program.name) == str(program) else program]
    words += arguments
    context = click.get_current_context()
    for name in repeating:
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            words += [f"--{name}", context.params[name]]
    return shlex.join(_near(word) if isinstance(word, Path) else word for word in words)


def _near(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
