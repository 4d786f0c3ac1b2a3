"""Scripted panels, in the order that they were made, with a 10% target."""

import math
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace
from support.panels import case_of, honest, opposite, rules_from, synthetic

from blackboard.arbiter import decide
from blackboard.arbiter.hindsight.simulation import Simulation
from blackboard.arbiter.learning.fitting import PanelModel, fit
from blackboard.arbiter.learning.history import Example, History
from blackboard.arbiter.learning.learnt import Learnt
from blackboard.arbiter.learning.table import Table

TARGET = "rules: [{id: learn, target_error: 0.1}]"


class Run:
    def __init__(self, count=500, seed=0, rules=TARGET, **agents):
        self.cases, self.truth = synthetic(count, seed, **agents)
        self.simulation = Simulation(rules_from(rules), self.truth, seed)
        self.steps = list(self.simulation.run(self.cases))
        self.learnt = self.simulation.learnt

    def share(self, outcome, start=0, end=None):
        steps = self.steps[start:end]
        return sum(step.outcome == outcome for step in steps) / len(steps)

    def holds_target(self, start=0):
        """To one standard error."""
        wrong = [s.answer != self.truth[s.question] for s in self.steps[start:] if s.outcome == "decided"]
        return sum(wrong) <= 0.1 * len(wrong) + math.sqrt(0.09 * len(wrong))

    def voter(self, agent, model=""):
        return self.learnt.voters[agent][model]


@pytest.fixture(scope="module")
def sound():
    return Run(a=honest(0.88), b=honest(0.75), c=honest(0.7))


def test_with_no_history_it_asks_and_says_why():
    verdict = decide(rules_from(TARGET), case_of(a="yes", b="yes"))
    assert (verdict.outcome, verdict.code, verdict.leading) == ("escalated", "unsure", "yes")
    assert "not yet shown to hold" in verdict.reason


def test_it_asks_less_as_it_learns_and_audits_a_few(sound):
    assert sound.share("escalated", 0, 20) == 1
    assert sound.share("escalated", 250) < 0.3
    assert 0.02 < sound.share("audited") < 0.08
    assert sound.holds_target()


def test_audits_give_an_interval_around_the_true_error(sound):
    audits = fit(sound.simulation.history).audits["learn"]
    audited = [step.answer != sound.truth[step.question] for step in sound.steps if step.outcome == "audited"]
    assert (audits.count, audits.wrong) == (len(audited), sum(audited))
    assert audits.low <= sound.simulation.summary(sound.steps).error <= audits.high < 0.5


def test_an_audit_does_not_show_the_arbiters_answer(sound):
    case = case_of(a="yes", b="yes", c="yes")
    assert decide(rules_from(TARGET), case, sound.learnt).answer == "yes"
    verdict = decide(rules_from(TARGET), replace(case, draw=0.0), sound.learnt)
    assert verdict.code == "audit"
    assert b"yes" not in msgspec.json.encode(verdict)


def test_gates_and_rules_bind_what_was_learnt(sound):
    rules = rules_from(
        "weights: {b: 9}\n"
        "rules: [{id: learn, target_error: 0.1}, {id: never, when: answer == 'yes', then: escalate}]"
    )
    learnt = replace(sound.learnt, trust=0.0, candour=0.0, leanings={"yes": 9.0})
    assert decide(rules, case_of(a="yes", b="no", c="yes"), learnt).rule == "never"
    assert decide(rules, case_of(a="no", b="no", c="no", risk="release"), sound.learnt).code == "risk"


def test_a_decision_scores_a_case_as_the_fit_did(sound):
    history = sound.simulation.history
    learnt = msgspec.json.decode(msgspec.json.encode(fit(history)), type=Learnt)
    scores = [max(learnt.scores(e.options, e.ballots).values()) for e in history.examples]
    assert scores == pytest.approx(PanelModel(Table(history.examples)).scores.tolist())


def test_only_the_answers_that_it_asked_for_matter(sound):
    decided = {step.question for step in sound.steps if step.outcome == "decided"}
    truth = {question: answer for question, answer in sound.truth.items() if question not in decided}
    assert list(Simulation(rules_from(TARGET), truth, 0).run(sound.cases)) == sound.steps


def test_a_liar_comes_to_count_against_its_answer():
    def liar(chance, truth, when, others):
        return (opposite(truth) if chance.random() < 0.85 else truth), 0.99

    run = Run(rules=TARGET + "\nweights: {liar: 3}", a=honest(0.8), b=honest(0.75), liar=liar)
    ballot = run.simulation.history.examples[-1].ballots[-1]
    assert run.learnt.credit(ballot) < -0.5
    assert run.holds_target() and run.share("decided") > 0.5


def test_copycats_add_no_certainty():
    def copycat(chance, truth, when, others):
        return others["a"].answer, 0.95

    def guesser(chance, truth, when, others):
        return (truth if chance.random() < 0.72 else opposite(truth)), 0.95

    runs = [Run(400, seed, a=guesser, b=copycat, c=copycat, d=copycat, e=copycat) for seed in range(4)]
    assert sum(run.share("decided") for run in runs) / 4 < 0.05


def test_an_agent_that_is_always_sure_gains_nothing_by_it():
    def sure(chance, truth, when, others):
        return (truth if chance.random() < 0.55 else opposite(truth)), 1.0

    run = Run(modest=honest(0.85), other=honest(0.75), sure=sure)
    assert run.voter("sure").scatter == 0
    modest = case_of(modest=("yes", 0.95), other=("yes", 0.8), sure=("no", 1.0))
    assert decide(rules_from(TARGET), modest, run.learnt).answer == "yes"
    assert run.holds_target()


@pytest.mark.parametrize("sudden", [True, False])
def test_it_notices_an_agent_that_decays_and_asks_more(sudden):
    def fading(chance, truth, when, others):
        gone = (when > 0.5) if sudden else min(max((when - 0.4) / 0.3, 0), 1)
        return (truth if chance.random() < 0.96 - 0.46 * gone else opposite(truth)), 0.9

    run = Run(1200, fading=fading, b=honest(0.75), c=honest(0.75))
    assert run.voter("fading").changed
    assert run.share("escalated", 900) > run.share("escalated", 200, 480) + 0.15
    assert run.holds_target()


def test_a_change_of_model_is_distrusted_at_once():
    def swapped(chance, truth, when, others):
        accuracy, model = (0.97, "large") if when < 0.6 else (0.55, "small")
        return (truth if chance.random() < accuracy else opposite(truth)), 0.9, model

    run = Run(star=swapped, b=honest(0.65), c=honest(0.65))
    assert run.share("decided", 200, 300) > 0.6
    assert run.share("decided", 300, 312) < 0.35
    assert run.voter("star", "small").trust < run.voter("star", "large").trust
    assert run.holds_target()


def test_a_stricter_target_asks_more(sound):
    strict = Run(rules=TARGET.replace("0.1", "0.03"), a=honest(0.88), b=honest(0.75), c=honest(0.7))
    assert strict.share("escalated") > sound.share("escalated") + 0.1


def test_a_rule_can_ask_for_more_audits():
    run = Run(300, rules=TARGET.replace("0.1", "0.1, audit_rate: 0.5"), a=honest(0.95), b=honest(0.9))
    counts = Counter(step.outcome for step in run.steps)
    assert 0.7 < counts["audited"] / counts["decided"] < 1.4


def test_a_history_of_wide_questions_is_bounded():
    history = History()
    for number in range(1000):
        history.add(number, Example(tuple(map(str, range(200))), [], "learn", "0"))
    assert (history.questions, history.rulings, len(history.examples)) == (1000, 1000, 300)


def test_audits_catch_a_panel_that_goes_wrong_together():
    def leader(chance, truth, when, others):
        return (truth if chance.random() < (0.97 if when < 0.4 else 0.55) else opposite(truth)), 0.9

    def follower(chance, truth, when, others):
        return others["a"].answer, 0.9

    run = Run(1000, rules=TARGET.replace("0.1", "0.1, audit_rate: 0.15"), a=leader, b=follower)
    assert run.share("decided", 200, 400) > 0.7
    assert run.share("decided", 700) < 0.1
