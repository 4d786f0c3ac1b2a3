"""The tables in SQLite."""

import apsw

from blackboard.store import landmarks
from blackboard.store.base import FORMAT_VERSION, check_format

# The value comes last in an event, so that reading the other columns never walks a large value's pages.
# Each change is found by its key in just one table: `entries` while it is current, and `past` once it is
# replaced or if it is a deletion. Beyond the revision in `indexed`, a key that has only its first version may
# be in neither yet: see sqlite_keys.py.
SCHEMA = f"""
CREATE TABLE events (
    revision INTEGER PRIMARY KEY, space TEXT NOT NULL, key TEXT NOT NULL, version INTEGER NOT NULL,
    type TEXT NOT NULL, actor TEXT NOT NULL, principal TEXT NOT NULL, model TEXT, action TEXT NOT NULL,
    trace_id TEXT NOT NULL, time REAL NOT NULL, audience TEXT, details BLOB,
    salt BLOB NOT NULL, digest BLOB NOT NULL, hash BLOB NOT NULL, value BLOB
);
CREATE INDEX events_by_trace ON events (trace_id);
{landmarks.INDEX}

CREATE TABLE entries (
    space TEXT NOT NULL, key TEXT NOT NULL, revision INTEGER NOT NULL, PRIMARY KEY (space, key)
) WITHOUT ROWID;
CREATE TABLE past (
    space TEXT NOT NULL, key TEXT NOT NULL, version INTEGER NOT NULL, revision INTEGER NOT NULL,
    PRIMARY KEY (space, key, version)
) WITHOUT ROWID;
CREATE TABLE indexed (revision INTEGER NOT NULL);
INSERT INTO indexed VALUES (0);
CREATE VIEW changes (space, key, version, revision, deleted) AS SELECT '', '', 0, 0, false WHERE false;
CREATE TRIGGER entry_changed INSTEAD OF INSERT ON changes BEGIN
    INSERT INTO past
        SELECT space, key, new.version - 1, revision FROM entries WHERE space = new.space AND key = new.key;
    INSERT INTO past SELECT new.space, new.key, new.version, new.revision WHERE new.deleted;
    DELETE FROM entries WHERE new.deleted AND space = new.space AND key = new.key;
    INSERT INTO entries SELECT new.space, new.key, new.revision WHERE NOT new.deleted
        ON CONFLICT DO UPDATE SET revision = new.revision;
END;

CREATE TABLE side_rows (
    key TEXT PRIMARY KEY, expires REAL, due REAL, revision INTEGER NOT NULL, value BLOB NOT NULL
) WITHOUT ROWID;
CREATE INDEX side_rows_by_expiry ON side_rows (expires) WHERE expires IS NOT NULL;
CREATE INDEX side_rows_by_due ON side_rows (due) WHERE due IS NOT NULL;
"""


def migrate(connection: apsw.Connection) -> None:
    with connection:
        if connection.pragma("user_version") == 0:
            connection.execute(SCHEMA)
            connection.pragma("user_version", FORMAT_VERSION)
    check_format(connection.pragma("user_version"))
