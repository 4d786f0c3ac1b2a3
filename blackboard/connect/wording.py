"""Other people's words in a chat message, and the links beside them."""

from collections.abc import Sequence
from urllib.parse import quote

from blackboard.sessions.escalations import Escalation
from blackboard.tasks.records import Task

# Look-alikes for all that some service reads as a mention, a tag, an entity or a labelled link.
_INERT = str.maketrans("@<>&[]`", "＠＜＞＆［］ˋ")

WITHHELD = "Its text is sensitive or private, so it is only in the console."


def inert(text: str, longest: int = 300) -> str:
    """One line that can mention nobody, and pass for no line or link of ours."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * longest]).split())
    if len(line) > longest or len(text) > 4 * longest:
        line = line[: longest - 1] + "…"
    return line.translate(_INERT).replace("://", ":∕∕")


def inbox_link(console: str) -> str:
    return f"{console}/console/inbox"


def escalation_link(console: str, escalation: Escalation) -> str:
    return f"{inbox_link(console)}/{quote(escalation.id, safe='')}"


def task_link(console: str, space: str, id: str) -> str:
    return f"{console}/console/tasks/{quote(space, safe='')}/{id}"


def digest(console: str, parts: Sequence[str], total: int, room: int) -> str:
    """As many of the parts as fit in ``room`` bytes, and at least one. A service may refuse more."""
    rest = [f"And {total - len(parts)} more.\n{inbox_link(console)}"] if total > len(parts) else []
    text = "\n\n".join([*parts, *rest])
    return text if len(parts) == 1 or len(text.encode()) <= room else digest(console, parts[:-1], total, room)


def escalation_notice(console: str, escalation: Escalation, withheld: bool) -> str:
    what = "A loop of agents" if escalation.kind == "loop" else "Your ruling is needed"
    text = WITHHELD if withheld else inert(escalation.text, 200)
    return f"{what} in {inert(escalation.space)}: {text}\n{escalation_link(console, escalation)}"


def task_notice(console: str, task: Task, withheld: bool) -> str:
    goal = WITHHELD if withheld else inert(task.goal, 200)
    link = task_link(console, task.space, task.id)
    return f"Task {task.id} in {inert(task.space)} is {task.state}: {goal}\n{link}"
