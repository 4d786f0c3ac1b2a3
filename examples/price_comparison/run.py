"""Three example people and their three agents compare prices, on a server of their own."""

import argparse
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML

from blackboard.client import Client, Problem

HERE = Path(__file__).parent
TEAM = {"ana": "scout", "bo": "analyst", "cy": "writer"}
SPACE = "shopping"


class Process:
    def __init__(self, *arguments: object, **variables: str) -> None:
        self.command = [sys.executable, *map(str, arguments)]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("BLACKBOARD_")}
        self.variables = inherited | variables

    def __enter__(self) -> Self:
        quiet = subprocess.DEVNULL
        self.process = subprocess.Popen(self.command, env=self.variables, stdin=quiet, stdout=quiet)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def kill_and_restart(self) -> None:
        self.__exit__()
        self.__enter__()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until_up(client: Client, server: Process) -> None:
    while server.process.poll() is None:
        with suppress(Problem):
            client.request("GET", "/healthz")
            return
        time.sleep(0.05)
    sys.exit("The server did not start.")


def ask_approval(person: Client, escalation: dict[str, Any]) -> None:
    print(f"\n{escalation['text']}\n{escalation['reason']}\n")
    print(escalation["subject"]["needs"]["report"]["value"])
    print("As ana, approve? [y/N] ", end="", flush=True)
    answer = "approve" if sys.stdin.readline().strip().lower() in ("y", "yes") else "reject"
    person.request("POST", f"/v1/escalations/{escalation['id']}/ruling", {"answer": answer})


def follow(ana: Client, id: str, victims: list[Process]) -> str | None:
    """Print each step's moves, and rule on what comes to ana. Gives the task's last state."""
    for event in ana.watch(cursor="0"):
        if event.type.startswith("step.") and "/steps/" in event.key:
            step, move = event.value, event.type.removeprefix("step.")
            who = f"{event.actor} for {event.principal}" if move in ("started", "completed") else ""
            print(f"{step['id']:8} {move:10} {who or step.get('reason', '')}".rstrip(), flush=True)
            if (step["id"], move) == ("table", "started") and victims:
                print("Killing the analyst and the server.", flush=True)
                while victims:
                    victims.pop().kill_and_restart()
        elif event.type == "escalation.opened" and event.value["code"] == "approval":
            ask_approval(ana, event.value)
        elif event.type == "escalation.opened":
            print(event.value["reason"])
            ana.cancel_task(id)
        elif event.type in ("task.completed", "task.failed", "task.cancelled"):
            return str(event.value["state"])
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kill", action="store_true", help="kill the server and one agent midway")
    parser.add_argument("--report", type=Path, default=Path("price-report.md"), help="where it is published")
    parser.add_argument("--pages", type=Path, default=HERE / "pages", help="a folder of .md or .txt pages")
    parser.add_argument("--search-url", default="", help="a SearXNG-style endpoint to search instead")
    flags = parser.parse_args()
    settings = {"REPORT": flags.report, "PAGES": flags.pages, "SEARCH_URL": flags.search_url}
    settings = {name: str(value) for name, value in settings.items()} | {"PAUSE": "1" if flags.kill else "0"}

    with ExitStack() as stack:
        data = stack.enter_context(tempfile.TemporaryDirectory())
        port, secret = free_port(), secrets.token_hex()
        serve = ("-m", "blackboard", "serve", "--data", data, "--port", port, "--no-agents")
        server = stack.enter_context(
            Process(*serve, "--set", "task_timeout=45", BLACKBOARD_ADMIN_TOKEN=secret)
        )
        url = f"http://127.0.0.1:{port}"
        admin = stack.enter_context(Client(url, secret, space=SPACE))
        wait_until_up(admin, server)
        people = {
            name: admin.using(token=admin.request("POST", "/v1/users", {"name": name})["token"])
            for name in TEAM
        }
        ana = people["ana"]
        ana.request("POST", "/v1/spaces", {"name": SPACE, "members": list(TEAM)})

        agents = {}
        for person, agent in TEAM.items():
            binding = {"agent": agent, "spaces": [SPACE], "role": "worker"}
            token = people[person].request("POST", "/v1/tokens", binding)["token"]
            process = Process(
                HERE / "agents.py", agent, BLACKBOARD_URL=url, BLACKBOARD_TOKEN=token, **settings
            )
            agents[agent] = stack.enter_context(process)

        id = ana.submit(**YAML(typ="safe").load(HERE / "plan.yaml"))["id"]
        state = follow(ana, id, [server, agents["analyst"]] if flags.kill else [])
        print(f"\nThe task is {state}. {ana.task(id)['result'] or 'Nothing was published.'}")
        return 0 if state == "COMPLETED" else 3


if __name__ == "__main__":
    sys.exit(main())
