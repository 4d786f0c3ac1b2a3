"""Ports for servers that are told theirs beforehand, or that keep it over a restart.

One that the system chose could be given to another test while nothing listens on it. These lie below the
range that it chooses from, and each of pytest's workers has a block of its own.
"""

import itertools
import os
import random
import socket
from contextlib import suppress

_BLOCK, _BLOCKS = 500, 24
_FIRST = 20_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % _BLOCKS * _BLOCK
# From a place of its own, in case another run of the tests is under way.
_turns = itertools.count(random.SystemRandom().randrange(_BLOCK))


def free_port():
    for turn in itertools.islice(_turns, _BLOCK):
        with suppress(OSError), socket.create_server(("127.0.0.1", _FIRST + turn % _BLOCK)) as probe:
            return probe.getsockname()[1]
    raise OSError(f"No port is free from {_FIRST} to {_FIRST + _BLOCK - 1}.")
