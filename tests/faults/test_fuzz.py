"""Whatever our parsers are given, they give a right result or a clear refusal.

The examples are the same on every run. ``scripts/faults tests`` tries many more, and ``guided.py`` searches.
"""

import asyncio
import json
from contextlib import suppress
from decimal import Decimal
from pathlib import PurePath
from types import SimpleNamespace
from urllib.parse import quote, urlencode

import msgspec
import pytest
from faults.length import EXAMPLES, LONG
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blackboard.arbiter import Layer, load_rules
from blackboard.arbiter.files.checking import check
from blackboard.arbiter.hindsight.recordings import read_recording
from blackboard.board.content.context_policy import shared_part, shared_text
from blackboard.board.cursors import revision_of
from blackboard.board.history.verifying import parse_head
from blackboard.board.limits import nesting
from blackboard.board.tuplespace.templates import Examined, Template, fields_of, terms
from blackboard.cli.work.plans import read_plan
from blackboard.errors import Problem
from blackboard.models.failures import InvalidReply
from blackboard.models.messages import Plan
from blackboard.models.reading import read_value, without_thinking
from blackboard.server.http import _query
from blackboard.server.router import Router
from blackboard.text import sentences, split
from blackboard.text.files import text_in

fuzz = settings(
    max_examples=EXAMPLES,
    derandomize=not LONG,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def made_of(*pieces, most=30):
    """Text that is mostly a format's own marks, since random letters would stop at its first check."""
    marks = st.sampled_from(pieces)
    return st.lists(st.one_of(marks, marks, marks, st.text(max_size=3)), max_size=most).map("".join)


def values(leaves, keys):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=8,
    )


NUMBERS = st.integers(-3, 3) | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
SCALARS = st.none() | st.booleans() | NUMBERS | made_of('"', "\\", "[", "}", "a", "é", most=40)
JSON = values(SCALARS, st.text(max_size=2))
YAML_MARKS = [
    "\n",
    "\n  ",
    "\n- ",
    ": ",
    ", ",
    "? ",
    "&a ",
    "*a",
    "<<: ",
    "|\n ",
    "#",
    "'",
    '"',
    "\t",
    "---\n",
]
YAML_MARKS += [
    *"[]{}",
    "!!int ",
    "!!float ",
    "!!bool ",
    "!!null ",
    "!!binary ",
    "!!set ",
    "%YAML 1.1\n",
    "\\U",
]
YAML_MARKS += [
    ".nan",
    ".inf",
    "1e999",
    "0x",
    "0o9",
    "1_",
    "-1",
    "0.5",
    "null",
    "true",
    "2001-13-45",
    "9" * 5000,
]
RULE_KEYS = [*load_rules().__struct_fields__, "extends", "id", "remove", "when", "then", "owner", "security"]
CEL = made_of(
    *[
        "support",
        "votes",
        "answer",
        "options",
        ".all(v, ",
        ".map(v, ",
        "v.weight",
        "size(",
        ".matches(",
        " in ",
    ],
    *[
        *"()[]{}.?:%/-!'\"\\",
        "1",
        "0",
        "1u",
        "0x",
        "9" * 400,
        " < ",
        " == ",
        " && ",
        "r'",
        "int(",
        "duration(",
    ],
    most=12,
)
MARKUP = made_of(
    *[
        "\n",
        "\n\n",
        "\r",
        "\r\n",
        "\x0b",
        "\x85",
        "\u2028",
        "\ufeff",
        "# ",
        "===",
        "---",
        "```",
        "> ",
        "- ",
        "    ",
    ],
    *[
        "|a|b|\n|-|-|\n",
        "<!--",
        "-->",
        ".. ",
        "::",
        "**",
        "Title",
        "A sentence. ",
        "x" * 700,
        "。",
        "a: b",
        "\0",
    ],
)


@fuzz
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_exact_any_key_and_query_arrive_as_sent(text):
    router = Router()
    router.add("GET", "/v1/{space}/entries/{key*}", "found")
    escaped = quote(text, safe="")
    assert router.find("GET", f"/v1/{escaped}/entries/{quote(text)}")[1] == {"space": text, "key": text}
    assert _query(urlencode({"prefix": text, text + "!": ""})) == {"prefix": text, text + "!": ""}


@fuzz
@given(made_of("/", "v1", "entries", "%", "%2F", "%00", "%ff", "%ed%a0%80", "{}", "{*}", "&", "=", "\udcff"))
def test_a_malformed_path_or_query_gives_storable_text_or_a_refusal(text):
    router = Router()
    router.add("GET", "/v1/{key*}", "found")
    # The HTTP parser has already refused a raw U+0000.
    text = text.replace("\0", "")
    for parse in (lambda: router.find("GET", "/v1/" + text)[1], lambda: _query(text)):
        with suppress(Problem):
            assert all(b"\0" not in value.encode() for value in parse().values())


CURSORS = made_of("-", "0", "1", "9" * 18, "abcdef012345", "٣", " ", "\n", most=6)


@fuzz
@given(CURSORS)
def test_a_cursor_is_the_servers_own_or_is_refused(text):
    async def hash_at(revision):
        return bytes.fromhex("abcdef012345")

    board = SimpleNamespace(head=SimpleNamespace(revision=99), hash_at=hash_at)
    with suppress(Problem):
        revision = asyncio.run(revision_of(board, text))
        assert 0 <= revision <= 99 and text in ("", "0", f"{revision}-abcdef012345")


@fuzz
@given(CURSORS)
def test_a_head_is_read_as_written_or_refused(text):
    with suppress(Problem):
        head = parse_head(text)
        assert text.strip().lstrip("0") == f"{head.revision}-{head.hash.hex()}".lstrip("0")


def depth(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inner is None else 1 + max(map(depth, inner), default=0)


@fuzz
@given(JSON, st.booleans())
def test_nesting_is_counted_without_decoding(value, ascii):
    assert nesting(json.dumps(value, ensure_ascii=ascii).encode()) == depth(value)


@fuzz
@given(SCALARS, st.sampled_from(["gt", "gte", "lt", "lte", "prefix", "ne", "in", "other"]), JSON)
def test_a_comparison_holds_as_in_python_and_its_index_range_covers_the_match(value, name, bound):
    def exact(each):
        return json.loads(json.dumps(each), parse_int=Decimal, parse_float=Decimal)

    stored = json.dumps({"f": value}).encode()
    try:
        template = Template({}, {"f": fields_of(json.dumps({name: bound}).encode())})
    except Problem:
        return
    value, bound = exact(value), exact(bound)

    def same(other):
        return type(other) is type(value) and other == value

    expected = {
        "ne": lambda: not same(bound),
        "in": lambda: any(map(same, bound)),
        "gt": lambda: value > bound,
        "gte": lambda: value >= bound,
        "lt": lambda: value < bound,
        "lte": lambda: value <= bound,
        "prefix": lambda: value.startswith(bound),
    }[name]
    matches = (name in ("ne", "in") or type(value) is type(bound)) and expected()
    assert template.matches(Examined(stored)) == matches
    (term,) = terms(fields_of(stored))
    assert not matches or any(start <= term < end for start, end in template.comparisons[0].ranges)


@fuzz
@given(
    made_of("1", "-0", ".0", "e", "9" * 20, "9" * 5000, '"\\ud800"', *"[],").map(
        '{{"f": {{"ne": {}}}}}'.format
    )
)
def test_any_text_as_a_template(text):
    """Numbers that no float holds are among these."""
    stored = text.encode()
    with suppress(Problem, msgspec.DecodeError):
        assert Template(fields_of(stored), {}).matches(Examined(stored))
        where = {field: fields_of(bounds) for field, bounds in fields_of(stored).items()}
        assert Template({}, where).matches(Examined(stored)) in (True, False)


def check_rule_file(text):
    layers = [Layer("rules.yaml", text)]
    checked = check(layers)
    assert all(error.line >= 1 and error.message for error in checked.errors)
    assert checked.errors or load_rules(layers).hash


@fuzz
@given(made_of(*YAML_MARKS, *(f"\n{key}: " for key in RULE_KEYS), most=12))
def test_any_text_as_a_rule_file(text):
    check_rule_file(text)


@fuzz
@given(st.sampled_from(RULE_KEYS), values(SCALARS | st.sampled_from(RULE_KEYS), st.sampled_from(RULE_KEYS)))
def test_any_value_in_a_rule_file(key, value):
    check_rule_file(json.dumps({key: value}))


@fuzz
@given(CEL)
def test_any_condition(condition):
    check_rule_file(
        json.dumps({"rules": [{"id": "x", "when": condition, "then": "escalate", "reason": "Why."}]})
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@fuzz
@given(
    made_of(*YAML_MARKS, "\nsteps: ", "id: ", "input: ", "[" * 2000, most=10),
    st.sampled_from(["yaml", "json"]),
)
def test_a_plan_can_be_sent_or_is_refused(folder, text, suffix):
    path = folder / f"plan.{suffix}"
    path.write_bytes(f'{{"goal": "x", "steps": {text}}}'.encode())
    with suppress(Problem):
        assert read_plan(path)["goal"] == "x"


@fuzz
@given(
    made_of(*',;\t"\n\r\0%', "q1", "a", "yes", "0.5", "nan", "snan", "1e999999999", "\nq1,a,yes,", most=12)
)
def test_any_csv(folder, text):
    (folder / "opinions.csv").write_bytes(f"question,agent,answer,confidence\n{text}".encode())
    (folder / "truth.csv").write_text("question,answer\nq1,yes\n")
    with suppress(Problem):
        (case,) = read_recording(folder / "opinions.csv", folder / "truth.csv").cases
        assert all(0 <= (vote.confidence or 0) <= 1 for vote in case.votes)


@fuzz
@given(MARKUP, st.sampled_from(["markdown", "rst", "text"]))
def test_grounded_each_passage_is_an_exact_piece_of_its_document(text, format):
    document, end = split(text, format), 0
    for passage in document.passages:
        assert 0 < len(passage.text) <= 1200 and passage.start >= end
        end = passage.start + len(passage.text)
        assert text[passage.start : end] == passage.text
        assert all(sentence in passage.text for sentence in sentences(passage.text))
    assert all(title is not None for title in document.topic_titles)


@fuzz
@given(st.binary() | MARKUP.map(str.encode))
def test_any_bytes_as_a_document(data):
    with suppress(Problem):
        text, _ = text_in(PurePath("design.md"), data)
        assert text.strip() and "\0" not in text and "\r" not in text


@fuzz
@given(MARKUP, MARKUP, st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())
def test_contained_a_marked_paragraph_never_survives(before, after, end, ascii):
    text = f"{before}{end}<!-- context_policy: private -->{end}SECRET{after}"
    with suppress(Problem):
        assert "SECRET" not in shared_text(text)
    with suppress(Problem):
        assert b"SECRET" not in shared_part(json.dumps({"a": [{"text": text}]}, ensure_ascii=ascii).encode())


POLICY_KEYS = st.sampled_from(["context_policy", "private", "text", "paragraphs"])


@fuzz
@given(values(st.integers(-1, 3) | st.none() | POLICY_KEYS | st.just("One.\n\nTwo."), POLICY_KEYS))
def test_what_is_shared_is_json_that_hides_nothing_more(value):
    try:
        shared = shared_part(json.dumps(value).encode())
    except Problem:
        return
    assert json.loads(shared_part(shared)) == json.loads(shared)


REPLY = made_of(
    *["<think>", "</think>", "[THINK]", "```json\n", '{"steps": ', "[" * 2000, *'[]{},:"\n', "NaN", "1e999"],
    *['{"id": "a", "capability": "b", "description": "c", "needs": []}', '"\\ud800"', "9" * 5000],
    most=10,
)


@fuzz
@given(REPLY, st.sampled_from([Plan, dict, list]))
def test_any_reply_of_a_model_gives_a_value_that_can_be_stored_or_a_complaint(text, shape):
    with suppress(InvalidReply):
        value = read_value(without_thinking(text), shape)
        assert msgspec.json.decode(msgspec.json.encode(value), type=shape) == value
