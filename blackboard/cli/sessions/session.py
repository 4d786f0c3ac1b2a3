"""``blackboard session``: open a session, take part in one, and steer your own."""

from collections.abc import Iterator
from typing import Any

import click

from blackboard.cli.sessions.brainstorm_dialogue import ranking_lines
from blackboard.cli.sessions.inbox_text import mediation_lines, opinion_lines, shown, wrapped
from blackboard.cli.sessions.invitations import print_invitations
from blackboard.cli.shared.clients import in_served_space, in_space
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import Json, print_json, print_table, say
from blackboard.client import AsyncClient, Problem
from blackboard.prose import one_line
from blackboard.risks import RISKS
from blackboard.typed_answers import as_answer, menu

reason_option = click.option("--reason", default="", help="Why, for the record.")
panel_option = click.option("--panel", multiple=True, metavar="NAME", help="An agent or person. Repeatable.")
about_option = click.option("--about", multiple=True, metavar="KEY", help="An entry to read. Repeatable.")


@click.group("session")
def session_command() -> None:
    """Open a session, take part in one, and steer your own."""


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


async def _versions(client: AsyncClient, keys: tuple[str, ...]) -> list[Json]:
    return [{"key": key, "version": (await client.get(key)).version} for key in keys]


def _standing(session: Json) -> str:
    return one_line(f"{session['id']} is {session['state']}. {session['reason']}")


@session_command.command("open")
@click.argument("topic")
@click.option("--id", help="Its name. The default is made up.")
@about_option
@panel_option
@click.option("--invite", multiple=True, metavar="NAME", help="Wait for this person and their agents.")
@click.option("--deadline", type=float, metavar="SECONDS", help="How long it may last.")
@click.option("--rounds", type=int, help="The most on each question.")
@click.option("--tokens", type=int, help="Its budget of model tokens.")
@in_served_space
async def open_session(
    client: AsyncClient, about: tuple[str, ...], invite: tuple[str, ...], **fields: Any
) -> None:
    """Open a session on TOPIC, and print its id."""
    body = _given(about=await _versions(client, about), wait_for=invite, **fields)
    session = await client.request("POST", client.path("sessions"), body)
    if invite:
        print_invitations(invite, session["id"], session["space"], session["public_url"])
    say(session["id"])


@session_command.command("list")
@format_option
@in_space
async def list_sessions(client: AsyncClient, format: str) -> None:
    """List the sessions of a space."""
    page = await client.request("GET", client.path("sessions"), params={"limit": 10_000})
    sessions = sorted(page["sessions"], key=lambda session: session["opened_at"])
    if format == "json":
        print_json({"sessions": sessions})
        return
    rows = [(s["id"], s["kind"], s["state"], s["owner"], one_line(s["topic"], 60)) for s in sessions]
    print_table(["id", "kind", "state", "owner", "topic"], rows, empty="No sessions.")


def _outcome(question: Json) -> str:
    if question["state"] == "decided":
        by = question["ruling"]["person"] if question["ruling"] else f"the {question['decided_by']}"
        why = question["ruling"]["reason"] if question["ruling"] else question["reason"]
        return f"Decided by {by}: {shown(question['answer'])}. {why}"
    if question["state"] != "open":
        return f"{question['state'].capitalize()}. {question['reason']}"
    if question["mediator"]:
        return f"With the mediator. {question['reason']}"
    awaited = ", ".join(question["awaited"]) or "those invited"
    return f"Round {question['round']}, waiting for {awaited}. Answers: {menu(question['options'])}"


def question_lines(question: Json) -> Iterator[str]:
    yield wrapped(f"{question['id']}: {question['text']}")
    yield wrapped(_outcome(question), 2)
    if len(question["rounds"]) > 1:
        for past in question["rounds"]:
            positions = (f"{at['agent']} {shown(at['answer'])}" for at in past["positions"])
            yield wrapped(f"Round {past['number']}: {'; '.join(positions)}", 2)
    for opinion in question["opinions"]:
        yield from opinion_lines(opinion, question["stale"], 2)
    if question["recommendation"]:
        yield from mediation_lines(question["recommendation"], 2)


@session_command.command("show")
@click.argument("id")
@format_option
@in_space
async def show(client: AsyncClient, id: str, format: str) -> None:
    """Print a session with its questions and opinions."""
    session = await client.request("GET", client.path("sessions", id))
    if format == "json":
        print_json(session)
        return
    say(f"{wrapped(session['topic'])}\n{_standing(session)}")
    seats = ", ".join(seat["agent"] for seat in session["seats"]) or "nobody"
    say(wrapped(f"Owner: {session['owner']}. Joined: {seats}."))
    if session["wait_for"]:
        say(wrapped(f"Waiting for {', '.join(session['wait_for'])} to join."))
    say(f"Deadline: {session['deadline']}. Tokens: {session['spent']['tokens']:,} of {session['tokens']:,}.")
    if session["spent"]["ideas"]:
        say(
            "\n".join(["", *ranking_lines(await client.request("GET", client.path("sessions", id, "ideas")))])
        )
    for question in session["questions"]:
        say("\n".join(["", *question_lines(question)]))


@session_command.command("invite")
@click.argument("id")
@click.argument("people", nargs=-1, required=True)
@in_served_space
async def invite(client: AsyncClient, id: str, people: tuple[str, ...]) -> None:
    """Let members of the space join your session, and print what each needs."""
    session = await client.request(
        "POST", client.path("sessions", id, "invite"), {"people": people, "wait": True}
    )
    print_invitations(people, id, session["space"], session["public_url"])


@session_command.command("join")
@click.argument("id")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="One of your agents. Repeatable.")
@click.option("--in-person", is_flag=True, help="Take a seat yourself, so that you are waited for.")
@in_served_space
async def join(client: AsyncClient, id: str, agents: tuple[str, ...], in_person: bool) -> None:
    """Join a session that you are invited to. With neither option, it just stops waiting for you."""
    body = {"agents": agents, "in_person": in_person}
    session = await client.request("POST", client.path("sessions", id, "join"), body)
    say(f"Joined: {one_line(session['topic'], 80)}")


@session_command.command("ask")
@click.argument("id")
@click.argument("text")
@click.option("--id", "name", help="The question's name. The default is made up.")
@click.option("--option", "options", multiple=True, help="An answer. Repeatable; yes and no by default.")
@click.option("--numeric", is_flag=True, help="Ask for a number.")
@about_option
@panel_option
@click.option("--domain", help="Its domain in the rule file, whose owner rules on it.")
@click.option(
    "--risk",
    type=click.Choice(RISKS),
    help="A person rules on it, whatever the votes.",
)
@click.option("--deadline", type=float, metavar="SECONDS", help="Of its first round.")
@in_served_space
async def ask(client: AsyncClient, id: str, name: str | None, about: tuple[str, ...], **fields: Any) -> None:
    """Add a question to your session, and print its id."""
    if not (fields["options"] or fields["numeric"]):
        fields["options"] = ["yes", "no"]
    asked = len((await client.request("GET", client.path("sessions", id)))["questions"])
    body = _given(id=name or f"{id[:190]}.{asked + 1}", about=await _versions(client, about), **fields)
    say((await client.request("POST", client.path("sessions", id, "questions"), body))["id"])


@session_command.command("opine", context_settings={"ignore_unknown_options": True})
@click.argument("question")
@click.argument("answer")
@reason_option
@click.option("--confidence", type=click.FloatRange(0, 1), help="How sure you are.")
@click.option("--cite", nargs=2, multiple=True, metavar="KEY QUOTE", help="Evidence. Repeatable.")
@click.option("--final", is_flag=True, help="Do not wait for you in later rounds.")
@in_served_space
async def opine(
    client: AsyncClient,
    question: str,
    answer: str,
    reason: str,
    cite: tuple[tuple[str, str], ...],
    **fields: Any,
) -> None:
    """Give your own opinion on a question, or revise it."""
    try:
        chosen = as_answer(answer, (await client.question(question))["options"])
    except ValueError as error:
        raise Problem(422, "bad_answer", str(error)) from error
    evidence = [(await client.get(key)).cite(quote) for key, quote in cite]
    recorded = await client.opine(question, chosen, rationale=reason, evidence=evidence, **fields)
    say(one_line(f"Recorded. {question} is {recorded['state']}. {recorded['notice'] or ''}"))


@session_command.command("proceed")
@click.argument("id")
@in_served_space
async def proceed(client: AsyncClient, id: str) -> None:
    """Stop waiting for those who have not joined or answered."""
    say(_standing(await client.request("POST", client.path("sessions", id, "proceed"), {})))


@session_command.command("reopen")
@click.argument("question")
@reason_option
@in_served_space
async def reopen(client: AsyncClient, question: str, reason: str) -> None:
    """Have a question of your session argued again."""
    reopened = await client.request("POST", client.path("questions", question, "reopen"), {"reason": reason})
    say(one_line(_outcome(reopened)))


@session_command.command("drop")
@click.argument("question")
@reason_option
@in_served_space
async def drop(client: AsyncClient, question: str, reason: str) -> None:
    """Close one question of your session, with no answer."""
    closed = await client.request("POST", client.path("questions", question, "close"), {"reason": reason})
    say(one_line(_outcome(closed)))


@session_command.command("close")
@click.argument("id")
@reason_option
@in_served_space
async def close(client: AsyncClient, id: str, reason: str) -> None:
    """End your session for good. What is undecided is closed with no answer."""
    say(_standing(await client.request("POST", client.path("sessions", id, "close"), {"reason": reason})))
