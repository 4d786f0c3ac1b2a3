"""The admin's token, which the first start makes."""

import os
from pathlib import Path

from blackboard.access import tokens
from blackboard.access.names import ADMIN
from blackboard.board import SYSTEM, Board, Origin, Transaction

TOKEN_FILE = "admin.token"
_CURRENT = "_admin/token"


def write_private(path: Path, text: str) -> None:
    """Replace a file with one that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)


async def ensure_admin(board: Board, folder: Path, supplied: str | None) -> str | None:
    """Settle the admin token, and return it if this node knows it.

    A supplied token replaces the board's. So does a new one when the file is lost, since whoever holds the
    folder holds the board; but a node that joins a shared database leaves the existing token alone.
    """
    path = folder / TOKEN_FILE
    kept = path.read_text().strip() if path.exists() else None

    async def settle(tx: Transaction) -> str | None:
        current = await tokens.find_token(tx, await tx.load(SYSTEM, _CURRENT, str) or "")
        known = supplied or kept
        if current and known and current.hash == tokens.fingerprint(known)[1]:
            return known
        if current and not supplied and board.store.shared:
            return None
        if current:
            await tokens.revoke(tx, current)
        issued = await tokens.issue(tx, tokens.Grant(person=ADMIN), secret=supplied)
        await tx.put(SYSTEM, _CURRENT, issued.id, type="admin.token_set")
        if supplied:
            path.unlink(missing_ok=True)
        else:
            write_private(path, issued.token + "\n")
        return issued.token

    return await board.write(Origin.of_server("start"), settle)
