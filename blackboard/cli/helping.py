"""``blackboard help`` and ``completion``."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}


def _commands(context: click.Context, argument: click.Parameter, typed: str) -> list[str]:
    command: click.Command | None = context.find_root().command
    for word in context.params["words"] or ():
        command = command.resolve_command(context, [word])[1] if isinstance(command, click.Group) else None
    names = command.list_commands(context) if isinstance(command, click.Group) else []
    return [name for name in names if name.startswith(typed)]


@click.command("help")
@click.argument("words", nargs=-1, metavar="[COMMAND]...", shell_complete=_commands)
@click.pass_context
def help_command(context: click.Context, words: tuple[str, ...]) -> None:
    """Explain a command, as --help does."""
    root = context.find_root()
    root.command.main([*words, "--help"], prog_name=root.info_name)


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion_command(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands, options and files. To use it, add:

    \b
    to ~/.bashrc:                   eval "$(blackboard completion bash)"
    to ~/.zshrc, after compinit:    eval "$(blackboard completion zsh)"
    to ~/.config/fish/config.fish:  blackboard completion fish | source
    """
    click.echo(_SHELLS[shell](context.find_root().command, {}, "blackboard", "_BLACKBOARD_COMPLETE").source())
