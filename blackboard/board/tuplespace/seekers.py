"""Those who are looking for a tuple on this node, in order of arrival.

A new tuple wakes one taker: the earliest that it matches. It is then promised to that taker, and newcomers
pass over it, until the take is committed or given up. A promise only settles turns. Who holds a tuple is
settled in a transaction, which is what keeps nodes from giving it out twice.

Nodes that empty one queue would all go for the same oldest tuples. So once an offer is lost, the template is
contested: until no match is left, its takers choose inside their transaction, where one look serves a batch.
"""

import asyncio
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from blackboard.board.history.verifying import ERASED
from blackboard.board.replica import Replica
from blackboard.board.transaction import Transaction
from blackboard.board.tuplespace.templates import Examined, Shape, Template
from blackboard.board.tuplespace.tuple_index import TUPLES, Search, free_row, free_row_at
from blackboard.board.tuplespace.tuples import FREED, standing_row
from blackboard.board.watches import NO_KEY
from blackboard.store import Event

_FIRST_STRIDE = 3
_MOST_RIVALS = 200
_STRIDE_FOR_BATCH, _STRIDE_WITHIN_BATCH = 64, 8
_LONGEST_CONTEST = 5000
"""Revisions after which a search outside the lock notes again how far the queue has been emptied."""
_REMEMBERED_TEMPLATES = 10_000

Terms = tuple[str, ...]
Sought = tuple[str, bytes, bool]
"""A space, a template's identity, and whether it is to take."""


class Seeker:
    def __init__(self, board: Replica, space: str, template: Template, takes: bool, turn: int) -> None:
        self.space = space
        self.template = template
        self.takes = takes
        self.turn = turn
        self.offer: Event | None = None
        self.watch = board.watch(space, NO_KEY)
        """Sees no event by itself: an offer sets it off."""


class _Waiting:
    """One space's seekers, filed so that a tuple is tried only on the templates whose terms it has."""

    def __init__(self, unclaimed: Callable[[Event], None]) -> None:
        self._unclaimed = unclaimed
        self.by_fields: dict[Shape, dict[Terms, dict[tuple[bytes, bool], dict[Seeker, None]]]] = {}
        self.promised: set[int] = set()

    def add(self, seeker: Seeker) -> None:
        template = seeker.template
        lines = self.by_fields.setdefault(template.fields, {}).setdefault(template.terms, {})
        lines.setdefault((template.identity, seeker.takes), {})[seeker] = None

    def remove(self, seeker: Seeker) -> None:
        template = seeker.template
        by_terms = self.by_fields[template.fields]
        lines, name = by_terms[template.terms], (template.identity, seeker.takes)
        del lines[name][seeker]
        if not lines[name]:
            del lines[name]
        if not lines:
            del by_terms[template.terms]
        if not by_terms:
            del self.by_fields[template.fields]

    def matching(self, examined: Examined) -> Iterator[dict[Seeker, None]]:
        for shape, by_terms in self.by_fields.items():
            for line in by_terms.get(examined.terms(shape), {}).values():
                if next(iter(line)).template.passes(examined):
                    yield line

    def offer(self, event: Event) -> None:
        takers: list[Seeker] = []
        for line in self.matching(Examined(event.value)):
            for seeker in line:
                if seeker.offer is None and seeker.takes:
                    takers.append(seeker)
                    break
                if seeker.offer is None:
                    self.give(seeker, event)
        if takers:
            self.give(min(takers, key=lambda taker: taker.turn), event)

    def give(self, seeker: Seeker, event: Event) -> None:
        """An earlier offer to this seeker goes to the next in line."""
        earlier, seeker.offer = seeker.offer, event
        seeker.watch.first = event.revision
        seeker.watch.stir()
        if seeker.takes:
            self.promised.add(event.revision)
            if earlier:
                self.pass_on(earlier)

    def pass_on(self, event: Event) -> None:
        self.promised.discard(event.revision)
        self._unclaimed(event)
        self.offer(event)


class Seekers:
    def __init__(self, board: Replica) -> None:
        self._board = board
        self._turns = itertools.count()
        self._spaces: dict[str, _Waiting] = {}
        self._searched: dict[Sought, int] = {}
        """For templates in use, the position up to which no match is left, so that it is searched once."""
        self._contested: set[Sought] = set()
        self._last_glance: tuple[float, Sought] | None = None
        self._setbacks = 0
        self._searching = 0
        board.listeners.append(self._hear)

    def _hear(self, events: Sequence[Event]) -> None:
        for event in events if self._spaces or self._searched else ():
            if event.type in FREED and event.space in self._spaces:
                self._spaces[event.space].offer(event)
            elif event.type == ERASED and event.key.startswith(TUPLES):
                self._go_back(event)

    def _go_back(self, event: Event) -> None:
        """A tuple that searches have passed is to be had after all, or has been changed by an erasure."""
        self._setbacks += 1
        before = event.revision - 1 if event.version else 0
        for name, position in self._searched.items():
            if name[0] == event.space and position > before:
                self._searched[name] = before

    @contextmanager
    def join(self, space: str, template: Template, *, takes: bool) -> Iterator[Seeker]:
        """Stand in line. An offer that is still open on leaving goes to the next."""
        seeker = Seeker(self._board, space, template, takes, next(self._turns))
        waiting = self._spaces.get(space) or self._spaces.setdefault(space, _Waiting(self._go_back))
        waiting.add(seeker)
        try:
            with seeker.watch:
                yield seeker
        finally:
            waiting.remove(seeker)
            if seeker.offer and takes:
                waiting.pass_on(seeker.offer)
            if not waiting.by_fields:
                del self._spaces[space]

    def close_offer(self, seeker: Seeker) -> None:
        """The offered tuple is no longer free, whoever took it."""
        if seeker.offer:
            self._spaces[seeker.space].promised.discard(seeker.offer.revision)
        seeker.offer = None
        seeker.watch.reset()

    async def search(self, seeker: Seeker) -> None:
        """Offer the seeker the oldest match that is there already."""
        board, waiting = self._board, self._spaces[seeker.space]
        name = seeker.space, seeker.template.identity, seeker.takes
        after, through, setbacks = self._searched.get(name, 0), board.head.revision, self._setbacks
        promised = waiting.promised if seeker.takes else set()
        search = Search(board, seeker.space, seeker.template, after, through, promised)
        # Each search that is under way may be promised one of the tuples that this one is about to read.
        self._searching += 1
        try:
            async for _ in search.steps(_FIRST_STRIDE + min(self._searching, _MOST_RIVALS)):
                await asyncio.sleep(0)
        finally:
            self._searching -= 1
        if len(self._searched) >= _REMEMBERED_TEMPLATES:
            self._searched.clear()
            self._contested.clear()
        if setbacks == self._setbacks:
            reached = search.found.revision - 1 if search.found else through
            self._searched[name] = max(reached, self._searched.get(name, 0))
        if search.found:
            waiting.give(seeker, search.found)

    def is_contested(self, space: str, template: Template) -> bool:
        return (space, template.identity, True) in self._contested

    async def glance(self, tx: Transaction, space: str, template: Template) -> Event | None:
        """One step of a taker's search, under the lock. It leaves only hints in memory."""
        sought, waiting = (space, template.identity, True), self._spaces.get(space)
        promised = waiting.promised if waiting else set()
        after = self._searched.get(sought, 0)
        search = Search(tx, space, template, after, self._board.head.revision, promised)
        # The transaction remembers what the first of a batch has read.
        stride = _STRIDE_WITHIN_BATCH if self._last_glance == (tx.now, sought) else _STRIDE_FOR_BATCH
        self._last_glance = tx.now, sought
        await anext(search.steps(stride + min(len(promised), _MOST_RIVALS)), None)
        if search.found and search.found.revision - after < _LONGEST_CONTEST:
            self._contested.add(sought)
        else:
            self._contested.discard(sought)
        if found := search.found:
            # The other takers of this batch will go on from here.
            likely = (
                row
                for position, id in search.candidates.items()
                for row in (
                    free_row_at(found.space, position),
                    standing_row(found.space, TUPLES + id.decode()),
                )
            )
            await tx.prefetch_rows((free_row(found), standing_row(found.space, found.key)), likely)
        return found
