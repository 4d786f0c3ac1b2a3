"""What counts as an answer, from an agent or a person."""

from collections.abc import Sequence

from blackboard.arbiter import Answer
from blackboard.errors import Problem


def check_answer(answer: Answer, options: Sequence[str], range: tuple[float, float] | None) -> Answer:
    """With no options, the question asks for a number."""
    if options:
        if answer not in options:
            raise Problem(422, "bad_answer", f"The answer must be one of: {', '.join(options)}.")
    elif isinstance(answer, str):
        raise Problem(422, "bad_answer", "The answer must be a number, not text.")
    elif range and not range[0] <= answer <= range[1]:
        raise Problem(422, "bad_answer", f"The answer must be from {range[0]:g} to {range[1]:g}.")
    return answer
