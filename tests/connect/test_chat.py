import asyncio
import hmac
import re
import sys
import time
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from support.api import Api
from support.manual import documented, entry_points
from support.model_server import model_server
from support.servers import clean_environment, command

from blackboard.connect.chat_plugins import ChatCommand, relay
from blackboard.connect.signatures import new_secret

SECRET = "a-signing-secret-for-tests"


class Slack:
    """Sends slash commands as Slack does."""

    def __init__(self, team, receiver):
        self.api, self.receiver, self.count = Api(team.ana.session, team.ana.url, None), receiver, 0

    def request(self, text, user="U1", *, workspace="T1", age=0, secret=SECRET):
        self.count += 1
        form = {
            "team_id": workspace,
            "user_id": user,
            "user_name": "ana",
            "command": "/blackboard",
            "text": text,
        }
        body = urlencode(form | {"trigger_id": self.count, "response_url": self.receiver.url}).encode()
        stamp = str(int(time.time()) - age)
        signature = hmac.new(secret.encode(), f"v0:{stamp}:".encode() + body, "sha256").hexdigest()
        return body, {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": f"v0={signature}"}

    async def post(self, body, headers, name="slack"):
        return await self.api.call("POST", f"/chat/{name}", body, headers=headers)

    async def say(self, text, user="U1", **more):
        reply = await self.post(*self.request(text, user, **more))
        assert (reply.status, reply.json["response_type"]) == (200, "ephemeral")
        return reply.json["text"]

    async def link(self, person, user):
        code = (await person.post("/v1/chat-links"))["code"]
        assert person.name in await self.say(f"link {code}", user)
        return code


@pytest.fixture
async def slack(team, receiver):
    await team.admin.put("/v1/chats/slack", {"secret": SECRET})
    slack = Slack(team, receiver)
    await slack.link(team.ana, "U1")
    yield slack
    assert receiver.requests == []


async def approval(team, input):
    step = {"id": "pay", "capability": "pay", "risk": "spending", "input": input}
    await team.ana.post("S/tasks", {"goal": "Pay <!channel>", "steps": [step]})
    return (await team.ana.get("/v1/escalations"))["escalations"][-1]["id"]


async def test_a_linked_person_submits_a_goal_lists_their_inbox_and_rules(team, slack):
    assert "rule ID" in await slack.say("")
    request = slack.request("goal Compare R&amp;D: costs &lt; 5")
    assert "/console/tasks/team/" in (await slack.post(*request)).json["text"]
    assert (await slack.post(*request)).json["text"] == "That was done already."
    (task,) = (await team.ana.get("S/tasks"))["tasks"]
    assert (task["goal"], task["owner"]) == ("Compare R&D: costs < 5", "ana")

    id = await approval(team, {"amount": 10, "note": "@here <!channel>"})
    inbox = await slack.say("Inbox")
    assert id in inbox and '"amount": 10' in inbox
    assert not re.search("[@<]", inbox)
    assert "one of: approve, reject" in await slack.say(f"rule {id} approve nothing")
    await slack.link(team.bo, "U2")
    assert await slack.say("inbox", "U2") == "Nothing waits for you."
    assert "You ruled" not in await slack.say(f"rule {id} approve", "U2")
    assert "You ruled approve" in await slack.say(f"rule {id} Approve because it is small")
    ruling = (await team.ana.get(f"/v1/escalations/{id}"))["ruling"]
    assert (ruling["person"], ruling["answer"], ruling["reason"]) == ("ana", "approve", "it is small")


async def test_what_chat_cannot_show_whole_is_not_ruled_there(team, slack):
    id = await approval(team, {"padding": "x" * 5000, "amount": 10_000})
    assert "too long" in await slack.say(f"show {id}")
    assert "Rule here" in await slack.say(f"rule {id} approve")
    small = await approval(team, {"payee": "Rival"})
    await team.ana.put("S/sensitivity", {"sensitive": True})
    assert "Rival" not in await slack.say("inbox") + await slack.say(f"rule {small} approve")
    assert (await team.ana.get("/v1/escalations"))["total"] == 2


async def test_the_signature_and_its_age_are_checked(team, slack):
    body, headers = slack.request("goal One")
    for reply, code in [
        (await slack.post(body.replace(b"One", b"Two"), headers), "bad_signature"),
        (await slack.post(body, {}), "bad_signature"),
        (await slack.post(body, headers, "unknown"), "bad_signature"),
        (await slack.post(*slack.request("goal One", secret="another")), "bad_signature"),
        (await slack.post(*slack.request("goal One", age=301)), "stale_signature"),
    ]:
        assert reply.refusal == (401, code)
    assert (await team.ana.get("S/tasks"))["tasks"] == []
    assert SECRET.encode() not in (await team.admin.call("GET", "/v1/audit")).body


async def test_a_link_is_for_one_account_and_ends_with_its_token(team, slack):
    assert "not linked" in await slack.say("inbox", workspace="T2")
    code = await slack.link(team.bo, "U2")
    assert "wrong, used or too old" in await slack.say(f"link {code}", "U3")
    agent = await team.bo.add_agent("helper")
    assert (await agent.call("POST", "/v1/chat-links")).refusal == (403, "person_only")
    assert (await team.admin.get("/v1/chats"))["chats"][0]["linked"] == ["ana", "bo"]
    await team.admin.post("/v1/users/bo/token")
    await slack.say("unlink")
    for user in ("U1", "U2"):
        assert "not linked" in await slack.say("inbox", user)


async def test_the_manuals_plugin_adds_a_chat_tool(team, tmp_path):
    (tmp_path / "board_mattermost.py").write_text(documented("integrations.md", "class Mattermost"))
    metadata = tmp_path / "board_mattermost-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: board-mattermost\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(entry_points("integrations.md", "blackboard.chat"))
    _, out, _ = await command(
        "chat", "add", "mm", "--plugin", "--url", team.admin.url, "--token", team.admin.token
    )
    secret, *_, url = out.removeprefix("BLACKBOARD_CHAT_SECRET=").split()
    relaying = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "blackboard", "chat", "relay", "mattermost", url, "--port", "0"),
        stdout=asyncio.subprocess.PIPE,
        env=clean_environment(BLACKBOARD_CHAT_SECRET=secret, MATTERMOST_TOKEN="t", PYTHONPATH=str(tmp_path)),
    )
    try:
        tool = Api(team.ana.session, (await relaying.stdout.readline()).split()[-1].decode(), None)

        def say(text, token="t"):
            form = {"token": token, "user_id": "u", "trigger_id": text, "text": text}
            return tool.call("POST", "/", urlencode(form).encode())

        await say(f"link {(await team.bo.post('/v1/chat-links'))['code']}")
        assert (await say("goal Forged", "wrong")).status == 401
        assert "Submitted" in (await say("goal team: Plan it")).json["text"]
    finally:
        relaying.terminate()
        await relaying.wait()
    assert [(task["goal"], task["owner"]) for task in (await team.bo.get("S/tasks"))["tasks"]] == [
        ("Plan it", "bo")
    ]


async def test_a_relay_says_so_when_a_proxy_answers_for_the_server(http):
    tool = SimpleNamespace(read=lambda *_: ChatCommand("1", "u", "inbox"), reply=str)
    async with (
        model_server(lambda _: web.Response(status=502)) as proxy,
        TestServer(relay(tool, http, proxy.url, new_secret()), host="127.0.0.1") as relaying,
        http.post(relaying.make_url("/")) as response,
    ):
        assert "does not answer" in await response.text()
