"""``blackboard backup``, ``restore`` and ``copy``."""

import asyncio
import os
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import click
import msgspec

from blackboard.board import Origin
from blackboard.board.history.archive import packed, parts_of, unpacked
from blackboard.board.history.restoring import Contents, Restored, check, restore
from blackboard.cli.board.audit import report
from blackboard.cli.shared.database import database_option
from blackboard.cli.shared.options import INPUT_FILE, data_option, refuse_to_overwrite
from blackboard.cli.shared.printing import say
from blackboard.cli.shared.progress import working
from blackboard.cli.shared.reaching import Opened, Target, download, files_option, opened, with_target
from blackboard.errors import Problem
from blackboard.server.restoring import Access
from blackboard.store.opening import mark_moved

replace_option = click.option("--replace", is_flag=True, help="Lose the board that is there now.")
faults_option = click.option(
    "--despite-faults", is_flag=True, help="Go on even if it does not verify, or holds an erased secret."
)


def _counted(contents: Contents) -> str:
    return f"{contents.events:,} events and {contents.files:,} file{'' if contents.files == 1 else 's'}"


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Overwrite FILE, once the new backup is whole.")
@files_option
@with_target
async def backup_command(target: Target, file: Path, force: bool) -> None:
    """Save the whole board, files included, to FILE, and check it. The server goes on serving."""
    refuse_to_overwrite(file, force)
    if not file.parent.is_dir():
        raise Problem(404, "no_folder", f"There is no folder {file.parent}.")
    with (
        working("Backing up"),
        NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.", delete=False) as partial_file,
    ):
        path = Path(partial_file.name)
        try:
            async with target.reached() as board:
                if isinstance(board, Opened):
                    chunks = packed(parts_of(board.store, board.objects))
                else:
                    chunks = download(board, "/v1/backup")
                async for chunk in chunks:
                    partial_file.write(chunk)
            partial_file.flush()
            os.fsync(partial_file.fileno())
            partial_file.close()
            contents = await check(unpacked(path))
            path.replace(file)
        finally:
            path.unlink(missing_ok=True)
    say(f"Saved {_counted(contents)} to {file}.")
    report(contents, "The backup")


@click.command("restore")
@click.argument("file", type=INPUT_FILE)
@replace_option
@faults_option
@click.option(
    "--keep-tokens",
    is_flag=True,
    help="In a new folder or database: nothing happened after the backup, so its tokens may go on working.",
)
@files_option
@with_target
async def restore_command(
    target: Target, file: Path, replace: bool, despite_faults: bool, keep_tokens: bool
) -> None:
    """Make the board what the backup FILE holds. Servers that are running start afresh by themselves."""
    with working("Restoring"):
        async with target.reached(create=True) as board:
            if isinstance(board, Opened):
                contents = await restore(
                    partial(unpacked, file),
                    board.store,
                    board.objects,
                    Access(keep_tokens=keep_tokens),
                    replace=replace,
                    despite_faults=despite_faults,
                    record=Origin.of_server("board.restore"),
                )
            else:
                params = {"replace": replace, "despite_faults": despite_faults, "keep_tokens": keep_tokens}
                with file.open("rb") as content:
                    async with board.stream("POST", "/v1/restore", content, params=params) as response:
                        contents = msgspec.json.decode(await response.read(), type=Restored)
                await board.request("GET", "/readyz")
    say(f"Restored {_counted(contents)}.")
    if contents.lost is None:
        say("If a secret was erased or a space marked sensitive after the backup, do that again.")
    elif contents.lost:
        say(f"Lost what came after the backup: {contents.lost:,} more.")
    for note in contents.notes:
        say(note)


@click.command("copy")
@data_option
@database_option
@files_option
@click.option(
    "--to-files", metavar="FOLDER|s3://...", help="Where files go.  [default: --files, or else the database]"
)
@replace_option
@faults_option
def copy_command(
    data: Path, database: str | None, files: str, to_files: str | None, replace: bool, despite_faults: bool
) -> None:
    """Copy the SQLite board in --data to PostgreSQL: history, tokens, leases, files and hash chain.

    Stop its server first, so that no write is left behind. The SQLite board is kept, and marked as
    moved so that nobody goes on writing to it.
    """
    if database is None:
        raise click.UsageError("Name the database to copy to, with --database or BLACKBOARD_DATABASE.")

    async def copy() -> Contents:
        async with (
            opened(data, None, files, create=False, moved_too=True) as source,
            opened(data, database, to_files or files, create=True) as target,
        ):
            parts = partial(parts_of, source.store, source.objects, secrets_too=True)
            return await restore(
                parts,
                target.store,
                target.objects,
                Access(keep_tokens=True),
                replace=replace,
                despite_faults=despite_faults,
            )

    try:
        with working("Copying"):
            contents = asyncio.run(copy())
    except Problem as problem:
        if problem.code != "folder_in_use":
            raise
        raise Problem(409, problem.code, f"A server is using {data}. Stop it, and then copy.") from None
    mark_moved(data)
    say(f"Copied {_counted(contents)}.\nHead: {contents.head}")
    say("Now start `blackboard serve` with --database. Tokens and cursors go on working.")
