"""Which agent should get a step: its record, its circuit breaker and its score. No I/O."""

from msgspec import Struct

from blackboard.settings import Settings


class Standing(Struct, kw_only=True):
    """How one agent has been doing for one person in one space."""

    held: int = 0
    passes: float = 0
    tries: float = 0
    tried_at: float = 0
    failures: int = 0
    """In a row."""
    probe_at: float | None = None
    """While the breaker is open: when it lets one step through."""
    given_at: float = 0

    def _faded(self, now: float, settings: Settings) -> tuple[float, float]:
        left = 0.5 ** (max(now - self.tried_at, 0) / settings.pass_rate_half_life)
        return self.passes * left, self.tries * left

    def pass_rate(self, now: float, settings: Settings) -> float:
        """A newcomer starts at 1, and everyone drifts back to it, so no record shuts an agent out."""
        passes, tries = self._faded(now, settings)
        return (passes + 1) / (tries + 1)

    def note_try(self, passed: bool, now: float, settings: Settings) -> None:
        passes, tries = self._faded(now, settings)
        self.passes, self.tries, self.tried_at = passes + passed, tries + 1, now
        self.failures = 0 if passed else self.failures + 1
        self.probe_at = now + settings.breaker_seconds if self.failures > settings.breaker_failures else None

    def may_take(self, now: float) -> bool:
        return self.probe_at is None or (self.probe_at <= now and not self.held)

    def score(self, confidence: float, now: float, settings: Settings) -> float:
        return (
            settings.route_capability * confidence
            + settings.route_queue / (1 + self.held)
            + settings.route_pass_rate * self.pass_rate(now, settings)
        )
