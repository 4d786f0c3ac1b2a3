import asyncio
import json
import random
import shutil
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import jsonschema_rs
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from support.api import Team
from support.servers import clean_environment, command, eventually

from blackboard.server.catalogue import Who, load_catalogue
from blackboard.server.mcp.tools import TOOLS
from blackboard.settings import Settings

TYPESCRIPT = Path(__file__).parent / "typescript"
DESIGN = (Path(__file__).parents[2] / "examples" / "design.md").read_text(encoding="utf-8")
REVISIONS = {"auto": "2026-07-28", "legacy": "2025-11-25"}
HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
EXACT = '{"price":0.10000000000000000001,"count":123456789012345678901234567890,"name":"续租"}'


@asynccontextmanager
async def over_http(api, mode="auto"):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {api.token}"}, timeout=60) as http,
        Client(streamable_http_client(f"{api.url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


def variables(api):
    return clean_environment(BLACKBOARD_URL=api.url, BLACKBOARD_TOKEN=api.token)


def over_stdio(api, mode="auto"):
    program = StdioServerParameters(
        command=sys.executable, args=["-m", "blackboard", "mcp"], env=variables(api)
    )
    return Client(program, mode=mode)


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content[0].text
    text = result.content[0].text
    return json.loads(text) if text.startswith("{") else text


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return json.loads(result.content[0].text)


def raw_call(tool, arguments, id=1):
    params = f'{{"name":"{tool}","arguments":{arguments}}}'
    return f'{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}'.encode()


@pytest.fixture
async def review(start):
    """Ana's review waits for Bo, whose agent is in an editor. Gives the team, that agent and the session."""
    team = await Team.gather((await start(agents=True)).admin)
    await team.ana.get("S/plugins", wait=60)
    started = await team.ana.post(
        "S/reviews", {"id": "doc", "name": "d.md", "text": DESIGN, "invite": ["bo"]}
    )
    return team, await team.bo.add_agent("editor", role="reviewer"), started["session"]


async def check_took_part(team, session):
    questions = (await team.ana.get(f"S/sessions/{session}", wait=60))["questions"]
    assert len(questions) > 3
    for question in questions:
        (opinion,) = [each for each in question["opinions"] if each["agent"] == "editor"]
        assert (opinion["person"], opinion["rationale"]) == ("bo", "Read in an editor.")


async def finish_rounds(team, editor, session):
    async with over_http(editor) as client:
        while (await team.ana.get(f"S/sessions/{session}"))["state"] == "open":
            for question in (await call(client, "find_work", wait=0.05))["work"]:
                await call(client, "give_opinion", what="stand", question=question["id"], answer=None)


@pytest.mark.parametrize(("transport", "mode"), [(over_http, "auto"), (over_stdio, "legacy")])
async def test_the_python_client_takes_part_in_a_review(review, transport, mode):
    team, editor, session = review
    async with transport(editor, mode) as client:
        assert client.protocol_version == REVISIONS[mode]
        assert [each["id"] for each in (await call(client, "read", what="sessions"))["sessions"]] == [session]
        await call(client, "join_session", session=session)
        for question in (await call(client, "find_work", wait=20))["work"]:
            entry = await call(client, "read", **question["about"][0])
            await call(
                client,
                "give_opinion",
                question=question["id"],
                answer=question["options"][0],
                confidence=0.9,
                rationale="Read in an editor.",
                evidence=[{**question["about"][0], "quote": entry["value"]["text"][:20]}],
            )
    await finish_rounds(team, editor, session)
    await check_took_part(team, session)


@pytest.mark.skipif(
    not (shutil.which("node") and (TYPESCRIPT / "node_modules").exists()),
    reason="needs node, and `npm install` in tests/connect/typescript",
)
@pytest.mark.parametrize("mode", REVISIONS)
async def test_the_typescript_client_takes_part_in_a_review(review, mode):
    team, editor, session = review
    process = await asyncio.create_subprocess_exec(
        "node",
        TYPESCRIPT / "reviewer.mjs",
        session,
        mode,
        stdout=asyncio.subprocess.PIPE,
        env=variables(editor),
    )
    assert (await process.communicate())[0].decode().strip() == REVISIONS[mode]
    await finish_rounds(team, editor, session)
    await check_took_part(team, session)


def test_no_tool_reaches_what_is_for_people():
    operations = load_catalogue().operations
    offered = [operations[use.operation] for tool in TOOLS for use in tool.uses.values()]
    assert {operation.who for operation in offered} == {Who.ANYONE, Who.AGENT}
    assert not any(operation.secret for operation in offered)


async def test_tools_are_described_by_plain_schemas(team):
    async with over_stdio(team.ana) as client:
        assert client.protocol_version == REVISIONS["auto"]
        tools = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        assert (await call(client, "read", key="brief"))["version"] == 1
        with pytest.raises(MCPError, match="find_work"):
            await client.call_tool("rule", {})
    for schema in tools.values():
        jsonschema_rs.meta.validate(schema)
        assert "$ref" not in json.dumps(schema)
    assert tools["give_opinion"]["required"] == ["question"]
    assert tools["give_opinion"]["properties"]["confidence"]["maximum"] == 1


@pytest.mark.parametrize("mode", REVISIONS)
async def test_a_write_needs_its_version_and_says_what_to_do(team, mode):
    async with over_http(await team.bo.add_agent("editor"), mode) as client:
        blind = await refusal(client, "write", key="brief", value="mine")
        assert (blind["code"], blind["current"]["version"]) == ("version_required", 1)
        assert "current.version" in blind["next"]
        await call(client, "write", key="brief", value=None, version=1, trace_id="a" * 32)
        assert (await refusal(client, "write", key="brief", value=2, version=1))["code"] == "version_conflict"
    entry = await team.ana.get("S/entries/brief")
    assert [entry[name] for name in ("value", "actor", "principal", "trace_id")] == [
        None,
        "editor",
        "bo",
        "a" * 32,
    ]


async def test_values_stay_exact_over_both_transports(team):
    await team.ana.post("/mcp", raw_call("write", f'{{"key":"a","value":{EXACT}}}'), headers=HEADERS)
    lines = [
        raw_call("write", f'{{"key":"b","value":{EXACT}}}'),
        b"",
        b"{",
        raw_call("read", '{"key":"a"}', 2),
    ]
    code, out, _ = await command(
        "mcp", "--url", team.ana.url, "--token", team.ana.token, input=b"\n".join(lines).decode()
    )
    answers = {answer["id"]: answer for answer in map(json.loads, out.splitlines())}
    assert (code, answers[None]["error"]["code"]) == (0, -32700)
    assert EXACT in answers[2]["result"]["content"][0]["text"]
    assert EXACT.encode() in (await team.ana.call("GET", "S/entries/b")).body


async def test_a_long_wait_ends_as_still_open_and_a_later_call_gets_the_result(start):
    assert Settings().mcp_wait < 25
    server = await start(mcp_wait=0.2)
    team = await Team.gather(server.admin)
    slow = await team.bo.add_agent("slow")
    async with over_http(await team.ana.add_agent("editor")) as client:
        await call(client, "ask", id="q", text="Ship it?", panel=["slow"], options=["yes", "no"])
        result = await client.call_tool("wait", {"id": "q", "wait": 300})
        assert not result.is_error
        assert json.loads(result.content[0].text)["state"] == "open"
        assert "call again" in result.content[1].text
        assert "nothing to take" in await call(client, "take", what="tuple", wait=300)
        await slow.opine("q", "yes")
        assert (await call(client, "wait", id="q", wait=300))["answer"] == "yes"


async def test_steps_tuples_messages_and_memory(team):
    editor = await team.ana.add_agent("editor", capabilities={"draft": 0.9})
    other = await team.bo.add_agent("other")
    task = await team.ana.post("S/tasks", {"goal": "Write", "steps": [{"id": "s", "capability": "draft"}]})
    async with over_http(editor) as client:
        step = await call(client, "take")
        await call(client, "finish", what="renew", lease=step["lease"])
        await call(client, "finish", lease=step["lease"], result={"words": 3})
        assert (await call(client, "wait", what="task", id=task["id"]))["state"] == "COMPLETED"
        assert "take" in (await refusal(client, "finish", lease=step["lease"]))["next"]

        await call(client, "write", what="tuple", value={"kind": "job"})
        held = await call(client, "take", template={"kind": "job"})
        assert (await call(client, "finish", lease=held["lease"], error="No time."))["state"] == "released"

        sent = await call(client, "send_message", type="task_delegate", recipient="other", intent="Help")
        await other.post("S/messages", {"type": "task_result", "parent": sent["id"], "payload": 7})
        reply = (await call(client, "wait", what="reply", id=sent["id"]))["reply"]
        assert reply["payload"] == 7
        await call(client, "send_message", what="close", message=reply["id"])
        assert (await call(client, "find_work"))["work"] == []

        await call(client, "write", what="memory", text="The launch is in Lisbon.")
        assert "Lisbon" in (await call(client, "search_memory", query="launch"))["results"][0]["text"]
        changes = await call(client, "wait", what="changes", cursor="0", prefix="brief")
        assert [event["key"] for event in changes["events"]] == ["brief"]


async def test_a_brainstorm(team):
    editor = await team.ana.add_agent("editor")
    await team.ana.post(
        "S/sessions", {"id": "b", "kind": "brainstorm", "topic": "Names", "panel": ["editor", "bo"]}
    )
    await team.bo.post("S/sessions/b/ideas", {"text": "Call it Slate."})
    await team.bo.post("S/sessions/b/done", {"stage": "proposing"})
    async with over_http(editor) as client:
        await call(
            client,
            "brainstorm",
            session="b",
            text="Chalk would do.",
            evidence=[{"key": "brief", "version": 1}],
        )
        await call(client, "brainstorm", what="done", session="b", stage="proposing")
        assert (await call(client, "find_work"))["work"][0]["kind"] == "ranking"
        await call(client, "brainstorm", what="score", session="b", idea=1, score=5, comment="Short.")
        assert "Slate" in json.dumps(
            (await call(client, "brainstorm", what="list", session="b"))["groups"][0]
        )


async def test_rights_are_those_of_http(team):
    await team.ana.post("/v1/spaces", {"name": "other"})
    watcher = await team.ana.add_agent("watcher", ["team", "other"], actions=["read"], prefixes=["notes/"])
    async with over_http(watcher) as client:
        assert "other, team" in (await refusal(client, "read", key="notes/a"))["detail"]
        for tool, arguments, code in [
            ("read", {"key": "brief", "space": "team"}, "outside_prefixes"),
            ("read", {"key": "notes/a", "space": "elsewhere"}, "not_a_member"),
            ("write", {"key": "notes/a", "value": 1, "space": "team"}, "action_not_granted"),
            ("read", {"key": "notes/\0", "space": "team"}, "invalid_request"),
            ("read", {"key": ["a"], "space": "team"}, "invalid_request"),
            ("read", {"kye": "a", "space": "team"}, "invalid_request"),
            ("read", {"what": "all", "space": "team"}, "invalid_request"),
            ("write", {"key": "a", "space": "team"}, "invalid_request"),
            ("find_work", {"wait": "soon"}, "invalid_request"),
        ]:
            assert (await refusal(client, tool, **arguments))["code"] == code
    refused = await team.ana.get("/v1/audit", actor="watcher", type="refused")
    assert "entries.put" in [event["action"] for event in refused["events"]]


async def test_a_token_is_needed_and_a_foreign_origin_is_refused(team):
    read = raw_call("read", '{"key":"brief"}')
    for origin, status in [("https://example.com", 403), ("null", 403), (team.ana.url, 200)]:
        assert (
            await team.ana.call("POST", "/mcp", read, headers=HEADERS | {"Origin": origin})
        ).status == status
    wrong = HEADERS | {"Authorization": "Bearer wrong"}
    assert (await team.ana.call("POST", "/mcp", read, headers=wrong)).refusal == (401, "unauthorized")
    assert (await team.ana.call("GET", "/mcp")).status == 405
    _, out, _ = await command("mcp", "--url", team.ana.url, "--token", "wrong", input=read.decode())
    assert "revoked" in json.loads(out)["error"]["message"]


@pytest.mark.parametrize(("transport", "mode"), [(over_http, "auto"), (over_stdio, "legacy")])
async def test_a_wait_ends_when_its_caller_leaves_or_its_token_is_revoked(server, team, transport, mode):
    editor = await team.ana.add_agent("editor")
    idle = len(server.node.board.watches)
    async with transport(editor, mode) as client:
        taking = asyncio.create_task(call(client, "take", what="tuple", wait=20))
        await server.parked(idle + 1)
        taking.cancel()
        await eventually(lambda: len(server.node.board.watches) == idle, 10)
        waiting = asyncio.create_task(refusal(client, "find_work", wait=20))
        await server.parked(idle + 1)
        await team.ana.delete(f"/v1/tokens/{editor.token_id}")
        assert "blackboard connect" in (await waiting)["next"]


async def test_the_command_never_falls_back_on_the_admins_token(server):
    folder, token = server.options.data, server.admin.token
    code, _, err = await command("mcp", "--data", folder, BLACKBOARD_ADMIN_TOKEN=token)
    assert (code, "blackboard connect" in err) == (1, True)


async def test_odd_arguments_get_a_refusal_and_never_a_failure(start):
    team = await Team.gather((await start(mcp_wait=0.001)).admin)
    editor, chance = await team.ana.add_agent("editor"), random.Random(1)
    odd = [
        '""',
        '"nan"',
        '"brief"',
        '"a/\\u0000"',
        "-1",
        "1e999",
        "9" * 40,
        "true",
        "null",
        "{}",
        "[" * 99 + "]" * 99,
    ]
    for tool in TOOLS:
        for what, use in list(tool.uses.items()) * 8:
            names = [
                name
                for name in (*use.names, "space", "trace_id")
                if chance.random() < 0.7 - 0.6 * (name not in use.names)
            ]
            pairs = [f'"what":"{what}"', *(f'"{name}":{chance.choice(odd)}' for name in names)]
            answer = await editor.post("/mcp", raw_call(tool.name, f"{{{','.join(pairs)}}}"), headers=HEADERS)
            assert "internal_error" not in answer["result"]["content"][0]["text"], pairs


async def test_connect_prints_a_configuration_that_works(team):
    flags = ("--url", team.bo.url, "--token", team.bo.token)
    code, out, err = await command("connect", "editor", "--role", "observer", "--client", "stdio", *flags)
    assert (code, "as observer in team" in err) == (0, True)
    async with Client(StdioServerParameters(**json.loads(out)["mcpServers"]["blackboard"])) as client:
        assert (await call(client, "read", key="brief"))["actor"] == "ana"
        assert (await refusal(client, "write", key="a", value=1))["code"] == "action_not_granted"
    _, out, _ = await command("connect", "editor", *flags)
    assert all(name in out for name in ("claude mcp add", "Codex", "Cursor", "VS Code"))
    assert team.bo.token not in out
