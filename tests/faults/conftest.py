import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from support.api import Team

DISKS = {"healthy": 0, "full": 1, "fsync fails": 2}


class Faults:
    """Controls the disk and the clock of processes that are started with ``variables``."""

    def __init__(self, library):
        self._library, self._control = library, library.with_name("control")
        self._control.write_bytes(bytes(16))

    def variables(self, folder):
        return {
            "LD_PRELOAD": str(self._library),
            "FAULT_CONTROL": str(self._control),
            "FAULT_FOLDER": str(folder),
        }

    def disk(self, state):
        self._set(0, DISKS[state])

    def clock(self, offset):
        self._set(8, offset)

    def _set(self, position, number):
        with self._control.open("r+b") as file:
            file.seek(position)
            file.write(struct.pack("q", number))


@pytest.fixture(scope="session")
def shim():
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and cc on PATH")
    # Not under pytest's folder, which PostgreSQL's user cannot enter.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        library, source = Path(folder, "shim.so"), Path(__file__).with_name("shim.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        yield library


@pytest.fixture
def faults(shim):
    return Faults(shim)


@pytest.fixture
async def capped(spawn):
    """A team whose server has a cap on memory and processor time."""
    server = await spawn()
    if sys.platform == "linux":
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (640 * 2**20, 640 * 2**20))
        process.rlimit(psutil.RLIMIT_CPU, (60, 60))
    return await Team.gather(server.admin)
