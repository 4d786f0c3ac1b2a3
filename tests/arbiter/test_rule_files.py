import subprocess
import sys

import pytest
from support.panels import rules_from

from blackboard.arbiter import Layer, load_rules, read_layer
from blackboard.arbiter.files.checking import check
from blackboard.errors import Problem

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))


def test_weights_alone_are_a_whole_file():
    rules = rules_from("weights: {data: 0.5, market: 0.3, no: 1}")
    assert rules.weights == load_rules().weights | {"data": 0.5, "market": 0.3, "no": 1}
    assert (rules.thresholds.support, rules.quorum, rules.deadline) == (0.6, 1, 600)
    assert rules.named_agents >= {"data", "market", "no"}


def test_the_hash_follows_meaning_and_not_layout():
    plain = rules_from("weights: {a: 1, b: 2}")
    assert rules_from("\ufeff# note\r\nweights:\r\n  b: 2.0\r\n  a: 1\r\nthresholds:\r\n").hash == plain.hash
    assert rules_from("weights: {a: 1, b: 3}").hash != plain.hash
    assert rules_from("").hash == rules_from("# nothing").hash == load_rules().hash


def test_an_upper_file_adds_changes_and_removes_by_id():
    rules = rules_from(
        "extends: strict\nweights: {a: 1, b: 2}",
        "weights: {a: null}\n"
        "rules: [{id: single-voter, remove: true}, {id: any-dissent, then: mediate}, {id: new, then: weigh}]",
    )
    assert rules.weights == load_rules().weights | {"b": 2}
    assert [(rule.id, rule.then) for rule in rules.rules[:2]] == [
        ("new", "weigh"),
        ("any-dissent", "mediate"),
    ]
    assert "single-voter" not in [rule.id for rule in rules.rules]


def test_null_removes_at_any_depth_and_an_empty_heading_at_none():
    below = "extends: strict\ndomains: {security: {agent: guard}}"
    for empty in (
        "domains:\nrules:",
        "domains:\n security:\n # owner: bo",
        "domains: {security: }",
    ):
        assert rules_from(below, empty) == rules_from(below)
    assert rules_from(below, "domains: {security: null}").domains == {}
    assert rules_from(below, "domains: null\nmemory:").domains == {}
    assert check([Layer("a", below), Layer("b", "rules: null\nweights: ~")]).warnings == []
    assert rules_from(below, "rules: null").rules == ()


@pytest.mark.parametrize(
    ("text", "line", "column", "says"),
    [
        ("quorum: 1\nwieghts: {a: 1}", 2, 1, "Did you mean `weights`?"),
        ("thresholds:\n  Suport: 0.5", 2, 3, "Did you mean `support`?"),
        ("thresholds:\n  support: 60%", 2, 3, "such as 0.6 for 60%"),
        ("weights:\n  a: 1\n  b: -1", 3, 3, "`b` in `weights` must be a number from 0"),
        ("weights: {a: .nan}", 1, 11, "must be a number"),
        ("weights: {a: .inf}", 1, 11, "must be a number"),
        ("weights: {a: true}", 1, 11, "must be a number"),
        ("weights: {a: " + "9" * 5000 + "}", 1, 14, "cannot be read"),
        ("weights: {a:0.5}", 1, 11, "space after the colon"),
        ("weights: {a: 0,5}", 1, 16, "`5`"),
        ("weights: {a: 1}\nweights: {b: 1}", 2, 1, "already set on line 1"),
        ("weights:\n\ta: 1", 2, 1, "not tabs"),
        ("weights: [a]", 1, 1, "`key: value` pairs"),
        ("weigths:", 1, 1, "Did you mean `weights`?"),
        ("- a", 1, 1, "expected `key: value`"),
        ("gates: {risk: false}", 1, 1, "No rule file can change the risk gates"),
        ("rules:\n- id: a\n  then: decide", 3, 3, "weigh, mediate, escalate"),
        ("rules:\n- id: a\n  when: risk == 'release'", 3, 3, "always goes to a person"),
        ("rules:\n- id: a\n  when: suport > 1", 3, 3, "Did you mean `support`?"),
        ("rules:\n- id: a\n  when: support = 1", 3, 3, "not valid CEL"),
        ("rules:\n- id: a\n  when: support", 3, 3, "not true or false"),
        ("rules:\n- id: a\n  when: !numeric", 3, 9, "in quotes"),
        ("rules:\n- id: a\n  when: ! numeric\n  then: escalate", 3, 9, "in quotes"),
        ("rules:\n- id: a\n  when: numeric\n  reason: Ask.", 2, 3, "does not say what happens"),
        ("rules:\n- id: a\n  target_error:", 2, 3, "does not say what happens"),
        ("rules:\n- {id: a, remove: yes}", 2, 11, "`remove: true`"),
        ("rules:\n  id: a", 1, 1, "Begin each item with `- `"),
        ("thresholds:\n  support:", 2, 3, "`support` has no value"),
        ("support: 0.7", 1, 1, "belongs under `thresholds`"),
        ("weights:\ndata: 0.5", 2, 1, "Check its indentation"),
        ("domains: {a: {voters: b}}", 1, 15, "Write it as [a, b]"),
        ("rules:\n- id: a\n  when:\n  then: escalate", 3, 3, "`when`"),
        ("rules:\n- id: a\n  when: votes.all(v, v.confidnce > 0)", 3, 3, "no field 'confidnce'"),
        ("rules:\n- id: a\n- id: a", 3, 3, "used on line 2"),
        ("rules:\n- when: numeric", 2, 3, "needs `id`"),
        ("rules:\n- {id: gone, remove: true}", 2, 3, "no `gone` to remove"),
        ("rules:\n- {id: a, target_error: 10}", 2, 11, "0.1 for 10%"),
        ("extends: nothing", 1, 1, "strict"),
        ("weights: {a: 1}\n---\nquorum: 1", 2, 1, "not valid YAML"),
        ("a: \x00", 1, 1, "not YAML text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_refused_with_its_place_and_fix(text, line, column, says):
    with pytest.raises(Problem) as refusal:
        rules_from(text)
    assert says in refusal.value.detail
    assert refusal.value.detail.startswith(f"team.yaml, line {line}, column {column}: ")


@pytest.mark.parametrize("text", [BOMB, "a: &a [*a]", "a: " + "[" * 5000, "#" * 300_000], ids=range(4))
def test_a_huge_file_is_refused(text):
    with pytest.raises(Problem, match=" over "):
        rules_from(text)


def test_reading_a_file(tmp_path):
    path = tmp_path / "rules.yaml"
    path.write_text("quorum: 0.5", encoding="utf-16")
    with pytest.raises(Problem, match="Save it as UTF-8"):
        read_layer(path)
    with pytest.raises(Problem, match="No such file"):
        read_layer(tmp_path / "absent.yaml")
    assert load_rules([read_layer("strict")]).thresholds.support == 0.8


def test_importing_the_arbiter_is_light():
    code = "import sys, blackboard.arbiter; print({'numpy', 'cel'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
