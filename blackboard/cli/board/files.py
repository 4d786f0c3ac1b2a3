"""``blackboard upload`` and ``download``."""

from pathlib import Path

import click

from blackboard.cli.board.entries import force_option, guard_of, in_flags, version_option
from blackboard.cli.shared.clients import in_space
from blackboard.cli.shared.options import INPUT_FILE, format_option, refuse_to_overwrite
from blackboard.cli.shared.printing import print_json, say
from blackboard.cli.shared.progress import working
from blackboard.client import AsyncClient, Problem


@click.command("upload")
@click.argument("key")
@click.argument("file", type=INPUT_FILE)
@version_option
@force_option
@format_option
@in_space
async def upload_command(
    client: AsyncClient, key: str, file: Path, version: int | None, force: bool, format: str
) -> None:
    """Store FILE under KEY."""
    try:
        with working("Uploading"):
            stored = await client.put_file(key, file, version=guard_of(version, force))
    except Problem as problem:
        raise in_flags(problem, key) from None
    if format == "json":
        print_json(stored)
    else:
        say(f"Stored {key}, version {stored.version}: {stored.size:,} bytes.")


@click.command("download")
@click.argument("key")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--version", type=click.IntRange(1), help="An earlier version.")
@click.option("--force", is_flag=True, help="Overwrite FILE.")
@in_space
async def download_command(
    client: AsyncClient, key: str, file: Path, version: int | None, force: bool
) -> None:
    """Save the file under KEY as FILE."""
    refuse_to_overwrite(file, force)
    with working("Downloading"):
        entry = await client.get_file(key, file, version=version)
    say(f"Saved version {entry.version} of {key} to {file}.")
