"""``blackboard memory``, as a person types it."""

import json

import pytest
from support.servers import command


@pytest.mark.parametrize("database", [None])
async def test_a_folder_is_added_searched_promoted_and_forgotten(team, tmp_path):
    def memory(who, *arguments):
        variables = {"BLACKBOARD_URL": who.url, "BLACKBOARD_TOKEN": who.token, "BLACKBOARD_SPACE": "team"}
        return command("memory", *arguments, cwd=tmp_path, **variables)

    (tmp_path / "docs/.git").mkdir(parents=True)
    (tmp_path / "docs/.git/notes.md").write_text("Redis password")
    (tmp_path / "docs/Cache.MD").write_bytes(b"\xef\xbb\xbf# Cache\r\n\r\nWe use Redis.\x1b[2J\r\n")
    (tmp_path / "docs/empty.txt").touch()
    code, out, err = await memory(team.ana, "add", "docs")
    assert (code, out) == (1, "docs/Cache.MD: 1 added, 0 kept, 0 forgotten (private)\n")
    assert "empty.txt is empty" in err
    assert "cannot be read" in (await memory(team.ana, "add", "dcos/plan.md"))[2]

    _, out, err = await memory(team.ana, "search", "redis")
    assert "private, confirmed, from docs/Cache.MD:3" in out
    assert ("\x1b" in out, "words alone" in err) == (False, True)
    id = out.split()[0]
    await memory(team.ana, "promote", id)
    _, out, _ = await memory(team.bo, "search", "redis", "--format", "json")
    assert [item["id"] for item in json.loads(out)["results"]] == [id]
    await memory(team.ana, "forget", id)
    assert (await team.ana.post("S/memory/search", {"query": "redis"}))["results"] == []
