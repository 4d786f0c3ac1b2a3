"""The ``blackboard`` command."""

import re
from importlib import import_module
from typing import Any

import click

from blackboard.cli.shared.terminal import printable
from blackboard.errors import Problem

# Under each heading of --help, command: (its module in this package, its line). A module is imported only
# when its command runs, which is what keeps --help and shell completion quick.
SECTIONS = {
    "Review and decide": {
        "review": ("sessions.review", "Review a design document."),
        "brainstorm": ("sessions.brainstorm", "Gather ideas on a topic, criticise them and rank them."),
        "session": ("sessions.session", "Open a session, take part in one, and steer your own."),
        "inbox": ("sessions.inbox", "See what waits for your ruling, and rule on it."),
        "record": ("sessions.record", "Print a session's decision record."),
        "open": ("admin.console", "Sign in to the web console."),
        "demo": ("demo", "Try the console with an example team."),
    },
    "Work with agents": {
        "task": ("work.task", "Give agents a goal, and follow its steps."),
        "agents": ("work.agents", "Run and manage agents."),
        "plugins": ("work.plugins", "Write, install and enable agent plugins."),
        "memory": ("work.memory", "Remember facts and documents, and search them."),
    },
    "Connect other tools": {
        "connect": ("connections.connect", "Connect the agent in your editor, over MCP."),
        "mcp": ("connections.mcp", "Serve MCP over standard input and output."),
        "notify": ("connections.notify", "Send notices to people's chat or mail."),
        "chat": ("connections.chat", "Take slash commands from a chat tool."),
        "webhooks": ("connections.webhooks", "Post events to other programs, and take theirs."),
    },
    "Read and write the board": {
        "get": ("board.entries", "Print an entry."),
        "put": ("board.entries", "Write an entry, or add a tuple."),
        "delete": ("board.entries", "Delete an entry."),
        "list": ("board.entries", "List entries."),
        "watch": ("board.entries", "Print changes as they happen."),
        "take": ("board.take", "Take a tuple, and run a command on it."),
        "upload": ("board.files", "Store a file."),
        "download": ("board.files", "Fetch a file."),
    },
    "Run a server": {
        "serve": ("admin.serve", "Run the server."),
        "people": ("admin.people", "Add, list and remove people."),
        "spaces": ("admin.people", "Make spaces, and choose their members."),
        "tokens": ("admin.tokens", "Make, list and revoke agents' tokens."),
        "rules": ("rules.commands", "Check, test, apply and tune rule files."),
        "status": ("admin.console", "Show what agents are doing, and what is stuck."),
        "usage": ("admin.usage", "Show the tokens and cost of models."),
        "metrics": ("admin.metrics", "Read Prometheus metrics, or make a token for them."),
        "doctor": ("admin.doctor", "Try the store, rules, plugins and models."),
    },
    "Look after its history": {
        "audit": ("board.audit", "Show or export who did what."),
        "confirm": ("board.rollback", "Confirm a version of an entry."),
        "rollback": ("board.rollback", "Undo the unconfirmed writes of a trace."),
        "verify": ("board.audit", "Check the log's hash chain, or a backup."),
        "erase": ("board.erase", "Erase a pasted secret from history."),
        "backup": ("board.backup", "Save the whole board to a file."),
        "restore": ("board.backup", "Restore the board from a backup."),
        "copy": ("board.backup", "Copy a SQLite board to PostgreSQL."),
    },
    "Get help": {
        "help": ("helping", "Explain a command, as --help does."),
        "completion": ("helping", "Print the script that makes Tab complete commands."),
    },
}
COMMANDS = {name: command for section in SECTIONS.values() for name, command in section.items()}

INTERRUPTED = 130
_BAD_TOKEN = "The token is unknown, revoked or expired. Check BLACKBOARD_TOKEN or --token."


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

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for heading, section in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), line) for name, (_, line) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (KeyboardInterrupt, click.Abort) as stop:
            # click turns Ctrl-C at a prompt into Abort, as it does an answer of no.
            if KeyboardInterrupt not in (type(stop), type(stop.__context__)):
                raise
            click.echo("\nStopped.", err=True)
            raise click.exceptions.Exit(INTERRUPTED) from None
        except (Problem, OSError) as error:
            # The server's advice on a token speaks of a header, and a command's user has a variable.
            message = _BAD_TOKEN if getattr(error, "code", None) == "unauthorized" else str(error)
            raise click.ClickException(printable(_without_passwords(message))) from error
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
    """A coordination server for teams of people and their AI agents.

    \b
    To review a document, with no set-up:  blackboard review FILE
    To look around an example team:        blackboard demo
    To run it for your own team:           blackboard serve
    """
