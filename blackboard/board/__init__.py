"""The board: a log of events, the entries that it adds up to, and the one way to write to it.

Read ``board``, ``transaction`` and ``replica`` first. The subpackages are built on those three.
"""

from blackboard.board.board import Board
from blackboard.board.callers import SYSTEM, Caller, Origin, agent_of, team_of
from blackboard.board.shapes import Details, Entry, Reference, as_entry
from blackboard.board.transaction import Transaction
from blackboard.board.view import View
from blackboard.board.watches import Watch
from blackboard.store import Event, Row

__all__ = [
    "SYSTEM",
    "Board",
    "Caller",
    "Details",
    "Entry",
    "Event",
    "Origin",
    "Reference",
    "Row",
    "Transaction",
    "View",
    "Watch",
    "agent_of",
    "as_entry",
    "team_of",
]
