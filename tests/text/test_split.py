import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blackboard.text import sentences, split

MARKDOWN = """\
---
title: Export
---
# Export

Opening words.

## Security

Tokens are hashed.

```sh
# not a heading
```

<!-- Describe the threats here. -->

**Secrets**
They stay on the server.

## References

- [A paper](https://example.org/paper)
"""

RST = """\
======
Export
======

Security
--------
Tokens are hashed, like so::

    hash(token)

.. note::

   Salted too.

.. _paper: https://example.org/paper
"""


def outline(document):
    return [(each.line, each.kind, each.headings[-1]) for each in document.passages]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_markdown_passages_know_their_line_kind_and_heading(line_end, mark):
    document = split(mark + MARKDOWN.replace("\n", line_end))
    assert outline(document) == [
        (6, "prose", "Export"),
        (10, "prose", "Security"),
        (12, "code", "Security"),
        (16, "comment", "Security"),
        (19, "prose", "Secrets"),
        (23, "links", "References"),
    ]
    assert document.prose[-1].headings == ("Export", "Security", "Secrets")
    assert document.line_of("stay on") == 19
    assert document.line_of("absent") is None


def test_restructured_text_keeps_code_and_link_targets_apart_from_prose():
    document = split(RST, "rst")
    assert [(each.line, each.kind) for each in document.passages] == [
        (7, "prose"),
        (9, "code"),
        (11, "prose"),
        (13, "prose"),
        (15, "links"),
    ]
    assert document.passages[0].headings == ("Export", "Security")


def test_plain_text_has_numbered_capital_and_labelled_headings():
    text = "1. Goals\n\nBe quick.\n\nRISKS\nIt may fail.\n\nRollout:\nSlowly.\n\n二、安全\n\n需要鉴权。"
    assert [each.title for each in split(text, "text").sections] == [
        "1. Goals",
        "RISKS",
        "Rollout",
        "二、安全",
    ]


@pytest.mark.parametrize("format", ["markdown", "rst", "text"])
@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(["\n", "\r\n", "# ", "===", "- ", "word ", "::", ".. ", "```", "  ", "好。", "A"])
    )
)
def test_every_passage_is_an_exact_piece_of_the_text(format, pieces):
    text = "".join(pieces)
    for passage in split(text, format).passages:
        assert passage.text and text[passage.start :].startswith(passage.text)
        assert passage.line == text[: passage.start].count("\n") + 1


@pytest.mark.parametrize("unit", ["A sentence. ", "word ", "x", "句子。"])
def test_a_long_paragraph_is_cut_and_nothing_is_lost(unit):
    passages = split(unit * 3000).passages
    assert max(len(each.text) for each in passages) <= 1200
    assert "".join(each.text for each in passages).replace(" ", "") == (unit * 3000).replace(" ", "")


def test_sentences_end_at_full_stops_but_not_at_abbreviations_or_list_numbers():
    assert sentences("1. Use a key, e.g. a UUID. It is version 3.9. 好。对") == [
        "1. Use a key, e.g. a UUID.",
        "It is version 3.9.",
        "好。",
        "对",
    ]


def test_a_rewrapped_quote_is_found_as_the_text_has_it():
    document = split("  Once\u2003 upon\n\ta time,\r\nthere " + "a\n" * 200_000 + "b")
    assert document.exact("nce upon a ti") == "nce\u2003 upon\n\ta ti"
    assert document.exact("a " * 9000 + "b") == "a\n" * 9000 + "b"
    assert document.exact("a " * 9000 + "c") is None
