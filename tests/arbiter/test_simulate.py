import csv
import json

import pytest
from click.testing import CliRunner
from support.panels import honest, synthetic

from blackboard.arbiter.hindsight.recordings import read_recording
from blackboard.cli import main
from blackboard.errors import Problem

OPINIONS = "question,agent,answer,confidence\nq1,a,true,0.9\nq1,b,false,\nq2,a,false,0.55\n"
TRUTH = "question,answer\nq1,true\nq2,false\n"


@pytest.fixture
def read(tmp_path):
    def read(opinions=OPINIONS, truth=TRUTH):
        for name, text in (("opinions.csv", opinions), ("truth.csv", truth)):
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_recording(tmp_path / "opinions.csv", tmp_path / "truth.csv")

    return read


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "sep=\t\n" + text.replace(",", "\t"),
        lambda text: "Panel of May,,\n\n" + text.replace("\n", ",,\n,,,\n"),
        lambda text: text.replace("question", " Question").replace(",", ", "),
        lambda text: text.replace("0.9", "90%").replace("0.55", "55 %"),
        lambda text: text.replace("0.9", "9E-01").replace("0.55", "0.055E+01"),
        lambda text: text + text,
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_reads_the_same(read, saved):
    assert read(saved(OPINIONS), saved(TRUTH)) == read()


def test_answers_match_whatever_their_case(read):
    assert read(truth=TRUTH.replace("true", "TRUE")) == read()


@pytest.mark.parametrize(
    ("opinions", "truth", "says"),
    [
        ("", TRUTH, "no header row"),
        ("question,agent,answer\n", TRUTH, "no opinions"),
        (OPINIONS.encode("utf-16"), TRUTH, "Save it as CSV UTF-8"),
        (OPINIONS.replace("0.9", "90"), TRUTH, "line 2: the confidence '90'"),
        (OPINIONS.replace("0.9", "nan"), TRUTH, "line 2: the confidence 'nan'"),
        (OPINIONS.replace("0.9", "0,9"), TRUTH, "line 2: there are more values than columns"),
        (OPINIONS.replace("q1,b,", 'q1,b,"'), TRUTH, "stray quote"),
        (OPINIONS + "q1,a,false,1\n", TRUTH, "line 5: a has a different opinion on q1"),
        (OPINIONS + "q3,a,false,1\n", TRUTH, "no true answer for the question q3"),
        (OPINIONS, "question,answer\nq1,1\nq2,0\n", "Spell them the same"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(read, opinions, truth, says):
    with pytest.raises(Problem, match=says):
        read(opinions, truth)


def test_the_trace_is_seeded_complete_and_safe_to_open(read, tmp_path):
    cases, truth = synthetic(150, a=honest(0.9), b=honest(0.8), c=honest(0.7))
    rows = [f"={c.question},{v.agent},{v.answer},{v.confidence}\n" for c in cases for v in c.votes]
    read(
        "question,agent,answer,confidence\n" + "".join(rows),
        "question,answer\n" + "".join(f"={q},{a}\n" for q, a in truth.items()),
    )

    def simulate(seed):
        flags = [f"--{name}={tmp_path / name}.csv" for name in ("opinions", "truth", "trace")]
        arguments = ["rules", "simulate", *flags, "--target-error", "0.1", "--seed", seed, "--format", "json"]
        summary = json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)
        return summary, list(csv.DictReader((tmp_path / "trace.csv").read_text().splitlines()))

    summary, trace = simulate("1")
    assert (summary, trace) == simulate("1") != simulate("2")
    assert sorted(row["question"] for row in trace) == [f"'={question}" for question in truth]
    assert {row["outcome"] for row in trace} == {"decided", "audited", "escalated"}
    decided = [row for row in trace if row["outcome"] == "decided"]
    assert summary["wrong"] == sum(row["answer"] != truth[row["question"][2:]] for row in decided)


def test_questions_with_answers_of_their_own_keep_the_truth_out_of_their_options(read):
    opinions = "question,agent,answer\n" + "".join(f"q{n},a,{n}\n" for n in range(20))
    recording = read(opinions, "question,answer\nq0,secret\n" + "".join(f"q{n},{n}\n" for n in range(1, 20)))
    assert "secret" not in recording.cases[0].options
    assert recording.truth["q0"] in recording.cases[0].options[1:]
