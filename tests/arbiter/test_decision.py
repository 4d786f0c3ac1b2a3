import msgspec
import pytest
from support.panels import case_of, rules_from

from blackboard.arbiter import Case, Seat, Vote, authority_notice, decide, decide_recommendation

WEIGHTS = "weights: {data: 0.5, market: 0.3, copy: 0.2}"
SECURITY = "domains: {security: {owner: ana, agent: guard}, design: {agent: artist}}"


def test_close_numbers_decide_their_weighted_mean():
    verdict = decide(rules_from(WEIGHTS), case_of(data=(100, 0.9), market=(105, 0.9), copy=(110, 0.9)))
    assert (verdict.outcome, verdict.answer, verdict.dissent) == ("decided", 103.5, ())


@pytest.mark.parametrize(
    ("votes", "code"),
    [
        ({"data": 100, "market": 140, "copy": 110}, "wide_spread"),
        ({"a": -1, "b": 1}, "wide_spread"),
        ({"a": -1.7e308, "b": 1.7e308, "c": 1.7e308}, "wide_spread"),
        ({"a": (100, 0.5), "b": (100, 0.5)}, "low_support"),
        ({"a": 0, "b": 0}, "weighed"),
        ({"a": 90, "b": 110}, "weighed"),
        ({"a": -100, "b": -101}, "weighed"),
    ],
)
def test_numbers(votes, code):
    assert decide(rules_from(WEIGHTS), case_of(**votes)).code == code


def test_a_stated_range_is_the_scale_of_the_spread():
    verdict = decide(rules_from(), case_of(a=-1, b=1, range=(-10, 10)))
    assert (verdict.answer, verdict.spread) == (0, 0.1)


def test_support_and_margin_exactly_at_their_thresholds_decide():
    verdict = decide(rules_from(), case_of(a="yes", b="yes", c="yes", d="no", e="no"))
    assert (verdict.answer, verdict.support, verdict.dissent) == ("yes", {"yes": 0.6, "no": 0.4}, ("d", "e"))


def test_doubt_and_abstention_lower_support():
    verdict = decide(rules_from(WEIGHTS), case_of(data=("yes", 0.8), market=None, copy=("yes", 0.5)))
    assert (verdict.outcome, verdict.answer, verdict.support["yes"]) == ("mediate", None, 0.5)
    assert verdict.would_change == '"yes" would be decided with 0.1 more support.'


def test_a_tie_or_an_empty_vote_never_decides():
    lax = rules_from("thresholds: {support: 0, margin: 0}")
    assert decide(lax, case_of(a="yes", b="no")).outcome == "mediate"
    assert decide(lax, case_of(a=None, b=("yes", 0))).code == "no_support"
    assert decide(rules_from("weights: {a: 0}"), case_of(a="yes")).code == "no_support"


def test_it_waits_for_the_panel_then_names_who_is_missing():
    assert decide(rules_from(), case_of(a="yes", b=..., c=...)).outcome == "wait"
    verdict = decide(rules_from(), case_of(a="yes", b=..., c=..., deadline_passed=True))
    assert (verdict.outcome, verdict.code) == ("escalated", "quorum")
    assert "b and c did not answer" in verdict.reason


def test_absence_lowers_support_under_a_smaller_quorum():
    verdict = decide(rules_from("quorum: 0.5"), case_of(a="yes", b=..., deadline_passed=True))
    assert (verdict.code, verdict.support["yes"]) == ("low_support", 0.5)


def test_a_risk_goes_to_a_person_whatever_the_rules_and_the_mediator_say():
    rules = rules_from("rules: [{id: easy, thresholds: {support: 0, margin: 0}}]")
    case = case_of(a="yes", b="yes", risk="spending")
    assert decide(rules, case).code == decide_recommendation(rules, case, "yes", 1).code == "risk"


def test_only_the_agent_that_owns_the_domain_can_veto():
    rules = rules_from(SECURITY)
    for agent, code in (("guard", "veto"), ("other", "weighed")):
        case = case_of(a="yes", b="yes", domain="security", **{agent: Vote(agent, "no", 1, veto=True)})
        assert decide(rules, case).code == code
    assert "veto" in authority_notice(rules, "security", Seat("other", "bo"), veto=True)


def test_outside_its_domain_an_agent_only_suggests():
    rules = rules_from(SECURITY)
    verdict = decide(rules, case_of(guard="yes", artist="no", domain="security"))
    assert (verdict.answer, verdict.suggestions, verdict.dissent) == ("yes", ("artist",), ("artist",))
    assert "suggestion" in authority_notice(rules, "security", Seat("artist", "bo"))
    assert authority_notice(rules, "design", Seat("artist", "bo")) is None


def test_adding_agents_buys_no_weight():
    panel = (*(Seat(f"clone{n}", "bo") for n in range(9)), Seat("bo", "bo", True), Seat("x", "ana"))
    votes = tuple(Vote(seat.agent, "yes" if seat.person == "bo" else "no") for seat in panel)
    verdict = decide(rules_from(), Case(question="q", options=("yes", "no"), panel=panel, votes=votes))
    assert verdict.support == {"yes": 0.5, "no": 0.5}


def test_domain_weights_and_thresholds_win_over_general_ones():
    rules = rules_from(WEIGHTS + "\ndomains: {text: {weights: {copy: 2}, thresholds: {margin: 0.4}}}")
    verdict = decide(rules, case_of(data="no", market="no", copy="yes", domain="text"))
    assert verdict.answer == "yes"


def test_an_answer_can_be_kept_for_people_even_from_the_mediator():
    rules = rules_from(
        "rules: [{id: any, then: weigh}, {id: never-yes, when: answer == 'yes', then: escalate}]"
    )
    assert decide(rules, case_of(a="yes")).rule == "never-yes"
    assert decide(rules, case_of(a="no")).answer == "no"
    split = case_of(a="no", b="no", c="yes")
    assert decide_recommendation(rules, split, "yes", 1).outcome == "escalated"
    assert decide_recommendation(rules, split, "no", 1).answer == "no"


@pytest.mark.parametrize(
    "when",
    [
        "support * 2 > 1",
        "support - 0 == 1",
        "size(votes) / 4 == 0.5",
        "votes.size() - 1 == support",
        "votes[0].confidence * 100 == 1e+2",
        "question != '1' && margin in [1, 2]",
    ],
)
def test_whole_numbers_in_a_condition_mean_what_they_say(when):
    rules = rules_from(f'rules: [{{id: r, when: "{when}", then: escalate}}]')
    assert decide(rules, case_of(a="yes", b="yes")).code == "rule"


def test_a_condition_that_fails_goes_to_a_person():
    rules = rules_from("rules: [{id: big, when: answer > 100, then: escalate}]")
    assert decide(rules, case_of(a=5)).outcome == "decided"
    assert decide(rules, case_of(a="yes")).code == "rule_failed"


def test_a_stored_case_gives_the_same_verdict():
    case = case_of(data=100, market=(105, 0.7), copy=None, range=(0, 200))
    stored = msgspec.json.decode(msgspec.json.encode(case), type=Case)
    assert decide(rules_from(WEIGHTS), stored) == decide(rules_from(WEIGHTS), case)
