"""The board's time: the system's, except that it never runs backwards."""

import logging
import time

log = logging.getLogger(__name__)

_PACE = 0.9
"""How fast it runs while it lets a system clock that was set back catch up."""
_WORTH_A_WARNING = 5


class Clock:
    """If it followed the system back, expired tokens would work again and leases would outlast their term."""

    def __init__(self) -> None:
        self._time, self._ticks = time.time(), time.monotonic()
        self._ahead = False

    def now(self) -> float:
        system, ticks = time.time(), time.monotonic()
        # The slower pace also absorbs the jitter of reading two clocks one after the other.
        own = self._time + (ticks - self._ticks) * _PACE
        if own <= system:
            self._time, self._ticks, self._ahead = system, ticks, False
            return system
        if not self._ahead and own - system > _WORTH_A_WARNING:
            self._ahead = True
            log.warning(
                "The system clock went back %.0f s. The board's time runs on from where it was, a little "
                "slower, until they meet. To take the system's time at once, restart the server.",
                own - system,
            )
        return own
