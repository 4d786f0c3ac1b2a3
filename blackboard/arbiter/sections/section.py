"""The base of every part of a rule file, and the kinds of value that the parts share."""

from typing import Annotated

from msgspec import Meta, Struct

Name = Annotated[str, Meta(min_length=1, max_length=200, description="a name")]
Share = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1, such as 0.6 for 60%")]
Weight = Annotated[float, Meta(ge=0, le=1e9, description="a number from 0 to 1000000000")]
Spread = Annotated[float, Meta(ge=0, le=1e9, description="a number from 0 up, such as 0.2 for 20%")]
Seconds = Annotated[float, Meta(gt=0, le=366 * 86400, description="a number of seconds, up to a year")]
ErrorRate = Annotated[float, Meta(gt=0, le=0.5, description="above 0 and at most 0.5, such as 0.1 for 10%")]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A part of a rule file. A ``ValueError`` from ``__post_init__`` is reported with the part's line."""
