"""Reading past decisions back from the log, each with the rules and the learning that it was made with."""

from collections.abc import AsyncIterator, Callable, Sequence

import msgspec
from msgspec import Struct

from blackboard.access.spaces import space_key
from blackboard.arbiter import Answer, Case, Rules, Verdict
from blackboard.arbiter.hindsight.past import Past
from blackboard.arbiter.learning.learnt import Learnt
from blackboard.board import SYSTEM, Board, Event
from blackboard.sessions.panels.questions import QUESTIONS
from blackboard.sessions.panels.reserving import was_reserved
from blackboard.sessions.rules.rulebook import learnt_key, read_learnt, resolved_rules
from blackboard.store import KeyRange
from blackboard.store.audit import Selection, select

_PAGE = 200


class _Ruling(Struct):
    answer: Answer


class _Question(Struct):
    """The part of a question's entry that a decision is read from."""

    case: Case | None = None
    verdict: Verdict | None = None
    ruling: _Ruling | None = None
    reason: str | None = None


_decode = msgspec.json.Decoder(_Question).decode


class Decisions:
    def __init__(self, board: Board, visible: Callable[[Event], bool]) -> None:
        self._board = board
        self._visible = visible
        self._rules: dict[str, Rules] = {}
        self._learnt: dict[tuple[str, str], Learnt] = {}

    async def read(self, event: Event) -> Past | None:
        """None for a version of a question that has not been put to the arbiter."""
        question = _decode(event.value or b"{}")
        case, verdict = question.case, question.verdict
        if case is None or verdict is None:
            return None
        if verdict.rules_hash not in self._rules:
            self._rules[verdict.rules_hash] = await resolved_rules(self._board, verdict.rules_hash)
        learnt = None
        if verdict.learnt_version is not None:
            learnt = await self._learnt_at(event.space, learnt_key(case.domain), verdict.learnt_version)
        ruling = question.ruling.answer if question.ruling else None
        reserved = was_reserved(question.reason, verdict)
        return Past(case, verdict, self._rules[verdict.rules_hash], learnt, ruling, event.space, reserved)

    async def _learnt_at(self, space: str, key: str, version: int) -> Learnt:
        learnt = self._learnt.get((space, key))
        if learnt is None or learnt.version != version:
            event = await self._board.version(space, key, version) if version else None
            learnt = self._learnt[space, key] = (
                read_learnt(event.value) if event and event.value else Learnt()
            )
        return learnt

    async def pages(self, space: str | None, after: int = 0) -> AsyncIterator[tuple[list[Past], int]]:
        """The decisions of one space or of all, oldest first, with the revision that each page reaches.

        A decision comes again when a person rules on it.
        """
        head = self._board.head.revision
        if space is not None and not after:
            created = await self._board.version(SYSTEM, space_key(space), 1)
            after = created.revision if created else 0
        async for events, reached in self._events(space, after, head):
            yield [past for event in events if (past := await self.read(event))], reached

    async def _events(
        self, space: str | None, after: int, head: int
    ) -> AsyncIterator[tuple[Sequence[Event], int]]:
        board = self._board
        if space is None:
            # The database picks them out, off the event loop: most of a long log is about something else.
            questions = Selection(keys=KeyRange.under(QUESTIONS))
            async for page in select(board.store, questions, after, head, board.settings.page_bytes):
                yield [event for event in page if event.version and self._visible(event)], page[-1].revision
            yield [], head
            return
        while after < head:
            events, after = await board.changes(space, QUESTIONS, after, _PAGE, self._visible)
            yield events, after
