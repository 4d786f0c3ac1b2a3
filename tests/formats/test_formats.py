"""A board stored by a release opens, whole, in every later one. ``make.py`` made the boards."""

import json
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.api import Api
from support.servers import Server, command
from support.tasks import do, inbox, rule, state

from blackboard.store import FORMAT_VERSION

YEAR = 365 * 86_400


class Kept:
    def __init__(self, folder, http, monkeypatch):
        self.data, self.backup = folder / "data", folder / "backup"
        self.note = json.loads((folder / "note.json").read_text("utf-8"))
        self.server, self._http, self._monkeypatch = None, http, monkeypatch

    async def serve(self, database=None, later=0):
        """Start a server whose clock says that the board was stored that many seconds ago."""
        shift = self.note["time"] + later - time.time()
        clock = SimpleNamespace(time=lambda: time.time() + shift, monotonic=time.monotonic)
        self._monkeypatch.setattr("blackboard.board.clock.time", clock)
        self.server = await Server(self._http, self.data, database).start()
        tokens = self.note["tokens"]
        return SimpleNamespace(**{name: Api(self._http, self.server.url, tokens[name]) for name in tokens})


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="format {}".format)
async def kept(request, tmp_path, http, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{request.param}.zip"), tmp_path)
    kept = Kept(tmp_path, http, monkeypatch)
    yield kept
    if kept.server:
        await kept.server.stop()


def as_far_as(then, now):
    """Today's answer, less the fields that were added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: as_far_as(then[name], now[name]) for name in then if name in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(as_far_as, then, now))
    return now


async def check_whole(kept, team):
    for path, answer in kept.note["answers"].items():
        assert as_far_as(answer, await team.ana.get(path)) == answer, path
    events = kept.note["events"]
    assert as_far_as(events, (await team.ana.all_events())[: len(events)]) == events


async def check_work_goes_on(kept, team):
    ana, admin = team.ana, kept.server.admin
    assert (await ana.call("GET", "S/files/notes.txt")).body == b"A small file."
    guard = {"If-Match": '"2"'}
    assert (await ana.call("PUT", "S/entries/budget", "much", headers=guard)).refusal[1] == "schema_violation"
    assert (await ana.put("S/entries/budget", 300, headers=guard))["version"] == 3
    assert (await team.con.post("S/tuples/take", {"template": {"kind": "resize"}}))["value"]["width"] == 640
    found = await team.bo.post("S/memory/search", {"query": "billing"})
    assert found["results"][0]["text"] == "We chose PostgreSQL for billing."

    waiting = await inbox(ana)
    (dispute,) = [each for each in waiting if each["question"] == "disputed"]
    (approval,) = [each for each in waiting if each["code"] == "approval"]
    await rule(ana, dispute, "no")
    assert (await ana.get("S/questions/disputed"))["answer"] == "no"
    await rule(ana, approval, "approve")
    assert (await do(team.pro))["step"] == "pay"
    assert await state(ana, approval["task"]) == "COMPLETED"

    replay = await admin.post("/v1/rules/replay")
    assert replay["questions"] > 2 and replay["changed"] == 0
    assert (await admin.get("/v1/verification"))["ok"]


async def test_it_opens_whole_and_its_message_is_answered(kept):
    team = await kept.serve()
    await check_whole(kept, team)
    await team.con.post("S/messages", {"type": "task_result", "parent": "check", "payload": "fair"})
    assert (await team.pro.get("S/messages/check"))["reply"]["payload"] == "fair"


@pytest.mark.parametrize("years", [-1, 0, 20])
async def test_work_goes_on_whatever_the_date(kept, years):
    await check_work_goes_on(kept, await kept.serve(later=years * YEAR))


async def test_its_backup_is_restored(kept):
    shutil.rmtree(kept.data)
    code, _, err = await command("restore", kept.backup, "--data", kept.data, "--keep-tokens")
    assert code == 0, err
    team = await kept.serve()
    await check_whole(kept, team)
    await check_work_goes_on(kept, team)


async def test_it_is_copied_to_postgres(kept, postgres):
    code, _, err = await command("copy", "--data", kept.data, "--database", postgres)
    assert code == 0, err
    team = await kept.serve(postgres)
    await check_whole(kept, team)
    await check_work_goes_on(kept, team)
