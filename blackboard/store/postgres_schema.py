"""The tables on PostgreSQL, and what a database must be to hold them."""

from blackboard.errors import Problem
from blackboard.store import landmarks
from blackboard.store.base import FORMAT_VERSION, check_format
from blackboard.store.connections import Connection

# Values are bytea, because jsonb would reorder and round them. Keys take the C collation, which orders
# UTF-8 by code point whatever the database's locale is.
SCHEMA = f"""
CREATE TABLE blackboard (format integer NOT NULL);
INSERT INTO blackboard VALUES ({FORMAT_VERSION});

CREATE TABLE events (
    revision bigint PRIMARY KEY, space text COLLATE "C" NOT NULL, key text COLLATE "C" NOT NULL,
    version bigint NOT NULL, type text COLLATE "C" NOT NULL, actor text NOT NULL, principal text NOT NULL,
    model text, action text NOT NULL, trace_id text COLLATE "C" NOT NULL, time float8 NOT NULL,
    audience text, details bytea, salt bytea NOT NULL, digest bytea NOT NULL, hash bytea NOT NULL, value bytea
);
CREATE INDEX events_by_key ON events (space, key, version);
CREATE INDEX events_by_trace ON events (trace_id);
{landmarks.INDEX}

CREATE TABLE entries (
    space text COLLATE "C", key text COLLATE "C", revision bigint NOT NULL, PRIMARY KEY (space, key)
) WITH (fillfactor = 80);

CREATE TABLE side_rows (
    key text COLLATE "C" PRIMARY KEY, expires float8, due float8, revision bigint NOT NULL,
    value bytea NOT NULL
);
CREATE INDEX side_rows_by_expiry ON side_rows (expires) WHERE expires IS NOT NULL;
CREATE INDEX side_rows_by_due ON side_rows (due) WHERE due IS NOT NULL;

CREATE TABLE file_chunks (
    name text COLLATE "C", number integer, data bytea NOT NULL, PRIMARY KEY (name, number)
);
ALTER TABLE file_chunks ALTER data SET STORAGE EXTERNAL;
"""

_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"


async def migrate(connection: Connection) -> str:
    """Make the tables if they are missing, and give the name of the schema that they are in."""
    encoding, schema = await connection.fetchrow(
        "SELECT current_setting('server_encoding'), current_schema()"
    )
    if encoding != "UTF8":
        raise Problem(
            500,
            "unfit_database",
            f"The database's encoding is {encoding}, which cannot hold every key exactly. "
            "Make one with: createdb --encoding UTF8 --template template0 NAME",
        )
    if schema is None:
        raise Problem(500, "unfit_database", "No schema on the database's search_path exists. Create one.")
    # Of nodes that start together, one makes the tables and the others wait here and then find them.
    await connection.execute(
        "BEGIN; SELECT pg_advisory_xact_lock(hashtext('blackboard ' || current_schema()))"
    )
    tables = {name for (name,) in await connection.fetch(_TABLES)}
    if "blackboard" not in tables:
        if taken := tables & {"events", "entries", "side_rows", "file_chunks"}:
            raise Problem(
                500,
                "unfit_database",
                f"The database has a table {min(taken)} that is not Blackboard's. Give Blackboard a "
                "database of its own, or a schema: add ?search_path=SCHEMA to the URL.",
            )
        await connection.execute(SCHEMA)
    check_format(await connection.fetchval("SELECT format FROM blackboard"))
    await connection.execute("COMMIT")
    return str(schema)
