"""Each limit on a size, at its edge and far above, with a cap on memory and processor time for most."""

from faults.length import LONG
from support.api import Team
from support.tasks import step

KIB, MIB = 2**10, 2**20
YES_OR_NO = {"text": "Ship it?", "options": ["yes", "no"], "panel": ["ana"]}


def text(size):
    """JSON of exactly that many bytes."""
    return b'"' + b"x" * (size - 2) + b'"'


def writes(count):
    return {"writes": [{"key": f"many/{n}", "value": n} for n in range(count)]}


def padded(size):
    return b'{"writes": []' + b" " * (size - 14) + b"}"


def chain(count):
    return {"goal": "Long", "steps": [step(f"s{n}", "work", *[f"s{n - 1}"][:n]) for n in range(count)]}


def session_of(count):
    return {"id": "s", "topic": "All", "questions": [YES_OR_NO | {"id": f"q{n}"} for n in range(count)]}


def message(size):
    return {"recipient": "bo", "type": "task_delegate", "payload": "x" * (size - 2)}


def panel_of(count):
    return YES_OR_NO | {"id": "p", "panel": [f"agent{n}" for n in range(count)]}


def rule_file(size):
    return {"text": "#" * size}


def condition(length):
    return {"text": f"rules: [{{id: x, then: mediate, when: '{'numeric'.ljust(length)}'}}]"}


# The largest that is accepted, one far above, the refusal, and the request for a size.
LIMITS = {
    "value": (MIB, 15 * MIB, "value_too_large", lambda n: ("PUT", "S/entries/value", text(n))),
    "key": (KIB, 7 * KIB, "key_too_long", lambda n: ("PUT", "S/entries/" + "k" * n, 1)),
    "nesting": (64, MIB // 2, "too_deep", lambda n: ("PUT", "S/entries/deep", b"[" * n + b"]" * n)),
    "writes": (1000, 300_000, "too_many_keys", lambda n: ("POST", "S/txn", writes(n))),
    "keys": (1000, 10**6, "too_many_keys", lambda n: ("POST", "S/read", {"keys": list(map(str, range(n)))})),
    "request": (16 * MIB, 64 * MIB, "request_too_large", lambda n: ("POST", "S/txn", padded(n))),
    "wait": (300, 10**18, "wait_too_long", lambda n: ("GET", f"S/events?cursor=0&wait={n}")),
    "page": (10_000, 10**18, "invalid_request", lambda n: ("GET", f"S/entries?limit={n}")),
    "fields": (
        *(128, 80_000, "too_many_fields"),
        lambda n: ("POST", "S/tuples", {"value": dict.fromkeys(range(n), 1)}),
    ),
    "choices": (
        *(100, 100_000, "bad_comparison"),
        lambda n: ("POST", "S/tuples/read", {"where": {"n": {"in": list(range(n))}}}),
    ),
    "options": (
        *(200, 10**6, "invalid_request"),
        lambda n: ("POST", "S/questions", YES_OR_NO | {"id": "o", "options": list(map(str, range(n)))}),
    ),
    "question": (
        *(20_000, 15 * MIB, "invalid_request"),
        lambda n: ("POST", "S/questions", YES_OR_NO | {"id": "t", "text": "x" * n}),
    ),
    "message": (16 * KIB, 15 * MIB, "message_too_large", lambda n: ("POST", "S/messages", message(n))),
    "rationale": (
        *(20_000, 15 * MIB, "invalid_request"),
        lambda n: ("PUT", "S/questions/t/opinion", {"answer": "yes", "rationale": "x" * n}),
    ),
    "steps": (20_000, 200_000, "bad_plan", lambda n: ("POST", "S/tasks", chain(n))),
    "memory": (
        *(20_000, 15 * MIB, "invalid_request"),
        lambda n: ("POST", "S/memory", {"text": "x" * n, "tier": "project"}),
    ),
    "session": (1000, 100_000, "invalid_request", lambda n: ("POST", "S/sessions", session_of(n))),
    "rule file": (256 * KIB, 15 * MIB, "bad_rules", lambda n: ("PUT", "/v1/rules", rule_file(n))),
    "condition": (2000, 200 * KIB, "bad_rules", lambda n: ("PUT", "/v1/rules", condition(n))),
}


COSTLY = ("steps", "session")


async def test_each_limit_at_its_edge_and_far_above(capped):
    for name, (most, far_above, code, request) in LIMITS.items():
        if name in COSTLY and not LONG:
            continue
        caller = capped.ana if name == "rationale" else capped.admin
        for size in (far_above, most + 1):
            reply = await caller.call(*request(size))
            assert (name, reply.status // 100, reply.json["code"]) == (name, 4, code)
            assert len(reply.body) < 2 * KIB, name
        reply = await caller.call(*request(most))
        assert reply.status < 300, (name, reply.body)


async def test_a_panel_at_its_edge_and_far_above(team):
    names = [f"agent{n}" for n in range(1001)]
    for share in (names[:1000], names[1000:]):
        await team.admin.add_user(f"holder{len(share)}", share)
    for count in (1001, 500_000):
        assert (await team.ana.call("POST", "S/questions", panel_of(count))).refusal == (
            422,
            "invalid_request",
        )
    await team.ana.post("S/sessions", {"id": "s", "topic": "All", "panel": names[:1000]})
    await team.ana.post("S/sessions/s/questions", panel_of(1000))
    one_more = YES_OR_NO | {"id": "q", "panel": names[1000:]}
    refused = await team.ana.call("POST", "S/sessions/s/questions", one_more)
    assert refused.refusal == (422, "panel_too_large")


async def test_a_file_at_its_edge_and_far_above(start):
    ana = (await Team.gather((await start(max_file_bytes=MIB)).admin)).ana

    async def stream(*chunks):
        for chunk in chunks:
            yield chunk

    async def upload(body, **headers):
        url, headers = f"{ana.url}/v1/spaces/team/files/f", {"Authorization": f"Bearer {ana.token}"} | headers
        headers["Connection"] = "close"
        async with ana.session.put(url, data=body, headers=headers) as response:
            return response.status, (await response.json()).get("code")

    assert await upload(stream(bytes(MIB), b"!")) == (413, "file_too_large")
    assert await upload(stream(*[bytes(MIB)] * 10_000)) == (413, "file_too_large")
    assert await upload(stream(b"!"), **{"Content-Length": str(2**60)}) == (413, "file_too_large")
    assert await upload(stream(bytes(MIB))) == (200, None)


async def test_a_document_to_review_at_its_edge_and_far_above(start):
    ana = (await Team.gather((await start(agents=True, max_value_bytes=64 * KIB)).admin)).ana
    await ana.get("S/plugins", wait=60)

    async def review(size):
        return await ana.call("POST", "S/reviews", {"id": "doc", "name": "a.md", "text": "x" * size})

    for size in (64 * KIB, 15 * MIB):
        assert (await review(size)).refusal == (413, "value_too_large")
    assert (await review(63 * KIB)).status == 200


async def test_a_url_and_a_header_at_their_edge_and_far_above(server):
    for size, status in [(8100, 200), (8191, 400), (60_000, 400)]:
        assert (await server.admin.call("GET", "/healthz?" + "&" * size)).status == status
        assert (await server.admin.call("GET", "/healthz", headers={"X": "x" * size})).status == status


async def test_a_short_request_cannot_pull_in_or_write_out_without_bound(start):
    limits = {"max_value_bytes": 64 * KIB, "page_bytes": 128 * KIB, "cache_bytes": 256 * KIB}
    server = await start(max_read_bytes=MIB, max_write_bytes=MIB, **limits)
    team = await Team.gather(server.admin)
    ana, helper, large = team.ana, await team.ana.add_agent("helper"), "x" * 60 * KIB
    keys = [f"large/{n}" for n in range(30)]
    for key in keys:
        await ana.put(f"S/entries/{key}", large)

    found = await ana.post("S/read", {"keys": ["absent", *keys[:15], "gone"]})
    assert ([entry["key"] for entry in found["entries"]], found["missing"]) == (keys[:15], ["absent", "gone"])
    assert (await ana.call("POST", "S/read", {"keys": keys})).refusal == (413, "read_too_large")
    # A key that a bounded look-up did not reach must not be taken for absent.
    for key in keys[::7]:
        checks = [{"key": other, "version": int(other != key)} for other in keys]
        assert (await ana.call("POST", "S/txn", {"checks": checks})).status == 412

    questions = [YES_OR_NO | {"id": f"q{n}", "panel": ["helper"]} for n in range(30)]
    session = {"id": "s", "topic": "All", "context": {"all": large}, "questions": questions}
    assert (await ana.call("POST", "S/sessions", session)).refusal == (413, "write_too_large")
    long = YES_OR_NO | {"id": "q", "options": [str(n) * 300 for n in range(200)]}
    assert (await ana.call("POST", "S/questions", long)).refusal == (413, "value_too_large")
    for question in questions:
        await ana.post("S/questions", question | {"context": {"all": large}, "risk": "release"})
    assert len((await helper.get("/v1/work"))["work"]) == 3
    page = await ana.get("S/questions")
    assert len(page["questions"]) == 3 and page["next"]
    quotes = [{"key": keys[0], "version": 1, "quote": "x" * 20_000}] * 4
    assert (await helper.opine("q0", "yes", evidence=quotes)).refusal == (413, "value_too_large")


async def test_an_inbox_ends_at_its_size_and_says_how_many_there_are(start):
    ana = (await Team.gather((await start(max_read_bytes=25_000)).admin)).ana
    await ana.post(
        "S/tasks",
        {"goal": "Pay", "steps": [step(str(n), risk="spending", input="x" * 9000) for n in range(9)]},
    )
    inbox = await ana.get("/v1/escalations")
    assert (len(inbox["escalations"]), inbox["total"]) == (3, 9)
