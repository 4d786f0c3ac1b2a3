"""Chains of triggered writes.

An agent that names what it is answering (Blackboard-Cause) is counted exactly. For one that passes nothing
along, a write counts as the answer to the last write of another agent that its watch gave it.

Two busy agents that also watch each other look just the same, and to refuse their writes would be wrong.
So at the limit the server first tries the chain: it holds back the event that would set off the next write,
for a few of the chain's own beats. Agents that write on regardless have work of their own, and are left
alone. Agents that fall silent were only answering each other.

What an agent was given is remembered by the node that gave it. The count itself is in the events.
"""

from collections.abc import Sequence

from msgspec import Struct

from blackboard.board import Board, Caller, Event, Origin
from blackboard.board.shapes import details_of
from blackboard.tasks.messages.loops import Loop, LoopFound
from blackboard.tasks.records import Holder

NEW_WORK = frozenset({"step.started", "tuple.taken"})
_SHORTEST_BEAT = 0.2
_LOOK_SECONDS = 0.05
_TRUSTED_SECONDS = 3600
_STOPPED_SECONDS = 1.0
"""Every write is refused for this long. After it, only another try at the same key."""
_MOST_WATCHERS = 50_000


class _Trial(Struct):
    beat: float
    quiet_from: float
    """Answers that were already on their way have landed by then."""
    read_through: int


class _Watcher(Struct):
    """One agent, for one person, in one space."""

    author: Holder | None = None
    hops: int = 0
    """Of the last write that it was given."""
    given_at: float = 0
    given_revision: int = 0
    others: frozenset[Holder] = frozenset()
    """The agents that it has answered in this chain."""
    wrote_hops: int = 0
    answered_at: float = 0
    thought_for: float = 0
    trial: _Trial | None = None
    trusted_until: float = 0
    in_loop: bool = False
    refused: tuple[str | None, float] | None = None


def _writer(event: Event) -> Holder:
    return Holder(event.actor, event.principal)


def _is_plain(event: Event) -> bool:
    return event.key[0] != "_" and event.actor != "server"


class Chains:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._watchers: dict[tuple[str, str, str], _Watcher] = {}
        self._starts: dict[tuple[str, str], int] = {}
        board.listeners.append(self._notice)

    def _notice(self, events: Sequence[Event]) -> None:
        for event in events:
            own_act = (
                event.actor == event.principal or event.type in NEW_WORK or event.action == "opinions.give"
            )
            if own_act and event.version:
                self._starts[event.space, event.actor] = event.revision

    def fresh_start(self, space: str, agent: Holder) -> int:
        """The last revision at which the agent took new work or spoke in a round, or its person wrote."""
        return max(self._starts.get((space, agent.agent), 0), self._starts.get((space, agent.person), 0))

    def count(self, origin: Origin, space: str, key: str | None) -> None:
        """Give an agent's write its place in a chain, or refuse it."""
        caller, settings = origin.caller, self._board.settings
        if origin.cause is not None:
            if origin.hops > settings.max_hops:
                raise self._loop(space, caller, [_writer(origin.cause)])
            return
        watcher = self._watchers.get((space, caller.actor, caller.principal))
        if watcher is None or watcher.author is None:
            return
        now = self._board.now
        late = now - watcher.given_at > settings.reply_timeout
        if late or self._starts.get((space, caller.actor), 0) > watcher.given_revision:
            watcher.author, watcher.others = None, frozenset()
            return
        if watcher.in_loop:
            first_key, first_time = watcher.refused = watcher.refused or (key, now)
            if key == first_key or now - first_time < _STOPPED_SECONDS:
                raise self._loop(space, caller, [*watcher.others, watcher.author])
            return
        if watcher.answered_at < watcher.given_at:
            watcher.answered_at, watcher.thought_for = now, now - watcher.given_at
            watcher.others |= {watcher.author}
        # Two agents that both answer at once make two strands, whose replies count together.
        author = self._watchers.get((space, watcher.author.agent, watcher.author.person))
        mutual = (
            author.wrote_hops if author and Holder(caller.actor, caller.principal) in author.others else 0
        )
        origin.hops = watcher.wrote_hops = max(watcher.hops + 1, min(mutual + 1, settings.max_hops))

    def _loop(self, space: str, caller: Caller, others: Sequence[Holder]) -> LoopFound:
        agents = list(dict.fromkeys([Holder(caller.actor, caller.principal), *others]))
        names, most = " and ".join(agent.agent for agent in agents), self._board.settings.max_hops
        detail = f"{names} answered each other's writes {most} times in a row (max_hops)."
        return LoopFound(Loop(space, "writes", agents, detail), "Do not answer this one.")

    async def pause_before(self, caller: Caller, events: Sequence[Event]) -> float:
        """Seconds to hold a page back from an agent before asking again. At 0 it counts as given."""
        me = Holder(caller.actor, caller.principal)
        last = next((event for event in reversed(events) if _is_plain(event) and _writer(event) != me), None)
        if last is None:
            return 0
        if len(self._watchers) >= _MOST_WATCHERS:
            self._watchers.clear()
        who, now, settings = (last.space, me.agent, me.person), self._board.now, self._board.settings
        watcher = self._watchers.get(who) or self._watchers.setdefault(who, _Watcher())
        if watcher.trusted_until > now:
            return 0
        if last.actor == last.principal or (now - last.time > settings.reply_timeout and not watcher.trial):
            self._watchers[who] = _Watcher()
            return 0
        hops = details_of(last).hops if last.details else 0
        # One who has answered nothing in this chain is a bystander.
        at_limit = hops >= settings.max_hops and bool(watcher.others)
        if at_limit and not watcher.in_loop and (pause := await self._try_chain(watcher, me, last)):
            return pause
        watcher.trial, watcher.refused, watcher.in_loop = None, None, at_limit
        watcher.author = _writer(last) if watcher.trusted_until < now else None
        watcher.hops, watcher.given_at, watcher.given_revision = hops, now, self._board.head.revision
        if hops == 0:
            watcher.others = frozenset()
        return 0

    async def _try_chain(self, watcher: _Watcher, me: Holder, last: Event) -> float:
        now = self._board.now
        if watcher.trial is None:
            round_trip = watcher.thought_for + now - watcher.answered_at
            beat = min(max(round_trip, _SHORTEST_BEAT), self._board.settings.reply_timeout)
            watcher.trial = _Trial(beat, now + beat, last.revision)
        trial, suspects = watcher.trial, (me, _writer(last))
        unprompted, trial.read_through = await self._board.changes(
            last.space,
            "",
            trial.read_through,
            1,
            lambda event: event.time >= trial.quiet_from and _is_plain(event) and _writer(event) in suspects,
        )
        if unprompted:
            watcher.trusted_until = now + _TRUSTED_SECONDS
            return 0
        return max(min(trial.quiet_from + 2 * trial.beat - now, _LOOK_SECONDS), 0)
