"""Which spaces hold sensitive data.

Anything written in a space can be derived from anything else in it, by paths that no server can follow. So
the mark belongs to the space: once sensitive data is in it, all its work is kept to local models.
"""

import re
from collections.abc import Sequence

from msgspec import Struct

from blackboard.arbiter import Rules
from blackboard.board import SYSTEM, Caller, Event, Origin, Transaction, View

SENSITIVITY = "_sensitivity"
_QUOTE = ord('"')
# Inside a JSON string the quotes would be escaped, so this matches a field and never prose.
# Every write is searched for this, and a plain pattern in lowered text is the quickest way.
_WORD = re.compile(b"sensitive")
_MARK = re.compile(rb'"(?:[Ss]ensitive|SENSITIVE)"\s*:\s*(?:true|"(?i:true|yes)")')


class Sensitivity(Struct, forbid_unknown_fields=True):
    sensitive: bool


async def is_sensitive(view: View, rules: Rules, space: str) -> bool:
    mark = await view.load(space, SENSITIVITY, Sensitivity)
    return bool(mark and mark.sensitive) or space in rules.models.sensitive_spaces


async def reaches_sensitive(view: View, rules: Rules, caller: Caller, space: str) -> bool:
    """An agent whose token opens several spaces can carry data from any of them into a prompt."""
    for reached in caller.spaces if caller.is_agent and caller.spaces else (space,):
        if await is_sensitive(view, rules, reached):
            return True
    return False


async def set_sensitive(tx: Transaction, space: str, sensitive: bool) -> None:
    mark = await tx.load(space, SENSITIVITY, Sensitivity)
    if sensitive != bool(mark and mark.sensitive):
        kind = "sensitivity.marked" if sensitive else "sensitivity.cleared"
        await tx.put(space, SENSITIVITY, Sensitivity(sensitive), type=kind)


async def notice_marks(tx: Transaction, events: Sequence[Event]) -> None:
    """The space is marked in the commit that brings the data, so nobody reads one without the other."""
    for event in events:
        value = event.value
        if not value or value[0] == _QUOTE or not _WORD.search(value.lower()):
            continue
        if event.version and event.space != SYSTEM and event.key != SENSITIVITY and _MARK.search(value):
            origin = Origin.of_server("sensitivity.mark", principal=event.principal, trace_id=event.trace_id)
            with tx.acting_as(origin):
                await set_sensitive(tx, event.space, True)
