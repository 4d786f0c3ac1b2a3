"""Sign-in links, and the sign-ins to the console that they open."""

import msgspec
from msgspec import Struct

from blackboard.access import people
from blackboard.access.passes import holder_of, make_pass, pass_row
from blackboard.board import SYSTEM, Board, Caller, Origin, Transaction
from blackboard.board.callers import new_trace_id
from blackboard.errors import Problem


class Link(Struct):
    token: str
    page: str


def make_link(tx: Transaction, page: str) -> str:
    caller = tx.origin.caller
    tx.note(SYSTEM, people.user_key(caller.actor), {"page": page}, type="login.made")
    return make_pass(tx, "login", Link(caller.token_id, page), tx.settings.login_seconds)


def _sign_in(tx: Transaction, caller: Caller) -> str:
    if caller.is_agent:
        raise Problem(403, "person_only", "That is an agent's token. The console is for people.")
    with tx.acting_as(Origin(caller, "console.sign_in", tx.origin.trace_id)):
        tx.note(SYSTEM, people.user_key(caller.actor), None, type="login.used")
    return make_pass(tx, "sign-in", caller.token_id.encode(), tx.settings.sign_in_seconds)


async def sign_in(board: Board, caller: Caller) -> str:
    """The secret of a new sign-in for someone who has shown their token."""

    async def work(tx: Transaction) -> str:
        return _sign_in(tx, caller)

    return await board.write(Origin(caller, "console.sign_in", new_trace_id()), work)


async def follow_link(board: Board, secret: str) -> tuple[str, str]:
    """Use up a link. Gives the secret of its sign-in, and the page to go to."""
    gone = Problem(401, "link_gone", "This sign-in link has been used or has expired.")

    async def work(tx: Transaction) -> tuple[str, str]:
        if (row := await tx.row(pass_row("login", secret))) is None:
            raise gone
        tx.drop_row(row.key)
        link = msgspec.json.decode(row.value, type=Link)
        return _sign_in(tx, await holder_of(tx, link.token, gone)), link.page

    # Looked for first, so that a made-up link never waits in the queue of writes.
    if await board.row(pass_row("login", secret)) is None:
        raise gone
    return await board.write(Origin.of_server("console.sign_in"), work)


async def signed_in(board: Board, secret: str) -> Caller:
    """Whose sign-in this is. One that is in use is kept from expiring."""
    gone = Problem(401, "signed_out", "You are not signed in.")
    if (row := await board.row(pass_row("sign-in", secret))) is None:
        raise gone
    caller, seconds = await holder_of(board, row.value.decode(), gone), board.settings.sign_in_seconds

    async def prolong(tx: Transaction) -> None:
        if await tx.row(row.key):
            tx.set_row(row.key, row.value, expires=tx.now + seconds)

    if row.expires and row.expires - board.now < 0.9 * seconds:
        await board.write(Origin.of_server("console.sign_in"), prolong)
    return caller


async def sign_out(board: Board, secret: str) -> None:
    async def work(tx: Transaction) -> None:
        tx.drop_row(pass_row("sign-in", secret))

    await board.write(Origin.of_server("console.sign_out"), work)
