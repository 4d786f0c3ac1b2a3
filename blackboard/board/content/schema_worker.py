"""The process in which JSON Schemas are compiled and applied.

A few lines of schema can take for ever, through references or patterns, and native code cannot be
interrupted. So it runs here, where a watchdog ends the whole process when its time is up.
"""

import faulthandler
import json
import signal
import sys
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs
import msgspec

from blackboard.board.content.schemas import LENGTH_BYTES, Job, Violation
from blackboard.resources import limit_memory

_MOST_BYTES = 2**30
_MOST_VIOLATIONS = 10
_LONGEST_MESSAGE = 300


def _parse(text: bytes) -> Any:
    return json.loads(text, parse_float=Decimal)


@lru_cache(256)
def _validator(schema: bytes) -> Any:
    return jsonschema_rs.validator_for(_parse(schema), offline=True, mask="The value")


def _violation(position: int, error: Exception) -> Violation:
    path, message = [], str(error) or "A number is out of range"
    if isinstance(error, jsonschema_rs.ValidationError):
        path, message = list(error.instance_path), error.message
        if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Required):
            path.append(error.kind.property)
        elif isinstance(error.kind, jsonschema_rs.ValidationErrorKind.AdditionalProperties):
            path.append(error.kind.unexpected[0])
    pointer = "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)
    return Violation(position, pointer[:_LONGEST_MESSAGE], message[:_LONGEST_MESSAGE])


def _violations(job: Job) -> list[Violation]:
    """Those of the first check that fails."""
    for position, (schema, value) in enumerate(job.checks):
        try:
            validator = _validator(job.schemas[schema])
            if value is not None and not validator.is_valid(parsed := _parse(value)):
                errors = islice(validator.iter_errors(parsed), _MOST_VIOLATIONS)
                return [_violation(position, error) for error in errors]
        except (ValueError, ArithmeticError, jsonschema_rs.ReferencingError) as error:
            return [_violation(position, error)]
    return []


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    limit_memory(_MOST_BYTES)
    sys.set_int_max_str_digits(0)
    jobs, answers = sys.stdin.buffer, sys.stdout.buffer
    while length := jobs.read(LENGTH_BYTES):
        job = msgspec.msgpack.decode(jobs.read(int.from_bytes(length)), type=Job)
        faulthandler.dump_traceback_later(job.seconds, exit=True)
        answer = msgspec.msgpack.encode(_violations(job))
        faulthandler.cancel_dump_traceback_later()
        answers.write(len(answer).to_bytes(LENGTH_BYTES) + answer)
        answers.flush()


if __name__ == "__main__":
    main()
