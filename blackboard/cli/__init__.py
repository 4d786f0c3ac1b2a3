"""The ``blackboard`` command."""

import re
from importlib import import_module
from typing import Any

import click

from blackboard.cli.terminal import printable
from blackboard.errors import Problem

# Command: (its module in this package, its line in --help). A module is imported only when its command
# runs, which is what keeps --help and shell completion quick.
COMMANDS = {
    "review": ("review", "Review a design document."),
    "brainstorm": ("brainstorm", "Gather ideas on a topic, criticise them and rank them."),
    "record": ("record", "Print a session's decision record."),
    "serve": ("serve", "Run the server."),
    "open": ("console", "Sign in to the web console."),
    "demo": ("demo", "Try the console with an example team."),
    "status": ("console", "Show what agents are doing, and what is stuck."),
    "inbox": ("inbox", "See what waits for your ruling, and rule on it."),
    "session": ("session", "Open a session, take part in one, and steer your own."),
    "task": ("task", "Give agents a goal, and follow its steps."),
    "people": ("people", "Add, list and remove people."),
    "spaces": ("people", "Make spaces, and choose their members."),
    "tokens": ("tokens", "Make, list and revoke agents' tokens."),
    "plugins": ("plugins", "Write, install and enable agent plugins."),
    "rules": ("rules", "Check, test, apply and tune rule files."),
    "agents": ("agents", "Run and manage agents."),
    "connect": ("connect", "Connect the agent in your editor, over MCP."),
    "mcp": ("mcp", "Serve MCP over standard input and output."),
    "notify": ("notify", "Send notices to people's chat or mail."),
    "chat": ("chat", "Take slash commands from a chat tool."),
    "webhooks": ("webhooks", "Post events to other programs, and take theirs."),
    "get": ("entries", "Print an entry."),
    "put": ("entries", "Write an entry, or add a tuple."),
    "delete": ("entries", "Delete an entry."),
    "list": ("entries", "List entries."),
    "watch": ("entries", "Print changes as they happen."),
    "take": ("entries", "Take a tuple, and run a command on it."),
    "upload": ("files", "Store a file."),
    "download": ("files", "Fetch a file."),
    "confirm": ("rollback", "Confirm a version of an entry."),
    "rollback": ("rollback", "Undo the unconfirmed writes of a trace."),
    "audit": ("audit", "Show or export who did what."),
    "verify": ("audit", "Check the log's hash chain, or a backup."),
    "erase": ("audit", "Erase a pasted secret from history."),
    "backup": ("backup", "Save the whole board to a file."),
    "restore": ("backup", "Restore the board from a backup."),
    "copy": ("backup", "Copy a SQLite board to PostgreSQL."),
    "memory": ("memory", "Remember facts and documents, and search them."),
    "usage": ("usage", "Show the tokens and cost of models."),
    "metrics": ("metrics", "Read Prometheus metrics, or make a token for them."),
    "doctor": ("doctor", "Try the store, rules, plugins and models."),
}


def _without_passwords(message: str) -> str:
    """A database's URL may be typed where something else belongs, and be quoted in the complaint."""
    return re.sub(r"postgres(ql)?:(?!//USER)/\S+", "postgresql://...", message)


class LazyGroup(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name in COMMANDS:
            module = import_module(f"blackboard.cli.{COMMANDS[name][0]}")
            self.add_command(getattr(module, f"{name}_command"), name)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (Problem, OSError) as error:
            raise click.ClickException(printable(_without_passwords(str(error)))) from error
        except click.UsageError as error:
            if (message := _without_passwords(error.format_message())) != error.format_message():
                raise click.UsageError(message, error.ctx) from None
            raise


@click.group(
    cls=LazyGroup,
    commands=[click.Command(name, help=summary) for name, (_, summary) in COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="agent-blackboard")
def main() -> None:
    """A coordination server for teams of people and their AI agents."""
