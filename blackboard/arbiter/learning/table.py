"""A history laid out in arrays: one row for each option of each question, and one for each ballot."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from blackboard.arbiter.learning.history import Example
from blackboard.arbiter.learning.learnt import SCORE_LIMIT

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Flags = NDArray[np.bool_]


class Choices:
    """Groups rows of options into their questions."""

    def __init__(self, sizes: Indexes) -> None:
        self.sizes = sizes
        self.starts = np.cumsum(sizes) - sizes
        self.question = np.repeat(np.arange(len(sizes)), sizes)

    def total(self, rows: Floats) -> Floats:
        return np.add.reduceat(rows, self.starts)

    def chances(self, totals: Floats) -> Floats:
        odds = np.exp(totals - np.maximum.reduceat(totals, self.starts)[self.question])
        return np.asarray(odds / self.total(odds)[self.question])

    def leaders(self, totals: Floats, backed: Flags) -> tuple[Indexes, Floats]:
        """The row of each question's best backed option, and the log-odds that it is right."""
        chances = self.chances(totals)
        rows = np.lexsort((np.where(backed, -chances, 1.0), self.question))[self.starts]
        least = np.exp(-SCORE_LIMIT)
        return rows, np.log(np.maximum(chances[rows], least) / np.maximum(1 - chances[rows], least))


class Table:
    def __init__(self, examples: Sequence[Example]) -> None:
        self.choices = Choices(np.array([len(example.options) for example in examples]))
        labels: dict[str, int] = {}
        voters: dict[tuple[str, str], int] = {}
        # By option.
        self.label = np.array([labels.setdefault(name, len(labels)) for e in examples for name in e.options])
        self.right = np.array([name == example.ruling for example in examples for name in example.options])
        # By question.
        self.ruled = np.array([example.ruling is not None for example in examples])
        # By ballot.
        ballots = [ballot for example in examples for ballot in example.ballots]
        self.question = np.repeat(np.arange(len(examples)), [len(example.ballots) for example in examples])
        places = [e.options.index(ballot.answer) for e in examples for ballot in e.ballots]
        self.row = self.choices.starts[self.question] + np.array(places)
        self.voter = np.array([voters.setdefault((b.agent, b.model), len(voters)) for b in ballots])
        self.share = np.array([ballot.share for ballot in ballots])
        self.log_odds = np.array([np.nan if b.log_odds is None else b.log_odds for b in ballots])
        self.backers = np.bincount(self.row, minlength=len(self.label))
        self.panel_size = max(3.0, len(ballots) / len(examples))
        self.labels = list(labels)
        self.voters = list(voters)
