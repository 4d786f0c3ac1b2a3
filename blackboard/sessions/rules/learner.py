"""Keeping what the arbiter has learnt up to date, behind the decisions and never in their way.

The histories held here are only a reading of the log. Any node may fit, and the first to write a fit wins.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from blackboard.arbiter import Rules
from blackboard.arbiter.hindsight.past import Past
from blackboard.arbiter.learning.history import History
from blackboard.arbiter.learning.learnt import Learnt
from blackboard.board import SYSTEM, Board, Event, Origin, Transaction
from blackboard.board.history.verifying import ERASED
from blackboard.sessions.panels.questions import QUESTIONS
from blackboard.sessions.rules.decisions import Decisions
from blackboard.sessions.rules.rulebook import SERVER_RULES, SPACE_RULES, Rulebook, learnt_key

log = logging.getLogger(__name__)

# Spaces whose histories stay in memory. Another's is read from the log again when it is next needed.
MOST_SPACES = 32


class _Reading:
    """One space's histories, by domain, under one set of rules."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.revision = 0
        self.histories: dict[str | None, History] = defaultdict(History)

    def add(self, decisions: list[Past]) -> set[str | None]:
        for past in decisions:
            self.histories[past.case.domain].add(past.key, past.example(self.rules))
        return {past.case.domain for past in decisions}


def _fit(history: History) -> Learnt:
    # Imported in the thread, and only by a server that learns: numpy is slow to load.
    from blackboard.arbiter.learning.fitting import fit

    return fit(history)


class Learner:
    def __init__(self, board: Board, rulebook: Rulebook) -> None:
        self._board = board
        self._rulebook = rulebook
        self._readings: dict[str, _Reading] = {}
        self._changed: dict[str, None] = {}
        self._erased: set[str] = set()
        """Spaces whose reading may hold an erased option, which a fit would write back."""
        self._busy = asyncio.Event()
        self._waiting: dict[str, asyncio.Event] = {}

    async def catch_up(self, space: str) -> None:
        """Return once all that has happened in the space is learnt from."""
        self._changed[space] = None
        self._busy.set()
        await self._waiting.setdefault(space, asyncio.Event()).wait()

    def hear(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.key.startswith(QUESTIONS):
                self._changed[event.space] = None
                if event.type == ERASED:
                    self._erased.add(event.space)
            elif event.space == SYSTEM and event.key.startswith(SPACE_RULES):
                self._changed[event.key.removeprefix(SPACE_RULES)] = None
            elif event.space == SYSTEM and event.key == SERVER_RULES:
                self._changed |= dict.fromkeys(self._readings)
        if self._changed:
            self._busy.set()

    async def run(self) -> None:
        while await self._busy.wait():
            while self._changed:
                space = next(iter(self._changed))
                del self._changed[space]
                done = self._waiting.pop(space, asyncio.Event())
                try:
                    await self._learn(space)
                except Exception:
                    log.exception("Learning from the rulings in %s failed", space)
                done.set()
            self._busy.clear()

    async def _learn(self, space: str) -> None:
        rules = await self._rulebook.in_force(self._board, space)
        reading = self._readings.pop(space, None)
        if space in self._erased:
            self._erased.remove(space)
            reading = None
        if not rules.learns:
            return
        if reading is None or reading.rules.hash != rules.hash:
            reading = _Reading(rules)
        domains: set[str | None] = set()
        # The whole space can read what is learnt, so nothing with a narrower audience goes into it.
        decisions = Decisions(self._board, lambda event: event.audience is None)
        async for page, revision in decisions.pages(space, reading.revision):
            reading.revision = revision
            if page:
                domains |= await asyncio.to_thread(reading.add, page)
        for domain in domains:
            await self._refit(space, domain, reading)
        self._readings[space] = reading
        if len(self._readings) > MOST_SPACES:
            del self._readings[next(iter(self._readings))]

    async def _refit(self, space: str, domain: str | None, reading: _Reading) -> None:
        key, history, hash = learnt_key(domain), reading.histories[domain], reading.rules.hash
        stored = await self._board.load(space, key, Learnt) or Learnt()
        if not history.has_outgrown(stored if stored.rules_hash == hash else Learnt()):
            return
        learnt = await asyncio.to_thread(_fit, history)

        async def keep(tx: Transaction) -> None:
            if space in self._erased:
                return
            latest = await tx.latest(space, key)
            if latest is None or latest.value is None or latest.version == stored.version:
                version = latest.version + 1 if latest else 1
                await tx.put(
                    space, key, replace(learnt, version=version, rules_hash=hash), type="arbiter.learnt"
                )

        await self._board.write(Origin.of_server("rules.learn", actor="arbiter"), keep)
