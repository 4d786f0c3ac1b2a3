"""The commands that ``benchmarks.wide`` times, each from its process's start to its end."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
from support.servers import command

from benchmarks.wide_board import DEEP, LARGE, TRACE, Crowd
from benchmarks.wide_calls import Job
from blackboard.cli import COMMANDS, main

_AS_ANA = """
get large/1; list {deep}; put large/by-command {large}; confirm large/by-command --version 1
delete large/by-command --force; watch long --cursor 0 --count 100; take {{"kind":"bulk"}} true
upload by-command big.md; download by-command fetched.md; rollback {trace} --dry-run; audit --trace {trace}
status; inbox list; inbox show {escalation}; record long; open --no-browser; usage
session list; session show long; session open Next --id next; session ask next Ship? --panel agent-1
task list; task show {task}; task reports --keep; people list; spaces list; tokens list; agents list
memory search links; memory add Done.; rules explain crowded.0; rules learning; rules show; webhooks list
"""
_AS_ADMIN = "rules history; rules replay; plugins list; verify; backup saved.backup; metrics show"


def command_names() -> set[str]:
    names = set()
    for name in COMMANDS:
        found = main.resolve_command(click.Context(main), [name])[1]
        names |= {f"{name} {each}" for each in found.commands} if isinstance(found, click.Group) else {name}
    return names


def commands(crowd: Crowd, folder: Path) -> Iterator[Job]:
    (folder / "big.md").write_text(crowd.document, encoding="utf-8")
    known, large = command_names(), json.dumps(LARGE, separators=(",", ":")).replace(" ", "-")
    values = {"deep": DEEP, "trace": TRACE, "task": crowd.task, "escalation": crowd.scene.escalation}

    async def run(token: str, words: list[str]) -> None:
        variables = {"BLACKBOARD_URL": crowd.ana.url, "BLACKBOARD_TOKEN": token, "BLACKBOARD_SPACE": "team"}
        code, _, error = await command(*words, cwd=folder, BLACKBOARD_DATA=str(folder), **variables)
        if code:
            raise RuntimeError(error)

    for caller, lines in ((crowd.ana, _AS_ANA), (crowd.admin, _AS_ADMIN)):
        for line in lines.strip().replace("\n", ";").split(";"):
            words = line.format(large=large, **values).split()
            name = words[0] if words[0] in known else " ".join(words[:2])
            yield Job(name, partial(run, caller.token, words))
