"""A form does what the person chose, once, and keeps what they typed, whatever happens around it."""

import asyncio

import pytest
from support.console import Visitor, dispute
from support.sessions import convene

expect = pytest.importorskip("playwright.async_api").expect


@pytest.fixture
def database():
    """What a browser does is the same on both stores."""


async def test_a_chosen_space_stays_chosen_when_the_list_grows(team, browse):
    await team.admin.post("/v1/spaces", {"name": "private"})
    page = await browse(team.admin, "sessions")
    choice = page.locator("#review select")
    await page.locator("#review summary").click()
    await choice.select_option("private")
    await team.admin.post("/v1/spaces", {"name": "everyone"})
    await convene(team.ana, panel=["ana"])
    await expect(choice).to_contain_text("everyone")
    assert await choice.input_value() == "private"


async def test_an_idea_is_added_once_and_the_next_is_kept_on_a_bad_connection(team, browse):
    await convene(team.ana, kind="brainstorm", panel=["ana"])
    page = await browse(team.ana, "sessions/team/s")
    field, posts = page.get_by_label("Your idea"), asyncio.Queue()
    await page.route("**/propose", posts.put)

    await field.fill("First")
    await field.press("Enter")
    lost = await posts.get()
    await lost.fetch()
    await lost.abort()
    await expect(page.locator(".error")).to_contain_text("did not answer")

    await page.route("**/sessions/team/s", lambda route: route.fulfill(status=503))
    await field.press("Enter")
    slow = await posts.get()
    await page.keyboard.type("Second")
    await slow.continue_()
    await expect(page.locator("[aria-busy]")).to_have_count(0)
    (group,) = (await team.ana.get("S/sessions/s/ideas"))["groups"]
    seen = len(group["ideas"]), await field.input_value(), await page.locator(".error").count()
    assert seen == (1, "Second", 0)


async def test_a_draft_of_the_rules_outlasts_a_new_sign_in(team, browse):
    page = await browse(team.admin, "rules")
    await page.context.request.get((await team.admin.post("/v1/logins"))["url"])
    await page.get_by_label("Rule file").fill("weights: {red: 9}")
    replay = page.get_by_role("button", name="Replay on past questions")
    await replay.click()
    await expect(page.locator("#apply, .error")).to_have_count(1)
    await expect(page.locator("[aria-busy]")).to_have_count(0)
    await replay.click()
    await expect(page.locator("#replay")).to_contain_text("red: 9")


async def test_a_form_that_is_sent_again_does_nothing_more(team):
    ana, id = await Visitor.of(team.ana), await dispute(team)
    forms = {
        "tasks": {"space": "team", "goal": "Ship it"},
        "brainstorms": {"topic": "A name"},
        f"inbox/{id}": {"option": "0"},
    }
    for path, fields in forms.items():
        first, again = [await ana.post(path, attempt="a", **fields) for _ in range(2)]
        assert (again.status, again.headers["Location"]) == (204, first.headers["Location"])
    for attempt, goal in (("b", "Ship it"), ("a", "Ship it today")):
        await ana.post("tasks", attempt=attempt, space="team", goal=goal)
    assert len((await team.ana.get("S/tasks"))["tasks"]) == 3
