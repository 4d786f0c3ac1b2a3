"""Following a review at the terminal, and putting to the person what the reviewers could not settle."""

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)

from blackboard.cli.sessions.inbox import ask_one
from blackboard.cli.shared.pages import draw
from blackboard.cli.shared.printing import say
from blackboard.cli.shared.terminal import printable
from blackboard.client import AsyncClient
from blackboard.sessions.escalations import Escalation
from blackboard.sessions.records.pages import Block, Heading, Paragraph, spoken
from blackboard.sessions.review.page import evidence
from blackboard.sessions.review.report import Report

MOST_PROMPTS = 5
_POLL_SECONDS = 25


async def follow(client: AsyncClient, id: str, *, wait_for_people: bool = False) -> Report:
    """Show progress until no agent has anything left to do, nor any person if they are waited for."""
    path, console = client.path("reviews", id), Console(stderr=True)
    report = await client.request("GET", path, shape=Report)
    columns = SpinnerColumn(), BarColumn(16), MofNCompleteColumn(), TimeElapsedColumn()
    status = TextColumn("{task.description}", markup=False)
    with Progress(*columns, status, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, told = bar.add_task(""), {each.check for each in report.findings if each.status != "open"}
        while report.outcome == "reviewing" or (wait_for_people and report.awaited_people):
            first, *others = report.awaited or report.awaited_people or ["the arbiter"]
            reading = printable(f"waiting for {first}" + (f" and {len(others)} more" if others else ""))
            bar.update(
                task, completed=report.opinions_given, total=report.opinions_expected, description=reading
            )
            params = {"wait": _POLL_SECONDS, "seen": report.progress}
            report = await client.request("GET", path, params=params, shape=Report)
            for finding in report.findings:
                # A log shows no bar, and a model can take minutes: there, each answer gets a line.
                if report.model and finding.status != "open" and finding.check not in told:
                    told.add(finding.check)
                    line = printable(f"{finding.topic}: {spoken(finding.status)}")
                    console.print(line, style="dim", markup=False, highlight=False)
    return report


async def ask_person(client: AsyncClient, report: Report, person: str) -> Report:
    """Ask at most five things. A ruling can bring up another: the request for sign-off."""
    seen: set[str] = set()
    while len(seen) < MOST_PROMPTS:
        mine = [each for each in report.waiting if each.person == person and each.id not in seen]
        if not mine:
            break
        # A real disagreement is worth more of a person's time than a question that nobody could check.
        escalation = min(mine, key=lambda each: each.code == "no_support")
        count = f"{len(seen) + 1} of {min(MOST_PROMPTS, len(seen) + len(mine))}"
        seen.add(escalation.id)
        draw(_shown(report, escalation, count), err=True)
        if await ask_one(client, {"id": escalation.id, "options": escalation.options}) is None:
            break
        say("", err=True)
        report = await follow(client, report.id)
    return report


def _shown(report: Report, escalation: Escalation, count: str) -> list[Block]:
    finding = next((each for each in report.findings if each.question == escalation.question), None)
    if finding is None:
        return [Heading(f"Question {count}: {escalation.text}", tone="waiting"), Paragraph(escalation.reason)]
    return [
        Heading(f"Question {count}: is “{finding.topic}” covered in {report.name}?", tone="waiting"),
        *evidence(finding),
        Paragraph(escalation.reason, "quiet"),
    ]
