"""The ``rules`` commands that judge rules by evidence: explain, replay, tune, learning and simulate."""

import csv
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from blackboard.arbiter import load_rules, read_layer
from blackboard.arbiter.hindsight.explanation import Explanation
from blackboard.arbiter.hindsight.proposal import Proposal
from blackboard.arbiter.hindsight.replay import ReplayReport
from blackboard.arbiter.learning.progress import Progress
from blackboard.cli.rules import reports
from blackboard.cli.shared.advice import command_line
from blackboard.cli.shared.clients import anywhere_or_in_space, in_space
from blackboard.cli.shared.options import INPUT_FILE, MAYBE_FILE, format_option
from blackboard.cli.shared.printing import print_json, say
from blackboard.cli.shared.progress import working
from blackboard.client import AsyncClient, encode
from blackboard.errors import Problem

if TYPE_CHECKING:
    from blackboard.arbiter.hindsight.simulation import Step

_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def _error_rate(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    number = re.fullmatch(r"(\d*\.?\d+)(%?)", text)
    rate = float(number[1]) / (100 if number[2] else 1) if number else 0
    if not 0 < rate <= 0.5:
        raise click.BadParameter("give a share above 0 and at most 0.5, such as 0.1 or 10%.")
    return rate


target_option = click.option(
    "--target-error",
    metavar="RATE",
    callback=_error_rate,
    help="The share of automatic decisions that may be wrong.",
)


async def _space_of(client: AsyncClient, question: str) -> str:
    """The one given, or else the only space of the caller's that has this question."""
    if client.space:
        return client.space
    found = []
    for space in (await client.request("GET", "/v1/me"))["spaces"]:
        try:
            await client.request("GET", client.using(space=space).path("questions", question))
        except Problem as problem:
            if problem.status != 404:
                raise
        else:
            found.append(space)
    if not found:
        raise Problem(404, "no_such_question", f"None of your spaces has a question {question}.")
    if found[1:]:
        raise Problem(409, "which_space", f"{question} is in {', '.join(found)}. Pick one with --space.")
    return str(found[0])


@click.command("explain")
@click.argument("question")
@format_option
@anywhere_or_in_space
async def explain_command(client: AsyncClient, question: str, format: str) -> None:
    """Show how a question was decided, and what would turn it."""
    path = client.using(space=await _space_of(client, question)).path("questions", question, "explanation")
    explained = await client.request("GET", path, shape=Explanation)
    (print_json if format == "json" else reports.print_explanation)(explained)


@click.command("replay")
@click.argument("file", type=MAYBE_FILE, required=False)
@format_option
@anywhere_or_in_space
async def replay_command(client: AsyncClient, file: str | None, format: str) -> None:
    """Run a draft over past questions, and show what would change.

    With no FILE, check that the rules then in force reproduce every past decision, and exit 1 if not.
    """
    body, report = encode({"draft": read_layer(file) if file else None}), None
    async with client.stream(
        "POST", "/v1/rules/replay/stream", body, params={"space": client.space}
    ) as response:
        with working("Replaying") as reached:
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in map(msgspec.json.decode, lines):
                    if problem := line.get("problem"):
                        raise Problem(problem["status"], problem["code"], problem["detail"])
                    report = line.get("report")
                    reached(line.get("done", 1.0))
    if report is None:
        raise Problem(503, "replay_cut_short", "The server stopped before the replay ended. Run it again.")
    replayed = msgspec.convert(report, ReplayReport)
    if format == "json":
        print_json(replayed)
    else:
        reports.print_replay(replayed, draft=file is not None)
    if file is None and replayed.changed:
        raise click.exceptions.Exit(1)


@click.command("tune")
@click.argument("file", type=MAYBE_FILE, required=False)
@target_option
@click.option("--domain", help="Tune this domain's own weights and thresholds.")
@click.option("--output", "-o", type=_OUTPUT, help="Write the proposed rule file here.")
@format_option
@anywhere_or_in_space
async def tune_command(
    client: AsyncClient,
    file: str | None,
    target_error: float | None,
    domain: str | None,
    output: Path | None,
    format: str,
) -> None:
    """Propose weights and thresholds from people's rulings.

    The proposal is an edit to FILE, or else to the file in force. Nothing is applied.
    """
    body = encode(
        {"draft": read_layer(file) if file else None, "domain": domain, "target_error": target_error}
    )
    with working("Tuning"):
        async with client.stream("POST", "/v1/rules/tune", body, params={"space": client.space}) as response:
            proposal = msgspec.json.decode(await response.read(), type=Proposal)
    (print_json if format == "json" else reports.print_proposal)(proposal)
    if output:
        output.write_text(proposal.text, encoding="utf-8", newline="")
        replay, apply = (command_line("rules", verb, output) for verb in ("replay", "apply"))
        say(f"\nWrote {output}. To see what it would change, and to use it:\n  {replay}\n  {apply}", err=True)
    else:
        say("\nNothing was changed. To keep the proposal, add -o FILE.", err=True)


@click.command("learning")
@format_option
@in_space
async def learning_command(client: AsyncClient, format: str) -> None:
    """Show what is learnt in a space, and what audits found."""
    learning = await client.request("GET", client.path("learning"), shape=dict[str, list[Progress]])
    if format == "json":
        print_json(learning)
    else:
        reports.print_learning(learning["domains"])


@click.command("simulate")
@click.option("--opinions", type=INPUT_FILE, required=True, help="CSV: question, agent, answer, confidence.")
@click.option("--truth", type=INPUT_FILE, required=True, help="CSV: question, answer.")
@target_option
@click.option("--seed", type=int, default=0, show_default=True, help="Sets the order and the audits.")
@click.option("--trace", type=_OUTPUT, help="Write each question's outcome here, as CSV.")
@click.option(
    "--rules", "file", type=MAYBE_FILE, help="Start from these rules. Without them the target is 0.1."
)
@format_option
def simulate_command(
    opinions: Path,
    truth: Path,
    target_error: float | None,
    seed: int,
    trace: Path | None,
    file: str | None,
    format: str,
) -> None:
    """Run the arbiter over recorded opinions, with no server.

    It sees a question's true answer only when it escalates or audits it.
    """
    # The matrices are small, so more threads only get in each other's way. Read when numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from blackboard.arbiter.hindsight.recordings import read_recording
    from blackboard.arbiter.hindsight.simulation import Simulation, with_target

    if trace and trace.exists() and any(trace.samefile(path) for path in (opinions, truth)):
        raise click.UsageError("--trace would overwrite an input. Name another file.")
    rules = load_rules([read_layer(file)] if file else [])
    if target_error or not file:
        rules = with_target(rules, target_error or 0.1)
    recording = read_recording(opinions, truth)
    simulation, steps = Simulation(rules, recording.truth, seed), []
    with working("Simulating") as reached:
        for step in simulation.run(simulation.shuffled(recording.cases)):
            steps.append(step)
            reached(len(steps) / len(recording.cases))
    if trace:
        _write_trace(trace, steps)
    (print_json if format == "json" else reports.print_simulation)(simulation.summary(steps))


def _write_trace(path: Path, steps: list["Step"]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["question", "outcome", "answer"])
        writer.writerows([_as_text(step.question), step.outcome, _as_text(step.answer)] for step in steps)


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula. A signed number, or a bare sign, is harmless."""
    is_formula = cell.startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-][\d.]*", cell)
    return f"'{cell}" if is_formula else cell
