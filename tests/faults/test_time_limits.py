"""Each limit on the board's time, by default settings: it holds until just before its end, and no longer.

A case sets something up, and gives a function that tells whether it has run out.
"""

import asyncio

import pytest
from support.console import Visitor
from support.servers import eventually, skip_timers
from support.sessions import convene, opponents
from support.tasks import inbox, step, submit

from blackboard.settings import Settings


def shows(api, path, **wanted):
    async def look():
        found = await api.get(path)
        return all(found[name] == value for name, value in wanted.items())

    return look


async def idempotency_seconds(team):
    async def repeat():
        once = {"Idempotency-Key": "once", "If-Match": "*"}
        return (await team.ana.put("S/entries/k", 1, headers=once))["version"] > 1

    await repeat()
    return repeat


async def default_lease(team):
    await team.ana.post("S/tuples", {"value": {"job": 1}})
    await team.ana.post("S/tuples/take", {})
    return lambda: team.bo.post("S/tuples/take", {})


async def message_ttl(team):
    pro, _ = await opponents(team)
    await pro.post("S/messages", {"id": "m", "recipient": "con", "type": "task_delegate"})
    return shows(pro, "S/messages/m", state="expired")


async def deadlock_seconds(team):
    pro, con = await opponents(team)
    for sender, recipient in [(pro, con), (con, pro)]:
        call = {"id": sender.name, "recipient": recipient.name, "type": "tool_call", "quota": {"wait": 60}}
        await sender.post("S/messages", call)
    return shows(con, "S/messages/con", state="broken")


async def reply_timeout(team):
    pro, con = await opponents(team)
    await pro.put("S/entries/ping", 1)
    await con.get("S/events", cursor=0, prefix="ping")

    async def is_no_reply():
        await con.put("S/entries/pong", 1, headers={"If-Match": "*"})
        return not (await con.get("S/entries/pong")).get("hops")

    return is_no_reply


async def task_timeout(team):
    await submit(team.ana, step("a"))
    return lambda: inbox(team.ana)


async def stuck_seconds(team):
    await team.bo.add_agent("silent")
    await team.ana.ask("q", ["silent"])

    async def stuck():
        return (await team.ana.get("/v1/status"))["stuck"]

    return stuck


async def session_seconds(team):
    await convene(team.ana)
    return shows(team.ana, "S/sessions/s", state="expired")


async def disagree(team):
    for agent, answer in zip(await opponents(team), ["yes", "no"], strict=True):
        await agent.opine("q", answer)


async def rebuttal_seconds(team):
    await opponents(team)
    await convene(team.ana, "q", panel=["pro", "con"])
    await disagree(team)
    return shows(team.ana, "S/questions/q", state="escalated")


async def mediation_seconds(team):
    (mediator,) = await team.assigned("neutral", "mediator")
    await mediator.put("S/mediator", {"seconds": 3600})
    await opponents(team)
    await team.ana.ask("q", ["pro", "con"])
    await disagree(team)
    return shows(team.ana, "S/questions/q", state="escalated")


def refuses(visitors, paths, status):
    """Each visitor and each path is used once, since to use one renews it or uses it up."""
    visits = zip(visitors, paths, strict=True)

    async def visit():
        visitor, path = next(visits)
        return (await visitor.get(path.rpartition("/console/")[2])).status == status

    return visit


def strangers(team):
    return [Visitor(team.ana.session, team.ana.url) for _ in "ab"]


async def login_seconds(team):
    return refuses(strangers(team), [(await team.ana.post("/v1/logins"))["url"] for _ in "ab"], 401)


async def invitation_seconds(team):
    links = [(await team.admin.post("/v1/invitations", {"name": name}))["url"] for name in "ab"]
    return refuses(strangers(team), links, 404)


async def sign_in_seconds(team):
    return refuses([await Visitor.of(team.ana) for _ in "ab"], ["inbox"] * 2, 401)


CASES = [idempotency_seconds, default_lease, message_ttl, deadlock_seconds, reply_timeout, task_timeout]
CASES += [stuck_seconds, session_seconds, rebuttal_seconds, mediation_seconds]
CASES += [login_seconds, invitation_seconds, sign_in_seconds]


async def pass_time(server, seconds):
    """Until every alarm that falls due has rung."""
    board = server.node.board

    async def rung():
        return all(due > board.now for _, due in await board.store.next_alarms(1))

    server.skip(seconds)
    await eventually(rung)
    await board.flush()


@pytest.mark.parametrize("case", CASES)
async def test_it_runs_out_on_time(team, server, case):
    server.stop_clock()
    has_run_out = await case(team)
    await pass_time(server, getattr(Settings(), case.__name__) - 0.1)
    assert not await has_run_out()
    await pass_time(server, 0.2)
    assert await has_run_out()


async def test_a_receiver_that_never_answers_is_given_up_on(team, server):
    called = asyncio.Queue()
    async with await asyncio.start_server(lambda _, writer: called.put_nowait(writer), "127.0.0.1") as silent:
        url = f"http://127.0.0.1:{silent.sockets[0].getsockname()[1]}"
        await team.admin.post("S/webhooks", {"url": url, "prefix": "k"})
        await team.ana.put("S/entries/k", 1)
        connection = await called.get()
        skip_timers(Settings().webhook_timeout + 1)

        async def failure():
            return (await team.admin.get("/v1/webhooks"))["webhooks"][0]["failing"]

        assert "did not answer in time" in str(await eventually(failure))
        await server.stop()
        connection.close()
