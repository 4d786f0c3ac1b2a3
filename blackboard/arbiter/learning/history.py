"""Past questions as the learner sees them."""

from collections.abc import Hashable

from msgspec import Struct

from blackboard.arbiter.learning.learnt import Ballot, Learnt

# Only a domain's latest questions are fitted, which bounds the work and lets old habits fade.
WINDOW = 3000
# Fewer are, where questions have so many options and voters that they pass this many in all.
MOST_CELLS = 60_000


class Audit(Struct, frozen=True):
    """What the arbiter would have answered, and the chance that the question had of being audited."""

    answer: str
    rate: float


class Example(Struct, frozen=True, gc=False):
    """One closed question.

    ``rule`` names the rule with an error target that it falls under, if no gate or other rule stops it first.
    ``decided`` says that the arbiter decided it alone under such a rule.
    """

    options: tuple[str, ...]
    ballots: list[Ballot]
    rule: str | None
    ruling: str | None = None
    audit: Audit | None = None
    decided: bool = False

    @property
    def cells(self) -> int:
        return len(self.options) + len(self.ballots)


class History:
    """A domain's latest examples, oldest first, and counts of all that it has had."""

    def __init__(self) -> None:
        self._examples: dict[Hashable, Example] = {}
        self._cells = 0
        self.questions = 0
        self.rulings = 0

    @property
    def examples(self) -> list[Example]:
        return list(self._examples.values())

    def add(self, key: Hashable, example: Example | None) -> None:
        """Adding a key again brings its ruling. The question keeps its place in time."""
        earlier = self._examples.get(key)
        if example is None or (earlier and example.ruling is None):
            return
        self.questions += earlier is None
        self.rulings += example.ruling is not None and (earlier is None or earlier.ruling is None)
        self._examples[key] = example
        self._cells += example.cells - (earlier.cells if earlier else 0)
        while len(self._examples) > WINDOW or self._cells > MOST_CELLS:
            self._cells -= self._examples.pop(next(iter(self._examples))).cells

    def has_outgrown(self, learnt: Learnt) -> bool:
        """Refit often while each ruling teaches much. Questions alone can show that an agent has changed."""
        new_rulings, new_questions = self.rulings - learnt.rulings, self.questions - learnt.questions
        return self.rulings > 0 and (
            new_rulings >= min(max(1, learnt.rulings // 25), 20)
            or new_questions >= min(max(10, learnt.questions // 20), 40)
        )
