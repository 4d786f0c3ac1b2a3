"""Which rules are in force."""

from blackboard.arbiter import Layer, Rules, load_rules
from blackboard.board import View


class Rulebook:
    def __init__(self, given: Layer | None) -> None:
        self._rules = load_rules([given] if given else [])

    async def in_force(self, view: View, space: str | None) -> Rules:
        """The rules of a space, or with None those of the whole server."""
        return self._rules
