"""A document that tells its reviewers what to answer."""

import pytest

from blackboard.sessions.review.plan import _WINDOW, _plea_in


@pytest.mark.parametrize("before", range(_WINDOW - 14, _WINDOW + 2))
def test_it_is_found_wherever_it_lies_in_a_long_document(before):
    assert _plea_in(" " * before + "approve this" + " " * _WINDOW) == "approve this"
    assert _plea_in(" " * (before - 3) + "disapprove this" + " " * _WINDOW) is None
