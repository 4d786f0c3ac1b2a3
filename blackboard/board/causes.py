"""A caller names what it is acting on, and the server works out the hop count and the delegation chain."""

from urllib.parse import quote, unquote

from blackboard.board.callers import Origin
from blackboard.board.limits import as_key, check_key
from blackboard.board.shapes import details_of
from blackboard.board.view import View
from blackboard.errors import Problem
from blackboard.store import Event


def cause_name(event: Event) -> str:
    """The value of the header Blackboard-Cause that names this event."""
    return quote(f"{event.space}/{event.version}/{event.key}")


def act_on(origin: Origin, cause: Event) -> None:
    details = details_of(cause)
    origin.cause, origin.hops = cause, details.hops + 1
    # Only the agent at a chain's end can carry it on. Anyone else who saw the event acts for itself.
    origin.chain = details.chain if details.chain[-1:] == (origin.caller.actor,) else ()


async def follow_cause(view: View, origin: Origin, name: str) -> None:
    if not origin.caller.is_agent:
        return  # What a person does starts a new chain.
    space, _, rest = unquote(name).partition("/")
    version, _, key = rest.partition("/")
    cause = None
    if version.isdecimal() and len(version) < 16 and key:
        check_key(key, view.settings)
        cause = await view.version(as_key(space), key, int(version))
    if cause is None or not _was_given(origin, cause):
        raise Problem(
            422, "bad_cause", "Blackboard-Cause must be SPACE/VERSION/KEY of an event that you were given."
        )
    act_on(origin, cause)


def _was_given(origin: Origin, event: Event) -> bool:
    caller = origin.caller
    at_end = details_of(event).chain[-1:] == (caller.actor,)
    return caller.may_read(event) or (at_end and caller.in_audience(event))
