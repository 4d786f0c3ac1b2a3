import asyncio
import json
import logging
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from standardwebhooks import Webhook
from support.api import Api, Team
from support.receivers import QUICK
from support.servers import Server, ServerProcess, command, eventually

from blackboard.connect.addresses import as_allowance, check_allowed, web_destination
from blackboard.errors import Problem


async def add_hook(team, receiver, person=None, **more):
    await team.admin.post("/v1/addresses", {"address": receiver.url})
    body = {"url": f"{receiver.url}/in/path-secret", "prefix": "notes/", **more}
    return await (person or team.ana).post("S/webhooks", body)


def keys(requests):
    return [request.json["data"]["key"] for request in requests]


async def listed(person, **wanted):
    async def look():
        (hook,) = (await person.get("/v1/webhooks"))["webhooks"]
        return hook if all(check(hook[name]) for name, check in wanted.items()) else None

    return await eventually(look)


async def test_events_arrive_signed_exact_and_filtered(team, receiver):
    hook = await add_hook(team, receiver, types=["entry.created"])
    await team.bo.put("S/entries/other", 1)
    await team.bo.put("S/entries/notes/a", b"0.10000000000000000001")
    await team.bo.put("S/entries/notes/a", 2, headers={"If-Match": "1"})
    await team.bo.put("S/entries/notes/%E7%BB%AD", 3)
    first, second = await receiver.got(2)
    assert keys([first, second]) == ["notes/a", "notes/续"]
    assert b'"value":0.10000000000000000001' in first.body
    assert Webhook(hook["secret"]).verify(second.body, second.headers)["type"] == "entry.created"


async def test_a_receiver_that_was_down_gets_every_event_in_order_across_a_restart(server, team, receiver):
    await add_hook(team, receiver)
    await team.ana.put("S/entries/notes/0", 0)
    await listed(team.ana, delivered=lambda count: count == 1)
    await receiver.stop()
    for number in range(1, 30):
        await team.ana.put(f"S/entries/notes/{number}", number)
    hook = await listed(team.ana, state=lambda state: state == "failing")
    assert (hook["failing"]["key"], hook["reason"]) == ("notes/1", "The receiver could not be reached.")
    await server.restart()
    receiver.answer = lambda body: web.Response(status=200 if len(receiver.requests) % 3 else 503)
    await receiver.start()
    assert keys(await receiver.got(30)) == [f"notes/{number}" for number in range(30)]
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 30


async def test_a_rejected_event_is_set_aside_listed_and_sent_on_retry(team, receiver):
    receiver.answer = lambda body: web.Response(status=413 if b"notes/big" in body else 200)
    hook = await add_hook(team, receiver)
    await team.ana.put("S/entries/notes/big", 1)
    await team.ana.put("S/entries/notes/small", 1)
    await listed(team.ana, set_aside=bool)
    flags = ("--url", team.ana.url, "--token", team.ana.token)
    _, out, _ = await command("webhooks", "failures", *flags)
    assert "entry.created notes/big  5      set aside  The receiver answered 413." in out
    receiver.answer = lambda body: web.Response()
    assert (await team.bo.call("POST", f"/v1/webhooks/{hook['id']}/retry")).status == 404
    await team.ana.post(f"/v1/webhooks/{hook['id']}/retry")
    assert keys(await receiver.got(2)) == ["notes/small", "notes/big"]


async def test_a_redirect_is_not_followed_and_gone_holds_it(team, receiver):
    moved = web.HTTPTemporaryRedirect.status_code
    receiver.answer = lambda body: web.Response(
        status=moved if len(receiver.requests) < 2 else 410, headers={"Location": "/elsewhere"}
    )
    hook = await add_hook(team, receiver)
    await team.ana.put("S/entries/notes/a", 1)
    await listed(team.ana, state=lambda state: state == "held")
    assert [request.path for request in receiver.requests] == ["/in/path-secret"] * 3
    receiver.answer = lambda body: web.Response()
    await team.ana.post(f"/v1/webhooks/{hook['id']}/retry")
    assert keys(await receiver.got(1)) == ["notes/a"]


async def test_it_carries_only_what_its_owner_may_read_today(team, receiver):
    await add_hook(team, receiver, team.bo, prefix="")
    await team.ana.post("S/memory", {"text": "A private thought.", "tier": "private"})
    await team.ana.put("S/entries/notes/seen", 1)
    assert keys(await receiver.got(1)) == ["notes/seen"]
    receiver.answer = lambda body: web.Response(status=503)
    await team.ana.put("S/entries/notes/late", 1)
    await team.ana.delete("S/members/bo")
    hook = await listed(team.bo, state=lambda state: state == "held")
    assert hook["reason"] == "bo is not a member of team."
    await team.admin.delete("/v1/users/bo")
    assert (await team.admin.get("/v1/webhooks"))["webhooks"] == []


async def test_only_the_admin_allows_an_address_and_can_take_it_back(team, receiver):
    body = {"url": f"{receiver.url}/in"}
    assert (await team.ana.call("POST", "S/webhooks", body)).refusal == (403, "address_not_allowed")
    assert (await team.ana.call("POST", "/v1/addresses", {"address": receiver.url})).status == 403
    await add_hook(team, receiver)
    agent = await team.ana.add_agent("helper")
    assert (await agent.call("POST", "S/webhooks", body)).refusal == (403, "person_only")
    await team.admin.delete("/v1/addresses", address=receiver.url)
    await team.ana.put("S/entries/notes/a", 1)
    await listed(team.ana, state=lambda state: state == "held")
    assert receiver.requests == []
    await team.admin.post("/v1/addresses", {"address": receiver.url + "/"})
    assert keys(await receiver.got(1)) == ["notes/a"]


class Allowed:
    def __init__(self, address):
        self.addresses = [as_allowance(address)]

    async def load(self, *_):
        return self.addresses


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://ci.example.com/hooks", True),
        ("HTTPS://CI.example.com:443/hooks/a?key=1", True),
        ("https://ci.example.com/hooksmith", False),
        ("https://ci.example.com/hooks/../admin", False),
        ("https://ci.example.com/hooks/%2e%2e/admin", False),
        ("https://ci.example.com/hooks/..%2fadmin", False),
        ("https://ci.example.com/hooks%2f", False),
        ("https://ci.example.com:8443/hooks", False),
        ("http://ci.example.com/hooks", False),
        ("https://ci.example.com.example.org/hooks", False),
        ("https://ci.example.com@example.org/hooks", False),
    ],
)
async def test_an_allowance_covers_its_own_place_alone(url, allowed):
    checking = check_allowed(Allowed("https://ci.example.com/hooks/"), "ana", web_destination(url))
    if allowed:
        await checking
    else:
        with pytest.raises(Problem, match="may not call"):
            await checking


async def test_no_secret_is_shown_again(team, receiver, caplog):
    caplog.set_level(logging.INFO)
    receiver.answer = lambda body: web.Response(status=500)
    secrets = [(await add_hook(team, receiver, prefix="", cursor="0"))["secret"], "path-secret"]
    secrets.append((await team.ana.post("S/receivers", {"agent": "ci"}))["secret"])
    await listed(team.ana, state=lambda state: state == "failing")
    refused = await team.ana.call("POST", "S/webhooks", {"url": "ftp://example.com/path-secret"})
    seen = [refused.body.decode(), caplog.text]
    for path in ("/v1/audit", "/v1/webhooks", "/v1/receivers", "/metrics", "S/entries?prefix=_"):
        seen.append((await team.admin.call("GET", path)).body.decode())
    assert "webhook.added" in "".join(seen)
    assert [secret for secret in secrets if secret in "".join(seen)] == []


async def test_one_of_several_nodes_sends_and_another_takes_over(http, tmp_path, postgres, receiver):
    settings = QUICK | {"delivery_takeover": 600}
    flags = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    first = await ServerProcess(http, tmp_path / "a", postgres, *flags).start()
    others = [Server(http, tmp_path / name, postgres, **settings) for name in "bc"]
    try:
        team = await Team.gather(first.admin)
        await add_hook(team, receiver)
        await team.ana.put("S/entries/notes/0", 0)
        await receiver.got(1)
        for other in others:
            await other.start()
        ana = team.ana.at(others[0].url)
        for number in range(1, 5):
            await ana.put(f"S/entries/notes/{number}", 0)
        await listed(ana, delivered=lambda count: count == 5)
        await first.kill()
        for other in others:
            other.skip(600)
        for number in range(5, 10):
            await ana.put(f"S/entries/notes/{number}", 0)
        await listed(ana, delivered=lambda count: count >= 10)
        assert keys(receiver.requests) == [f"notes/{number}" for number in range(10)]
    finally:
        await asyncio.gather(first.stop(), *(other.stop() for other in others))


async def post_signed(team, added, id, text, *, age=0, secret=None):
    time = datetime.now(UTC) - timedelta(seconds=age)
    headers = {
        "webhook-id": id,
        "webhook-timestamp": str(int(time.timestamp())),
        "webhook-signature": "v1,b2xk " + Webhook(secret or added["secret"]).sign(id, time, text),
    }
    return await Api(team.ana.session, added["url"], None).call("POST", "", text.encode(), headers=headers)


async def test_an_incoming_message_becomes_an_agents_entry_once(team):
    _, out, _ = await command(
        "webhooks",
        "receive",
        "ci",
        "-s",
        "team",
        "--format",
        "json",
        "--url",
        team.bo.url,
        "--token",
        team.bo.token,
    )
    added = json.loads(out)
    replies = await asyncio.gather(*(post_signed(team, added, "m1", '{"build": 1.10}') for _ in range(4)))
    assert {(reply.status, reply.json["version"]) for reply in replies} == {(200, 1)}
    entry = await team.ana.call("GET", "S/entries/hooks/ci/m1")
    assert b'{"build": 1.10}' in entry.body
    assert (entry.json["actor"], entry.json["principal"]) == ("ci", "bo")

    other = "whsec_" + "A" * 32
    assert (await post_signed(team, added, "m2", "1", secret=other)).refusal == (401, "bad_signature")
    assert (await post_signed(team, added, "m2", "1", age=400)).refusal == (401, "stale_signature")
    assert (await post_signed(team, added, "m2", "1", age=-400)).refusal == (401, "stale_signature")
    assert (await post_signed(team, added, "m2", "not json")).refusal == (400, "bad_json")
    await team.bo.delete(f"/v1/tokens/{added['id']}")
    assert (await post_signed(team, added, "m2", "1")).refusal == (401, "bad_signature")
    assert (await team.bo.get("/v1/receivers"))["receivers"] == []


async def test_an_incoming_message_becomes_a_task_once(server, team):
    body = {"agent": "alerts", "makes": "task", "goal": "Look into the alert", "capability": "triage"}
    added = await team.ana.post("S/receivers", body)
    first = await post_signed(team, added, "m1", '{"disk": "full"}')
    await server.restart()
    assert (await post_signed(team, added, "m1", '{"disk": "full"}')).json == first.json
    assert (await post_signed(team, added, "m2", '1, "risk": null')).refusal == (400, "bad_json")
    worker = await team.bo.add_agent("worker", capabilities={"triage": 1})
    assert (await worker.post("S/steps/take", {}))["input"] == {"disk": "full"}

    plain = await team.ana.post("S/receivers", {"agent": "alerts", "makes": "task"})
    assert (await post_signed(team, plain, "m1", '{"goal": "Plan the launch"}')).status == 200
    goals = [task["goal"] for task in (await team.ana.get("S/tasks"))["tasks"]]
    assert goals == ["Plan the launch", "Look into the alert"]
