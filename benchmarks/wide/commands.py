"""Every command in ``commands.txt``, each timed from the start of its process."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
from support.plugins import OFFLINE, python_apart
from support.servers import clean_environment

from benchmarks.wide.board import DEEP, LARGE, TRACE, Crowd, Job, plan
from blackboard.cli import COMMANDS, main

_OUTCOMES = 0, 3, 4
"""The exit codes that are no failure."""


def command_names() -> set[str]:
    names = set()
    for name in COMMANDS:
        found = main.resolve_command(click.Context(main), [name])[1]
        names |= {f"{name} {each}" for each in found.commands} if isinstance(found, click.Group) else {name}
    return names


def _write_files(crowd: Crowd, folder: Path) -> None:
    questions = range(300 * crowd.scale)
    opinions = (f"q{n},a{agent},{n % (agent + 3) > 0}\n" for n in questions for agent in range(5))
    for name, text in {
        "big.md": crowd.document,
        "small.md": crowd.document[: len(crowd.document) // 10],
        "plan.json": json.dumps({"goal": "By command", "steps": plan(200 * crowd.scale)}),
        "opinions.csv": "question,agent,answer\n" + "".join(opinions),
        "truth.csv": "question,answer\n" + "".join(f"q{n},{n % 11 > 0}\n" for n in questions),
        # A relay is timed until it listens, so its plugin is never asked anything.
        "mute-1.dist-info/METADATA": "Name: mute\nVersion: 1\n",
        "mute-1.dist-info/entry_points.txt": "[blackboard.chat]\nmute = builtins:object\n",
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


async def _run(words: list[str], typed: str, ready: str, folder: Path, variables: dict[str, str]) -> None:
    pipe, environment = asyncio.subprocess.PIPE, clean_environment(**variables)
    process = await asyncio.create_subprocess_exec(
        *words, stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder, env=environment, start_new_session=True
    )
    assert process.stdin and process.stdout
    process.stdin.write(f"{typed}\n".encode())
    process.stdin.close()
    while ready and (line := await process.stdout.readline()):
        if ready in line.decode():
            os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            return
    out, error = await process.communicate()
    if ready or process.returncode not in _OUTCOMES:
        raise RuntimeError((error or out).decode())


def commands(crowd: Crowd, folder: Path, database: str | None) -> Iterator[Job]:
    """``database`` is an empty one."""
    _write_files(crowd, folder)
    known, world, apart = command_names(), crowd.world, python_apart(folder / "env")
    callers = world.callers | {"agent": crowd.agents[0], "apart": crowd.admin}
    values = {
        "deep": DEEP,
        "large": json.dumps(LARGE, separators=(",", ":")).replace(" ", "-"),
        "trace": TRACE,
        "task": crowd.task,
        "vault": world.scenes["vault"],
        "receiver": world.url,
        "channel": world.channel_url("by-command"),
        "rules": Path(__file__).parents[2] / "rules",
        "database": database,
    }
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line[:1] in ("", "#") or ("{database}" in line and not database):
            continue
        line, _, ready = line.partition(" & ")
        line, _, typed = line.partition(" < ")
        who, *words = (word.format(**values) for word in line.split())
        variables = OFFLINE | {"TMPDIR": str(folder), "BLACKBOARD_DATA": str(folder)}
        variables |= {"BLACKBOARD_URL": crowd.ana.url, "BLACKBOARD_TOKEN": callers[who].token}
        variables |= {} if "--data" in words else {"BLACKBOARD_SPACE": "team"}
        command = [str(apart) if who == "apart" else sys.executable, "-m", "blackboard", *words]
        name = words[0] if words[0] in known else " ".join(words[:2])
        yield Job(name, partial(_run, command, typed.format(), ready, folder, variables))
