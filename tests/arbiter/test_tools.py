"""Checking, testing, explaining, replaying and tuning, without a server."""

import jsonschema_rs
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from ruamel.yaml import YAML
from support.panels import case_of, honest, opposite, rules_from, synthetic

from blackboard.arbiter import Layer, Vote, decide
from blackboard.arbiter.files.checking import check
from blackboard.arbiter.files.loading import DEFAULTS, PRESETS, shipped_layer
from blackboard.arbiter.files.schema import rule_file_schema
from blackboard.arbiter.hindsight.explanation import explain
from blackboard.arbiter.hindsight.past import Past
from blackboard.arbiter.hindsight.replay import Replay
from blackboard.arbiter.hindsight.simulation import Simulation
from blackboard.arbiter.hindsight.tuning import tune_file
from blackboard.cli import main
from blackboard.cli.rules.reports import print_proposal
from blackboard.errors import Problem

WEIGHTS = "weights: {data: 0.5, market: 0.3, copy: 0.2}"


def rules_command(*arguments):
    result = CliRunner().invoke(main, ["rules", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.output


def warnings_of(*rules):
    rules = [rule if "then:" in rule else "{then: weigh, " + rule[1:] for rule in rules]
    checked = check(
        [Layer("team.yaml", "domains: {security: {}}\nrules:\n" + "".join(f"- {r}\n" for r in rules))]
    )
    assert not checked.errors
    return [(warning.line, warning.message) for warning in checked.warnings]


@pytest.mark.parametrize(
    ("rules", "says"),
    [
        (["{id: a, when: false}"], "can never fire"),
        (["{id: a, when: support > 60}"], "can never fire"),
        (["{id: a, when: \"domain == 'x' && domain == 'y'\"}"], "can never fire"),
        (["{id: a, when: \"domain == 'securty'\"}"], "Did you mean 'security'?"),
        (["{id: wide, when: support < 0.9}", "{id: a, when: support < 0.5}"], "`wide` takes each"),
        (["{id: all, then: escalate}", "{id: a, then: mediate}"], "`all` takes each"),
        (["{id: a, when: answer > 10000}"], "Begin its condition with `numeric &&`"),
        (["{id: a, when: \"domain == 'x' && votes.exists(v, v.confidnce > 0)\"}"], "no field 'confidnce'"),
        (["{id: dissent, when: numeric, then: escalate}", "{id: disent}"], "mean to change `dissent`?"),
    ],
)
def test_a_rule_that_cannot_be_meant_is_warned_of(rules, says):
    ((line, message),) = warnings_of(*rules)
    assert line == 2 + len(rules) and says in message


def test_rules_that_can_fire_are_not():
    assert not warnings_of(
        "{id: a, when: \"domain == 'cost' && numeric && answer > 10000\", then: escalate}",
        "{id: b, when: \"votes.exists(v, v.agent == 'x' && v.answer == 'no' && v.confidence > 0.9)\"}",
        '{id: c, when: "size(panel) > 100"}',
        "{id: d, when: \"question.startsWith('sec-') && support == 0.73\"}",
        "{id: e}",
    )


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("thresholds: {spread: 20}", "For 20%, write 0.2"),
        ("rules: [{id: a, thresholds: {spread: 20}}]", "For 20%, write 0.2"),
        ("domains: {user research: {owner: bo}}", "no question can be in `user research`"),
        ("weights: {a: 0}", "every weight here is 0"),
    ],
)
def test_a_value_that_cannot_be_meant_is_warned_of(text, says):
    (warning,) = check([Layer("team.yaml", text)]).warnings
    assert says in warning.message


def test_check_lists_every_error_with_its_place(tmp_path):
    (path := tmp_path / "team.yaml").write_text("wieghts: {a: 1}\nthresholds: {support: 2}\n")
    code, output = rules_command("check", path)
    assert code == 1
    assert [line.split(": ")[0] for line in output.splitlines()] == [f"{path}:1:1", f"{path}:2:14"]


@pytest.mark.parametrize("name", ["default", *PRESETS])
def test_shipped_files_pass_their_cases_with_no_warning(name):
    assert rules_command("test", name)[0] == 0
    assert check([shipped_layer(name)]).warnings == []


def test_a_failing_case_is_told_from_a_broken_condition(tmp_path):
    (path := tmp_path / "team.yaml").write_text("rules: [{id: big, when: answer > 9, then: escalate}]")
    assert "Write them in" in rules_command("test", path)[1]
    (tmp_path / "team.tests.yaml").write_text(
        "cases:\n"
        "- {name: one, votes: {a: 1}, expect: {outcome: decided, answer: 1}}\n"
        "- {name: two, votes: {a: 1}, expect: {outcome: decided, answer: 2}}\n"
        "- {name: three, votes: {a: no}, expect: {outcome: escalated}}\n"
    )
    code, output = rules_command("test", path)
    assert code == 1
    assert "tests.yaml:3: failed: two: Got answer 1.0 and not 2.0" in output
    assert "tests.yaml:4: error: three" in output and "1 of 3 cases passed" in output
    assert "Name the rule file" in rules_command("test", tmp_path / "team.tests.yaml")[1]
    (tmp_path / "team.tests.yaml").write_text(
        "cases: [{name: one, votes: {a: {confidense: 1}}, expect: {outcome: decided}}]"
    )
    assert "Did you mean `confidence`?" in rules_command("test", path)[1]


def test_the_schema_takes_what_the_loader_takes():
    validator, load = jsonschema_rs.validator_for(rule_file_schema()), YAML(typ="safe").load
    texts = [shipped_layer(name).text for name in (*DEFAULTS, *PRESETS)]
    for text in (*texts, "extends: strict\nweights: {a: null}\nrules: [{id: any-dissent, remove: true}]"):
        validator.validate(load(text))
    for text in ("wieghts: {}", "weights: {a: -1}", "rules: [{then: escalate}]"):
        assert not validator.is_valid(load(text))


def explained(text, case):
    rules = rules_from(text)
    return explain(Past(case, decide(rules, case), rules))


def test_explaining_a_choice():
    explanation = explained(WEIGHTS, case_of(data=("yes", 0.9), market=("no", 0.6), copy=("yes", 0.5)))
    assert explanation.arithmetic[0] == 'support for "yes" = (0.5 × 0.9 + 0.2 × 0.5) ÷ 1 = 0.55'
    assert [(flip.change, flip.answer) for flip in explanation.flips] == [
        ("the support threshold is 0.55 and not 0.6", "yes"),
        ("the weight of market is 0.216 and not 0.3", "yes"),
        ("the confidence of data is 1 and not 0.9", "yes"),
        ('data answers "no"', "no"),
    ]


def test_explaining_a_number():
    explanation = explained(WEIGHTS, case_of(data=100, market=140, copy=110))
    assert "spread = (140 − 100) ÷ 114 = 0.3509" in explanation.arithmetic
    assert "the answer of market is 121.7 and not 140" in [flip.change for flip in explanation.flips]


def test_explaining_numbers_at_the_edge_of_what_a_float_holds():
    for case in (case_of(a=1.7e308, b=1.6e308), case_of(a=1, b=2, range=(-1.7e308, 1.7e308))):
        assert explained("", case).verdict.outcome == "decided"


def test_explaining_a_gate():
    assert explained("", case_of(a="yes", risk="release")).flips == []
    vetoed = case_of(a="yes", guard=Vote("guard", "yes", veto=True), domain="security")
    (flip,) = explained("domains: {security: {agent: guard}}", vetoed).flips
    assert flip.change == "guard withdraws its veto"


def history_with(rulings, seed=0):
    """One good agent, a poor one that is sure of itself and its copy. People rule on what is not decided."""

    def loud(chance, truth, when, others):
        return (truth if chance.random() < 0.55 else opposite(truth)), 0.85

    def echo(chance, truth, when, others):
        return others["loud"].answer, 0.85

    rules, history = rules_from(), []
    cases, truth = synthetic(1000, seed, good=honest(0.92), loud=loud, echo=echo)
    for case in cases:
        verdict = decide(rules, case)
        history.append(Past(case, verdict, rules, None, None if verdict.answer else truth[case.question]))
        if sum(past.ruling is not None for past in history) == rulings:
            break
    return history, cases[500:], truth


def replayed(history, text):
    replay, rules = Replay(), rules_from(text)
    for past in history:
        replay.add(past, rules)
    return replay.report()


@pytest.mark.parametrize("rulings", [20, 50])
def test_few_rulings_are_enough_for_replay_to_tell_good_drafts_from_bad(rulings):
    history, _, _ = history_with(rulings)
    assert replayed(history, "").changed == 0
    good, bad = replayed(history, "weights: {good: 8}"), replayed(history, "weights: {loud: 8}")
    assert good.rulings == rulings and good.after.to_people < good.before.to_people == rulings
    assert good.after.decisions_agree.low > bad.after.decisions_agree.high
    assert good.changed == good.newly_decided == len(good.changes)


def test_replaying_a_first_error_target_learns_from_the_rulings_made_by_then():
    history, _, _ = history_with(80)
    report = replayed(history, "rules: [{id: learn, target_error: 0.15}]")
    assert report.changes[0].after.outcome == "escalated"
    assert report.after.decided > 30


@pytest.mark.parametrize("rulings", [20, 50])
def test_few_rulings_are_enough_to_tune_and_the_proposal_holds_on_new_questions(rulings):
    history, later, truth = history_with(rulings)
    proposal = tune_file(rules_from(), Layer("team.yaml", ""), history, None, 0.15)
    assert proposal.weights["good"] > proposal.weights["loud"] + proposal.weights["echo"]
    assert proposal.proposed.leanings_agreed > proposal.current.leanings_agreed
    assert [record.agent for record in proposal.agents if record.adds_nothing] in (["echo"], ["echo", "loud"])

    tuned = rules_from(proposal.text)
    answers = [(decide(tuned, case).answer, truth[case.question]) for case in later]
    wrong = [answer != right for answer, right in answers if answer]
    assert len(wrong) > 0.5 * len(later) and sum(wrong) < 0.15 * len(wrong)


COMMENTED = """\
# Our panel.
weights:
    good: 1  # the careful one
    loud: 1

rules:
    # Money needs a person.
    - id: 'cost'
      when: "domain == 'cost'"
      then: escalate
"""


@pytest.mark.parametrize("text", [COMMENTED, COMMENTED.replace("\n", "\r\n"), "# Nothing yet.\n"])
def test_a_proposal_changes_only_the_lines_that_it_must(text):
    proposal = tune_file(rules_from(text), Layer("team.yaml", text), history_with(30)[0], None, None)
    removed = [line for line in proposal.diff.splitlines()[2:] if line.startswith("-")]
    assert all("good" in line or "loud" in line for line in removed)
    assert proposal.text.count("#") == text.count("#")
    assert rules_from(proposal.text).weights.items() >= proposal.weights.items()


def test_tuning_with_too_few_rulings_says_how_many_it_needs():
    with pytest.raises(Problem, match=r"needs 10 rulings.*there are 3"):
        tune_file(rules_from(), Layer("team.yaml", ""), history_with(3)[0], None, None)


def test_tuning_one_domain_edits_only_that_domain():
    history = [replace(past, case=replace(past.case, domain="cost")) for past in history_with(30)[0]]
    with pytest.raises(Problem, match=r"0 in cots.*cost \(30\)"):
        tune_file(rules_from(), Layer("team.yaml", ""), history, "cots", 0.15)
    tuned = rules_from(tune_file(rules_from(), Layer("team.yaml", ""), history, "cost", 0.15).text)
    assert tuned.domains["cost"].weights.keys() == {"good", "loud", "echo"}
    assert (tuned.weights, tuned.thresholds) == (rules_from().weights, rules_from().thresholds)


def test_a_target_out_of_reach_gets_the_safest_thresholds_and_says_so():
    history = history_with(50)[0]
    proposal = tune_file(rules_from(), Layer("team.yaml", ""), history, None, 0.001)
    assert not proposal.target_in_reach
    assert rules_from(proposal.text).thresholds == proposal.thresholds
    assert proposal.thresholds.support > 0.8 and proposal.proposed.error < proposal.current.error


def test_an_estimate_that_no_audit_has_checked_is_not_passed_off_as_known(capsys):
    history = history_with(50)[0]
    proposal = tune_file(rules_from(), Layer("team.yaml", ""), history, None, 0.15)
    assert proposal.target_in_reach and not proposal.target_shown
    assert proposal.current.unchecked == proposal.current.decided
    assert (proposal.current.error_low, proposal.current.error_high) == pytest.approx((0, 1))
    print_proposal(proposal)
    assert "Do not rely on the guess" in capsys.readouterr().out


def test_audits_narrow_the_error_around_the_true_one():
    rules = rules_from("rules: [{id: learn, target_error: 0.2, audit_rate: 0.3}]")
    cases, truth = synthetic(400, a=honest(0.9), b=honest(0.85), c=honest(0.8))
    simulation = Simulation(rules, truth, seed=0)
    history = [simulation.put(case) for case in cases]
    proposal = tune_file(rules, Layer("team.yaml", ""), history, None, None)
    answers = [(decide(rules_from(), case).answer, truth[case.question]) for case in cases]
    wrong = [answer != right for answer, right in answers if answer]
    now = proposal.current
    assert (now.decided, now.unchecked) == (len(wrong), 0)
    assert now.error_low <= sum(wrong) / len(wrong) <= now.error_high < 0.2
    assert proposal.target_shown


def test_tuning_counts_a_rules_own_thresholds_as_the_arbiter_does():
    rules = rules_from("rules: [{id: odd, when: \"question.endsWith('1')\", thresholds: {support: 0.95}}]")
    history = history_with(50)[0]
    proposal = tune_file(rules, Layer("team.yaml", ""), history, None, 0.15)
    assert proposal.current.decided == sum(decide(rules, past.case).outcome == "decided" for past in history)
