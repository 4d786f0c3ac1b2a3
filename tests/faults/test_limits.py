"""Each stated limit, at its edge and far above, against a server with a cap on memory and processor time."""

import gzip
import io
import sys
import zipfile
import zlib
from pathlib import PurePath

import docx
import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from faults.length import LONG
from support.api import Team
from support.model_server import chat, model_server
from support.tasks import step

from blackboard.errors import Problem
from blackboard.models import ModelError, Tool, open_model
from blackboard.text.files import text_in

KIB, MIB = 2**10, 2**20
YES_OR_NO = {"text": "Ship it?", "options": ["yes", "no"], "panel": ["ana"]}
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28))


@pytest.fixture
async def capped(spawn):
    server = await spawn()
    if sys.platform == "linux":
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (640 * MIB, 640 * MIB))
        process.rlimit(psutil.RLIMIT_CPU, (60, 60))
    return await Team.gather(server.admin)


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
    admin = capped.admin
    for name, (most, far_above, code, request) in LIMITS.items():
        if name in COSTLY and not LONG:
            continue
        for size in (far_above, most + 1):
            reply = await admin.call(*request(size))
            assert (name, reply.status // 100, reply.json["code"]) == (name, 4, code)
            assert len(reply.body) < 2 * KIB, name
        reply = await admin.call(*request(most))
        assert reply.status < 300, (name, reply.body)

    assert "aliases" in (await admin.call("PUT", "/v1/rules", {"text": ALIASES})).json["detail"]
    compressed = {"Content-Encoding": "gzip"}
    bomb = gzip.compress(bytes(MIB)) * 4000
    for path in ("S/entries/bomb", "S/files/bomb"):
        assert (await admin.call("PUT", path, bomb, headers=compressed)).refusal == (415, "compressed_body")
    backup = gzip.compress(b"Blackboard backup\n\0\0\0\1\xff\xff\xff\xff") + bomb
    assert (await admin.call("POST", "/v1/restore", backup, replace="true")).refusal == (422, "bad_backup")

    await admin.put("S/schemas/word", {"pattern": "^(a+)+\\1$"})
    assert (await admin.call("PUT", "S/entries/word", "a" * 100_000 + "!")).status == 422
    assert (await admin.get("S/entries/brief"))["version"] == 1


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


async def test_an_agent_may_ask_only_so_often(start):
    team = await Team.gather((await start(questions_per_minute=2)).admin)
    asker, other = await team.ana.add_agent("asker"), await team.ana.add_agent("other")
    for id in "ab":
        await asker.ask(id, ["ana"])
    assert (await asker.call("POST", "S/questions", YES_OR_NO | {"id": "c"})).refusal == (429, "rate_limited")
    session = {"id": "s", "topic": "More", "questions": [YES_OR_NO | {"id": "c"}]}
    assert (await asker.call("POST", "S/sessions", session)).refusal == (429, "rate_limited")
    for id, caller in zip("cdef", (other, team.ana, team.ana, team.ana), strict=True):
        await caller.ask(id, ["ana"])


async def test_a_remote_reference_is_never_fetched(team):
    fetched = []

    async def record(request):
        fetched.append(request.path)
        return web.json_response({})

    async with RawTestServer(record, host="127.0.0.1") as elsewhere:
        url = str(elsewhere.make_url("/schema.json"))
        for schema in (
            {"$ref": url},
            {"$dynamicRef": url + "#a"},
            {"$schema": url},
            {"$id": url, "$ref": "b"},
        ):
            await team.ana.call("PUT", "S/schemas/a", schema)
            await team.ana.call("PUT", "S/entries/a", {}, headers={"If-Match": "*"})
        call = {"id": "1", "type": "function", "function": {"name": "tool", "arguments": "{}"}}
        async with model_server(chat(None, calls=[call], finish="tool_calls")) as provider:
            with pytest.raises(ModelError):
                await (await open_model(provider.name)).act("Go.", [Tool("tool", "A tool.", {"$ref": url})])
    assert fetched == []


def word_file(body_chunks):
    plain, packed = io.BytesIO(), io.BytesIO()
    docx.Document().save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            start, body, end = source.read(name).partition(b"<w:body>")
            with target.open(name, "w") as part:
                part.writelines([start, body, *(body_chunks if body else ()), end])
    return packed.getvalue()


def pdf_of_spaces(mebibytes):
    """Compressed twice, a few kilobytes hold gigabytes."""
    packer = zlib.compressobj()
    first, each = (packer.compress(b" " * MIB) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    stream = zlib.compress(first + each * mebibytes)
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]/Contents 4 0 R>>",
        b"<</Filter[/FlateDecode/FlateDecode]/Length %d>>\nstream\n%b\nendstream" % (len(stream), stream),
    ]
    numbered = b"".join(b"%d 0 obj\n%b\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + numbered + b"trailer\n<</Root 1 0 R>>\n%%EOF"


def test_a_small_document_that_unpacks_to_a_huge_one_is_refused():
    paragraph = b"<w:p><w:r><w:t>Hello</w:t></w:r></w:p>"
    assert text_in(PurePath("a.docx"), word_file([paragraph]))[0] == "Hello"
    bombs = {"a.docx": word_file([paragraph * 10_000] * 100)}
    if LONG and sys.platform == "linux":  # Elsewhere only its time is limited.
        bombs["a.pdf"] = pdf_of_spaces(20_000)
    for name, data in bombs.items():
        assert len(data) < MIB
        with pytest.raises(Problem, match="too large"):
            text_in(PurePath(name), data)
