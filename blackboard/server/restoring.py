"""What a restore does about access. It brings back the work, and no right that may have ended since."""

from blackboard.access import installed, leaving, people, spaces, tokens
from blackboard.access.sensitivity import SENSITIVITY, Sensitivity, set_sensitive
from blackboard.board import SYSTEM, Event, Transaction
from blackboard.board.history.restoring import Carrier
from blackboard.board.view import value_of
from blackboard.connect import chats
from blackboard.connect.addresses import ALLOWED
from blackboard.connect.connections import drop_those_without_secrets
from blackboard.sessions.rules.rulebook import SERVER_RULES, SPACE_RULES
from blackboard.store import Address
from blackboard.tasks.records import TASKS, Step


class Access(Carrier):
    guarded = (SERVER_RULES, SPACE_RULES)

    def __init__(self, *, keep_tokens: bool) -> None:
        self._keep_tokens = keep_tokens
        self._changes: dict[str, Event] = {}
        self._sensitive: dict[str, bool] = {}
        self._started: set[Address] = set()

    def hear(self, event: Event) -> None:
        if event.space == SYSTEM:
            self._changes[event.key] = event
        elif event.type == "step.started":
            self._started.add((event.space, event.key))
        elif event.key == SENSITIVITY and event.value:
            self._sensitive[event.space] = value_of(event, Sensitivity).sensitive

    async def carry(self, tx: Transaction, known: bool) -> list[str]:
        for lost in self._changes.values():
            if restored := await tx.get(SYSTEM, lost.key):
                await _withdraw_again(tx, restored, lost)
        for space, sensitive in self._sensitive.items():
            if sensitive and await spaces.find_space(tx, space):
                await set_sensitive(tx, space, True)
        for address in sorted(self._started):
            await _spend_approval(tx, await tx.get(*address))
        notes = []
        if not known and not self._keep_tokens:
            async for listed in tx.entries(SYSTEM, spaces.space_key("")):
                async for event in tx.entries(value_of(listed, spaces.Space).name, TASKS):
                    await _spend_approval(tx, event if event.type == "step.ready" else None)
            for token in await tokens.all_tokens(tx):
                await tokens.revoke(tx, token)
            notes += [
                "Nothing here shows which tokens were revoked after the backup, so all are revoked.",
                "The admin's token is in BLACKBOARD_ADMIN_TOKEN, or else a new one is made in admin.token.",
                "Remove whoever has left since. Then run `blackboard people new-token NAME` for the others.",
            ]
        if dropped := await drop_those_without_secrets(tx):
            notes.append(f"A backup holds no secrets, so these were left out: {', '.join(dropped)}.")
        return notes


async def _spend_approval(tx: Transaction, event: Event | None) -> None:
    """An approval is for one run, and this step may have had it. Its next taker sends it to a person."""
    if event and (step := value_of(event, Step)).cleared:
        step.cleared = step.paused = False
        await tx.put(event.space, event.key, step, type=event.type)


async def _withdraw_again(tx: Transaction, restored: Event, lost: Event) -> None:
    """``lost`` is the last state that the key had before the restore."""
    key = lost.key
    if lost.type == "token.revoked":
        await tokens.revoke(tx, value_of(restored, tokens.Token))
    elif lost.type == "user.removed":
        await leaving.remove_person(tx, value_of(restored, people.User).name)
    elif lost.type == "plugin.own_agent_removed":
        await tx.delete(SYSTEM, key, type=lost.type)
    elif key.startswith(chats.LINKS):
        await tx.delete(SYSTEM, key, type="chat.unlinked")
    elif lost.type == "space.changed":
        space = value_of(restored, spaces.Space)
        if gone := set(space.members) - set(value_of(lost, spaces.Space).members):
            await spaces.set_members(tx, space, set(space.members) - gone)
    elif key.startswith(people.agent_key("")):
        agent = value_of(restored, people.AgentName)
        for person in sorted(set(agent.people) - set(value_of(lost, people.AgentName).people)):
            await leaving.remove_agent(tx, agent, person)
    elif key.startswith(installed.AGENTS):
        then, since = value_of(restored, installed.Installed), value_of(lost, installed.Installed)
        if (then.spaces, then.left_out) != (since.spaces, since.left_out):
            then.spaces, then.left_out = since.spaces, since.left_out
            await tx.put(SYSTEM, key, then, type=lost.type)
    elif key in (ALLOWED, installed.MODELS):
        allowed, still = value_of(restored, list[str]), value_of(lost, list[str])
        if not set(allowed) <= set(still):
            await tx.put(SYSTEM, key, [each for each in allowed if each in still], type=lost.type)
