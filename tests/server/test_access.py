import asyncio

from support.api import Team
from support.servers import skip_timers


async def test_there_is_no_way_in_without_a_token(team):
    for token in (None, "wrong"):
        team.bo.token = token
        assert (await team.bo.call("GET", "S/entries")).refusal == (401, "unauthorized")


async def test_an_outsider_cannot_tell_which_spaces_exist(team):
    for space in ("team", "nowhere", "_"):
        assert (await team.outsider.call("GET", f"/v1/spaces/{space}/entries")).refusal == (
            403,
            "not_a_member",
        )
    assert (
        await team.outsider.call("POST", "/v1/tokens", {"agent": "spy", "spaces": ["team"]})
    ).status == 403


async def test_an_agent_cannot_widen_itself(team):
    bot = await team.admin.add_agent("bot")
    for path, body in [
        ("/v1/tokens", {"agent": "bot", "spaces": ["team"]}),
        ("/v1/users", {"name": "eve"}),
        ("/v1/spaces", {"name": "mine"}),
    ]:
        assert (await bot.call("POST", path, body)).status == 403


async def test_a_token_keeps_to_its_actions_and_prefixes(team):
    reader = await team.ana.add_agent("reader", actions=["read"])
    assert (await reader.call("PUT", "S/entries/a", 1)).refusal == (403, "action_not_granted")
    writer = await team.ana.add_agent("writer", actions=["write"])
    assert (await writer.call("PUT", "S/entries/brief", 1)).json["current"] is None

    narrow = await team.ana.add_agent("narrow", prefixes=["notes/"])
    await narrow.put("S/entries/notes/a", 1)
    await team.ana.put("S/entries/secret", 1)
    assert (await narrow.call("GET", "S/entries/brief")).refusal == (403, "outside_prefixes")
    page = await narrow.get("S/entries", limit=1)
    assert ([entry["key"] for entry in page["entries"]], page["next"]) == (["notes/a"], None)
    assert [event["key"] for event in await narrow.all_events()] == ["notes/a"]


async def test_revoking_ends_a_parked_poll(team, server):
    bot = await team.bo.add_agent("bot")
    poll = asyncio.create_task(bot.call("GET", "S/events", wait=300))
    await server.parked()
    assert (await team.ana.call("DELETE", f"/v1/tokens/{bot.token_id}")).status == 404
    await team.bo.delete(f"/v1/tokens/{bot.token_id}")
    assert (await poll).status == 401


async def test_leaving_a_space_ends_the_agents_access_too(team, server):
    bot = await team.bo.add_agent("bot")
    poll = asyncio.create_task(bot.call("GET", "S/events", wait=300))
    await server.parked()
    await team.ana.delete("S/members/bo")
    assert (await poll).status == 403
    assert (await bot.call("GET", "S/entries/brief")).status == 403


async def test_a_token_runs_out_even_while_it_waits(server, team):
    bot = await team.bo.add_agent("bot", ttl=100)
    waiting = asyncio.create_task(bot.call("GET", "S/events", wait=300))
    await server.parked()
    server.skip(100)
    skip_timers(100)
    assert (await waiting).status == 401


async def test_names_belong_to_someone(start):
    team = await Team.gather((await start(rules="weights: {data: 2}")).admin)

    async def claim(person, name):
        return (await person.call("POST", "/v1/tokens", {"agent": name, "spaces": ["team"]})).refusal

    assert await claim(team.ana, "data") == (403, "agent_not_assigned")
    assert await claim(team.ana, "bot") == (200, None)
    assert await claim(team.bo, "bot") == (403, "agent_of_another")
    assert await claim(team.bo, "ana") == await claim(team.bo, "arbiter") == (409, "name_taken")
    assert await claim(team.bo, "a b") == await claim(team.bo, "a\n") == (422, "invalid_request")
    assert len(await team.assigned("cy", "data")) == 1
