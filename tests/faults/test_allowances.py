"""Each limit on how many or how often: the last that it allows, and those after."""

from faults.length import LONG
from support.api import Team
from support.receivers import receiving
from support.sessions import convene, question, work_of

from blackboard.settings import Settings


async def outcomes(call, count):
    """The code of each call's refusal, or None."""
    return [(await call(n)).refusal[1] for n in range(count)]


async def test_an_agent_may_ask_only_so_often(start):
    server = await start(questions_per_minute=2)
    server.stop_clock()
    team = await Team.gather(server.admin)
    asker, other = await team.ana.add_agent("asker"), await team.ana.add_agent("other")
    for id in "ab":
        await asker.ask(id, ["ana"])
    assert (await asker.call("POST", "S/questions", question("c", panel=["ana"]))).refusal == (
        429,
        "rate_limited",
    )
    session = {"id": "s", "topic": "More", "questions": [question("c", panel=["ana"])]}
    assert (await asker.call("POST", "S/sessions", session)).refusal == (429, "rate_limited")
    for id, caller in zip("cdef", (other, team.ana, team.ana, team.ana), strict=True):
        await caller.ask(id, ["ana"])


async def test_opinions_come_in_a_burst_and_then_at_a_rate(team, server):
    server.stop_clock()
    bot = await team.bo.add_agent("bot")
    await team.ana.ask("q", ["bot", "ana"])
    for pause, allowed in [(0, 3), (9.9, 0), (0.1, 1), (300, 3)]:
        server.skip(pause)
        expected = [None] * allowed + ["rate_limited"] * (5 - allowed)
        assert await outcomes(lambda _: bot.opine("q", "yes"), 5) == expected, pause


async def test_opinions_in_a_whole_space(start):
    server = await start(space_opinions_per_minute=4)
    server.stop_clock()
    team = await Team.gather(server.admin)
    bot = await team.bo.add_agent("bot")
    await convene(team.ana, *map(str, range(8)), panel=["bot"])
    assert await outcomes(lambda n: bot.opine(n, "yes"), 8) == [None] * 4 + ["rate_limited"] * 4


async def test_an_agents_list_of_questions_ends_and_fills_up_again(team):
    bot = await team.bo.add_agent("bot")
    await convene(team.ana, *map(str, range(102)), panel=["bot"])
    first = await work_of(bot)
    await bot.opine(first[0]["id"], "yes")
    assert (len(first), len(await work_of(bot))) == (100, 100)


async def test_ideas_of_one_person(team, server):
    await convene(team.ana, kind="brainstorm", participants=["bo"])

    def propose(n, person=team.ana):
        server.skip(10)
        return person.call("POST", "S/sessions/s/ideas", {"text": f"Idea {n}"})

    assert await outcomes(propose, 12) == [None] * 10 + ["too_many_ideas"] * 2
    assert (await propose(0, team.bo)).status == 200


async def test_ideas_of_a_whole_session(start):
    server = await start(ideas_each=300, opinion_burst=1000, space_opinions_per_minute=1000)
    team = await Team.gather(server.admin)
    await convene(team.ana, kind="brainstorm", participants=["bo"])

    def propose(n):
        return (team.ana, team.bo)[n % 2].call("POST", "S/sessions/s/ideas", {"text": f"Idea {n}"})

    assert await outcomes(propose, 502) == [None] * 500 + ["too_many_ideas"] * 2


async def test_webhooks_receivers_and_channels_of_one_person(start):
    async with receiving() as receiver:
        server = await start(max_hooks=2)
        team = await Team.gather(server.admin)
        channel = receiver.url.replace("http", "json")
        for address in (receiver.url, channel):
            await team.admin.post("/v1/addresses", {"address": address})
        for path, body in [
            ("S/webhooks", {"url": receiver.url, "prefix": "none/"}),
            ("S/receivers", {"agent": "forms"}),
            ("/v1/channels", {"url": channel}),
        ]:
            codes = [(await team.ana.call("POST", path, body)).refusal[1] for _ in range(4)]
            assert codes == [None] * 2 + ["too_many_hooks"] * 2, path
        await server.stop()


async def test_schemas_of_one_space(team, monkeypatch):
    most = 200 if LONG else 3
    if not LONG:
        monkeypatch.setattr("blackboard.board.content.schemas._MOST_PREFIXES", most)
    codes = await outcomes(lambda n: team.ana.call("PUT", f"S/schemas/{n}/", {}), most + 2)
    assert codes == [None] * most + ["too_many_schemas"] * 2


async def test_refusals_past_those_recorded_are_counted(start):
    server = await start(audited_refusals=2)
    server.stop_clock()
    server.skip(61 - server.node.board.now % 60)
    team = await Team.gather(server.admin)
    await outcomes(lambda _: team.outsider.call("GET", "S/entries/brief"), 30)
    server.skip(60)
    await team.outsider.call("GET", "S/entries/brief")
    await server.node.board.flush()
    recorded = (await team.admin.get("/v1/audit", type="refused"))["events"]
    assert sorted(event["value"].get("unrecorded_before", 0) for event in recorded) == [0, 0, 28]


async def test_a_sessions_tokens(team):
    bot = await team.bo.add_agent("bot")
    await convene(team.ana, "a", "b", "c", panel=["bot"])
    for id, tokens, state in [("a", Settings().session_tokens - 1, "open"), ("b", 10**9, "expired")]:
        await bot.opine(id, "yes", tokens=tokens)
        assert (await team.ana.get("S/sessions/s"))["state"] == state
