"""Taking part in a brainstorm at the terminal, and printing its ranking."""

import asyncio
from collections.abc import Iterator

from blackboard.cli.sessions.inbox_text import wrapped
from blackboard.cli.shared.printing import Json, say
from blackboard.cli.shared.prompts import read_line
from blackboard.client import AsyncClient, Problem
from blackboard.prose import one_line

_SCORES = ("1", "2", "3", "4", "5")


async def _contribute(client: AsyncClient, method: str, path: str, body: Json) -> bool:
    """Waits out a rate limit. False if the session takes no more."""
    while True:
        try:
            await client.request(method, path, body)
        except Problem as problem:
            if problem.status not in (409, 429):
                raise
            say(problem.detail, err=True)
            if problem.status == 409:
                return False
            await asyncio.sleep(problem.extra.get("retry_after", 1))
        else:
            return True


async def propose(client: AsyncClient, id: str, text: str) -> bool:
    return await _contribute(client, "POST", client.path("sessions", id, "ideas"), {"text": text})


async def _ask_for_ideas(client: AsyncClient, id: str) -> None:
    say("\nYour ideas, one to a line. An empty line ends them.", err=True)
    while text := await read_line("> "):
        try:
            if not await propose(client, id, text):
                return
        except Problem as problem:
            if problem.status != 422:
                raise
            say(problem.detail, err=True)


async def _ask_for_scores(client: AsyncClient, id: str) -> None:
    groups = (await client.request("GET", client.path("sessions", id, "ideas")))["groups"]
    say("\nScore each from 1 (drop it) to 5 (do it), with a comment if you like. Enter skips.", err=True)
    for group in sorted(groups, key=lambda group: group["id"]):
        say(wrapped(f"{group['text']} ({', '.join(group['authors'])})"), err=True)
        while (typed := await read_line("> ")) and typed.split()[0].rstrip(".,:") not in _SCORES:
            say("Start with a digit from 1 to 5, as in: 2 too slow to build", err=True)
        if typed is None:
            return
        path = client.path("sessions", id, "ideas", str(group["id"]), "critique")
        body = {"score": int(typed[0]), "comment": typed[1:].strip(" .,:")[:2000]} if typed else None
        if body and not await _contribute(client, "PUT", path, body):
            return


async def _follow(client: AsyncClient, id: str, stage: str, me: str, cursor: str) -> str:
    """Show others' ideas as they come, until the stage is over. Returns the cursor to go on from."""
    told = None
    while (session := await client.request("GET", client.path("sessions", id)))["state"] == stage:
        awaited = ", ".join([*session["awaited"], *session["wait_for"]])
        if awaited != told:
            nobody = f"others to join. `blackboard session proceed {id} --space {session['space']}` moves on"
            say(f"{stage.capitalize()}: waiting for {awaited or nobody}.", err=True)
            told = awaited
        page = await client.events("_", cursor=cursor, wait=25)
        cursor = page.cursor
        for event in page.events:
            if event.key.startswith(f"_ideas/{id}/") and event.actor != me:
                say(f"  {event.actor}: {one_line(event.value['text'], 90)}", err=True)
    return cursor


async def take_part(client: AsyncClient, id: str, me: str, *, interactive: bool, hurry: bool) -> None:
    """With ``hurry``, nobody else can come, so each stage ends when the person has had their say."""
    path, cursor = client.path("sessions", id), (await client.events("_")).cursor
    for stage, ask in (("proposing", _ask_for_ideas), ("ranking", _ask_for_scores)):
        session = await client.request("GET", path)
        if session["state"] != stage:
            continue
        if interactive:
            await ask(client, id)
        if me in session["awaited"]:
            # The stage may have run out of time while they typed.
            await _contribute(client, "POST", f"{path}/done", {"stage": stage})
        elif hurry and (await client.request("GET", path))["state"] == stage:
            await client.request("POST", f"{path}/proceed", {})
        cursor = await _follow(client, id, stage, me, cursor)


def ranking_lines(ranking: Json) -> Iterator[str]:
    groups = ranking["groups"]
    if not groups:
        yield "Nobody proposed an idea. Give your own with --idea, invite people, or name a --model."
        return
    yield wrapped(f"Ideas on: {ranking['topic']}")
    places = {idea["id"]: place for place, group in enumerate(groups, 1) for idea in group["ideas"]}
    for place, group in enumerate(groups, 1):
        first, *alike = group["ideas"]
        score = "Not scored" if group["score"] is None else f"Score {float(group['score']):.1f} of 5"
        builds = f" Builds on {places[first['builds_on']]}." if first["builds_on"] else ""
        yield ""
        yield wrapped(f"{place}. {group['text']}")
        yield wrapped(f"{score}. From {', '.join(group['authors'])}.{builds} {first['rationale']}", 3)
        for idea in alike:
            yield wrapped(f"As {idea['agent']} put it: {idea['text']}", 3)
        for critique in group["critiques"]:
            comment = f": {critique['comment']}" if critique["comment"] else "."
            yield wrapped(f"{critique['agent']} gives {float(critique['score']):g}{comment}", 3)
