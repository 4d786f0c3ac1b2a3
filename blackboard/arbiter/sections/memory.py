"""What a rule file says about memory."""

from blackboard.arbiter.sections.section import Name, Section


class MemoryRules(Section, frozen=True, kw_only=True):
    """``panel`` names the agents that may make an item global. Without one, only a person can."""

    panel: tuple[Name, ...] = ()
