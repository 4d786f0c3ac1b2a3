"""What pages show, and to whom."""

import io
import re
from pathlib import PurePath

import aiohttp
import docx
import msgspec
import pytest
from msgspec import Raw
from support.console import Visitor, dispute
from support.tasks import inbox

from blackboard.server.console import differences, values
from blackboard.server.console.figures import sides_of
from blackboard.server.console.markup import highlighted, markdown
from blackboard.sessions.review.reviews import id_for
from blackboard.sessions.views import EscalationView


async def test_an_outsider_sees_nothing_of_a_space(team):
    id = await dispute(team, text="A secret question?")
    await team.ana.post("S/sessions", {"id": "s", "topic": "A secret topic"})
    task = await team.ana.post("S/tasks", {"goal": "A secret goal"})
    ana, outsider = await Visitor.of(team.ana), await Visitor.of(team.outsider)
    for path in ("inbox", "sessions", "tasks", "board", "memory", "overview", "rules", "people"):
        assert not re.search(r"secret|\bred\b|\bana\b", await outsider.html(path)), path
    for path in (
        *(f"inbox/{id}", "sessions/team/s", "sessions/team/s/record", f"tasks/team/{task['id']}"),
        *("board?space=team", "entry?space=team&key=brief", f"traces/{task['trace_id']}", "rules?space=team"),
    ):
        assert (await ana.get(path)).status == 200, path
        assert (await outsider.get(path)).status in (403, 404), path


async def test_a_member_may_look_but_has_no_more_rights_than_over_http(team):
    id, bo = await dispute(team), await Visitor.of(team.bo)
    page = await bo.html(f"inbox/{id}")
    assert "This is for <b>ana</b>" in page and 'name="option"' not in page
    assert (await bo.post(f"inbox/{id}", option="0")).refusal == (403, "not_yours_to_rule")
    assert (await bo.post("rules", text="quorum: 0.1")).refusal == (403, "admin_only")
    token = (await team.ana.add_agent("green")).token_id
    assert (await bo.post(f"people/tokens/{token}/revocation")).status == 404
    assert (await (await Visitor.of(team.ana)).post(f"people/tokens/{token}/revocation")).status == 204


async def test_bad_input_is_refused_with_its_cause(team):
    id, ana = await dispute(team), await Visitor.of(team.ana)
    for path in (
        "entry",
        "entry?space=team&key=%00",
        "entry?space=team&key=brief&version=9",
        "board?space=%00",
    ):
        assert 400 <= (await ana.get(path)).status < 500, path
    for path in (
        "changes",
        "changes?watch=1",
        "sessions?before=x",
        "traces/x",
        "inbox/%ff",
        "static/x/..%2f",
    ):
        assert 400 <= (await ana.get(path)).status < 500, path
    for fields in ({}, {"option": "7"}, {"option": "-1"}, {"answer": "nan"}):
        assert (await ana.post(f"inbox/{id}", **fields)).status == 422, fields
    assert (await ana.post("reviews", file="no file")).refusal == (422, "no_file")


async def test_an_audit_does_not_show_which_way_the_arbiter_leans(team):
    reply = await team.ana.call("GET", f"/v1/escalations/{await dispute(team, options=['no', 'yes'])}")
    shown = msgspec.json.decode(reply.body, type=EscalationView)
    assert [(side.answer, side.support) for side in sides_of(shown)] == [("yes", 0.45), ("no", 0.45)]
    shown.code = "audit"
    assert [(side.answer, side.support) for side in sides_of(shown)] == [("no", None), ("yes", None)]


async def test_a_conflict_and_a_grant_are_shown_as_what_they_would_change(team):
    red, ana = await team.ana.add_agent("red", actions=["read", "write", "ask"]), await Visitor.of(team.ana)
    await red.post(
        "S/conflicts", {"key": "brief", "version": 1, "value": {"text": "We plan to ship on Friday."}}
    )
    await red.post("S/grants", {"reason": "To work.", "actions": ["take"]})
    pages = [await ana.html(f"inbox/{each['id']}") for each in await inbox(team.ana)]
    assert [re.findall(r'<ins class="added">(.*?)</ins>', page) for page in pages] == [
        ["text: We plan to ship on <mark>Friday</mark>."],
        ["actions[]: take"],
    ]


async def test_confirming_a_version_is_shown(team):
    await (await team.ana.add_agent("red")).put("S/entries/guess", 1)
    bo = await Visitor.of(team.bo)
    await bo.post("entry/confirmation", space="team", key="guess", version="1")
    assert "Confirmed by bo" in await bo.html("entry?space=team&key=guess")


async def test_history_differences_and_a_rollback_that_does_only_what_was_previewed(team):
    red, ana, trace = await team.ana.add_agent("red"), await Visitor.of(team.ana), "ab" * 16
    headers = {"If-Match": "*", "traceparent": f"00-{trace}-{'cd' * 8}-01"}
    await red.put("S/entries/brief", {"text": "We plan to ship on Friday."}, headers=headers)
    page = await ana.html("entry?space=team&key=brief")
    assert "on <mark>Monday</mark>" in page and "on <mark>Friday</mark>" in page

    async def preview():
        return re.search(rb'name="shown" value="(.*?)"', (await ana.post(f"traces/{trace}/preview")).body)[
            1
        ].decode()

    shown = await preview()
    await red.put("S/entries/more", 1, headers=headers)
    assert (await ana.post(f"traces/{trace}/rollback", shown=shown)).refusal == (409, "trace_changed")
    await ana.post(f"traces/{trace}/rollback", shown=await preview())
    assert "Monday" in (await team.ana.get("S/entries/brief"))["value"]["text"]
    assert "Version 2, deleted" in await ana.html("entry?space=team&key=more")


async def test_a_word_file_is_read_but_never_put_in_a_space_that_someone_else_made(team):
    ana, file, document = await Visitor.of(team.ana), io.BytesIO(), docx.Document()
    document.add_heading("Exports")
    document.save(file)

    async def upload(data):
        form = aiohttp.FormData({"csrf": await ana.csrf()})
        form.add_field("file", data, filename="Plan.DOCX")
        return await ana.call("POST", "reviews", form, Console_Script="acting")

    assert "Plan.DOCX is damaged" in (await upload(b"not a zip")).json["detail"]
    await team.bo.post("/v1/spaces", {"name": id_for(PurePath("Plan.DOCX"), "ana"), "members": ["ana"]})
    assert (await upload(file.getvalue())).refusal == (409, "name_taken")


@pytest.mark.parametrize(
    ("source", "quote", "marked"),
    [
        ("Links are **signed** & sent.", "are **signed** & sent", ["are ", "signed", " &amp; sent"]),
        ("- one\n- two words", "- two", ["two"]),
        (
            "See [the plan](https://a.example/b) now",
            "[the plan](https://a.example/b) now",
            ["the plan", " now"],
        ),
        ("租约会自动续期。", "自动续期", ["自动续期"]),
        ("a <b> c", "<b> c", ["b&gt; c"]),
    ],
)
def test_a_quote_of_the_source_is_found_in_its_html(source, quote, marked):
    assert re.findall(r"<mark.*?>(.*?)</mark>", highlighted(markdown(source), ((quote, "c1"),))) == marked


def test_markdown_links_out_but_loads_nothing_and_cannot_link_into_the_console():
    html = markdown("![a](https://a.example/a.png) [b](/console/enter/x) [c](data:text/html,x) <i>d</i>\n# e")
    assert re.findall(r"<(\w+)", html) == ["p", "a", "a", "p"]
    assert re.findall(r'href="(.*?)"', html) == ["https://a.example/a.png"]


def test_characters_that_hide_or_reorder_text_are_spelt_out():
    assert values.visible("pay 1\u202e00 <é>").striptags() == "pay 1U+202E00 <é>"


def test_a_change_of_type_or_at_the_end_of_a_long_text_is_shown():
    assert [line.kind for line in differences.changes(Raw(b"1"), Raw(b'"1"'))] == ["removed", "added"]
    long = [str(number) for number in range(50_000)]
    assert differences.difference(long, [*long, "new"])[-1] == ("added", "new")
