"""``blackboard task``."""

import asyncio
from pathlib import Path

import click
import msgspec

from blackboard.cli.shared.clients import in_served_space, in_space
from blackboard.cli.shared.options import MAYBE_FILE, format_option
from blackboard.cli.shared.printing import Json, print_json, print_table, say
from blackboard.cli.work.plans import names_a_plan, read_plan
from blackboard.client import AsyncClient, Entry, encode
from blackboard.prose import one_line

_LOOKS = (2, 8, 20)
_ENDS = {"COMPLETED": 0, "FAILED": 3, "CANCELLED": 3}
_STATES = ("PENDING", "RUNNING", "WAITING_APPROVAL", *_ENDS)


def _text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.format(encode(value), indent=2).decode()


def _counts(task: Json) -> str:
    return f"{task['counts'].get('COMPLETED', 0)}/{sum(task['counts'].values())}"


def _note(step: Json) -> str:
    if step.get("escalation"):
        return (
            f"{step.get('reason') or ''} Needs a ruling: blackboard inbox show {step['escalation']}".strip()
        )
    return str(step.get("reason") or "")


def _print_task(task: Json) -> None:
    say(f"{task['id']}  {task['state']}  {_counts(task)} steps  {one_line(task['goal'], 200)}")
    for milestone in task["milestones"]:
        say(f"  {one_line(milestone['title'])}: {milestone['completed']}/{milestone['steps']}")
    say("")
    rows = [
        (
            step["id"],
            step["state"],
            step["capability"] or "(panel)",
            step["agent"],
            one_line(_note(step), 300),
        )
        for step in task["steps"]
    ]
    print_table(["step", "state", "capability", "agent", "note"], rows)
    if task["result"] is not None:
        say(f"\n{_text(task['result'])}")
    elif task["result_too_large"]:
        say(f"\nIts results are too large to show together. They are under _tasks/{task['id']}/results/.")


@click.group("task")
def task_command() -> None:
    """Give agents a goal, and follow its steps."""


@task_command.command("submit")
@click.argument("goal", type=MAYBE_FILE, metavar="GOAL_OR_PLAN")
@click.option("--agent", help="Your agent that plans the goal and reports back.")
@click.option("--review-plan", is_flag=True, help="See the planned steps before they start.")
@click.option("--watch", is_flag=True, help="Follow it until it ends.")
@format_option
@in_served_space
async def submit_command(
    client: AsyncClient, goal: str, agent: str | None, review_plan: bool, watch: bool, format: str
) -> None:
    """Submit a goal in words, or a plan from a .yaml or .json file. Prints the task's id."""
    body = read_plan(Path(goal)) if names_a_plan(goal) else {"goal": goal}
    body |= {name: value for name, value in {"agent": agent, "review_plan": review_plan}.items() if value}
    submitted = await client.request("POST", client.path("tasks"), body)
    for warning in submitted["warnings"]:
        say(warning, err=True)
    if format == "json":
        print_json(submitted, indent=0 if watch else 2)
    else:
        say(submitted["id"])
    if watch:
        await _watch(client, submitted["id"], format)


@task_command.command("list")
@click.option("--state", type=click.Choice(_STATES, case_sensitive=False), help="Only those in this state.")
@click.option(
    "--limit", type=click.IntRange(1, 10_000), default=50, show_default=True, help="The most to list."
)
@format_option
@in_space
async def list_command(client: AsyncClient, state: str | None, limit: int, format: str) -> None:
    """List tasks, the newest first."""
    tasks = (await client.request("GET", client.path("tasks"), params={"state": state, "limit": limit}))[
        "tasks"
    ]
    if format == "json":
        print_json(tasks)
        return
    rows = [(t["id"], t["state"], _counts(t), t["owner"], one_line(t["goal"], 80)) for t in tasks]
    print_table(["task", "state", "steps", "owner", "goal"], rows, empty="No tasks.")


@task_command.command("show")
@click.argument("id")
@format_option
@in_space
async def show_command(client: AsyncClient, id: str, format: str) -> None:
    """Show a task's steps and its result."""
    (print_json if format == "json" else _print_task)(await client.task(id))


def _move_line(event: Entry) -> str:
    step = event.value
    agent = (
        step["holder"]["agent"]
        if event.type in ("step.started", "step.completed") and "holder" in step
        else ""
    )
    note = "" if event.type in ("step.started", "step.ready") else one_line(_note(step), 300)
    parts = [
        f"{event.time.astimezone():%H:%M:%S}",
        one_line(step["id"]),
        event.type.removeprefix("step."),
        agent,
        note,
    ]
    return "  ".join(filter(None, parts))


def _print_standing(steps: list[Json]) -> None:
    for step in steps:
        parts = (one_line(step["id"]), step["state"], step["agent"], one_line(_note(step), 300))
        say("  ".join(filter(None, parts)), err=True)


async def _tell_of_untakeable(client: AsyncClient, task: Json) -> None:
    """That no agent can do a step is no event, and a planner that lacks a model says so only once called."""
    told = {step["id"]: step["reason"] for step in task["steps"]}
    for seconds in _LOOKS:
        await asyncio.sleep(seconds)
        steps = (await client.task(task["id"]))["steps"]
        news = [s for s in steps if (s["reason"] or "").startswith("No agent") and not told.get(s["id"])]
        _print_standing(news)
        told |= {step["id"]: step["reason"] for step in news}


async def _follow(client: AsyncClient, key: str, cursor: str, format: str) -> None:
    async for event in client.watch(key, cursor=cursor):
        if event.key == key and event.value["state"] in _ENDS:
            return
        if event.key.startswith(f"{key}/steps/"):
            if format == "json":
                print_json(event, indent=0)
            else:
                say(_move_line(event), err=True)


async def _watch(client: AsyncClient, id: str, format: str) -> None:
    cursor = (await client.events("_tasks/")).cursor
    task = await client.task(id)
    if task["state"] not in _ENDS:
        _print_standing([s for s in task["steps"] if s["state"] != "WAITING_DEPENDENCY" or _note(s)])
        telling = asyncio.create_task(_tell_of_untakeable(client, task))
        try:
            await _follow(client, f"_tasks/{id}", cursor, format)
        finally:
            telling.cancel()
            await asyncio.gather(telling, return_exceptions=True)
        task = await client.task(id)
    if format == "json":
        print_json(task, indent=0)
    else:
        _print_task(task)
    raise click.exceptions.Exit(_ENDS.get(task["state"], 3))


@task_command.command("watch")
@click.argument("id")
@format_option
@in_served_space
async def watch_command(client: AsyncClient, id: str, format: str) -> None:
    """Print each step's moves until the task ends. Exits with 0 if it completed, and 3 if not."""
    await _watch(client, id, format)


@task_command.command("cancel")
@click.argument("id")
@click.option("--reason", default="", help="Why, for the record.")
@in_space
async def cancel_command(client: AsyncClient, id: str, reason: str) -> None:
    """Stop a task. What has completed is kept."""
    task = await client.cancel_task(id, reason)
    say(f"Cancelled {id}, with {_counts(task)} steps completed.")


@task_command.command("retry")
@click.argument("id")
@click.argument("steps", nargs=-1, metavar="[STEP]...")
@click.option("--feedback", default="", help="What the agents should do differently.")
@in_served_space
async def retry_command(client: AsyncClient, id: str, steps: tuple[str, ...], feedback: str) -> None:
    """Do steps again, with all that rests on them. By default, those that failed or were cancelled."""
    say(f"{id} is {(await client.retry_task(id, steps, feedback))['state']}.")


@task_command.command("reports")
@click.option("--keep", is_flag=True, help="Leave them unread.")
@format_option
@in_space
async def reports_command(client: AsyncClient, keep: bool, format: str) -> None:
    """Print what agents have sent you, and mark it as read."""
    messages = await client.messages()
    if format == "json":
        print_json(messages)
    elif not messages:
        say("No reports.", err=True)
    for message in messages:
        if format == "text":
            say(f"From {message.sender}: {one_line(message.intent or message.type)}")
            for part in filter(None, (message.payload, message.notes, message.error)):
                say("\n".join(f"  | {line}" for line in _text(part).splitlines()))
        if not (keep or message.wants_reply):
            await client.mark(message)
