"""Refusals go into the audit, but not so many that a caller could fill the disk with them."""

from collections import Counter
from contextlib import suppress

from blackboard.board import SYSTEM, Board, Origin, Transaction, team_of
from blackboard.board.limits import as_key
from blackboard.errors import Problem


class Refusals:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._minute = 0
        self._recorded: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()

    def record(self, origin: Origin, space: str | None, key: str, problem: Problem) -> None:
        """The caller's answer does not wait for this."""
        if problem.status == 404 or problem.status >= 500:
            return
        caller, minute = origin.caller, int(self._board.now // 60)
        if minute != self._minute:
            self._minute = minute
            self._recorded.clear()
        if self._recorded[caller.actor] >= self._board.settings.audited_refusals:
            self._skipped[caller.actor] += 1
            return
        self._recorded[caller.actor] += 1
        # The detail is left out: it may quote the request, and a refused secret must not be kept.
        record: dict[str, object] = {"status": problem.status, "code": problem.code}
        if skipped := self._skipped.pop(caller.actor, 0):
            record["unrecorded_before"] = skipped
        # The admin may enter any space, even one whose name is too long to exist.
        if space is not None and (len(space) > 64 or not caller.may_enter(space)):
            record["space"], space = space[:64], None
        # What a refusal names may be private, so only the refused caller's side is shown all of it.
        audience = [team_of(caller.principal)]

        async def note(tx: Transaction) -> None:
            tx.note(space or SYSTEM, as_key(key), record, type="refused", audience=audience)

        with suppress(Problem):
            self._board.write(origin, note).add_done_callback(lambda done: done.exception())
