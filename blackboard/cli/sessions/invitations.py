"""Telling the person who opens a session what to send to each guest."""

import shlex
from collections.abc import Iterable

from blackboard.cli.shared.printing import say
from blackboard.client import AsyncClient, Problem


async def add_strangers(admin: AsyncClient, people: Iterable[str]) -> None:
    """Make users of those who are not yet. A token is printed at once, since it cannot be shown again."""
    for name in people:
        try:
            added = await admin.request("POST", "/v1/users", {"name": name})
        except Problem as problem:
            if problem.status != 409:
                raise
        else:
            say(f"{name} is new here. Give them this token, privately: {added['token']}", err=True)


def print_invitations(
    people: Iterable[str], session: str, space: str, public_url: str, *, brainstorm: bool = False
) -> None:
    place = ["--url", public_url, "--space", space]
    join, show = (shlex.join(["blackboard", "session", verb, session, *place]) for verb in ("join", "show"))
    in_person = brainstorm_line(session, space, public_url) if brainstorm else f"{join} --in-person"
    say(
        f"\nSend this to {' and '.join(people)}. A guest needs their own token in BLACKBOARD_TOKEN.\n"
        f"  To take part:      {in_person}\n"
        f"  To bring an agent: {join} --agent THEIR-AGENT\n"
        f"  To read along:     {show}",
        err=True,
    )
    proceed = shlex.join(["blackboard", "session", "proceed", session, "--space", space])
    say(f"\nThe first round stays open until they join. To go on without them: {proceed}\n", err=True)


def brainstorm_line(session: str, space: str, public_url: str) -> str:
    return shlex.join(["blackboard", "brainstorm", "--id", session, "--space", space, "--url", public_url])
