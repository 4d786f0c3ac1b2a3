"""``blackboard inbox``: what waits for you, and your rulings on it."""

from collections.abc import Sequence
from itertools import groupby

import click

from blackboard.cli.sessions.inbox_text import escalation_text, heading, shown
from blackboard.cli.shared.clients import with_client
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import Json, print_json, say
from blackboard.cli.shared.prompts import read_line
from blackboard.client import AsyncClient, Problem, segment
from blackboard.prose import one_line
from blackboard.typed_answers import as_answer, menu


async def waiting(client: AsyncClient) -> list[Json]:
    """The caller's open escalations, related ones together."""
    inbox = await client.request("GET", "/v1/escalations", params={"limit": 10_000})
    return list(inbox["escalations"])


async def _rule(client: AsyncClient, escalation: Json, answer: str | float, reason: str) -> None:
    path = f"/v1/escalations/{segment(escalation['id'])}/ruling"
    await client.request("POST", path, {"answer": answer, "reason": reason})


async def ask_one(client: AsyncClient, escalation: Json) -> bool | None:
    """Whether they ruled on it, or None if they want to stop."""
    say(f"  Answer with {one_line(menu(escalation['options']))}", err=True)
    while typed := await read_line("  Your ruling (Enter skips, Ctrl-D stops): "):
        try:
            answer = as_answer(typed, escalation["options"])
            await _rule(client, escalation, answer, await read_line("  Why (optional): ") or "")
        except ValueError as error:
            say(f"  {error}", err=True)
        except Problem as problem:
            if problem.status not in (409, 422):
                raise
            say(f"  {problem.detail}", err=True)
            if problem.status == 409:
                return False
        else:
            say(f"  Ruled: {shown(answer)}.", err=True)
            return True
    return None if typed is None else False


async def ask_at_terminal(client: AsyncClient, escalations: Sequence[Json]) -> int:
    """Put each to the person on standard error, and return how many they ruled on. The rest keep waiting."""
    ruled, last_heading = 0, None
    for number, escalation in enumerate(escalations, 1):
        if (title := heading(escalation)) != last_heading:
            say(f"\n== {title}", err=True)
            last_heading = title
        say(f"\n[{number}/{len(escalations)}] {escalation_text(escalation)}", err=True)
        outcome = await ask_one(client, escalation)
        if outcome is None:
            break
        ruled += outcome
    return ruled


async def _find(client: AsyncClient, name: str) -> Json:
    """By its own id, or by its question's if only one has that."""
    try:
        return dict(await client.request("GET", f"/v1/escalations/{segment(name)}"))
    except Problem as problem:
        if problem.status != 404:
            raise
        named = [escalation for escalation in await waiting(client) if escalation["question"] == name]
        if not named:
            raise
    if len(named) > 1:
        ids = ", ".join(escalation["id"] for escalation in named)
        raise Problem(409, "ambiguous", f"Several are about {name}. Name one of {ids}.")
    return named[0]


class _ListsByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # While a word is being completed, no subcommand yet must not be taken for `list`.
        bare = not args and not ctx.resilient_parsing
        if bare or (args and args[0].startswith("-") and args[0] not in ctx.help_option_names):
            # Options may come before the subcommand too, as in `inbox --data DIR answer`.
            named = next((n for n, word in enumerate(args) if word in self.commands and n % 2 == 0), None)
            args = ["list", *args] if named is None else [args[named], *args[:named], *args[named + 1 :]]
        return super().parse_args(ctx, args)


@click.group("inbox", cls=_ListsByDefault)
def inbox_command() -> None:
    """See what waits for your ruling, and rule on it. With no command, list it."""


@inbox_command.command("list")
@format_option
@with_client
async def list_inbox(client: AsyncClient, format: str) -> None:
    """List what waits for you: risks first, and related questions together."""
    escalations = await waiting(client)
    if format == "json":
        print_json({"escalations": escalations})
        return
    width = max((len(escalation["id"]) for escalation in escalations), default=0)
    for title, related in groupby(escalations, heading):
        say(title)
        for escalation in related:
            risk = f"[{escalation['risk']}] " if escalation["risk"] else ""
            say(f"  {escalation['id']:{width}}  {risk}{one_line(escalation['text'], 90)}")
            say(f"  {'':{width}}  {one_line(escalation['reason'], 90)}")
    hint = f"\n{len(escalations)} waiting. `blackboard inbox answer` goes through them."
    say(hint if escalations else "Nothing waits for you.", err=True)


@inbox_command.command("show")
@click.argument("id")
@format_option
@with_client
async def show(client: AsyncClient, id: str, format: str) -> None:
    """Print one in full, with every opinion. ID is its own or its question's."""
    escalation = await _find(client, id)
    if format == "json":
        print_json(escalation)
        return
    say(f"{heading(escalation)}\n{escalation_text(escalation, every_opinion=True)}")
    if escalation["state"] == "open":
        say(f"  Answer with {one_line(menu(escalation['options']))}")
    elif escalation["state"] == "withdrawn":
        say("  It was withdrawn, and needs no ruling.")


# Unknown options pass, so that a negative number can be an answer.
@inbox_command.command("answer", context_settings={"ignore_unknown_options": True})
@click.argument("id", required=False)
@click.argument("answer", required=False)
@click.option("--reason", default="", help="Why, for the record.")
@with_client
async def answer_command(client: AsyncClient, id: str | None, answer: str | None, reason: str) -> None:
    """Rule on ID with ANSWER. Without ANSWER it asks, and without ID it goes through them all."""
    escalations = [await _find(client, id)] if id else await waiting(client)
    if answer is None:
        ruled = await ask_at_terminal(client, escalations)
        say(f"\nRuled on {ruled} of {len(escalations)}." if escalations else "Nothing waits for you.")
        return
    try:
        chosen = as_answer(answer, escalations[0]["options"])
    except ValueError as error:
        raise Problem(422, "bad_answer", str(error)) from error
    await _rule(client, escalations[0], chosen, reason)
    say(f"Ruled on {one_line(escalations[0]['question'])}: {shown(chosen)}.")
