"""A restore over a board does not bring back what was taken away for safety."""

from support.api import Team
from support.servers import eventually


async def status_once_back(api, path="S/entries/brief"):
    async def answer():
        try:
            status = (await api.call("GET", path)).status
        except OSError:
            return None
        return status != 503 and status

    return await eventually(answer)


async def test_rights_that_were_withdrawn_stay_withdrawn(spawn):
    team = await Team.gather((await spawn()).admin)
    leaked, sound = await team.ana.add_agent("leaked"), await team.ana.add_agent("sound")
    backup = (await team.admin.call("GET", "/v1/backup")).body
    await team.ana.delete(f"/v1/tokens/{leaked.token_id}")
    await team.ana.delete("S/members/bo")
    await team.admin.delete("/v1/users/outsider")
    await team.ana.delete("S/entries/brief", headers={"If-Match": "*"})
    for _ in range(2):
        await team.admin.post("/v1/restore", backup, replace="true")
        statuses = [await status_once_back(api) for api in (sound, leaked, team.bo, team.outsider)]
        assert statuses == [200, 401, 403, 401]
    assert (await team.admin.get("/v1/verification"))["ok"]


async def test_a_backup_that_holds_an_erased_secret_is_refused(spawn):
    team = await Team.gather((await spawn()).admin)
    clean = (await team.admin.call("GET", "/v1/backup")).body
    await team.ana.put("S/files/pasted", b"the password is hunter-1000")
    with_file = (await team.admin.call("GET", "/v1/backup")).body
    await team.ana.put("S/entries/pasted-too", "the password is hunter-2000")
    with_both = (await team.admin.call("GET", "/v1/backup")).body
    for text, backup in (("hunter-2000", with_both), ("hunter-1000", with_file)):
        await team.admin.post("/v1/erasures", {"text": text})
        refused = await team.admin.call("POST", "/v1/restore", backup, replace="true")
        assert refused.refusal == (422, "backup_has_secrets")
    await team.admin.post("/v1/restore", clean, replace="true")
    assert await status_once_back(team.ana, "S/files/pasted") == 404
