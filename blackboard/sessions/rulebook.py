"""Which rules are in force, and what the arbiter has learnt, as the board keeps them.

The rules of a space are three layers: the shipped defaults, the server's file and the space's own. The
server's is the one last applied, or failing that the one that this node was started with.
"""

import logging
from functools import lru_cache

from msgspec import Struct

from blackboard.arbiter import Case, Layer, Rules, Verdict, decide, load_rules
from blackboard.board import SYSTEM, Origin, Transaction, View
from blackboard.board.view import value_of
from blackboard.errors import Problem

log = logging.getLogger(__name__)

RULES = "_rules/"
SERVER_RULES = RULES + "server"
SPACE_RULES = RULES + "spaces/"
RESOLVED_RULES = RULES + "resolved/"


class Applied(Struct, frozen=True):
    """A version of a rule file. ``hash`` names the rules that it gave when it was applied."""

    name: str
    text: str
    comment: str
    hash: str

    @property
    def layer(self) -> Layer:
        return Layer(self.name, self.text)


def rules_key(space: str | None) -> str:
    return SERVER_RULES if space is None else SPACE_RULES + space


@lru_cache(maxsize=256)
def _load(layers: tuple[Layer, ...]) -> Rules | None:
    try:
        return load_rules(layers)
    except Problem as problem:
        log.warning(
            "Applied rules stay as they were, because they no longer fit what is under them: %s", problem
        )
        return None


class Rulebook:
    def __init__(self, given: Layer | None) -> None:
        self.given = given
        self._given_rules = load_rules([given] if given else [])

    async def layers(self, view: View, space: str | None) -> list[Layer]:
        """The files over the shipped defaults, lowest first."""
        server = await view.load(SYSTEM, SERVER_RULES, Applied)
        own = await view.load(SYSTEM, rules_key(space), Applied) if space else None
        return [layer for layer in (server.layer if server else self.given, own and own.layer) if layer]

    async def in_force(self, view: View, space: str | None) -> Rules:
        """The rules of a space, or with None those of the whole server."""
        top = (space and await view.get(SYSTEM, rules_key(space))) or await view.get(SYSTEM, SERVER_RULES)
        if not top:
            return self._given_rules
        # A file can stop fitting when a node starts with other --rules, or with newer shipped defaults.
        rules = _load(tuple(await self.layers(view, space)))
        return rules or await resolved_rules(view, value_of(top, Applied).hash)

    async def decide(self, tx: Transaction, space: str, case: Case) -> Verdict:
        """Decide under the space's rules, and keep on the board all that a replay will need."""
        rules = await self.in_force(tx, space)
        await keep_resolved(tx, rules)
        return decide(rules, case)


async def keep_resolved(tx: Transaction, rules: Rules) -> None:
    if await tx.get(SYSTEM, RESOLVED_RULES + rules.hash) is None:
        with tx.acting_as(Origin.of_server("rules.resolve")):
            await tx.put(SYSTEM, RESOLVED_RULES + rules.hash, rules, type="rules.resolved")


async def resolved_rules(view: View, hash: str) -> Rules:
    """The rules that a verdict names."""
    rules = await view.load(SYSTEM, RESOLVED_RULES + hash, Rules)
    if rules is None:
        raise Problem(
            410, "rules_gone", f"The board does not hold the rules {hash[:12]}, which were then in force."
        )
    return rules
