"""What a linked person can say in chat. Each command is an operation, performed with their own rights."""

from collections.abc import Iterator
from typing import Any

import msgspec

from blackboard.access.sensitivity import is_sensitive
from blackboard.board import Caller, Origin
from blackboard.board.callers import new_trace_id
from blackboard.connect import chats, wording
from blackboard.connect.chats import Chat
from blackboard.connect.wording import inert
from blackboard.errors import Problem
from blackboard.server.node import Node
from blackboard.server.repeats import Once, Repeated
from blackboard.sessions.views import EscalationView
from blackboard.typed_answers import as_answer, menu

HELP = """\
goal TEXT, or goal SPACE: TEXT: submit a goal
inbox: list what waits for your ruling
show ID: read one, with each side's reasons
rule ID ANSWER, and if you like: because REASON
link CODE: link your account, with a code from `blackboard chat link`
unlink"""

_LISTED = 5
_LONGEST_SHOWN = 3000
_BECAUSE = " because "


class Conversation:
    def __init__(self, node: Node, chat: Chat, account: str, request_id: str) -> None:
        self._node, self._chat, self._account, self._request_id = node, chat, account, request_id

    async def answer(self, text: str) -> str:
        word, rest = _first_word(text)
        commands = {
            "goal": self._goal,
            "inbox": self._inbox,
            "show": self._show,
            "rule": self._rule,
            "unlink": self._unlink,
        }
        try:
            if word.lower() == "link":
                return await self._link(rest)
            if word.lower() not in commands:
                return HELP
            caller = await chats.linked_caller(self._node.board, self._chat, self._account)
            return await commands[word.lower()](caller, rest)
        except Repeated:
            return "That was done already."
        except Problem as problem:
            return inert(problem.detail, 1000)

    async def _write(self, name: str, caller: Caller, parameters: dict[str, str], body: object) -> Any:
        once = Once(caller, f"{self._chat.name}/{self._request_id}", b"", False)
        return await self._node.perform(name, caller, parameters, body, once=once)

    async def _link(self, code: str) -> str:
        board = self._node.board
        holder = await chats.holder_of_code(board, code)
        origin = Origin(holder, "chats.link", new_trace_id())
        await board.write(origin, lambda tx: chats.link(tx, self._chat, self._account, code))
        return f"You are now {inert(holder.actor)} on Blackboard."

    async def _unlink(self, caller: Caller, _: str) -> str:
        origin = Origin(caller, "chats.unlink", new_trace_id())
        await self._node.board.write(origin, lambda tx: chats.unlink(tx, self._chat, self._account))
        return "Your account is no longer linked."

    async def _goal(self, caller: Caller, text: str) -> str:
        spaces = (await self._node.perform("me.get", caller)).spaces
        space, colon, goal = text.partition(":")
        if not colon or space not in spaces:
            if len(spaces) != 1:
                yours = inert(", ".join(spaces) or "none")
                return f"Name the space, as in goal SPACE: TEXT. Yours are: {yours}."
            space, goal = spaces[0], text
        if not goal.strip():
            return "Say what you want done, as in: goal Draft the release notes"
        task = await self._write("tasks.submit", caller, {"space": space}, {"goal": goal.strip()})
        link = wording.task_link(self._node.public_url, space, task.id)
        return "\n".join([f"Submitted as {task.id} in {inert(space)}.", *map(inert, task.warnings), link])

    async def _sensitive(self, space: str) -> bool:
        board = self._node.board
        return await is_sensitive(board, await self._node.rulebook.in_force(board, None), space)

    async def _inbox(self, caller: Caller, _: str) -> str:
        inbox = await self._node.perform("escalations.list", caller, {"limit": _LISTED})
        parts = [await self._described(escalation, 300) for escalation in inbox.escalations]
        if inbox.total > _LISTED:
            parts.append(f"And {inbox.total - _LISTED} more: {wording.inbox_link(self._node.public_url)}")
        return "\n\n".join(parts) or "Nothing waits for you."

    async def _show(self, caller: Caller, id: str) -> str:
        escalation = await self._node.perform("escalations.get", caller, {"id": _as_id(id)})
        return await self._described(escalation, _LONGEST_SHOWN)

    async def _described(self, escalation: EscalationView, longest: int) -> str:
        link = wording.escalation_link(self._node.public_url, escalation)
        if await self._sensitive(escalation.space):
            return f"{inert(escalation.id)}: {wording.WITHHELD}\n{link}"
        return "\n".join([*_lines(escalation, longest), link])

    async def _rule(self, caller: Caller, text: str) -> str:
        id, typed = _first_word(text)
        escalation = await self._node.perform("escalations.get", caller, {"id": _as_id(id)})
        longest = max(len(_subject(escalation)), len(escalation.text))
        if longest > _LONGEST_SHOWN or await self._sensitive(escalation.space):
            link = wording.escalation_link(self._node.public_url, escalation)
            return f"Chat cannot show you all that this ruling would cover. Rule here:\n{link}"
        reason = ""
        if typed not in escalation.options:
            typed, _, reason = typed.partition(_BECAUSE)
        try:
            answer = as_answer(typed.strip(), escalation.options)
        except ValueError as error:
            return inert(f"{error} Give any reason after the word because.", 1000)
        body = {"answer": answer, "reason": reason.strip()}
        await self._write("escalations.rule", caller, {"id": escalation.id}, body)
        return f"You ruled {inert(str(answer))} on: {inert(escalation.text)}"


def _first_word(text: str) -> tuple[str, str]:
    first, rest, *_ = *text.split(maxsplit=1), "", ""
    return first, rest.strip()


def _as_id(typed: str) -> str:
    """A space's name may hold an @, which was shown as its look-alike."""
    return typed.replace(inert("@"), "@")


def _subject(escalation: EscalationView) -> str:
    return msgspec.json.format(bytes(escalation.subject), indent=0).decode()


def _lines(escalation: EscalationView, longest: int) -> Iterator[str]:
    id, subject = inert(escalation.id), _subject(escalation)
    yield f"{id}: {inert(escalation.text, longest)}"
    yield f"Why you: {inert(escalation.reason, longest)}"
    for side in escalation.sides[:5]:
        reason = inert(side.reason, min(longest, 600))
        yield f"For {inert(str(side.answer))}, {inert(side.speaker)} says: {reason}"
    if len(subject) > longest:
        # Part of what an approval covers must never pass for all of it.
        yield f"What it covers is too long for this list. Read it first: show {id}, or the link."
    elif subject != "null":
        yield f"It covers: {inert(subject, longest)}"
    if escalation.state == "open":
        yield f"rule {id} ANSWER, with: {menu([inert(option, 100) for option in escalation.options[:20]])}"
    else:
        yield f"It is {escalation.state}."
