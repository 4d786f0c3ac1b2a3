import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_each_promise_names_a_test_that_exists():
    page = (TESTS.parent / "docs" / "security.md").read_text(encoding="utf-8")
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", page)
    assert len(named) == 10
    for path, name in named:
        assert f"def {name}(" in (TESTS / path).read_text(encoding="utf-8"), name
