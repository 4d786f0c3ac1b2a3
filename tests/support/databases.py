"""PostgreSQL for tests: a schema each in the database that a variable names."""

import asyncio
import os
import secrets
import shutil
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

VARIABLE = "TEST_DATABASE_URL"
URL = os.environ.get(VARIABLE)
MISSING = f"needs PostgreSQL: set {VARIABLE} to the URL of a database for tests"
_SCRIPT = Path(__file__).parents[2] / "scripts" / "postgres"


@asynccontextmanager
async def connected(url):
    import asyncpg

    connection = await asyncpg.connect(url)
    try:
        yield connection
    finally:
        await connection.close()


@asynccontextmanager
async def empty_database():
    """The URL of a new schema, which takes far less time to make than a database."""
    schema = f"test_{secrets.token_hex(8)}"
    async with connected(URL) as connection:
        await connection.execute(f"CREATE SCHEMA {schema}")
        try:
            yield f"{URL}{'&' if '?' in URL else '?'}search_path={schema},public"
        finally:
            await connection.execute(f"DROP SCHEMA {schema} CASCADE")


class OwnPostgres:
    """A PostgreSQL that may be crashed. Its folder is not under pytest's, which another user cannot enter."""

    async def __aenter__(self):
        self._folder = tempfile.mkdtemp(prefix="blackboard-postgres-")
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop("immediate")
        shutil.rmtree(self._folder)

    async def start(self):
        self.url = (await run(_SCRIPT, "start", self._folder)).strip()

    async def stop(self, mode):
        await run(_SCRIPT, "stop", self._folder, mode)


async def run(*command):
    process = await asyncio.create_subprocess_exec(*map(str, command), stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    assert process.returncode == 0, command[0]
    return output.decode()


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program} on PATH")
