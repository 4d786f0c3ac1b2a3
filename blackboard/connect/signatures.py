"""Signing and checking requests, by the Standard Webhooks scheme and by Slack's."""

import hmac
import secrets
from base64 import b64decode, b64encode
from collections.abc import Mapping

from blackboard.errors import Problem

TOLERANCE_SECONDS = 300

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + b64encode(secrets.token_bytes(32)).decode()


def checked_secret(secret: str) -> str:
    try:
        sound = 24 <= len(b64decode(secret.removeprefix(_PREFIX), validate=True)) <= 64
    except ValueError:
        sound = False
    if not sound:
        raise Problem(422, "bad_secret", "A signing secret is whsec_ and 24 to 64 bytes in base64.")
    return secret


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _signature(secret: str, id: str, timestamp: str, body: bytes) -> str:
    key = b64decode(secret.removeprefix(_PREFIX))
    return "v1," + b64encode(hmac.digest(key, _bytes(f"{id}.{timestamp}.") + body, "sha256")).decode()


def signed_headers(secret: str, id: str, body: bytes, now: float) -> dict[str, str]:
    timestamp = str(int(now))
    return {
        "Content-Type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": timestamp,
        "webhook-signature": _signature(secret, id, timestamp, body),
    }


def bad_signature() -> Problem:
    """The same whether or not the address exists."""
    return Problem(
        401, "bad_signature", "The signature is missing or wrong. Check the address and its secret."
    )


def _check(expected: str, given: list[str], timestamp: str, now: float) -> None:
    if not any(hmac.compare_digest(expected.encode(), _bytes(each)) for each in given):
        raise bad_signature()
    if not (timestamp.isdecimal() and len(timestamp) < 16) or abs(now - int(timestamp)) > TOLERANCE_SECONDS:
        raise Problem(
            401,
            "stale_signature",
            "The request's time is over 5 minutes from the server's. Check both clocks.",
        )


def verify(secret: str, headers: Mapping[str, str], body: bytes, now: float) -> str:
    """Gives the id of the message."""
    id, timestamp = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
    given = headers.get("webhook-signature", "").split() if id else []
    _check(_signature(secret, id, timestamp, body), given, timestamp, now)
    return id


def verify_slack(secret: str, headers: Mapping[str, str], body: bytes, now: float) -> str:
    """Gives the signature, which is all that names a request."""
    timestamp = headers.get("X-Slack-Request-Timestamp", "")
    expected = "v0=" + hmac.digest(secret.encode(), _bytes(f"v0:{timestamp}:") + body, "sha256").hex()
    _check(expected, [headers.get("X-Slack-Signature", "")], timestamp, now)
    return expected
