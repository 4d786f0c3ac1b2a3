"""Databases that are unfit or set up unsafely, and URLs whose password must stay unsaid."""

import secrets
import socket
import traceback

import pytest
from support import databases
from support.databases import connected
from support.servers import command
from yarl import URL

from blackboard.errors import Problem
from blackboard.settings import Settings
from blackboard.store.opening import open_store

pytest.importorskip("asyncpg")


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize(
    ("url", "says"),
    [
        ("postgresql://ana:hunter2@127.0.0.1:PORT/board", "Cannot open the database"),
        ("postgresql://127.0.0.1:PORT/board?password=hunter2", "Cannot open the database"),
        ("postgresql://ana:x@hunter2@127.0.0.1:PORT/board", "%40"),
        ("postgresql://ana:hunter2/x@127.0.0.1:PORT/board", "%2F"),
        ("postgresql://ana:hunter2#x@127.0.0.1:PORT/board", "%23"),
        ("postgresql://ana:[hunter2]@127.0.0.1:PORT/board", "malformed"),
        ("postgresql://127.0.0.1:hunter2", "malformed"),
        ("postgresql://127.0.0.1:PORT/board?password=x&hunter2", "malformed"),
        ("postgresql://127.0.0.1:PORT/board?password=hunter2&sslmode=strict", "sslmode"),
        ("mysql://ana:hunter2@127.0.0.1:PORT/board", "postgresql://"),
        ("host=127.0.0.1 password=hunter2", "postgresql://"),
        ("", "postgresql://"),
    ],
)
async def test_a_failure_to_connect_says_why_without_the_password(tmp_path, closed_port, url, says):
    with pytest.raises(Problem) as caught:
        await open_store(tmp_path, url.replace("PORT", str(closed_port)), Settings())
    assert says in caught.value.detail
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("flag", [["--database"], ["--data"], ["--rules"], []])
async def test_the_command_never_prints_the_password(tmp_path, closed_port, flag):
    url = f"postgresql://ana:hunter2@127.0.0.1:{closed_port}/board"
    code, out, error = await command("serve", *flag, url, cwd=tmp_path, BLACKBOARD_DATA=str(tmp_path))
    assert code in (1, 2) and "Error:" in error and "Traceback" not in error
    assert "hunter2" not in out + error and not list(tmp_path.glob("postgres*"))


async def test_an_outage_tells_neither_callers_nor_the_log_the_password(join, relay, caplog):
    url = URL(relay.url)
    url = url if url.password else url.with_password("hunter2")
    node = await join(str(url))
    relay.cut()
    reply = await node.admin.call("GET", "/readyz")
    assert reply.status == 503 and "database is not available" in caplog.text
    assert url.password not in reply.body.decode() + caplog.text


async def test_commits_are_durable_whatever_the_database_s_default(join, postgres):
    unsafe = URL(postgres).update_query(
        synchronous_commit="off", default_transaction_isolation="repeatable read"
    )
    store = (await join(str(unsafe))).node.board.store
    async with store.lock() as lock:
        assert (await lock.fetch("SHOW synchronous_commit"))[0][0] == "on"
        assert (await lock.fetch("SHOW transaction_isolation"))[0][0] == "read committed"


async def test_a_stronger_setting_is_kept(join, postgres):
    store = (await join(str(URL(postgres).update_query(synchronous_commit="remote_apply")))).node.board.store
    async with store.lock() as lock:
        assert (await lock.fetch("SHOW synchronous_commit"))[0][0] == "remote_apply"


async def test_a_read_only_database_is_refused(join, postgres):
    with pytest.raises(Problem, match="read-only"):
        await join(str(URL(postgres).update_query(default_transaction_read_only="on")))


async def test_a_database_that_is_not_utf8_is_refused(join, postgres):
    name = f"test_{secrets.token_hex(8)}"
    async with connected(databases.URL) as database:
        await database.execute(
            f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' LOCALE_PROVIDER libc TEMPLATE template0"
        )
        try:
            with pytest.raises(Problem, match=r"LATIN1.*createdb --encoding UTF8"):
                await join(str(URL(databases.URL).with_path(name)))
        finally:
            await database.execute(f"DROP DATABASE {name} (FORCE)")


async def test_another_application_s_tables_are_left_alone(join, postgres):
    async with connected(postgres) as database:
        await database.execute("CREATE TABLE events (id int)")
    with pytest.raises(Problem, match="table events that is not Blackboard's"):
        await join()


async def test_a_later_format_is_refused(near, join, postgres):
    async with connected(postgres) as database:
        await database.execute("UPDATE blackboard SET format = 99")
    with pytest.raises(Problem, match="format 99"):
        await join()
