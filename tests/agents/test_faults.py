"""A broken plugin harms nobody else, and is listed with its reason."""

import itertools
import os
import signal

import pytest
from support.api import Team
from support.plugins import SOUND, panel_for, status
from support.servers import eventually, skip_timers


def alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    # An orphan that nobody has reaped yet is dead all the same.
    with os.popen(f"ps -o stat= -p {pid}") as listing:
        return listing.read().strip()[:1] not in ("Z", "")


async def only_opinion(asker, id, agent):
    await asker.ask(id, [agent])
    (opinion,) = (await asker.get(f"S/questions/{id}", wait=40))["opinions"]
    return opinion


async def test_one_fails_on_import_one_hangs_and_the_sound_one_works(site, hosting):
    site.install("broken", "import a_library_that_is_missing")
    site.install("hanging", "from blackboard.agents import pipe; pipe.STUCK_SECONDS = 0; time.sleep(1000)")
    site.install("sound", "print('Printing does no harm.')" + SOUND)
    _, team = await hosting("sound")

    assert (await only_opinion(team.ana, "q", "sound"))["answer"] == "yes"
    reason = (await status(team.admin, "broken", "failed"))["reason"]
    assert "No module named 'a_library_that_is_missing' (broken_plugin.py, line 3)" in reason
    reason = (await status(team.admin, "hanging", "stuck"))["reason"]
    assert reason == "Its import has not finished (hanging_plugin.py, line 3)."
    assert (await team.ana.get("S/plugins", wait=20))["not_ready"] == ["broken", "hanging"]


async def test_a_failing_agent_is_retried_and_then_abstains(site, hosting):
    site.install(
        "flaky",
        """
        import itertools
        from blackboard.agents import runner
        runner.pauses = lambda *_: itertools.repeat(0)

        class Hanging(Agent):
            name = "hanging"
            time_limit = 0.01

            async def answer(self, question, job):
                await asyncio.Event().wait()

        class Flaky(Agent):
            name = "flaky"
            tried = set()

            async def answer(self, question, job):
                first = question.id not in self.tried
                self.tried.add(question.id)
                if question.id == "leaks":
                    raise OSError("key=hush") if first else asyncio.CancelledError("key=hush")
                if question.id == "once" and first:
                    raise SystemExit("not yet")
                quote = "never written" if question.id == "invents" else "ship on Monday"
                return Opinion("yes", 1, "", [Evidence("brief", 1, quote)])
        """,
    )
    _, team = await hosting("flaky", "hanging")
    for id in ("once", "hangs", "invents", "leaks"):
        await team.ana.ask(id, ["hanging" if id == "hangs" else "flaky"])
    once, hangs, invents, leaks = [
        (await team.ana.get(f"S/questions/{id}", wait=20))["opinions"][0]
        for id in ("once", "hangs", "invents", "leaks")
    ]
    assert once["answer"] == "yes"
    assert hangs["answer"] is None
    assert "time limit of 0.01 s" in hangs["rationale"]
    assert invents["answer"] is None
    assert "quote" in invents["rationale"]
    assert leaks["rationale"] == "It failed: it raised CancelledError. Whoever runs it has the details."

    async def reported():
        return (await status(team.admin, "flaky", "idle"))["last_failure"]

    assert await eventually(reported)


@pytest.mark.parametrize(
    "fault", ["os._exit(7)", "open(FROZEN, 'w').close(); time.sleep(1000)"], ids=["exits", "freezes"]
)
async def test_a_question_that_kills_its_worker_is_given_up(site, hosting, tmp_path, monkeypatch, fault):
    monkeypatch.setattr("blackboard.agents.supervision.pauses", lambda *_: itertools.repeat(0))
    source = SOUND.replace("        brief =", f"        if question.id == 'poison': {fault}\n        brief =")
    site.install("sound", f"FROZEN = '{tmp_path}/frozen-%d' % os.getpid()" + source)
    server, team = await hosting("sound")
    await team.ana.ask("poison", ["sound"])

    async def given_up():
        if any(alive(int(mark.name.removeprefix("frozen-"))) for mark in tmp_path.glob("frozen-*")):
            skip_timers(server.options.settings.worker_patience)
        return (await team.ana.get("S/questions/poison"))["opinions"]

    (opinion,) = await eventually(given_up)
    assert (opinion["answer"], opinion["rationale"]) == (
        None,
        "It failed: it crashed or froze its worker process each time.",
    )
    assert (await only_opinion(team.ana, "next", "sound"))["answer"] == "yes"


async def test_an_agent_cannot_take_the_name_of_a_person_or_of_their_agent(site, start):
    server = await start()
    team = await Team.gather(server.admin)
    await team.ana.add_agent("anas")
    classes = [SOUND.replace("Sound", name.title()).replace("sound", name) for name in ("bo", "anas", "free")]
    site.install("greedy", "".join(classes))
    server.options.agents = True
    await server.restart()

    for name in ("bo", "anas"):
        assert "belongs to a person" in (await status(team.admin, name, "failed"))["reason"]
    assert {"bo", "anas", "free"} & set(await panel_for(server.node.board, "team", "product")) == {"free"}


async def test_a_worker_inherits_no_token_and_dies_with_its_server(site, spawn):
    site.install(
        "nosy",
        """
        class Nosy(Agent):
            name = "nosy"
            watches = ("brief",)

            async def react(self, event, job):
                await job.board.put("report", {"pid": os.getpid(), "variables": dict(os.environ)})
                time.sleep(1000)
        """,
    )
    server = await spawn(agents=True, BLACKBOARD_TOKEN="someones-token", OPENAI_API_KEY="for-models")
    await status(server.admin, "nosy", "ready")
    team = await Team.gather(server.admin)
    report = (await team.ana.get("S/events", cursor="0", prefix="report", wait=20))["events"][0]["value"]
    assert report["variables"]["OPENAI_API_KEY"] == "for-models"
    assert not {"someones-token", server.admin.token} & set(report["variables"].values())

    assert alive(report["pid"])
    server.process.send_signal(signal.SIGKILL)
    await eventually(lambda: not alive(report["pid"]))
