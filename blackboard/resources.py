"""The system's limits on this process. Windows has none of these."""

import sys
from contextlib import suppress

if sys.platform != "win32":
    import resource


def file_limit() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft


def raise_file_limit() -> None:
    """Each parked long-poll is an open file, and many systems start a process with room for 256 or 1024."""
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        # macOS calls its limit infinite, and then refuses what is above a limit of its kernel.
        for wanted in (hard, 61_440, 10_240):
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (max(wanted, soft), hard))
                return


def limit_memory(size: int) -> None:
    if sys.platform != "win32":
        with suppress(ValueError, OSError):  # There is a lower limit already, or the system enforces none.
            resource.setrlimit(resource.RLIMIT_DATA, (size, size))
