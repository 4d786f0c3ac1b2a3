"""Files as people paste and save them give the clean file's result, or a message that names the cause."""

import pytest

from blackboard.arbiter import Layer, load_rules
from blackboard.arbiter.recordings import read_recording
from blackboard.errors import Problem
from blackboard.text import split

RULES = "weights:\n  data: 0.5\nrules:\n  - id: x\n    when: numeric\n    then: escalate\n    reason: Ask.\n"


def test_no_break_spaces_in_a_document_leave_its_headings_and_its_quotes():
    (passage,) = split("#\xa0Security\n\nLinks\xa0expire.").passages
    assert (passage.headings, passage.text) == (("Security",), "Links\xa0expire.")


def test_no_break_spaces_in_a_rule_file_are_spaces():
    assert load_rules([Layer("a", RULES.replace(" ", "\xa0"))]) == load_rules([Layer("a", RULES)])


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
