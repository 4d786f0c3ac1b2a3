"""Webhooks, receivers, chat tools and channels, as things that each rest on a secret."""

from collections.abc import Awaitable, Callable
from functools import partial

from blackboard.board import Transaction
from blackboard.board.history.archive import SECRETS
from blackboard.connect import chats, notices, receivers, webhooks

_KINDS = ("webhook", "receiver", "chat", "channel")


async def drop_those_without_secrets(tx: Transaction) -> list[str]:
    """After a restore, keep each only if both it and its secret are there. Names those that are dropped."""
    by_secret: dict[str, tuple[str, Callable[[], Awaitable[None]]]] = {}
    for hook in await webhooks.all_webhooks(tx):
        name = f"{hook.owner}'s webhook to {hook.address}"
        by_secret[hook.secret_row] = name, partial(webhooks.remove_webhook, tx, hook)
    for receiver in await receivers.all_receivers(tx):
        name = f"{receiver.owner}'s receiver {receiver.agent}"
        by_secret[receiver.secret_row] = name, partial(receivers.remove_receiver, tx, receiver)
    for chat in await chats.all_chats(tx):
        by_secret[chat.secret_row] = f"the chat tool {chat.name}", partial(chats.remove_chat, tx, chat)
    for channel in await notices.all_channels(tx):
        name = f"{channel.person}'s notices by {channel.service}"
        by_secret[channel.secret_row] = name, partial(notices.remove_channel, tx, channel)

    secrets = {row.key for kind in _KINDS async for row in tx.rows(f"{SECRETS}{kind}/")}
    for orphan in secrets - by_secret.keys():
        tx.drop_row(orphan)
    dropped = []
    for secret, (name, remove) in by_secret.items():
        if secret not in secrets:
            await remove()
            dropped.append(name)
    return dropped
