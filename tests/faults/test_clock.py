"""The server's clock jumps. No other process's does."""

from support.api import Team
from support.servers import eventually
from support.tasks import inbox, state, step, submit, take, worker

DAY = 86_400


async def test_a_person_decides_however_far_the_clock_jumps(spawn, faults, tmp_path):
    team = await Team.gather((await spawn(**faults.variables(tmp_path))).admin)
    ana, agent = team.ana, await worker(team.ana, "worker")
    brief = await ana.add_agent("brief", ttl=3600)
    pro, _ = await ana.add_agent("pro"), await team.bo.add_agent("con")
    await ana.ask("q", ["pro", "con"])
    await pro.opine("q", "yes", 1)
    task = await submit(ana, step("pay", risk="spending"))
    await ana.post("S/tuples", {"value": {"job": 1}})
    held = await agent.post("S/tuples/take", {"template": {}, "lease": 600})

    faults.clock(5 * DAY)
    assert (await agent.call("POST", f"/v1/leases/{held['lease']}/ack")).refusal == (409, "lease_lost")
    assert (await brief.call("GET", "S/entries/brief")).status == 401
    question = await ana.get("S/questions/q", wait=60)
    assert (question["state"], question["answer"]) == ("escalated", None)
    assert await state(ana, task) == "WAITING_APPROVAL" and await take(agent) is None
    assert len(await inbox(ana)) == 2

    faults.clock(-5 * DAY)
    assert (await brief.call("GET", "S/entries/brief")).status == 401
    assert (await agent.post("S/tuples/take", {"template": {}, "lease": 0.1, "wait": 60}))["key"] == held[
        "key"
    ]
    assert (await pro.post("S/tuples/take", {"template": {}, "wait": 60}))["key"] == held["key"]
    times = [event["time"][:19] for event in await ana.all_events()]
    assert times == sorted(times)
    assert (await team.admin.get("/v1/verification"))["ok"]


async def test_what_was_due_soon_is_not_put_off_by_a_clock_set_back(spawn, faults, tmp_path):
    ana = (await Team.gather((await spawn(**faults.variables(tmp_path))).admin)).ana
    await ana.put("S/entries/lock", 1, ttl=0.5)
    faults.clock(-DAY)

    async def expired():
        return (await ana.call("GET", "S/entries/lock")).status == 404

    assert await eventually(expired)
