"""Log records as lines of text or of JSON, each with the fields that it was given."""

import logging
from datetime import UTC, datetime
from typing import Any

import msgspec
from aiohttp.http_exceptions import HttpProcessingError

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return {
        name: value for name, value in vars(record).items() if name not in _BUILT_IN and value is not None
    }


def _json(value: object) -> str:
    return msgspec.json.encode(value, enc_hook=str).decode()


def _whole(text: str) -> str:
    """Half of a surrogate pair has no UTF-8."""
    return text.encode(errors="backslashreplace").decode()


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={_json(value)}" for name, value in _fields(record).items())
        return f"{self.formatTime(record)} {record.levelname} {record.name}: {record.message}{fields}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _whole(record.getMessage()),
            **_fields(record),
        }
        if record.exc_info:
            line["exception"] = _whole(self.formatException(record.exc_info))
        return _json(line)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a request that it cannot parse with the line at fault, which may hold a token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def start_logging(format: str, level: str) -> None:
    """Libraries stay at warnings: below that, some of them quote requests."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if format == "json" else TextFormatter())
    handler.addFilter(_is_our_fault)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("blackboard").setLevel(level.upper())
