import asyncio

from support.api import Api, Team
from support.tasks import inbox, rule, rule_on_only, step, submit, take, worker


async def test_a_role_template_fills_in_a_token(start):
    rules = "roles: {scribe: {actions: [read, write], prefixes: [notes/], ttl: 60}}"
    team = await Team.gather((await start(rules=rules)).admin)
    scribe, observer = [await team.ana.add_agent(role, role=role) for role in ("scribe", "observer")]
    await scribe.put("S/entries/notes/a", 1)
    assert (await scribe.call("GET", "S/entries/brief")).status == 403
    assert (await observer.call("PUT", "S/entries/a", 1)).status == 403
    listed = (await team.ana.get("/v1/tokens"))["tokens"]
    assert [(t["agent"], t["role"], bool(t["expires_at"])) for t in listed] == [
        (None, None, False),
        ("observer", "observer", False),
        ("scribe", "scribe", True),
    ]
    assert "hash" not in listed[0] and len((await team.bo.get("/v1/tokens"))["tokens"]) == 1
    unknown = await team.ana.call("POST", "/v1/tokens", {"agent": "x", "spaces": ["team"], "role": "boss"})
    assert "observer" in unknown.json["detail"]


async def test_removing_a_person_stops_their_agents(team, server):
    bot = await team.ana.add_agent("bot")
    poll = asyncio.create_task(bot.call("GET", "S/events", wait=300))
    await server.parked()
    assert (await team.bo.call("DELETE", "/v1/users/ana")).status == 403
    await team.admin.delete("/v1/users/ana")
    assert (await poll).status == (await team.ana.call("GET", "/v1/me")).status == 401
    assert (await team.bo.get("/v1/spaces"))["spaces"] == [
        {"name": "team", "owner": "admin", "members": ["admin", "bo"]}
    ]
    assert (await team.bo.get("S/registry"))["agents"] == []
    assert (await team.admin.call("POST", "/v1/users", {"name": "ana"})).status == 409
    assert (await team.bo.call("POST", "/v1/tokens", {"agent": "bot", "spaces": ["team"]})).status == 403


async def test_people_see_only_those_who_share_a_space(team):
    async def names(who):
        return [person["name"] for person in (await who.get("/v1/users"))["users"]]

    assert (await names(team.bo), await names(team.outsider)) == (["ana", "bo"], ["outsider"])
    assert await names(team.admin) == ["ana", "bo", "outsider"]


async def test_a_lost_token_is_replaced(team):
    bot = await team.bo.add_agent("bot")
    assert (await team.ana.call("POST", "/v1/users/bo/token")).status == 403
    assert (await bot.call("POST", "/v1/users/bo/token")).status == 403
    fresh = Api(team.bo.session, team.bo.url, (await team.admin.post("/v1/users/bo/token"))["token"])
    assert [(await who.call("GET", "/v1/me")).status for who in (team.bo, fresh, bot)] == [401, 200, 200]


async def test_a_name_is_shared_and_taken_back(team):
    anas = await team.ana.add_agent("bot")
    await team.ana.put("/v1/agents/bot/people/bo", {})
    bos = await team.bo.add_agent("bot")
    assert (await team.bo.call("PUT", "/v1/agents/bot/people/outsider")).refusal == (403, "owner_only")
    assert (await team.outsider.call("DELETE", "/v1/agents/bot")).status == 404
    assert (await team.bo.get("/v1/agents"))["agents"][0]["tokens"] == 1
    await team.ana.delete("/v1/agents/bot/people/bo")
    assert [(await who.call("GET", "/v1/me")).status for who in (anas, bos)] == [200, 401]
    await team.ana.delete("/v1/agents/bot")
    assert ((await anas.call("GET", "/v1/me")).status, (await team.ana.get("/v1/agents"))["agents"]) == (
        401,
        [],
    )
    await team.ana.add_agent("bot")


async def test_an_agent_asks_its_person_for_a_grant(team):
    bot = await team.bo.add_agent("bot", actions=["read"], prefixes=["notes/"])
    first = await bot.post("S/grants", {"reason": "To help.", "actions": ["write"], "prefixes": [""]})
    asked = await bot.post("S/grants", {"reason": "To read the brief.", "prefixes": ["brief"]})
    assert (await bot.get(f"S/grants/{first['id']}"))["state"] == "withdrawn"
    assert (await rule(bot, asked, "approve")).status == 403
    assert (await rule(team.ana, asked, "approve")).status == 404
    assert (await bot.call("GET", "S/entries/brief")).status == 403
    assert (await rule_on_only(team.bo, "approve"))["subject"]["after"]["prefixes"] == ["notes/", "brief"]
    assert (await bot.get(f"S/grants/{asked['id']}", wait=60))["state"] == "granted"
    await bot.get("S/entries/brief")
    assert (await bot.call("PUT", "S/entries/notes/a", 1)).status == 403


async def test_a_grant_is_never_wider_than_its_person(team):
    await team.ana.post("/v1/spaces", {"name": "private"})
    bot = await team.bo.add_agent("bot")
    await bot.post("S/grants", {"reason": "Curious.", "spaces": ["private"]})
    assert (await rule(team.bo, (await inbox(team.bo))[0], "approve")).refusal == (403, "not_a_member")
    assert (await bot.call("GET", "/v1/spaces/private/entries")).status == 403


async def test_agents_join_and_leave_the_registry(team):
    bot = await team.bo.add_agent("bot")

    async def listed():
        (agent,) = (await team.ana.get("S/registry"))["agents"]
        return (
            agent["status"],
            agent["role"],
            agent["capabilities"],
            [tool["name"] for tool in agent["tools"]],
        )

    await submit(team.ana, step("a"))
    assert await listed() == ("offline", "", {}, [])
    await bot.put(
        "S/registry/me", {"role": "Finds", "capabilities": {"work": 0.8}, "tools": [{"name": "find"}]}
    )
    assert await listed() == ("available", "Finds", {"work": 0.8}, ["find"])
    taken = await take(bot)
    assert (await listed())[0] == "busy"
    await bot.post(f"/v1/leases/{taken['lease']}/release")
    await bot.delete("S/registry/me")
    assert await listed() == ("offline", "", {}, [])
    assert await take(bot) is None


async def test_an_agent_cannot_declare_its_way_to_more_steps(team):
    for bot in (await worker(team.bo, "bot"), await team.bo.add_agent("narrow", prefixes=["notes/"])):
        refused = await bot.call("PUT", "S/registry/me", {"capabilities": {"pay": 1}})
        assert refused.refusal == (403, "capability_not_granted")
