"""The console in real Chromium."""

import asyncio
from pathlib import Path

import pytest
from support.api import Team
from support.console import dispute
from support.servers import Server

from blackboard.cli.demo.team import SPACE, example_board

expect = pytest.importorskip("playwright.async_api").expect

ROOT = Path(__file__).parents[2]
AXE = ROOT / "node_modules/axe-core/axe.min.js"
PHONE = {"width": 360, "height": 740}
TOO_WIDE = "document.documentElement.scrollWidth > innerWidth"


@pytest.fixture
def database():
    """What a browser does is the same on both stores."""


async def test_a_dropped_file_is_reviewed_ruled_on_and_recorded(start, browse):
    team = await Team.gather((await start(agents=True)).admin)
    page = await browse(team.ana, "sessions")
    await page.set_input_files("[name=file]", {"name": "a.md", "mimeType": "text/plain", "buffer": b" "})
    await expect(page.locator(".error")).to_have_text("a.md is empty.")

    dropped = await page.evaluate_handle(
        "text => { const it = new DataTransfer(); it.items.add(new File([text], 'design.md')); return it }",
        (ROOT / "examples/design.md").read_text(),
    )
    await page.dispatch_event("main", "drop", {"dataTransfer": dropped})
    await expect(page.locator("h1")).to_contain_text("design.md Waiting for a person")
    await expect(page.locator(".passage", has=page.locator("mark:text-is('TBD')"))).to_contain_text("Missing")
    session = page.url

    await page.get_by_role("link", name="needed").click()
    await page.wait_for_url("**/inbox/*")
    await page.keyboard.press("r")
    await page.keyboard.type("1 line is too thin")
    await page.keyboard.press("Escape")
    await page.keyboard.press("2")
    await expect(page.locator("#notice")).to_contain_text("You ruled “weak”")

    await page.goto(session)
    async with page.expect_download() as download:
        await page.get_by_text("Download the record").click()
    assert "1 line is too thin" in Path(await (await download.value).path()).read_text()


async def test_opinions_arrive_live_without_disturbing_what_is_being_typed(team, browse):
    red, blue = [await team.ana.add_agent(name) for name in ("red", "blue")]
    question = {"id": "q", "text": "Ship it?", "options": ["yes", "no"], "panel": ["red", "blue", "bo"]}
    about = [{"key": "brief", "version": 1}]
    session = {"id": "s", "topic": "Launch", "participants": ["bo"], "about": about, "questions": [question]}
    await team.ana.post("S/sessions", session)
    page = await browse(team.bo, "sessions/team/s")
    await page.get_by_text("Give your opinion").click()
    await page.get_by_label("Why").fill("Half a thought")

    await red.opine("q", "yes", rationale="A sealed reason")
    await expect(page.locator("#progress")).to_contain_text("1 of 3 opinions")
    assert "A sealed reason" not in await page.content()
    await expect(page.get_by_label("Why")).to_have_value("Half a thought")
    await expect(page.get_by_label("Why")).to_be_focused()

    await blue.opine("q", "no")
    await page.get_by_role("button", name="Add opinion").click()
    await expect(page.locator(".voice").first).to_contain_text("A sealed reason")
    await expect(page.locator(".margined mark")).to_have_text("ship on Monday")

    await blue.opine("q", "yes")
    for voice in (red, team.bo):
        await voice.post("S/questions/q/stand")
    await expect(page.locator("td.moved")).to_contain_text("followed the others")


async def test_a_brainstorm_from_topic_to_ranking(team, browse):
    page = await browse(team.bo, "sessions")
    await page.get_by_label("Topic").fill("A name for it")
    await page.get_by_role("button", name="Start the brainstorm").click()
    for count, idea in enumerate(("Call it Ledger", "Something about herons"), 1):
        await page.get_by_label("Your idea").fill(idea)
        await page.keyboard.press("Enter")
        await expect(page.locator(".ideas > li")).to_have_count(count)
        await expect(page.locator("[aria-busy]")).to_have_count(0)
    await page.get_by_role("button", name="I am done adding").click()
    await expect(page.locator("h1")).to_contain_text("Ranking")
    await page.locator("#idea-2").get_by_role("button", name="5").click()
    await expect(page.locator("[aria-pressed=true]")).to_have_text("5")
    await page.get_by_role("button", name="I am done scoring").click()
    await expect(page.locator(".ideas > li").first).to_contain_text("herons")


async def test_of_two_people_who_rule_at_once_one_wins_and_the_other_is_told(start, browse):
    team = await Team.gather((await start(rules="{deputies: {ana: bo}, deputy_after: 0.001}")).admin)
    id, other = await dispute(team), await dispute(team, "next")
    pages = [await browse(person, f"inbox/{id}", viewport=PHONE) for person in (team.ana, team.bo)]
    watcher = await browse(team.bo)
    both, held = asyncio.Event(), []

    async def hold(route):
        if route.request.method == "POST":
            held.append(route)
            if len(held) == 2:
                both.set()
            await both.wait()
        await route.continue_()

    for page, answer in zip(pages, ("yes", "no"), strict=True):
        await page.route(f"**/inbox/{id}", hold)
        await page.get_by_role("button", name=answer).click()
    for page in pages:
        await expect(page.locator("#notice")).to_be_visible()

    ruling = (await team.ana.get(f"/v1/escalations/{id}"))["ruling"]
    winner, loser = pages if ruling["person"] == "ana" else pages[::-1]
    await expect(winner.locator("#notice")).to_contain_text(f"You ruled “{ruling['answer']}”")
    await expect(loser.locator("#notice")).to_contain_text(
        f"not recorded. {ruling['person']} has already ruled"
    )
    # Someone who was only looking keeps the same question before them, and their key rules on nothing else.
    await expect(watcher.locator("#settled")).to_contain_text(f"ruled “{ruling['answer']}”")
    await watcher.keyboard.press("1")
    assert (await team.ana.get(f"/v1/escalations/{other}"))["state"] == "open"


async def test_an_approval_that_changes_is_taken_away_and_its_task_moves_live(team, browse):
    payer = await team.ana.add_agent("payer", capabilities={"pay": 1})
    step = {"id": "pay", "capability": "pay", "risk": "spending", "input": {"amount": 10}}
    task = (await team.ana.post("S/tasks", {"goal": "Pay", "steps": [step]}))["id"]
    page = await browse(team.ana)
    await team.ana.put(f"S/tasks/{task}/steps/pay/input", b'{"amount": 12345678901234567890.10}')
    await expect(page.locator("#settled")).to_contain_text("This changed after it was sent")
    await expect(page.get_by_role("button", name="Approve")).to_have_count(0)

    await page.get_by_text("See what it asks now").click()
    await expect(page.locator(".exact > .value")).to_contain_text("12345678901234567890.10")
    await page.get_by_role("button", name="Approve").click()
    await expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    await page.goto(f"{team.ana.url}/console/tasks/team/{task}")
    await payer.post("S/steps/take", {"wait": 60})
    await expect(page.locator(".graph .box")).to_contain_text("Running")


async def test_a_rule_edit_shows_its_error_in_place_and_is_replayed_before_it_applies(team, browse):
    await dispute(team)
    page = await browse(team.admin, "rules")
    await expect(page.get_by_text("Too few rulings to learn from")).to_be_visible()
    await page.get_by_label("Rule file").fill("weights: {red: 9}\nthresolds: {}")
    await expect(page.locator(".editor li").nth(1)).to_have_class("bad")
    await expect(page.locator("#findings")).to_contain_text("thresholds")

    for weight, outcome in ((0.6, "0 of 1"), (9, "1 of 1")):
        await page.get_by_label("Rule file").fill(f"weights: {{red: {weight}}}")
        await expect(page.locator("#apply")).to_have_count(0)
        await page.get_by_role("button", name="Replay on past questions").click()
        await expect(page.locator("#replay h2")).to_have_text(f"{outcome} outcome would change")
    assert (await team.admin.get("/v1/rules"))["version"] == 0
    await page.get_by_role("button", name="Apply these rules").click()
    await expect(page.locator("#draft")).to_contain_text("Version 1 is in force")
    assert (await team.admin.get("/v1/rules"))["file"]["text"] == "weights: {red: 9}"


async def test_markup_in_whatever_an_agent_controls_stays_text(start, browse):
    team = await Team.gather((await start(agents=True)).admin)
    bait = f"{team.ana.url}/bait"
    name = "\"'><img class=planted src=bait onerror=window.ran=1>"
    text = f"{name}</textarea><script>ran=1</script> ![x]({bait}) [y](javascript:ran=1) {{{{7*7}}}} \u202e"
    value, path = {"name": text, "text": text, text: [text]}, "".join(f"%{ord(each):02x}" for each in name)
    red, blue = [await team.ana.add_agent(each, capabilities={"pay": 1}) for each in ("red", "blue")]
    model = {"Blackboard-Model": path}
    for each in ({text: 1}, value):
        await red.put(f"S/entries/{path}", each, headers={"If-Match": "*", **model})
    cited = {"key": name, "version": 2}
    question = {"id": name, "text": text, "options": [text, name], "panel": ["red", "blue"]}
    session = {"id": name, "topic": text, "about": [cited], "rounds": 1, "questions": [question]}
    await red.post("S/sessions", session)
    await red.post(f"S/sessions/{path}/ideas", {"text": text, "rationale": text})
    await blue.put(f"S/sessions/{path}/ideas/1/critique", {"score": 1, "comment": text})
    for agent, answer in ((red, text), (blue, name)):
        said = await agent.opine(path, answer, rationale=text, model=name, evidence=[cited | {"quote": text}])
        assert said.status == 200
    await red.post("S/sessions", {"id": "b", "kind": "brainstorm", "topic": text, "panel": ["red", "blue"]})
    await red.post("S/sessions/b/done", {"stage": "proposing", "note": text})
    steps = [
        {"id": name, "capability": "pay", "description": text, "input": value, "checkpoint": True},
        {"id": "risky", "capability": "pay", "description": text, "input": value, "risk": "spending"},
    ]
    task = (await red.post("S/tasks", {"goal": text, "steps": steps}))["id"]
    await blue.post(
        f"/v1/leases/{(await blue.post('S/steps/take', {'wait': 5}))['lease']}/ack", {"result": value}
    )
    await red.post(
        "S/messages", {"type": "approval_request", "intent": text, "notes": text, "payload": value}
    )
    await red.post("S/conflicts", {"key": name, "version": 2, "value": [text], "reason": text})
    await red.post("S/memory", {"text": text, "source": name, "tier": "project"})
    limited = await team.ana.add_agent("limited", prefixes=[name])
    await limited.post("S/grants", {"reason": text, "prefixes": [text]})
    await red.get("S/plugins", wait=60)
    review = await red.post(
        "S/reviews", {"id": "r", "name": name, "text": f"# {text}\n\n{text}", "invite": ["bo"]}
    )

    waiting = (await team.ana.get("/v1/escalations"))["escalations"]
    assert {each["kind"] for each in waiting} == {"question", "step", "message", "grant"}
    trace = (await team.ana.get(f"S/entries/{path}"))["trace_id"]
    addresses = [f"inbox/{each['id']}" for each in waiting] + [
        *("sessions", "tasks", "people", "board", "memory?query=planted", f"traces/{trace}"),
        *(f"sessions/team/{id}" for id in (path, "b", review["session"])),
        *(f"tasks/team/{task}", f"entry?space=team&key={path}&quote={path}", f"entry?space=team&key={path}x"),
    ]
    page, fetched = await browse(team.ana, viewport=PHONE), []
    page.on("request", lambda request: fetched.append(request.url))
    for address in addresses:
        await page.goto(f"{team.ana.url}/console/{address}")
        assert "class=planted" in await page.locator("main").text_content(), address
        planted = "window.ran ?? document.querySelector('.planted, main script, [href^=javascript]')"
        assert await page.evaluate(planted) is None, address
        assert not await page.evaluate(TOO_WIDE), address
    assert not [url for url in fetched if url.endswith("/bait")]


async def test_a_page_says_when_the_server_is_gone_and_catches_up_when_it_is_back(server, team, browse):
    await dispute(team)
    page = await browse(team.ana)
    await page.get_by_label("Reason").fill("Typed before the restart")
    await server.stop()
    await expect(page.locator("#connection")).to_contain_text("Connection lost")
    await page.get_by_role("button", name="yes").click()
    await expect(page.locator(".error")).to_contain_text("did not answer")

    await server.start()
    await dispute(team, "later", text="Asked after the restart?")
    await expect(page.locator("#queue")).to_contain_text("Asked after the restart?")
    await expect(page.locator("#connection")).to_be_hidden()
    await page.get_by_role("button", name="yes").click()
    await expect(page.locator("h1")).to_have_text("Asked after the restart?")
    assert (await team.ana.get("S/questions/q"))["ruling"]["reason"] == "Typed before the restart"


async def test_a_page_on_one_node_follows_writes_on_another(http, tmp_path, postgres, browse):
    nodes = [await Server(http, tmp_path / name, postgres).start() for name in "ab"]
    try:
        team = await Team.gather(nodes[0].admin)
        page = await browse(team.ana)
        await page.goto(f"{nodes[1].url}/console/inbox")
        await dispute(team)
        await page.get_by_role("button", name="yes").click()
        await expect(page.locator("#notice")).to_contain_text("You ruled")
        assert (await team.ana.get("S/questions/q"))["answer"] == "yes"
    finally:
        for node in nodes:
            await node.stop()


@pytest.mark.skipif(not AXE.exists(), reason="needs axe-core: npm install --no-save --prefix . axe-core")
async def test_every_page_of_the_example_is_accessible(tmp_path, browse):
    """Each page is checked in one of two settings: wide and light, or narrow and dark."""
    async with example_board(tmp_path, agents=False) as (node, admin):
        task = (await admin.request("GET", "/v1/tasks"))["tasks"][0]
        await admin.request("GET", admin.path("tasks", task["id"]), params={"wait": 20})
        waiting = (await admin.request("GET", "/v1/escalations"))["escalations"]
        invitation = (await admin.request("POST", "/v1/invitations", {"name": "cy"}))["url"]
        addresses = [
            *(f"inbox/{each['id']}" for each in waiting),
            *("rules", "sessions", "tasks", "board", "memory?query=links", "overview", "people"),
            *(f"sessions/{SPACE}/{id}" for id in ("open-decisions", "first-export")),
            *(
                f"tasks/{SPACE}/{task['id']}",
                f"traces/{task['trace_id']}",
                f"entry?space={SPACE}&key=plans/launch",
            ),
            *("enter/used", invitation.partition("/console/")[2]),
        ]
        page, found = await browse(None), []
        await page.goto((await admin.request("POST", "/v1/logins"))["url"])
        await page.add_init_script(path=AXE)
        for number, address in enumerate(addresses):
            await page.set_viewport_size(PHONE if number % 2 else {"width": 1360, "height": 820})
            await page.emulate_media(color_scheme="dark" if number % 2 else "light")
            await page.goto(f"{node.url}/console/{address}")
            if address == "rules":
                await page.get_by_role("button", name="Replay on past questions").click()
                await expect(page.locator("#apply, #evidence .pair")).to_have_count(2)
            await page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            violations = await page.evaluate("axe.run({preload: false}).then(result => result.violations)")
            found += [(address, each["id"], each["nodes"][0]["html"]) for each in violations]
            assert not await page.evaluate(TOO_WIDE), address
        assert not found
        await page.evaluate("document.querySelector('main').append(document.createElement('input'))")
        assert await page.evaluate("axe.run({preload: false}).then(result => result.violations.length)")
