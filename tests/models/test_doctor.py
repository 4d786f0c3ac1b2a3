"""``blackboard doctor`` names each fault and its fix."""

import json

from support.model_server import model_server, refusal
from support.plugins import Site
from support.servers import command


async def findings(*arguments, **variables):
    code, out, err = await command("doctor", "--format", "json", *arguments, **variables)
    assert "hunter2" not in out + err
    return code, {
        found["part"]: f"{found['state']} {found['detail']}" for found in json.loads(out)["findings"]
    }


async def test_without_a_server_every_part_is_tried(tmp_path, monkeypatch):
    Site(tmp_path / "site", monkeypatch).install("broken", "import no_such_library")
    (tmp_path / "board.sqlite").write_text("not a database" * 100)
    (tmp_path / "rules.yaml").write_text("quorum: 7")
    async with model_server(refusal(401, "bad key hunter2")) as provider:
        with_password = provider.url.replace("//", "//me:hunter2@")
        code, found = await findings(
            *("--data", tmp_path, "--rules", tmp_path / "rules.yaml"),
            *("--model", provider.name, "--model", with_password),
            BLACKBOARD_MODEL_KEY="hunter2",
        )
    assert code == 1
    assert "blackboard restore" in found["store"]
    assert "line 1" in found["rules"]
    assert "no_such_library" in found["plugin broken"]
    assert "Check the key in BLACKBOARD_MODEL_KEY" in found[f"model {provider.name}"]


async def test_a_running_server_and_the_models_of_its_table_are_tried(start):
    async with model_server('{"ready": true}') as provider:
        server = await start(rules=json.dumps({"models": {"available": {"main": {"model": provider.name}}}}))
        code, found = await findings("--data", server.options.data, BLACKBOARD_TOKEN=server.admin.token)
    assert code == 0
    assert all(found[part].startswith("ok") for part in ("store", "rules", "memory index", "model main"))
    assert "sensitive work goes to a person" in found["models"]
