"""Reading recorded opinions and their true answers from CSV, as spreadsheets save it."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from statistics import median
from unicodedata import normalize

from msgspec import Struct

from blackboard.arbiter.case import Case, Seat, Vote
from blackboard.errors import Problem

# With more distinct answers than this, questions are taken not to share their options.
MOST_SHARED_OPTIONS = 12
ANOTHER_ANSWER = "\0another answer"
_HEADER_WITHIN = 30
_LONGEST_HEADER = 10_000

Row = dict[str, str]


class Recording(Struct):
    cases: list[Case]
    truth: dict[str, str]


def _bad(path: Path, line: int | None, message: str) -> Problem:
    return Problem(422, "bad_csv", f"{path}, line {line}: {message}" if line else f"{path}: {message}")


def _folded(text: str) -> str:
    return normalize("NFKC", text).casefold()


def read_recording(opinions: Path, truth_file: Path) -> Recording:
    # A spreadsheet turns true into TRUE, so answers are compared whatever their case.
    spellings: dict[str, str] = {}
    votes = _read_votes(opinions, spellings)
    shared = tuple(sorted(spellings.values())) if len(spellings) <= MOST_SHARED_OPTIONS else None
    truth = _read_truth(truth_file, spellings)
    if unknown := [question for question in votes if question not in truth]:
        more = f" or {len(unknown) - 1} others" if unknown[1:] else ""
        raise _bad(truth_file, None, f"there is no true answer for the question {unknown[0]}{more}. Add it.")
    if not any(vote.answer == truth[question] for question in votes for vote in votes[question].values()):
        seen = ", ".join(list(spellings.values())[:5])
        raise _bad(truth_file, None, f"no opinion matches any of these answers. Spell them the same: {seen}.")

    # A standing panel sits on every question, and one who gave no opinion abstains. A crowd takes turns.
    agents = sorted({agent for given in votes.values() for agent in given})
    standing = len(agents) <= 2 * median(map(len, votes.values()))
    seats = {agent: Seat(agent, agent) for agent in agents}
    cases = []
    for question, answer in truth.items():
        given = votes.get(question, {})
        panel = agents if standing else sorted(given)
        options = shared or (*sorted({str(v.answer) for v in given.values() if v.answer}), ANOTHER_ANSWER)
        truth[question] = answer if shared or answer in options else ANOTHER_ANSWER
        cast = tuple(given.get(agent) or Vote(agent, None) for agent in panel)
        cases.append(
            Case(question=question, options=options, panel=tuple(map(seats.__getitem__, panel)), votes=cast)
        )
    return Recording(cases, truth)


def _read_votes(path: Path, spellings: dict[str, str]) -> dict[str, dict[str, Vote]]:
    votes: dict[str, dict[str, Vote]] = defaultdict(dict)
    agents: dict[str, str] = {}
    for line, row in _rows(path, ("question", "agent", "answer")):
        question, answer = row["question"], row["answer"]
        agent = agents.setdefault(_folded(row["agent"]), row["agent"])
        if not question or not agent:
            raise _bad(path, line, f"the {'agent' if question else 'question'} is empty. Fill it in.")
        vote = Vote(
            agent,
            spellings.setdefault(_folded(answer), answer) if answer else None,
            _confidence(path, line, row.get("confidence", "")),
            model=row.get("model") or None,
        )
        if votes[question].setdefault(agent, vote) != vote:
            raise _bad(path, line, f"{agent} has a different opinion on {question} further up. Keep one.")
    if not spellings:
        raise _bad(path, None, "there are no opinions under the header.")
    return dict(votes)


def _read_truth(path: Path, spellings: dict[str, str]) -> dict[str, str]:
    truth: dict[str, str] = {}
    for line, row in _rows(path, ("question", "answer")):
        question, answer = row["question"], spellings.get(_folded(row["answer"]), row["answer"])
        if not question or not answer:
            raise _bad(path, line, f"the {'answer' if question else 'question'} is empty. Fill it in.")
        if truth.setdefault(question, answer) != answer:
            raise _bad(path, line, f"{question} has a different answer further up. Keep one.")
    return truth


def _confidence(path: Path, line: int, cell: str) -> float | None:
    if not cell:
        return None
    typed = _folded(cell)
    with suppress(ArithmeticError):
        value = Decimal(typed.removesuffix("%").replace(",", ".")) / (100 if typed.endswith("%") else 1)
        if 0 <= value <= 1:
            return float(value)
    raise _bad(path, line, f"the confidence {cell[:40]!r} is not from 0 to 1. Write 0.85 or 85%, or nothing.")


def _rows(path: Path, columns: tuple[str, ...]) -> Iterator[tuple[int, Row]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise _bad(path, None, "this is not UTF-8 text. Save it as CSV UTF-8.") from error
    lines = io.StringIO(text).readlines()
    start, separator, header = _find_header(path, lines, columns)
    if twice := [name for name in (*columns, "confidence") if header.count(name) > 1]:
        raise _bad(path, start, f"two columns are called {twice[0]}. Keep one.")
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    line = start
    try:
        for cells in reader:
            line, values = start + reader.line_num, [cell.strip() for cell in cells]
            if any(values[len(header) :]):
                fix = f"Put quotes around any value that holds {separator!r}."
                raise _bad(path, line, f"there are more values than columns. {fix}")
            if (
                any(values)
                and not values[0].startswith("```")
                and [value.lower() for value in values] != header
            ):
                yield line, dict.fromkeys(header, "") | dict(zip(header, values, strict=False))
    except csv.Error as error:
        raise _bad(path, line + 1, f"this is not CSV ({error}). Look for a stray quote.") from error


def _find_header(path: Path, lines: list[str], columns: tuple[str, ...]) -> tuple[int, str, list[str]]:
    """Its line number, separator and names. A title may stand above it."""
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True))
            header = [cell.strip().lower() for cell in cells]
            if set(columns) <= set(header):
                return number, separator, header
    raise _bad(path, None, f"found no header row with the columns {', '.join(columns)}. Add one.")
