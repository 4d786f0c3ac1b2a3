"""Files as people paste and save them give the clean file's result, or a message that names the cause."""

import pytest

from blackboard.arbiter import Layer, load_rules
from blackboard.arbiter.hindsight.recordings import read_recording
from blackboard.arbiter.sections.conditions import holds
from blackboard.cli.work.plans import read_plan
from blackboard.errors import Problem
from blackboard.text import split

RULES = "weights:\n  data: 0.5\nrules:\n  - id: x\n    when: numeric\n    then: escalate\n    reason: Ask.\n"


def test_no_break_spaces_in_a_document_leave_its_headings_and_its_quotes():
    (passage,) = split("#\xa0Security\n\nLinks\xa0expire.").passages
    assert (passage.headings, passage.text) == (("Security",), "Links\xa0expire.")


@pytest.mark.parametrize("text", [RULES, "weights: { data: 0.5, market: 0.3 } # Ours\nquorum: 0.5 \n"])
def test_no_break_spaces_in_a_rule_file_are_spaces(text):
    assert load_rules([Layer("a", text.replace(" ", "\xa0"))]) == load_rules([Layer("a", text)])


def test_no_break_spaces_in_a_condition_are_spaces_but_for_those_in_quotes():
    assert holds("numeric\xa0&&\xa0domain\xa0==\xa0'a\xa0b'", {"numeric": True, "domain": "a\xa0b"})


def test_a_plan_pasted_from_a_web_page_with_a_field_left_empty(tmp_path):
    text = "goal: 10 EUR\nsteps:\n- {id: c, needs: [a, b], description: }\n"
    (tmp_path / "plan.yaml").write_text(text.replace(" ", "\xa0"), "utf-8")
    plan = {"goal": "10\xa0EUR", "steps": [{"id": "c", "needs": ["a", "b"]}]}
    assert read_plan(tmp_path / "plan.yaml") == plan


def test_a_mistake_in_a_plan_in_json_is_named_by_its_line(tmp_path):
    (tmp_path / "plan.json").write_text('{\n"goal": "Café",\n"steps": [],}', "utf-8")
    with pytest.raises(Problem, match="trailing comma in object on line 3"):
        read_plan(tmp_path / "plan.json")


def test_a_table_in_a_code_fence_with_full_width_digits(tmp_path):
    opinions, truth = tmp_path / "opinions.csv", tmp_path / "truth.csv"
    opinions.write_text("```csv\nquestion,agent,answer,confidence\n1,a,x,０．９\n1,b,x,８５％\n```", "utf-8")
    truth.write_text("```\nquestion,answer\n1,x\n```\n")
    (case,) = read_recording(opinions, truth).cases
    assert [vote.confidence for vote in case.votes] == [0.9, 0.85]


def test_a_rule_file_in_a_code_fence_is_told_so():
    with pytest.raises(Problem, match="Remove the ``` lines"):
        load_rules([Layer("a", f"```yaml\n{RULES}```\n")])


def test_an_agent_spelt_in_another_case_or_width_is_one_agent(tmp_path):
    opinions, truth = tmp_path / "opinions.csv", tmp_path / "truth.csv"
    opinions.write_text(
        "question,agent,answer\n1,zoé,sí\n2,ZOÉ,SÍ\n3,ｚoe\u0301,si\u0301\n", encoding="utf-8"
    )
    truth.write_text("question,answer\n1,sí\n2,sí\n3,sí\n", encoding="utf-8")
    cases = read_recording(opinions, truth).cases
    assert [[(vote.agent, vote.answer) for vote in case.votes] for case in cases] == [[("zoé", "sí")]] * 3


@pytest.mark.parametrize("text", ["a:\n%YAML 2.1\n", 'a: "\\U00110000"', 'a: "\\UFFFFFFFF"'])
def test_yaml_that_breaks_its_reader_is_refused(text):
    with pytest.raises(Problem, match="YAML"):
        load_rules([Layer("a", text)])
