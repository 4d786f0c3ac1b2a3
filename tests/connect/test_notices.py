import asyncio
import email
import email.policy
import logging
import re

import pytest
from aiohttp import web
from aiosmtpd.smtp import SMTP
from msgspec.structs import replace
from support.api import Team
from support.receivers import QUICK
from support.servers import Server, command, eventually

from blackboard.connect.services import open_service, send
from blackboard.connect.wording import digest, inert
from blackboard.errors import Problem

PINGS = "@here <!channel> <@U1> <at>all</at> &#64;all [bank](https://example.com)\nhttp://example.com/x\u202e"


def address(receiver, person):
    return f"json://127.0.0.1:{receiver.port}/url-secret/{person}"


async def add_channel(team, receiver, person="ana"):
    return await team.admin.post("/v1/channels", {"url": address(receiver, person), "person": person})


async def escalate(asker, id="q", text="Ship it?"):
    """A question with a risk goes to the asker's person once the panel has answered."""
    await asker.ask(id, [asker.name], risk="release", text=text)
    assert (await asker.opine(id, "yes")).status == 200


async def test_a_burst_is_one_message_to_its_own_person_and_its_link_rules_nothing(receiver, start):
    server = await start(notice_seconds=600)
    team = await Team.gather(server.admin)
    await add_channel(team, receiver)
    await add_channel(team, receiver, "bo")
    steps = [{"id": f"s{n}", "capability": "pay", "risk": "spending"} for n in range(12)]
    await team.ana.post("S/tasks", {"goal": "Pay everyone", "steps": steps})
    first, *_ = (await team.ana.get("/v1/escalations"))["escalations"]
    await team.ana.post(f"/v1/escalations/{first['id']}/ruling", {"answer": "approve"})
    server.options.settings = replace(server.options.settings, **QUICK)
    await server.restart()
    (notice,) = await receiver.got(1)
    assert (notice.path, notice.json["title"]) == ("/url-secret/ana", "Blackboard: 11 waiting for you")
    assert "And 3 more." in notice.json["message"]
    links = re.findall(r"http://\S+", notice.json["message"])
    assert links[0].startswith(f"{team.ana.url}/console/inbox/team-")
    for link in links:
        assert (await team.ana.at(link).call("GET", "")).status < 500
    assert (await team.ana.get("/v1/escalations"))["total"] == 11
    assert len(receiver.requests) == 1


async def test_finished_tasks_and_loop_alarms_are_told(team, receiver):
    await add_channel(team, receiver)
    a = await team.ana.add_agent("a", capabilities={"draft": 1})
    b = await team.bo.add_agent("b")
    task = await team.ana.post("S/tasks", {"goal": "Draft it", "steps": [{"id": "s", "capability": "draft"}]})
    await a.post(f"/v1/leases/{(await a.post('S/steps/take', {}))['lease']}/ack", {})
    message = (await receiver.got(1))[0].json["message"]
    assert message == (
        f"Task {task['id']} in team is COMPLETED: Draft it\n{team.ana.url}/console/tasks/team/{task['id']}"
    )
    sent = await a.post("S/messages", {"type": "task_delegate", "recipient": "b"})
    await b.call("POST", "S/messages", {"type": "task_delegate", "recipient": "a", "parent": sent["id"]})
    assert (await receiver.got(2))[1].json["message"].startswith("A loop of agents in team")


async def test_private_text_goes_only_to_a_channel_that_its_person_chose(team, receiver):
    await add_channel(team, receiver)
    await team.admin.post("/v1/addresses", {"address": f"json://127.0.0.1:{receiver.port}"})
    await team.ana.post("/v1/channels", {"url": address(receiver, "own")})
    agent = await team.ana.add_agent("helper")
    await agent.post("S/messages", {"type": "approval_request", "intent": "May I book the clinic?"})
    told = {notice.path: "clinic" in notice.json["message"] for notice in await receiver.got(2)}
    assert told == {"/url-secret/ana": False, "/url-secret/own": True}


async def test_an_agents_text_pings_nobody_and_a_sensitive_spaces_stays_home(team, receiver):
    await add_channel(team, receiver)
    agent = await team.ana.add_agent("helper")
    await escalate(agent, "a", PINGS)
    text, link = (await receiver.got(1))[0].json["message"].split("\n")
    assert not re.search(r"[@<>&\[\u202e]|://", text)
    assert "here" in text and link.startswith(team.ana.url)
    await team.ana.put("S/sensitivity", {"sensitive": True})
    await escalate(agent, "b", "Buy the rival?")
    assert "rival" not in (await receiver.got(2))[1].json["message"]
    assert len(inert("word " * 5000)) == 300


async def test_a_service_that_was_down_is_told_later_of_what_its_reader_may_still_see(
    server, team, receiver, caplog
):
    caplog.set_level(logging.DEBUG)
    receiver.answer = lambda body: web.Response(status=307, headers={"Location": "/elsewhere"})
    await add_channel(team, receiver, "bo")
    await escalate(await team.bo.add_agent("helper"), text="The old space's question")

    async def failing():
        return (await team.bo.get("/v1/channels"))["channels"][0]["error"]

    assert "could not be reached, or refused" in await eventually(failing)
    await team.ana.delete("S/members/bo")
    await team.bo.post("/v1/spaces", {"name": "own"})
    step = {"id": "s", "capability": "pay", "risk": "spending"}
    await team.bo.post("/v1/spaces/own/tasks", {"goal": "Pay", "steps": [step]})
    await server.restart()
    await eventually(lambda: b" in own" in receiver.requests[-1].body)
    receiver.answer = lambda body: web.Response()
    (notice,) = await receiver.got(1)
    assert notice.json["title"] == "Blackboard: 1 waiting for you"
    assert {request.path for request in receiver.requests} == {"/url-secret/bo"}
    shown = [(await team.admin.call("GET", path)).body.decode() for path in ("/v1/audit", "/v1/channels")]
    assert "url-secret" not in "".join(shown) + caplog.text


async def test_a_person_needs_the_admins_leave(team, receiver):
    url = address(receiver, "bo")
    for body, code in [({"url": url}, "address_not_allowed"), ({"url": url, "person": "ana"}, "admin_only")]:
        reply = await team.bo.call("POST", "/v1/channels", body)
        assert (reply.refusal, b"url-secret" in reply.body) == ((403, code), False)
    await team.admin.post("/v1/addresses", {"address": f"json://127.0.0.1:{receiver.port}"})
    flags = ("--url", team.bo.url, "--token", team.bo.token)
    _, out, _ = await command("notify", "add", *flags, input=f"\ufeff{url}\r\n")
    id = out.split()[-1]
    assert await command("notify", "test", id, *flags) == (0, "The service took it.\n", "")
    assert (await team.ana.call("DELETE", f"/v1/channels/{id}")).status == 404
    await team.admin.delete("/v1/addresses", address=f"json://127.0.0.1:{receiver.port}")
    assert (await team.bo.call("POST", f"/v1/channels/{id}/test")).refusal == (424, "notice_failed")
    assert len(receiver.requests) == 1


async def test_a_repeated_trial_is_sent_until_it_works_and_no_more(team, receiver):
    path = f"/v1/channels/{(await add_channel(team, receiver))['id']}/test"
    receiver.answer = lambda body: web.Response(status=200 if receiver.requests else 404)
    replies = [await team.ana.call("POST", path, headers={"Idempotency-Key": "k"}) for _ in range(3)]
    assert ([reply.status for reply in replies], len(receiver.requests)) == ([424, 204, 204], 2)


@pytest.mark.parametrize(
    ("url", "by_admin", "cause"),
    [
        *(
            (f"{scheme}://", True, "own machine")
            for scheme in ("dbus", "SYSLOG", "macosx", "windows", "gnome")
        ),
        *(
            (f"{scheme}://x", True, "own machine")
            for scheme in ("cups", "blink1", "deltachat", "fcm", "vapid")
        ),
        ("slack://T1/B2/hidden?template=notes.json", True, "reads a file"),
        ("https://hooks.slack.com/services/T1/B2/hidden?Template=notes.json", True, "reads a file"),
        ("mailtos://ana:hidden@example.com?pgppub=key.asc", True, "reads a file"),
        ("json://example.com/hidden?redirect=yes", True, "another address"),
        ("mailtos://ana:hidden@example.com?smtp=example.org", False, "Only the admin"),
        ("pover://hidden@hidden", False, "Only the admin"),
        ("file:///hidden", True, "cannot use"),
        ("hidden", True, "cannot use"),
    ],
)
def test_urls_that_reach_further_than_they_say_are_refused(url, by_admin, cause):
    with pytest.raises(Problem, match=cause) as refusal:
        open_service(url, by_admin=by_admin)
    assert "hidden" not in refusal.value.detail


@pytest.mark.parametrize(
    ("url", "attribute", "shown"),
    [
        ("https://hooks.slack.com/services/T1/B2/hidden", "webhook_url", "slack://"),
        ("feishu://hidden", "notify_url", "feishu://"),
        ("dingtalk://hidden", "notify_url", "dingtalk://"),
    ],
)
async def test_chat_services_against_a_stand_in(receiver, url, attribute, shown):
    receiver.answer = lambda body: web.Response(text="ok" if "slack" in url else '{"errcode": 0, "code": 0}')
    service, destination = open_service(url, by_admin=False)
    assert (str(destination), hasattr(service, attribute)) == (shown, True)
    setattr(service, attribute, receiver.url)
    assert await asyncio.to_thread(send, service, "Blackboard", inert(PINGS))
    assert not re.search(rb"@|<|&#|&lt;", receiver.requests[0].body)


def test_a_message_fits_its_service_and_cuts_no_link():
    parts = [f"{'长' * 100}\nhttp://board/{number}" for number in range(8)]
    text = digest("http://board", parts, 20, 1000)
    assert text == "\n\n".join([*parts[:3], "And 17 more.\nhttp://board/console/inbox"])


def test_the_manuals_form_for_teams_is_taken():
    _, destination = open_service("workflows://flows.example.com/abc123/hidden", by_admin=False)
    assert str(destination) == "workflows://flows.example.com"


async def test_mail(team):
    letters = []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            letters.append((envelope.rcpt_tos, envelope.content))
            return "250 OK"

    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: SMTP(Mailbox(), hostname="test"), "127.0.0.1", 0) as smtp:
        url = (
            f"mailto://127.0.0.1:{smtp.sockets[0].getsockname()[1]}?from=board@example.com&to=ana@example.com"
        )
        await team.admin.post("/v1/channels", {"url": url, "person": "ana"})
        await escalate(await team.ana.add_agent("helper"), text="可以发布吗？")
        ((recipients, content),) = await eventually(lambda: letters)
    letter = email.message_from_bytes(content, policy=email.policy.default)
    assert (recipients, letter["Subject"]) == (["ana@example.com"], "Blackboard: 1 waiting for you")
    assert "可以发布吗？" in letter.get_body(["plain"]).get_content()


async def test_one_of_several_nodes_sends_each_notice(http, tmp_path, postgres, receiver):
    nodes = [await Server(http, tmp_path / name, postgres, **QUICK).start() for name in "ab"]
    try:
        team = await Team.gather(nodes[0].admin)
        await add_channel(team, receiver)
        agent = await team.ana.add_agent("helper")
        for number, node in enumerate(nodes * 2):
            await escalate(agent.at(node.url), f"q{number}", f"Question {number}")
            await receiver.got(number + 1)
        assert [re.findall(r"Question (\d)", each.json["message"]) for each in receiver.requests] == [
            [str(number)] for number in range(4)
        ]
    finally:
        await asyncio.gather(*(node.stop() for node in nodes))
