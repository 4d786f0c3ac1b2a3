"""The kinds of act that only a person may approve."""

from typing import Literal, get_args

Risk = Literal["commitment", "spending", "release"]
RISKS: tuple[Risk, ...] = get_args(Risk)
