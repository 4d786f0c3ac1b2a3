"""The index of tuples that are free to be taken.

Each has a row for every one of its terms, and one for the term that all tuples share. A row's key ends with
the tuple's position: the revision at which it was put or came back. So a term's rows are in order of
arrival, and what is not found up to some position will never be there.
"""

from collections.abc import AsyncIterator, Container, Iterable

from blackboard.board.transaction import Transaction
from blackboard.board.tuplespace.templates import Examined, Template
from blackboard.board.view import View
from blackboard.store import Event, KeyRange, Row

TUPLES = "_tuples/"

_ALL = "*"
_LONGEST_STRIDE = 512
_CHECKED_AT_ONCE = 16
_RANGE_ADVANTAGE = 16
"""Rows of a range that can be read in the time that checking one tuple takes."""

Candidates = dict[int, bytes]
"""Tuples' ids by their positions."""


def _root(space: str) -> str:
    return f"tuple/{space}/"


def _row(space: str, term: str, position: int) -> str:
    return f"{_root(space)}{term}/{position:012x}"


def free_row(event: Event) -> str:
    """The row that exists while this version of a tuple may be taken."""
    return free_row_at(event.space, event.revision)


def free_row_at(space: str, position: int) -> str:
    return _row(space, _ALL, position)


def add(tx: Transaction, event: Event, terms: Iterable[str]) -> None:
    id = event.key.removeprefix(TUPLES).encode()
    tx.set_row(free_row(event), id)
    for term in terms:
        tx.set_row(_row(event.space, term, event.revision), id)


def remove(tx: Transaction, event: Event, terms: Iterable[str]) -> None:
    tx.drop_row(free_row(event))
    for term in terms:
        tx.drop_row(_row(event.space, term, event.revision))


def _candidates(rows: Iterable[Row]) -> Candidates:
    return {int(row.key[-12:], 16): row.value for row in rows}


class _Range:
    """Gathers the tuples in one comparison's ranges, which come in order of value and not of arrival."""

    def __init__(self, space: str, ranges: Iterable[KeyRange]) -> None:
        self.found: Candidates = {}
        self.unread = [KeyRange(_root(space) + start, _root(space) + end) for start, end in ranges]

    async def read(self, view: View, limit: int) -> None:
        while self.unread and limit:
            keys = self.unread.pop()
            rows = await view.scan_rows(keys, limit)
            self.found |= _candidates(rows)
            limit -= len(rows)
            if not limit:
                self.unread.append(KeyRange(rows[-1].key + "\x01", keys.end))


class Search:
    """Finds the oldest match at a position in ``after`` to ``through``, in steps that each take little time.

    It walks the rows of the template's terms side by side, skipping ahead to wherever the rarest one goes
    on. That is quick for comparisons only if many tuples pass them, so it gathers their ranges as well,
    which is quick if few do, and goes with whichever ends first.
    """

    def __init__(
        self, view: View, space: str, template: Template, after: int, through: int, skip: Container[int]
    ) -> None:
        self.found: Event | None = None
        self.candidates: Candidates = {}
        """Those among which it last looked."""
        self._after = after
        self._view = view
        self._space = space
        self._template = template
        self._through = through
        self._skip = skip

    async def steps(self, stride: int) -> AsyncIterator[None]:
        """Pauses between steps. When it ends, ``found`` is the answer."""
        ranges = [_Range(self._space, each.ranges) for each in self._template.comparisons]
        after, ranged = self._after, False
        while after < self._through:
            candidates, reached = await self._walk(after, stride)
            for each in ranges if ranged else ():
                await each.read(self._view, min(stride * _RANGE_ADVANTAGE, 4 * _LONGEST_STRIDE))
                if not each.unread:
                    candidates = {p: id for p, id in each.found.items() if after < p <= self._through}
                    async for _ in self._check(candidates, by_terms=False):
                        yield
                    return
            async for _ in self._check(candidates, by_terms=True):
                yield
            if self.found:
                return
            after, ranged, stride = reached, True, min(2 * stride, _LONGEST_STRIDE)
            if after < self._through:
                yield

    async def _walk(self, after: int, stride: int) -> tuple[Candidates, int]:
        """The next tuples that have every term, and the position up to which there are no others."""
        pages: list[Candidates] = []
        known = self._through
        for term in self._template.terms or (_ALL,):
            keys = KeyRange(_row(self._space, term, after + 1), _row(self._space, term, self._through + 1))
            page = _candidates(await self._view.scan_rows(keys, stride))
            if not page:
                return {}, self._through
            pages.append(page)
            after = min(page) - 1
            if len(page) == stride:
                known = min(known, max(page))
        shared = set(pages[0]).intersection(*pages[1:])
        # Past what is known of all terms, a match must at least wait for each term's next tuple.
        reached = max(
            min((p - 1 for p in page if p > known), default=known if len(page) == stride else self._through)
            for page in pages
        )
        return {position: pages[0][position] for position in shared}, reached

    async def _check(self, candidates: Candidates, by_terms: bool) -> AsyncIterator[None]:
        self.candidates = candidates
        positions = [position for position in sorted(candidates) if position not in self._skip]
        certain = by_terms and not self._template.comparisons
        test = self._template.passes if by_terms else self._template.matches
        chunk = 1 if certain else _CHECKED_AT_ONCE
        for start in range(0, len(positions), chunk):
            if start:
                yield
            keys = {p: TUPLES + candidates[p].decode() for p in positions[start : start + chunk]}
            await self._view.prefetch([(self._space, key) for key in keys.values()])
            for position, key in keys.items():
                event = await self._view.get(self._space, key)
                if event is None or event.revision != position or position in self._skip:
                    continue
                if certain or test(Examined(event.value)):
                    self.found = event
                    return
