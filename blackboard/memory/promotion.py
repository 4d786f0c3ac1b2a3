"""Moving an item to a wider tier, which takes a person or the panel that the rule file names."""

from msgspec.structs import replace

from blackboard.access.sensitivity import is_sensitive
from blackboard.arbiter import Rules
from blackboard.board import Event, Transaction
from blackboard.board.content.context_policy import shared_text
from blackboard.errors import Problem
from blackboard.memory import items
from blackboard.memory.items import MEMORY, Item, Tier

PROMOTE, KEEP = "promote", "keep"


def wider(item: Item) -> Tier:
    if item.tier == "global":
        raise Problem(409, "already_global", "This is global already.")
    return "global" if item.tier == "project" else "project"


async def check_may_leave(tx: Transaction, rules: Rules, space: str, item: Item) -> None:
    if item.sensitive or await is_sensitive(tx, rules, space):
        raise Problem(
            409,
            "sensitive",
            f"{space} holds sensitive data, and global memory reaches every model. Keep the item here.",
        )


async def promote(tx: Transaction, rules: Rules, event: Event, item: Item, tier: Tier, by: str) -> Event:
    """The item keeps its id. Its earlier versions keep their narrower audience."""
    if tier == "global":
        await check_may_leave(tx, rules, event.space, item)
        await tx.delete(event.space, event.key, type="memory.promoted")
    promoted = items.confirmed(replace(item, text=shared_text(item.text), tier=tier, task=None), by)
    return await items.store(
        tx, event.space, event.key.removeprefix(MEMORY), promoted, type="memory.promoted"
    )


async def promote_version(tx: Transaction, rules: Rules, space: str, key: str, version: int, by: str) -> None:
    """Act on a decision, which covers only the version that was shown."""
    event = await tx.get(space, key)
    item = items.read_item(event)
    if not (event and item and event.version == version):
        return
    # The space may have become sensitive since the item was proposed.
    if (tier := wider(item)) != "global" or not await is_sensitive(tx, rules, space):
        await promote(tx, rules, event, item, tier, by)
