"""``blackboard people`` and ``spaces``."""

import click

from blackboard.cli.shared.clients import with_client
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.client import AsyncClient, Problem, segment


def print_token(issued: dict[str, str], what: str, format: str) -> None:
    """The token alone goes to standard output, so that a script can capture it."""
    if format == "json":
        print_json(issued)
    else:
        say(f"{what} It is shown only now:", err=True)
        say(issued["token"])


def _member_path(space: str, person: str) -> str:
    return f"/v1/spaces/{segment(space)}/members/{segment(person)}"


@click.group("people")
def people_command() -> None:
    """Add, list and remove people."""


@people_command.command("add")
@click.argument("name")
@click.option("--space", "-s", "spaces", multiple=True, help="Make them a member. Repeat for more.")
@click.option("--agent", "agents", multiple=True, help="An agent's name to assign to them. Repeat for more.")
@format_option
@with_client
async def add_person(
    client: AsyncClient, name: str, spaces: tuple[str, ...], agents: tuple[str, ...], format: str
) -> None:
    """Add a person, and print their token. For the admin."""
    known = (await client.request("GET", "/v1/me"))["spaces"]
    if unknown := next((space for space in spaces if space not in known), None):
        raise Problem(
            404, "no_such_space", f"There is no space {unknown}. Make it with `blackboard spaces add`."
        )
    added = await client.request("POST", "/v1/users", {"name": name, "agents": agents})
    print_token(added, f"Added {name}. Give them this token.", format)
    for space in spaces:
        await client.request("PUT", _member_path(space, name))


@people_command.command("list")
@format_option
@with_client
async def list_people(client: AsyncClient, format: str) -> None:
    """List the people who share a space with you, or as the admin everyone."""
    people = (await client.request("GET", "/v1/users"))["users"]
    if format == "json":
        print_json(people)
        return
    rows = [(each["name"], ", ".join(each["spaces"]), ", ".join(each["agents"])) for each in people]
    print_table(["name", "spaces", "agents"], rows, empty="Nobody yet. Try `blackboard people add NAME`.")


@people_command.command("remove")
@click.argument("name")
@click.confirmation_option(prompt="Their agents stop, and their name cannot be used again. Go on?")
@with_client
async def remove_person(client: AsyncClient, name: str) -> None:
    """Remove a person and stop their agents. For the admin."""
    await client.request("DELETE", f"/v1/users/{segment(name)}")
    say(f"Removed {name}. Their tokens and agents have stopped.")


@people_command.command("new-token")
@click.argument("name")
@format_option
@with_client
async def new_token(client: AsyncClient, name: str, format: str) -> None:
    """Replace your own token, or as the admin one that was lost."""
    issued = await client.request("POST", f"/v1/users/{segment(name)}/token")
    print_token(issued, f"The old token of {name} no longer works. This is the new one.", format)


@click.group("spaces")
def spaces_command() -> None:
    """Make spaces, and choose their members."""


@spaces_command.command("add")
@click.argument("name")
@click.option("--member", "members", multiple=True, help="A person to let in. Repeat for more.")
@with_client
async def add_space(client: AsyncClient, name: str, members: tuple[str, ...]) -> None:
    """Make a space, which you own."""
    space = await client.request("POST", "/v1/spaces", {"name": name, "members": members})
    say(f"Made the space {name}, for {', '.join(space['members'])}.")


@spaces_command.command("list")
@format_option
@with_client
async def list_spaces(client: AsyncClient, format: str) -> None:
    """List your spaces and their members."""
    spaces = (await client.request("GET", "/v1/spaces"))["spaces"]
    if format == "json":
        print_json(spaces)
        return
    rows = [(space["name"], space["owner"], ", ".join(space["members"])) for space in spaces]
    print_table(["space", "owner", "members"], rows, empty="No spaces. Try `blackboard spaces add NAME`.")


async def _change_members(client: AsyncClient, method: str, space: str, people: tuple[str, ...]) -> None:
    for person in people:
        members = (await client.request(method, _member_path(space, person)))["members"]
    say(f"The members of {space} are {', '.join(members)}.")


@spaces_command.command("add-member")
@click.argument("name", metavar="SPACE")
@click.argument("people", nargs=-1, required=True, metavar="PERSON...")
@with_client
async def add_member(client: AsyncClient, name: str, people: tuple[str, ...]) -> None:
    """Let people into a space that you own."""
    await _change_members(client, "PUT", name, people)


@spaces_command.command("remove-member")
@click.argument("name", metavar="SPACE")
@click.argument("people", nargs=-1, required=True, metavar="PERSON...")
@with_client
async def remove_member(client: AsyncClient, name: str, people: tuple[str, ...]) -> None:
    """Take people, and so their agents, out of a space that you own."""
    await _change_members(client, "DELETE", name, people)
