"""Small inputs that stand for a great deal of work, memory or traffic are refused."""

import gzip
import io
import json
import sys
import zipfile
import zlib
from pathlib import PurePath

import docx
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from faults.length import LONG
from support.model_server import chat, model_server

from blackboard.arbiter.files.layers import Layer, parse
from blackboard.arbiter.sections.conditions import check_condition
from blackboard.cli.shared.documents import read_document
from blackboard.errors import Problem
from blackboard.models import ModelError, Tool, open_model
from blackboard.models.endpoint import LARGEST_ANSWER
from blackboard.text.files import LARGEST_FILE, text_in

KIB, MIB = 2**10, 2**20
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28))
COSTLY_CONDITIONS = [
    "size(['a']" + ".map(x, x + x)" * 60 + ") > 0",
    "size(votes" + ".map(x, [x, x])" * 60 + ") > 0",
    "size(votes" + ".map(x, votes.map(y, x))" * 60 + ") > 0",
    "({0}).all(a, ({0}).all(b, true))".format("+".join(["votes"] * 150)),
    "votes.all(a, votes.all(b, !b.agent.matches(r'\\w{100}')))",
    "votes.all(a, votes.all(b, votes.all(c, true)))",
    "votes.all(a, '''it's)''' != '' && votes.all(b, '''it's)''' != '' && votes.all(c, true)))",
]


async def test_aliases_costly_patterns_and_compressed_bodies(capped):
    admin = capped.admin
    for condition in COSTLY_CONDITIONS:
        rules = json.dumps({"rules": [{"id": "x", "when": condition, "then": "mediate"}]})
        assert "is slow" in (await admin.call("PUT", "/v1/rules", {"text": rules})).json["detail"], condition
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


@pytest.mark.parametrize(
    "condition",
    [
        "'a' in votes.map(v, v.agent) && 'b' in votes.map(v, v.person) && 1.0 in votes.map(v, v.weight * 2)",
        "['a', 'b', 'c'].all(name, votes.exists(v, v.agent == name && v.confidence + v.weight > 1))",
        "votes.exists(v, v.model.matches('^local:') || v.agent in [" + "'a', " * 200 + "'b'])",
        " + ".join(["support"] * 150) + " > 1",
    ],
)
def test_conditions_as_people_write_them_are_not_too_costly(condition):
    assert check_condition(condition) is None


def values(count):
    """YAML of that many values, nearly all of them behind aliases."""
    hundreds, rest = divmod(count - 102, 100)
    return f"a: &a [{'1,' * 99}]\nb: [{'*a,' * hundreds}{'1,' * rest}]"


def levels(count):
    """Each alias is one level deeper than the last."""
    return "a1: &a1 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(2, count + 1))


@pytest.mark.parametrize(("text_of", "most", "far_above"), [(values, 50_000, 10**5), (levels, 32, 100)])
def test_yaml_is_measured_with_its_aliases_written_out(text_of, most, far_above):
    assert parse(Layer("a.yaml", text_of(most))).value
    for size in (most + 1, far_above):
        with pytest.raises(Problem, match="aliases written out"):
            parse(Layer("a.yaml", text_of(size)))


async def test_a_models_answer_is_read_only_so_far(monkeypatch):
    most = LARGEST_ANSWER if LONG else MIB
    monkeypatch.setattr("blackboard.models.endpoint.LARGEST_ANSWER", most)

    def padded(size):
        body = json.dumps(chat("Yes.")).encode().ljust(size)
        return lambda _: web.Response(body=io.BytesIO(body), content_type="application/json")

    async def endless():
        while True:
            yield b" " * MIB

    replies = padded(most), padded(most + 1), lambda _: web.Response(body=endless())
    async with model_server(*replies) as provider:
        model = await open_model(provider.name)
        assert (await model.respond("Well?")).text == "Yes."
        for _ in range(2):
            with pytest.raises(ModelError, match="over 64 MiB"):
                await model.respond("Well?")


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


def test_a_document_is_read_only_so_far(tmp_path):
    assert len(text_in(PurePath("a.md"), b"x" * LARGEST_FILE)[0]) == LARGEST_FILE
    for size in (LARGEST_FILE + 1, 100 * LARGEST_FILE):
        with (tmp_path / "a.md").open("wb") as file:
            file.truncate(size)
        with pytest.raises(Problem, match="over the limit of 50 MiB"):
            read_document(tmp_path / "a.md")


def test_a_conversion_that_takes_too_long_is_ended(monkeypatch):
    monkeypatch.setattr("blackboard.text.files.CONVERSION_SECONDS", 0.001)
    with pytest.raises(Problem, match="could not be read within"):
        text_in(PurePath("a.pdf"), pdf_of_spaces(1))
