"""Bugs to plant in a real server, to show that the history check can fail. Each takes a ``setattr``."""

import asyncio

from blackboard.board import Board
from blackboard.board.cache import Tail
from blackboard.board.content import entries
from blackboard.board.transaction import Transaction
from blackboard.errors import Problem
from blackboard.server.node import Node
from blackboard.server.operations import leases as operations
from blackboard.server.repeats import Once

HASTY_TRACE = "5" * 32


def answer_before_the_commit(patch):
    """The disk then stalls for good, so that a kill is sure to come between the two."""
    write = Board.write

    def hasty(board, origin, work, keys=(), rows=()):
        if origin.trace_id != HASTY_TRACE:
            return write(board, origin, work, keys, rows)
        answer = asyncio.get_running_loop().create_future()

        async def work_and_answer(tx):
            answer.set_result(await work(tx))
            await asyncio.Event().wait()

        write(board, origin, work_and_answer, keys, rows)
        return answer

    patch(Board, "write", hasty)


def skip_guards(patch):
    patch(entries, "check_guard", lambda *_: None)


def keep_half_a_refused_transaction(patch):
    patch(Transaction, "roll_back", lambda *_: None)


def forget_idempotency_keys(patch):
    patch(Once, "remember", lambda *_: None)


def drop_an_event_for_watchers(patch):
    starting_at = Tail.starting_at

    def lossy(tail, revision, limit):
        events = starting_at(tail, revision, limit)
        return events[1:] if len(events) > 2 else events

    patch(Tail, "starting_at", lossy)


def accept_an_ack_after_the_lease(patch):
    end = operations._end

    async def lenient(call, id, ending):
        try:
            return await end(call, id, ending)
        except Problem:
            return operations.Ended("", ending.how)

    patch(operations, "_end", lenient)


def answer_without_catching_up(patch):
    from blackboard.store.postgres import PostgresStore

    follow, admit = PostgresStore.follow, Node.admit

    def hasty(node, secret):
        # A node that never learnt of a token would only refuse it, and give no stale answer.
        return node.gate.admit(secret) if secret in node.gate._callers else admit(node, secret)

    patch(PostgresStore, "follow", lambda store, appended: follow(store, lambda: None))
    patch(Node, "admit", hasty)
