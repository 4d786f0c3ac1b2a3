"""The commands for entries, and the flags that all commands share."""

import asyncio
import json
import sys

from aiohttp import web
from aiohttp.test_utils import TestServer
from click.testing import CliRunner
from support.servers import command

from blackboard.cli import main


async def run(*arguments, input=None, **variables):
    """``blackboard`` in this process, which is much quicker than in its own."""
    unset = dict.fromkeys(
        ["BLACKBOARD_URL", "BLACKBOARD_TOKEN", "BLACKBOARD_SPACE", "BLACKBOARD_ADMIN_TOKEN"]
    )
    arguments = list(map(str, arguments))
    result = await asyncio.to_thread(
        CliRunner().invoke, main, arguments, input, env=unset | variables, catch_exceptions=False
    )
    return result.exit_code, result.stdout, result.stderr


def as_person(api):
    return {"BLACKBOARD_URL": api.url, "BLACKBOARD_TOKEN": api.token, "BLACKBOARD_SPACE": "team"}


async def test_put_get_list_watch_and_delete(team):
    ana = as_person(team.ana)
    assert await run("put", "a/../b", '{"n": 1.10}', **ana) == (0, "Wrote a/../b, version 1.\n", "")
    assert "1.10" in (await run("get", "a/../b", **ana))[1]

    code, _, err = await run("put", "a/../b", "2", **ana)
    assert (code, "--version 1 or --force" in err) == (1, True)
    assert (await run("put", "a/../b", "-", "--version", 1, input="\ufeff[2]\r\n", **ana))[0] == 0
    entry = json.loads((await run("get", "a/../b", "--format", "json", **ana))[1])
    assert (entry["value"], entry["version"], entry["actor"]) == ([2], 2, "ana")

    listing = json.loads((await run("list", "a/", "--format", "json", **ana))[1])
    assert [entry["key"] for entry in listing["entries"]] == ["a/../b"]
    assert (await run("delete", "a/../b", "--force", **ana))[0] == 0
    _, out, _ = await run(
        "watch", "a/", "--cursor", listing["cursor"], "--count", 1, "--format", "json", **ana
    )
    assert json.loads(out)["type"] == "entry.deleted"


async def test_text_that_is_not_json_is_stored_only_when_asked(team):
    ana = as_person(team.ana)
    code, _, err = await run("put", "note", "hello", **ana)
    assert (code, "--text" in err) == (1, True)
    await run("put", "note", "hello", "--text", **ana)
    assert (await run("get", "note", **ana))[1] == "hello\n"


async def test_no_command_lets_an_entry_drive_the_terminal(team):
    ana, key = as_person(team.ana), "k\x1b[2J\nforged"
    await team.ana.post("S/txn", {"writes": [{"key": key, "value": "\x9b31m\u202e\x1b]0;title\x07"}]})
    for arguments in (["get", key], ["list", "k"], ["watch", "k", "--cursor", 0, "--count", 1]):
        for format in ("text", "json"):
            code, out, _ = await run(*arguments, "--format", format, **ana)
            assert code == 0
            assert out.replace("\n", "").isprintable()
            assert "\nforged" not in out


async def test_the_admin_token_goes_only_to_the_server_on_its_folder(start, tmp_path):
    server = await start()
    server.options.admin_token = None
    await server.restart()
    data, heard = tmp_path / "data", []
    if server.node.admin_token is None:  # A node that joins a shared database is not told the token.
        (data / "admin.token").write_text(server.admin.token)

    async def listen(request):
        heard.append(request.headers.get("Authorization"))
        return web.json_response({})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", listen)
    async with TestServer(app) as other:
        elsewhere = str(other.make_url(""))
        assert (await run("plugins", "list", "--data", data))[0] == 0
        assert (await run("plugins", "list", "--data", data, "--url", server.url + "/"))[0] == 0
        theirs = {"BLACKBOARD_URL": elsewhere, "BLACKBOARD_TOKEN": "theirs"}
        assert (await run("plugins", "list", "--data", data, **theirs))[0] == 0
        assert "needs a token" in (await run("plugins", "list", "--data", data, "--url", elsewhere))[2]

        # What a killed server leaves behind, when another program has since taken its port.
        await server.stop()
        (data / "server.url").write_text(elsewhere)
        assert "No server is running" in (await run("watch", "--space", "s", "--data", data))[2]
    assert heard == []


async def test_take_finishes_a_tuple_only_if_its_command_succeeds(team):
    ana, job = as_person(team.ana), '{"kind": "job"}'
    await run("put", "--tuple", '{"kind": "job", "n": 1.50}', **ana)
    assert (await command("take", job, "--", sys.executable, "-c", "exit(9)", **ana))[0] == 1
    assert await command("take", job, "--wait", 0, **ana) == (0, '{"kind": "job", "n": 1.50}\n', "")

    await run("put", "--tuple", job, **ana)
    reader = "import json, sys; assert json.load(sys.stdin) == {'kind': 'job'}"
    assert (await command("take", job, "--", sys.executable, "-c", reader, **ana))[0] == 0
    assert (await command("take", job, "--wait", 0, **ana))[0] == 3


async def test_a_taker_that_is_told_to_stop_ends_its_command_and_gives_the_tuple_back(team):
    await team.ana.post("S/tuples", {"value": {"kind": "job"}})
    stop_taker = "read tuple; sleep 150 && echo Still at work & kill $PPID; wait"
    # All that the command started holds the output pipe, so this returns only once that has ended.
    code, out, _ = await command("take", "{}", "--", "sh", "-c", stop_taker, **as_person(team.ana))
    assert out == ""
    assert code == 130
    assert (await team.ana.post("S/tuples/read", {"template": {}}))["value"] == {"kind": "job"}
