"""A damaged board is refused. It never opens as an empty or a shorter one."""

import os
import shutil
from pathlib import Path

import pytest
from support.api import Team
from support.databases import OwnPostgres, connected, needs
from support.servers import Server, command

from blackboard.errors import Problem


@pytest.fixture
async def folders(http, tmp_path):
    """One board twice: as a clean stop leaves it, and as a crash does, with commits in the journal."""
    server = await Server(http, tmp_path / "stopped").start()
    ana = (await Team.gather(server.admin)).ana
    await ana.post("S/txn", {"writes": [{"key": f"old/{n}", "value": "x" * 2000} for n in range(100)]})
    await server.restart()
    for n in range(10):
        await ana.put(f"S/entries/new/{n}", n)
    shutil.copytree(tmp_path / "stopped", tmp_path / "crashed")
    await server.stop()
    return tmp_path


def cut(share):
    return lambda path: os.truncate(path, int(path.stat().st_size * share))


def zero(share):
    def overwrite(path):
        with path.open("r+b") as file:
            file.seek(int(path.stat().st_size * share) // 4096 * 4096)
            file.write(bytes(8192))

    return overwrite


DAMAGE = [os.unlink, cut(0), cut(0.0001), cut(0.5), cut(0.999), zero(0), zero(0.5)]


@pytest.mark.parametrize(
    ("state", "file"),
    [("stopped", "board.sqlite"), ("crashed", "board.sqlite"), ("crashed", "board.sqlite-wal")],
)
async def test_durable_a_damaged_board_is_refused_and_left_as_it_was(http, folders, state, file):
    for number, damage in enumerate(DAMAGE):
        folder = shutil.copytree(folders / state, folders / str(number))
        damage(folder / file)
        before = {path: path.read_bytes() for path in folder.glob("board.sqlite*") if "shm" not in path.name}
        server = Server(http, folder)
        try:
            await server.start()
        except Problem as problem:
            assert problem.code == "store_damaged", number
            assert before == {path: path.read_bytes() for path in before}, number
            continue
        try:  # The journal may hold all that was damaged.
            assert (state, file) == ("crashed", "board.sqlite"), number
            assert len((await server.admin.get("S/entries", limit=1000))["entries"]) == 111
            assert (await server.admin.get("/v1/verification"))["ok"]
        finally:
            await server.stop()


async def test_the_refusal_says_how_to_go_on_with_what_is_left(http, folders):
    folder = folders / "crashed"
    (folder / "board.sqlite-wal").unlink()
    code, _, error = await command("serve", "--data", folder, "--port", 0)
    assert code == 1 and "cut short, lost or replaced" in error and "Traceback" not in error
    os.unlink(error.rpartition("delete ")[2].strip().removesuffix("."))
    server = await Server(http, folder).start()
    try:
        assert len((await server.admin.get("S/entries", limit=1000))["entries"]) == 101
    finally:
        await server.stop()


@needs("initdb")
async def test_durable_a_log_that_is_cut_short_in_postgres_is_refused(http, tmp_path):
    async with OwnPostgres() as postgres:
        server = await Server(http, tmp_path, postgres.url).start()
        ana = (await Team.gather(server.admin)).ana
        await ana.post("S/txn", {"writes": [{"key": f"old/{n}", "value": "x" * 200} for n in range(500)]})
        await server.stop()
        async with connected(postgres.url) as connection:
            query = "SELECT current_setting('data_directory'), pg_relation_filepath('events')"
            file = Path(*await connection.fetchrow(query))
        await postgres.stop("fast")
        cut(0.5)(file)
        await postgres.start()
        with pytest.raises(Problem, match="could not read block"):
            await Server(http, tmp_path, postgres.url).start()
