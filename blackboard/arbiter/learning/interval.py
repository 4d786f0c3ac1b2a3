"""How far a rate that was counted in a sample can be from the true one."""

import math


def wilson(rate: float, count: float, z: float = 1.96) -> tuple[float, float]:
    """Wilson's interval, 95% by default."""
    if not count:
        return 0.0, 1.0
    centre = rate + z**2 / (2 * count)
    reach = z * math.sqrt(rate * (1 - rate) / count + z**2 / (4 * count**2))
    scale = 1 + z**2 / count
    return max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale)
