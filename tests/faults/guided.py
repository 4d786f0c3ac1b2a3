"""Search for inputs that break the properties of ``test_fuzz``, guided by coverage."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["blackboard", "ruamel", "markdown_it"]):
    import markdown_it  # noqa: F401  Imported here so that it is instrumented.
    from faults import test_fuzz as properties

    from blackboard.arbiter.sections.conditions import check_condition

folder = Path(tempfile.mkdtemp())


def holds(name, *arguments):
    getattr(properties, f"test_{name}").hypothesis.inner_test(*arguments)


def cursor(text):
    holds("a_head_is_read_as_written_or_refused", text)
    holds("a_cursor_is_the_servers_own_or_is_refused", text)
    holds("a_malformed_path_or_query_gives_storable_text_or_a_refusal", text)


def condition(text):
    with suppress(ValueError):
        check_condition(text)


def document(text):
    for format in ("markdown", "rst", "text"):
        holds("grounded_each_passage_is_an_exact_piece_of_its_document", text, format)
    holds("contained_a_marked_paragraph_never_survives", text[::2], text[1::2], "\n", True)


def reply(text):
    for shape in (properties.Plan, dict):
        holds("any_reply_of_a_model_gives_a_value_that_can_be_stored_or_a_complaint", text, shape)


# Each takes a text, and starts from an example.
PARSERS = {
    "cursor": (cursor, "12-abcdef012345"),
    "template": (
        lambda text: holds("any_text_as_a_template", text),
        '{"f": {"gt": 1.5e3, "in": ["a", [{}]]}}',
    ),
    "rules": (
        properties.check_rule_file,
        "extends: strict\nweights: {a: 0.5}\nrules:\n- {id: x, when: numeric, then: mediate}",
    ),
    "condition": (
        condition,
        "votes.exists(v, v.weight * 2 > size(panel[0]))",
    ),
    "plan": (
        lambda text: holds("a_plan_can_be_sent_or_is_refused", folder, text, "yaml"),
        "[{id: 1, needs: &a [*a]}]",
    ),
    "csv": (lambda text: holds("any_csv", folder, text), 'q1,a,yes,0.5\nq1,"b",no,85%\n'),
    "document": (document, "# A\n\n- b. C\n\nD\n---\n\n.. code::\n\n  e\n\n|a|b|\n|-|-|\n**F:** <!-- g -->"),
    "reply": (reply, '<think>a</think>\n```json\n{"steps": [{"id": "a", "needs": [1e9, "\\u00e9"]}]}```'),
}

if __name__ == "__main__":
    parse, example = PARSERS[sys.argv[1]]
    (folder / "corpus").mkdir()
    (folder / "corpus" / "example").write_text(example)
    marks = [mark.encode().hex("x").replace("x", "\\x") for mark in properties.YAML_MARKS if len(mark) < 20]
    (folder / "marks").write_text("".join(f'"\\x{mark}"\n' for mark in marks))
    options = [f"-artifact_prefix={folder}/", f"-dict={folder}/marks", "-len_control=0", "-max_len=500"]
    options += ["-timeout=60", *sys.argv[2:], str(folder / "corpus")]
    atheris.Setup([sys.argv[0], *options], lambda data: parse(data.decode(errors="ignore")))
    atheris.Fuzz()
