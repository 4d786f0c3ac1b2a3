"""Reading a task's plan from a file."""

from pathlib import Path

import msgspec

from blackboard.cli.shared.printing import Json
from blackboard.client import Problem, decode

_PLAN_SUFFIXES = (".yaml", ".yml", ".json")
_LARGEST_PLAN = 16 * 2**20


def names_a_plan(goal: str) -> bool:
    """A goal in words may end in a file's name too."""
    path = Path(goal)
    return path.suffix.lower() in _PLAN_SUFFIXES and (" " not in goal or (len(goal) < 250 and path.exists()))


def read_plan(path: Path) -> Json:
    from blackboard.arbiter.files.layers import Layer, parse

    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_PLAN + 1)
        if len(text) > _LARGEST_PLAN:
            raise Problem(413, "bad_plan", f"{path} is over {_LARGEST_PLAN >> 20} MiB. Split the task.")
        plan = (
            decode(text.encode()) if path.suffix.lower() == ".json" else parse(Layer(str(path), text)).plain()
        )
    except OSError as error:
        raise Problem(404, "bad_plan", f"Cannot read the plan {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise Problem(422, "bad_plan", f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise Problem(422, "bad_plan", f"{path} is not valid JSON: {_with_line(text, error)}.") from error
    except Problem as problem:
        detail = problem.detail.replace("rule file", "plan").replace(
            "weights: {data: 0.5}", "goal: Compare prices"
        )
        raise Problem(problem.status, "bad_plan", detail) from problem
    if not isinstance(plan, dict) or not isinstance(plan.get("goal"), str):
        raise Problem(422, "bad_plan", f"{path} needs a line `goal: ...`, and usually `steps:`.")
    for step in plan["steps"] if isinstance(plan.get("steps"), list) else ():
        if isinstance(step, dict):
            _as_meant(step)
    return plan


def _with_line(text: str, error: Exception) -> str:
    """msgspec counts bytes, and an editor lines."""
    complaint, _, offset = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
    if not offset:
        return complaint
    line = text.encode()[: int(offset.removesuffix(")"))].count(b"\n") + 1
    return f"{complaint} on line {line}"


def _as_meant(step: Json) -> None:
    """People number their steps, leave fields empty, and write one need without brackets."""
    for empty in [name for name, value in step.items() if value is None]:
        del step[empty]
    if type(step.get("id")) is int:
        step["id"] = str(step["id"])
    needs = step.get("needs")
    needs = needs if isinstance(needs, list) else [] if needs is None else [needs]
    step["needs"] = [str(need) if type(need) is int else need for need in needs]
