"""Making room for a session's guests, and saying what to send to each."""

import shlex
from collections.abc import Iterable, Sequence

import click

from blackboard.cli.shared.embedded import Reached
from blackboard.cli.shared.printing import Json, say
from blackboard.client import AsyncClient, Problem


async def make_room(
    reached: Reached, me: Json, space: str | None, id: str, guests: Sequence[str], members: Sequence[str] = ()
) -> None:
    """With no ``space`` named, a session gets its own, which shows it to nobody but those who are invited."""
    if guests and reached.embedded:
        raise click.UsageError("Guests need a server that stays up. Start one with `blackboard serve` first.")
    if space and not reached.embedded:
        return
    if me["admin"]:
        await _add_strangers(reached.client, guests)
    if (space or id) not in me["spaces"]:
        if me["actor"] != me["principal"]:
            raise click.UsageError("An agent's token cannot make a space. Name one with --space.")
        await reached.client.request("POST", "/v1/spaces", {"name": space or id, "members": members})


async def _add_strangers(admin: AsyncClient, people: Iterable[str]) -> None:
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
