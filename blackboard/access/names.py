"""Names of people, agents and spaces."""

from typing import Annotated

from msgspec import Meta

# The look-ahead stops `$` from accepting a name that ends in a newline.
Name = Annotated[
    str,
    Meta(
        pattern=r"^(?!_)\w[\w.@-]{0,63}$(?!\n)",
        description="Up to 64 letters, digits and . @ - _, starting with a letter or digit.",
    ),
]

ADMIN = "admin"
RESERVED = frozenset({ADMIN, "anonymous", "arbiter", "server"})
"""Actors in the log that nobody else may pass for."""
