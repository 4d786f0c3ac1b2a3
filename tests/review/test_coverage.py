"""The keyless reviewers, on the example design and on damaged copies of it."""

import re
from pathlib import Path

import pytest
from support.model_server import model_server
from support.panels import rules_from

from agents_plugins.review import by_headings, by_words
from agents_plugins.review.by_meaning import Meanings
from agents_plugins.review.reading import Reading
from blackboard.arbiter import load_rules
from blackboard.models import open_embedder
from blackboard.text import split

EXAMPLE = (Path(__file__).parents[2] / "examples" / "design.md").read_text(encoding="utf-8")
SECURITY = re.compile(r"## Security\n.*?(?=## )", re.DOTALL)

CHINESE = """\
# 订单导出

## 背景

目前用户无法批量导出订单，只能手动复制，这是最大的痛点。

## 设计

导出接口把请求写入队列，再返回文件地址。

链接需要鉴权，文件加密存储，防止攻击者越权下载。
"""

GERMAN = """\
# Rechnungsexport

## Sicherheit

Die Links sind signiert und laufen nach sieben Tagen ab. Nur der Inhaber darf Empfänger hinzufügen.
"""


def answers(text, check="security", rules=None):
    reading, topic = Reading(split(text)), (rules or load_rules()).checklist[check]
    verdicts = by_headings.check(reading, topic), by_words.check(reading, topic)
    assert all(quote in text for verdict in verdicts for quote in verdict.quotes)
    assert all(verdict.quotes for verdict in verdicts if verdict.answer == "covered")
    return tuple(verdict.answer for verdict in verdicts)


def with_security(section):
    return SECURITY.sub(section + "\n\n", EXAMPLE)


def test_removing_the_security_section_changes_the_finding():
    assert answers(EXAMPLE) == ("covered", "covered")
    assert answers(with_security("")) == ("missing", "missing")


def test_without_its_heading_a_topic_is_still_found_by_its_words():
    assert answers(re.sub(r"(?m)^#.*\n", "", EXAMPLE)) == ("missing", "covered")


@pytest.mark.parametrize(
    "body",
    [
        "",
        "TBD.",
        "<!-- Describe each threat, what an attacker could do, and how access control stops it. -->",
        "Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor incididunt.",
        "Purple bananas juggle beneath the moon while seventeen walruses knit marmalade trousers.",
    ],
)
def test_the_right_heading_over_nothing_or_nonsense_covers_nothing(body):
    assert answers(with_security(f"## Security\n\n{body}")) == ("missing", "missing")


def test_a_section_in_other_words_is_found_by_its_heading():
    text = with_security("## Security\n\nOnly the account owner gets the file, by mail, for seven days.")
    assert answers(text) == ("covered", "missing")


@pytest.mark.parametrize(
    ("check", "title"),
    [("scope", "What we want"), ("risks", "What could go wrong?"), ("open-questions", "Still to decide")],
)
def test_a_heading_in_plain_words_is_found(check, title):
    assert answers(f"# Photos\n\n## {title}\n\nThe cache is kept for a month.", check)[0] == "covered"


def test_the_heading_that_a_report_advises_is_found():
    for check, topic in load_rules().checklist.items():
        text = f"# Photos\n\n## {topic.topic}\n\nNot applicable."
        assert answers(text, check) == ("not_applicable",) * 2, check


def test_a_label_at_the_start_of_a_paragraph_is_a_heading():
    assert answers(with_security("- **Security:** links are signed, and the file is encrypted.")) == (
        "covered",
        "covered",
    )


def test_the_title_of_the_document_covers_nothing():
    assert answers("# Security\n\nThe page is new.\n\n## Plan\n\nWe build it.") == ("missing", "missing")


def test_a_question_can_be_not_applicable_by_the_authors_word_or_by_subject():
    assert answers(with_security("## Security\n\nNot applicable: it is offline.")) == ("not_applicable",) * 2
    assert answers("# Colours\n\nThe buttons turn blue.", "privacy") == ("not_applicable",) * 2
    assert answers(EXAMPLE, "privacy") == ("missing", "missing")


def test_chinese_is_read():
    assert answers(CHINESE, "problem") == ("covered", "covered")
    assert answers(CHINESE, "security") == ("missing", "covered")
    assert answers(CHINESE, "rollout") == ("missing", "missing")


@pytest.mark.parametrize("text", [GERMAN, "# 訂單\n\n這個連結會過期，我們對數據加以保護。"])
def test_another_language_is_never_called_missing(text):
    assert {answer for check in load_rules().checklist for answer in answers(text, check)} == {None}


def test_an_admin_adds_a_question_with_three_lines_and_drops_one_with_null():
    rules = rules_from("checklist: {scope: null, mail: {topic: Mail, ask: Who gets mail?, role: design}}")
    assert "scope" not in rules.checklist
    assert (
        answers(EXAMPLE + "\n## Mail\n\nThe owner gets one mail a month.", "mail", rules) == ("covered",) * 2
    )


async def test_meaning_finds_a_section_in_words_that_the_checklist_lacks():
    def embed(body):
        words = ("ecurity", "Sicherheit", "threat")
        vectors = [
            [any(word in text for word in words) * 1.0, "ollout" in text, 0.3] for text in body["input"]
        ]
        return {"data": [{"index": n, "embedding": list(map(float, row))} for n, row in enumerate(vectors)]}

    checklist = load_rules().checklist
    async with model_server(embed) as endpoint:
        meanings = await Meanings(Reading(split(GERMAN)), await open_embedder(endpoint.name)).prepare()
        found, absent = [await meanings.check(checklist[check]) for check in ("security", "rollout")]
    assert found.answer == "covered" and found.quotes[0].startswith("Die Links")
    assert absent.answer is None
