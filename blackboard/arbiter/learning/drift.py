"""Noticing that a voter, or the whole panel, no longer behaves as it did."""

import numpy as np

from blackboard.arbiter.learning.table import Floats, Indexes, Table

# In standard errors. High, because every split of every voter's history is tried at every fit.
ALARM = 4.2
SHORTEST = 15


def latest_change(values: Floats, *, rises_only: bool = False) -> int:
    """Where the last stretch with one steady mean begins, or 0 if the mean never moved."""
    start = 0
    while len(stretch := values[start:]) >= 2 * SHORTEST and (deviation := stretch.std()) > 1e-9:
        count = len(stretch)
        before = np.arange(SHORTEST, count - SHORTEST + 1)
        excess = -np.cumsum(stretch - stretch.mean())[before - 1]
        # One observation's worth is discounted: rare misses bunch up more than a normal curve allows.
        surprise = (excess if rises_only else np.abs(excess)) - 1
        surprise /= deviation * np.sqrt(before * (count - before) / count)
        if surprise.max() < ALARM:
            break
        start += int(before[surprise.argmax()])
    return start


def voters_since_change(table: Table) -> Indexes:
    """Each ballot's voter. Ballots cast before a voter's last change go to a former self, numbered after.

    The main sign is how often a voter sides with the others, because that needs no ruling.
    """
    others = np.bincount(table.question)[table.question] - 1
    agreement = (table.backers[table.row] - 1) / np.maximum(others, 1)
    voter = table.voter.copy()
    order = np.argsort(table.voter, kind="stable")
    for number, own in enumerate(np.split(order, np.cumsum(np.bincount(table.voter))[:-1])):
        compared = own[others[own] > 0]
        if start := latest_change(agreement[compared]):
            voter[own[own < compared[start]]] = number + len(table.voters)
    return voter
