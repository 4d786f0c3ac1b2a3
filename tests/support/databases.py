"""PostgreSQL for tests: a schema each in the database that a variable names."""

import os
import secrets
from contextlib import asynccontextmanager

VARIABLE = "TEST_DATABASE_URL"
URL = os.environ.get(VARIABLE)
MISSING = f"needs PostgreSQL: set {VARIABLE} to the URL of a database for tests"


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
