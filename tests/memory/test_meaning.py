"""Search by meaning, with the real worker process in front of a scripted endpoint."""

import asyncio
import shutil
from contextlib import closing

import apsw
import pytest
from aiohttp import web
from support.api import Team
from support.model_server import model_server, refusal
from support.servers import Server, eventually

from blackboard.agents import Job
from blackboard.client import AsyncClient, Problem
from blackboard.memory.recall import Memory
from blackboard.models import ModelError

TOPICS = [("car", "automobile", "汽车"), ("tea", "beverage"), ("cat", "feline")]


def embedding(topics):
    def embed(body):
        if any(len(text) > 1000 for text in body["input"]):
            return refusal(400, "maximum context length is 512 tokens")(body)
        vectors = [[*(sum(word in text for word in t) for t in topics), 0.01] for text in body["input"]]
        return {"data": [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]}

    return embed


@pytest.fixture
async def endpoint(monkeypatch):
    async with model_server(embedding(TOPICS)) as endpoint:
        monkeypatch.setenv("BLACKBOARD_EMBEDDER", endpoint.name)
        yield endpoint


async def remember(who, text, tier="project"):
    return (await who.post("S/memory", {"text": text, "tier": tier}))["id"]


async def search(who, query):
    answer = await who.post("S/memory/search", {"query": query})
    return [result["text"] for result in answer["results"]], answer["method"]


@pytest.mark.parametrize("exact_up_to", [2000, 0])
async def test_meaning_finds_new_items_within_the_callers_rights(endpoint, start, monkeypatch, exact_up_to):
    monkeypatch.setattr("blackboard.memory.search.EXACT_UP_TO", exact_up_to)
    team = await Team.gather((await start()).admin)
    assert endpoint.requests == []
    long = "word " * 500 + "cat"
    for text in ("We like tea", "我们买了汽车", long):
        id = await remember(team.ana, text)
    await remember(team.ana, "My own car", "private")
    assert await search(team.bo, "automobile") == (["我们买了汽车"], "words and meaning")
    assert (await search(team.bo, "feline"))[0] == [long]
    await team.ana.put(f"S/memory/{id}", {"text": "More tea", "version": 1})
    assert (await search(team.bo, "feline"))[0] == []
    assert "我们买了汽车" in endpoint.received


async def test_a_good_match_by_meaning_beats_a_poor_one_of_both_kinds(endpoint, start):
    team = await Team.gather((await start()).admin)
    for text in ("We leased a car", "They chose tea, a beverage, for the cat in the car"):
        await remember(team.ana, text)
    assert (await search(team.bo, "which automobile was it that we chose"))[0][0] == "We leased a car"


async def test_another_model_behind_the_same_name_reindexes_and_the_same_one_does_not(endpoint, start):
    server = await start()
    team = await Team.gather(server.admin)
    for text in ("A car", "Some tea"):
        await remember(team.ana, text)
    await search(team.bo, "automobile")
    for topics, embedded_again in ((TOPICS, False), ([("team",), *TOPICS[::-1]], True)):
        endpoint.replies, endpoint.requests = [embedding(topics)], []
        await server.restart()
        assert (await search(team.bo, "automobile"))[0] == ["A car"]
        assert ("Some tea" in endpoint.received) == embedded_again


async def test_search_goes_by_words_and_says_why_when_the_embedder_fails(endpoint, start):
    endpoint.replies = [lambda _: web.Response(status=500, text="out of memory")]
    team = await Team.gather((await start()).admin)
    await remember(team.ana, "A car")
    answer = await team.bo.post("S/memory/search", {"query": "car"})
    assert (len(answer["results"]), answer["method"]) == (1, "words")
    assert "out of memory" in answer["notice"]


async def test_a_remote_embedder_is_counted_and_kept_within_budgets(endpoint, start):
    server = await start(rules="models: {budgets: [{per: person, tokens: 20}]}")
    team = await Team.gather(server.admin)
    await remember(team.ana, "A car")
    assert await search(team.bo, "automobile") == (["A car"], "words and meaning")
    answer = await team.bo.post("S/memory/search", {"query": "a long question about a car " * 2})
    assert answer["method"] == "words" and "budget of the person bo" in answer["notice"]

    agent = await team.ana.add_agent("reader")
    async with AsyncClient(server.url, agent.token, space="team") as client:
        embedder = await Job(client, "ana").embedder(endpoint.name)
        assert len(await embedder.embed(["Some tea"])) == 1
        with pytest.raises(ModelError, match="budget of the person ana"):
            await embedder.embed(["A long text " * 5])
    assert "long" not in endpoint.received
    usage = (await team.admin.get("/v1/usage", by="person"))["usage"]
    assert {line["name"]: line["input_tokens"] for line in usage} == {"ana": 2 + 3, "bo": 4}


async def test_nothing_of_a_sensitive_space_goes_to_a_remote_embedder(endpoint, start):
    team = await Team.gather((await start()).admin)
    await team.ana.post("S/memory", {"text": "zorkmids for a car", "sensitive": True})
    await team.ana.post("/v1/spaces", {"name": "open"})
    await team.ana.post("/v1/spaces/open/memory", {"text": "Some tea"})
    assert await search(team.ana, "zorkmids") == (["zorkmids for a car"], "words")
    await team.ana.post("/v1/spaces/open/memory/search", {"query": "beverage"})
    assert "Some tea" in endpoint.received
    assert "zorkmids" not in endpoint.received


@pytest.mark.parametrize("database", [None])
@pytest.mark.parametrize("mishap", ["damaged index", "older board"])
async def test_the_index_is_rebuilt_from_the_board(server, team, tmp_path, mishap):
    data = server.options.data
    await remember(team.ana, "The old plan")
    await server.stop()
    shutil.copy(data / "board.sqlite", tmp_path / "backup")
    await server.start()
    await remember(team.ana, "The lost plan")
    assert len((await search(team.bo, "plan"))[0]) == 2
    await server.stop()
    if mishap == "older board":
        shutil.copy(tmp_path / "backup", data / "board.sqlite")
        (data / "board.reached").unlink()
    else:
        (data / "memory-index.sqlite").write_bytes(b"not a database" * 1000)
    await server.start()
    await remember(team.ana, "The new plan")
    texts = set((await search(team.bo, "plan"))[0])
    assert texts - {"The lost plan"} == {"The old plan", "The new plan"}
    assert ("The lost plan" in texts) == (mishap == "damaged index")


@pytest.mark.parametrize("database", [None])
async def test_damage_that_only_a_search_meets_is_mended_too(endpoint, start):
    server = await start()
    team = await Team.gather(server.admin)
    await remember(team.ana, "A car")
    assert (await search(team.bo, "automobile"))[0] == ["A car"]
    await server.stop()
    path = server.options.data / "memory-index.sqlite"
    with closing(apsw.Connection(str(path))) as index:
        page = index.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'memory_vectors'").get
        size = index.pragma("page_size")
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    await server.start()
    refused = await team.bo.call("POST", "S/memory/search", {"query": "automobile"})
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert await search(team.bo, "automobile") == (["A car"], "words and meaning")


async def test_every_node_finds_what_any_has_stored(postgres, http, tmp_path, endpoint):
    first, second = [await Server(http, tmp_path / name, postgres).start() for name in "ab"]
    try:
        team = await Team.gather(first.admin)
        there = team.bo.at(second.url)
        await remember(team.ana, "A car")
        await remember(there, "Some tea")
        assert (await search(there, "automobile"))[0] == ["A car"]
        assert (await search(team.bo, "beverage"))[0] == ["Some tea"]
    finally:
        await first.stop()
        await second.stop()


async def test_searches_do_not_pile_up_behind_an_embedder_that_hangs(endpoint, start, monkeypatch):
    monkeypatch.setattr("blackboard.memory.meaning._MOST_ABANDONED", 2)
    endpoint.replies = [lambda _: asyncio.Event().wait()]
    team = await Team.gather((await start()).admin)
    await remember(team.ana, "Some tea")
    for wait in (0, 0, 300):
        answer = await team.bo.post("S/memory/search", {"query": "tea", "wait": wait})
        assert answer["results"] and "busy" in answer["notice"]


async def test_one_person_s_spent_budget_leaves_the_others_search_alone(endpoint, start):
    team = await Team.gather((await start(rules="models: {budgets: [{per: person, tokens: 20}]}")).admin)
    await remember(team.bo, "A car")
    await remember(team.ana, "Far more about tea than the budget allows. " * 3)
    assert await search(team.bo, "automobile") == (["A car"], "words and meaning")
    assert "Far more" not in endpoint.received


@pytest.mark.parametrize("database", [None])
async def test_the_backlog_is_embedded_once_an_index_that_could_not_open_can(endpoint, start):
    server = await start()
    team, indexer = await Team.gather(server.admin), server.node.part(Memory).indexer
    open_index, refusals = indexer._open, []

    async def refuse():
        refusals.append(1)
        raise Problem(501, "no_pgvector", "Install it.")

    indexer._open = refuse
    server.node.part(Memory).use()
    await eventually(lambda: refusals)
    indexer._open = open_index
    await remember(team.ana, "A car")
    await eventually(lambda: "A car" in endpoint.received)


async def test_an_index_that_was_set_back_under_a_node_skips_nothing(server, team):
    """As by another node after a restore, or by a database that lost its last commits."""
    await remember(team.ana, "An old zebra")
    assert (await search(team.bo, "zebra"))[0] == ["An old zebra"]
    await (await server.node.part(Memory).indexer.current()).clear()
    await remember(team.ana, "A new zebra")
    assert sorted((await search(team.bo, "zebra"))[0]) == ["A new zebra", "An old zebra"]
