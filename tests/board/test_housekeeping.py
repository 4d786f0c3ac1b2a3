import asyncio

from support.servers import eventually

from blackboard.store import KeyRange


async def test_housekeeping_does_not_grow_the_store(start):
    server = await start(idempotency_seconds=300, opinions_per_minute=6000, space_opinions_per_minute=6000)
    admin, board = server.admin, server.node.board
    await admin.post("/v1/spaces", {"name": "team"})
    await admin.put("S/entries/brief", "We plan to ship on Monday.")
    agent, _ = await admin.add_agent("worker"), await admin.add_agent("silent")
    await admin.ask("q", ["worker", "silent"])
    await agent.opine("q", "yes")
    await agent.get("S/entries/brief")
    await server.node.reads.flush()

    async def rows():
        return {row.key for row in await board.store.scan_rows(KeyRange.under(""), 10_000)}

    async def job(n):
        def once(step):
            return {"headers": {"Idempotency-Key": f"{step}{n}"}}

        await agent.post("S/tuples", {"value": {"n": n}}, **once("put"))
        await agent.post("S/tuples/take", {"template": {"n": n}, "lease": 0.01}, **once("lapse"))
        taken = await agent.post("S/tuples/take", {"template": {"n": n}, "wait": 20}, **once("take"))
        await agent.post(f"/v1/leases/{taken['lease']}/renew", **once("renew"))
        await agent.post(f"/v1/leases/{taken['lease']}/ack", **once("ack"))
        await agent.put(f"S/entries/brief-lived/{n}", n, ttl=0.01)
        await agent.get("S/entries/brief")
        await agent.opine("q", "yes")

    before = await rows()
    await asyncio.gather(*map(job, range(30)))
    assert len(await rows()) > len(before)
    server.skip(300)

    async def tidy():
        return await rows() <= before

    await eventually(tidy)
    assert len(await admin.all_events("_tuples/")) == 90, "what was written is kept"


async def test_renewals_repeats_and_rereads_add_no_events(server, team):
    agent = await team.bo.add_agent("worker")
    await agent.post("S/tuples", {"value": {}})
    taken = await agent.post("S/tuples/take", {})

    async def upkeep():
        await agent.post(f"/v1/leases/{taken['lease']}/renew")
        await agent.put("S/entries/note", 1, headers={"Idempotency-Key": "same"})
        await agent.get("S/entries/brief")
        await agent.post("S/tuples/take", {})
        await server.node.reads.flush()
        return server.node.board.head

    assert len({await upkeep() for _ in range(10)}) == 1
