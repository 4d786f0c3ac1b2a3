import json

import pytest
from support.servers import ADMIN_TOKEN, ServerProcess, command
from support.tampering import blob, run_sql, traced
from support.tasks import do, rule_on_only, step, submit, take, worker

from blackboard.board.history.verifying import parse_head, verify
from blackboard.store.intact import MARK_FILE
from blackboard.store.opening import open_store


async def audit(api, **filters):
    return (await api.get("/v1/audit", **filters))["events"]


async def versions_read(team, agent, **filters):
    events = await audit(team.bo, type="read", actor=agent.name, **filters)
    return {(each["key"], each["version"]) for event in events for each in event["value"]["versions"]}


async def test_accountable(team):
    trace, header = traced(1)
    agent = await team.ana.add_agent("scribe")
    body = {"checks": [{"key": "brief", "version": 1}], "writes": [{"key": "n", "value": 2, "if_version": 1}]}
    await agent.put("S/entries/n", 1)
    await agent.post("S/txn", body, headers=header | {"Blackboard-Model": "small-1"})
    (event,) = await audit(team.bo, trace=trace)
    assert event.pop("time") and len(event.pop("hash")) == 64 and event.pop("revision")
    assert (
        event.items()
        >= {
            "actor": "scribe",
            "principal": "ana",
            "model": "small-1",
            "action": "entries.txn",
            "type": "entry.updated",
            "space": "team",
            "key": "n",
            "version": 2,
            "inputs": [{"key": "n", "version": 1}, {"key": "brief", "version": 1}],
            "value": 2,
            "trace_id": trace,
        }.items()
    )


async def test_filters_and_pages(team):
    agent = await team.bo.add_agent("scribe")
    for api, key in [(team.bo, "a/1"), (agent, "a/10"), (team.ana, "a/2"), (agent, "b")]:
        await api.put(f"S/entries/{key}", 0)
    time = (await team.bo.get("S/entries/a/2"))["time"]
    for filters, keys in [
        ({"actor": "scribe"}, ["a/10", "b"]),
        ({"person": "bo", "space": "team"}, ["a/1", "a/10", "b"]),
        ({"key": "a/1"}, ["a/1"]),
        ({"prefix": "a/1"}, ["a/1", "a/10"]),
        ({"since": time}, ["a/2", "b"]),
        ({"until": time, "prefix": "a"}, ["a/1", "a/10"]),
    ]:
        assert [event["key"] for event in await audit(team.admin, **filters)] == keys, filters
    first = await team.bo.get("/v1/audit", prefix="a/", limit=2)
    rest = await team.bo.get("/v1/audit", prefix="a/", limit=2, after=first["next"])
    assert ([event["key"] for event in rest["events"]], rest["next"]) == (["a/2"], None)


async def test_contained(team):
    await team.ana.post("S/memory", {"text": "a private plan", "tier": "private"})
    await team.ana.call("PUT", "S/entries/_private-name", 1)
    await team.outsider.call("GET", "S/entries/brief")

    async def export(api):
        return (await api.call("GET", "/v1/audit", format="jsonl")).body.decode()

    assert "private plan" in await export(team.ana) and "_private-name" in await export(team.ana)
    assert "private" not in await export(team.bo) and "_memory" not in await export(team.bo)
    (refusal,) = await audit(team.outsider, type="refused")
    assert refusal["value"]["code"] == "not_a_member" and "Monday" not in await export(team.outsider)
    (item,) = await audit(team.admin, prefix="_memory/")
    assert (item["withheld"], item["value"], item["actor"]) == (True, None, "ana")
    assert len(await audit(team.admin, type="refused")) == 2
    tokens = await audit(team.admin, type="token.issued")
    assert tokens and not any("hash" in token["value"] for token in tokens)
    assert (await (await team.ana.add_agent("spy")).call("GET", "/v1/audit")).status == 403


async def test_an_agents_first_read_of_each_version_is_recorded_once(server, team):
    agent = await team.bo.add_agent("reader")
    await team.ana.post("S/txn", {"writes": [{"key": f"docs/{n}", "value": n} for n in range(3)]})
    for _ in range(2):
        await agent.get("S/entries/docs/0")
        await agent.get("S/entries", prefix="docs/")
        await team.bo.get("S/entries/brief")
        await server.restart()
    await team.ana.put("S/entries/docs/0", 9, headers={"If-Match": "*"})
    await agent.all_events("docs/")

    async def reads(**filters):
        events = await audit(team.ana, type="read", **filters)
        assert all((event["actor"], event["principal"]) == ("reader", "bo") for event in events)
        return [[(each["key"], each["version"]) for each in event["value"]["versions"]] for event in events]

    assert await reads() == [[("docs/0", 1)], [("docs/1", 1), ("docs/2", 1)], [("docs/0", 2)]]
    assert await reads(key="docs/2") == [[("docs/2", 1)]]
    assert {event["type"] for event in await team.ana.all_events()} == {"entry.created", "entry.updated"}


async def test_reads_through_composed_answers_are_recorded(team):
    pro, con, reader = [await team.bo.add_agent(name) for name in ("pro", "con", "reader")]

    async def read_by(agent):
        return {key for key, _ in await versions_read(team, agent)}

    await team.ana.ask("q", ["pro", "con"], blind=True)
    await pro.opine("q", "yes")
    await con.get("/v1/work")
    await reader.get("S/questions/q")
    assert await read_by(con) == await read_by(reader) == {"_questions/q"}
    await con.opine("q", "yes")
    await reader.get("S/questions/q")
    assert await read_by(reader) == {"_questions/q", "_opinions/q/pro", "_opinions/q/con"}

    task = await team.ana.post("S/tasks", {"goal": "Paint", "steps": [{"id": "a", "capability": "paint"}]})
    await pro.get(f"S/tasks/{task['id']}")
    cited = {"key": "brief", "version": 1}
    await con.post("S/messages", {"id": "m", "recipient": "pro", "type": "tool_call", "reference": cited})
    await pro.get("S/messages")
    await pro.get("S/messages/m/payload")
    key = f"_tasks/{task['id']}"
    assert await read_by(pro) == {key, f"{key}/steps/a", "_messages/m", "brief"}


async def test_what_comes_with_a_step_is_recorded(team):
    first, second = await worker(team.bo, "first"), await worker(team.bo, "second", later=1)
    id = await submit(team.ana, step("a", input="Old."), step("b", "later", "a"))
    task = f"_tasks/{id}"
    await team.ana.put(f"S/tasks/{id}/steps/a/input", b'"New."')
    await do(first, "Done.")
    assert await versions_read(team, first, key=f"{task}/inputs/a") == {(f"{task}/inputs/a", 2)}

    await second.get("/v1/work")
    assert await versions_read(team, second) == {(f"{task}/steps/b", 2)}
    taken = await take(second)
    assert await versions_read(team, second) == {(task, 2), (f"{task}/steps/b", 2)}
    await second.get(f"S/entries/{task}/results/a", version=taken["needs"]["a"]["version"])
    call = {"lease": taken["lease"], "tool": "pay", "arguments": {}, "risk": "spending"}
    await second.post("S/steps/pause", call)
    await rule_on_only(team.ana, "approve")
    await take(second, wait=60)
    assert {(f"{task}/results/a", 1), (f"{task}/calls/b", 2)} < await versions_read(team, second)


async def test_a_tuple_that_is_read_or_taken_is_recorded(team):
    agent, key = await worker(team.bo, "taker"), (await team.ana.post("S/tuples", {"value": {}}))["key"]
    await agent.post("S/tuples/read", {})
    await agent.post("S/tuples/take", {})
    assert await versions_read(team, agent) == {(key, 1)}
    (taken,) = await audit(team.ana, type="tuple.taken")
    assert (taken["actor"], taken["key"], taken["value"]["version"]) == ("taker", key, 1)


async def test_what_the_answer_to_a_write_or_an_explanation_shows_is_recorded(team):
    agent, judge = await team.bo.add_agent("helper"), await team.bo.add_agent("judge")
    await team.ana.post("S/messages", {"id": "m", "recipient": "helper", "type": "tool_call"})
    await agent.post("S/messages/m/mark", {})
    await team.bo.post("S/sessions", {"id": "s", "topic": "Names"})
    await agent.post("S/sessions/s/join", {})
    id = await submit(team.bo, step("a"), agent="helper")
    await agent.post(f"S/tasks/{id}/cancel", {})
    await team.ana.ask("q", ["judge"])
    await judge.opine("q", "yes")
    await agent.get("S/questions/q/explanation")
    shown = {"_messages/m", "_sessions/s", f"_tasks/{id}", "_questions/q"}
    assert {key for key, _ in await versions_read(team, agent)} == shown


async def test_what_an_agent_recalls_counts_as_read(team):
    item = await team.ana.post("S/memory", {"text": "zebras are striped", "tier": "project"})
    await (await team.bo.add_agent("reader")).post("S/memory/search", {"query": "zebras"})
    assert [event["key"] for event in await audit(team.ana, type="read")] == [f"_memory/{item['id']}"]


async def test_the_command_exports_exact_json_lines_with_or_without_a_server(server, team, database):
    await team.ana.put("S/entries/odd", b'{"n": 1.10,\r\n "t": "\\u001b[2J\\n"}')
    variables = {"BLACKBOARD_URL": server.url, "BLACKBOARD_TOKEN": team.bo.token}
    code, out, _ = await command("audit", "--actor", "ana", "--since", "1h", "--format", "jsonl", **variables)
    assert code == 0 and [json.loads(line)["key"] for line in out.splitlines()] == ["brief", "odd"]
    assert '"n": 1.10' in out
    await server.stop()
    place = ["--database", database] if database else ["--data", server.options.data]
    code, out, _ = await command("audit", "--key", "odd", *place)
    assert (code, len(out.splitlines())) == (0, 1) and "ana  entry.created  team:odd v1" in out


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("UPDATE events SET value = {forged} WHERE key = 'a'", "changed or erased, with no record"),
        ("UPDATE events SET actor = 'bo' WHERE key = 'a'", "was altered"),
        ("DELETE FROM events WHERE key = 'a' AND version = 1", "lacks revisions"),
        ("DELETE FROM events WHERE key = 'z'; DELETE FROM entries WHERE key = 'z'", "cut short"),
        ("UPDATE entries SET revision = revision - 1 WHERE key = 'a'", "not listed as the log has it"),
    ],
)
async def test_verify_finds_tampering(server, team, sql, fault):
    for key in "aaz":
        await team.ana.put(f"S/entries/{key}", "text", headers={"If-Match": "*"})
    sound = await team.admin.get("/v1/verification")
    assert sound["ok"] and sound["events"] == server.node.board.head.revision
    await server.stop()
    await run_sql(server, sql.format(forged=blob(server, b'"[erased]"')))
    # Without its mark, a board that was cut short still opens.
    (server.options.data / MARK_FILE).unlink(missing_ok=True)
    store = await open_store(server.options.data, server.options.database, server.options.settings)
    async with store.snapshot() as snapshot:
        found = await verify(snapshot, [parse_head(sound["head"])])
    await store.close()
    assert not found.ok and fault in found.faults[0]


async def test_verify_opens_the_folder_of_a_server_that_was_killed(http, tmp_path):
    server = await ServerProcess(http, tmp_path).start()
    await server.kill()
    code, out, _ = await command("verify", "--data", tmp_path)
    assert code == 0 and "verifies" in out


async def test_the_verify_command_exits_1_on_a_fault(server, team):
    arguments = "verify", "--url", server.url, "--token", ADMIN_TOKEN
    code, out, _ = await command(*arguments)
    assert code == 0 and "verifies" in out
    await run_sql(server, "UPDATE events SET time = 0 WHERE key = 'brief'")
    code, out, _ = await command(*arguments)
    assert code == 1 and "was altered" in out
