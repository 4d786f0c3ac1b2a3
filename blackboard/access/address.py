"""Where the server on a data folder listens, for the commands on its machine.

The file outlives a killed server, and another program may then take its port and be sent the admin's token.
So the address counts only while its server holds a lock, which the system drops however a process ends.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

URL_FILE = "server.url"


def _lock(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / f"{URL_FILE}.lock", thread_local=False)


@contextmanager
def announcing(folder: Path, url: str) -> Iterator[None]:
    """Of several nodes that share a folder, the first keeps the address."""
    path = folder / URL_FILE
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        # The wait is for a command that is looking at the lock just now.
        with suppress(filelock.Timeout):
            stack.enter_context(_lock(folder).acquire(timeout=0.25))
            stack.callback(path.unlink, missing_ok=True)
            with suppress(OSError):  # On a full disk the board can still be read and backed up, with --url.
                path.write_text(url + "\n")
        yield


def announced(folder: Path) -> str | None:
    path = folder / URL_FILE
    try:
        url = path.read_text().strip()
        with _lock(folder).acquire(blocking=False):
            path.unlink()
            return None
    except FileNotFoundError:
        return None
    except filelock.Timeout:
        return url or None
