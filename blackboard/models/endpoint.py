"""HTTP to a provider, and what its errors mean. The only place that holds a key."""

import ipaddress
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp
import msgspec

from blackboard.models.failures import ModelError

T = TypeVar("T")

LARGEST_ANSWER = 64 * 2**20
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|prompt is too long|maximum (model|input) length"
    r"|too large to process",
    re.I,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_error|spend limit", re.I)
# Providers echo a refused key with its middle starred out.
_KEY_LIKE = re.compile(r"\bsk-[\w*.-]+|[\w-]+\*{4,}[\w-]*")


def _bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


class Endpoint:
    def __init__(
        self, url: str, key_env: str, timeout: float, headers: Callable[[str], dict[str, str]] = _bearer
    ) -> None:
        self.url = checked_url(url)
        self.key_env = key_env
        self.timeout = timeout
        self._headers = headers
        self.host = urlsplit(self.url).hostname or ""

    @property
    def on_this_machine(self) -> bool:
        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host == "localhost"
        return address.is_loopback or address.is_unspecified

    def require_key(self) -> None:
        if not self._key():
            raise ModelError("model_denied", f"{self.host} needs a key: set {self.key_env}.")

    def _key(self) -> str:
        key = os.environ.get(self.key_env, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ModelError(
                "model_denied", f"{self.key_env} holds characters that no key has. Set it again."
            )
        return key

    async def call(self, path: str, shape: type[T], body: Any = None, *, timeout: float | None = None) -> T:
        """POST the body, or GET without one. Errors leave their causes behind: those hold the headers."""
        timeout = timeout or self.timeout
        try:
            async with (
                # A proxy from the environment must not carry a local model's input off the machine.
                aiohttp.ClientSession(trust_env=not self.on_this_machine) as session,
                session.request(
                    "GET" if body is None else "POST",
                    self.url + path,
                    data=None if body is None else aiohttp.BytesPayload(msgspec.json.encode(body)),
                    headers={"Content-Type": "application/json", **self._headers(self._key())},
                    timeout=aiohttp.ClientTimeout(total=timeout),
                    allow_redirects=False,
                ) as response,
            ):
                answer = await self._read(response)
        except TimeoutError:
            raise ModelError("model_timeout", f"{self.url} did not answer in {timeout:g} s.") from None
        except aiohttp.ClientError as error:
            detail = f"Cannot reach {self.url}: {self._redact(str(error))}. Is the model's server running?"
            raise ModelError("model_unavailable", detail) from None
        if response.status >= 300:
            raise self._failure(response, answer.decode(errors="replace"))
        try:
            return msgspec.json.decode(answer, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            detail = f"{self.url}{path} does not answer as this provider should ({error}). Check the URL."
            raise ModelError("model_unavailable", self._redact(detail)) from None

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        answer = bytearray()
        async for chunk in response.content.iter_any():
            answer += chunk
            if len(answer) > LARGEST_ANSWER:
                raise ModelError("model_rejected", f"{self.url} sent an answer of over 64 MiB.")
        return bytes(answer)

    def _redact(self, text: str) -> str:
        key = self._key()
        return _KEY_LIKE.sub("[key]", text.replace(key, "[key]") if key else text)

    def _failure(self, response: aiohttp.ClientResponse, body: str) -> ModelError:
        status = response.status
        said = f"{self.url} answered {status}: {' '.join(self._redact(_message(body)[:4000]).split())[:300]}"
        if status in (401, 403):
            return ModelError("model_denied", f"{said} Check the key in {self.key_env}.")
        if status == 402 or _NO_CREDIT.search(body):
            return ModelError("model_denied", f"{said} Check the account's credit.")
        if status == 429:
            return ModelError("model_rate_limited", said, retry_after=_retry_after(response))
        if status == 413 or _TOO_LONG.search(body):
            return ModelError("model_too_long", said)
        if status == 404:
            return ModelError("model_unknown", f"{said} Check the model's name and the URL.")
        if status in (408, 409) or status >= 500:
            return ModelError("model_unavailable", said, retry_after=_retry_after(response))
        if status < 400:
            return ModelError("model_rejected", f"{self.url} redirects elsewhere. Name the final URL.")
        return ModelError("model_rejected", said)


def checked_url(url: str) -> str:
    """Names of models are shown and recorded, so a URL that could hold a secret is refused unquoted."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ModelError("model_unknown", "A model's URL looks like http://127.0.0.1:8080/v1.")
    if "@" in parts.netloc or parts.query:
        detail = "A model's URL may hold no password and no query. Put the key in BLACKBOARD_MODEL_KEY."
        raise ModelError("model_unknown", detail)
    return url.rstrip("/")


def _message(body: str) -> str:
    try:
        error = msgspec.json.decode(body, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return body
    inner = error.get("error", error)
    return str(inner.get("message", body) if isinstance(inner, dict) else inner)


def _retry_after(response: aiohttp.ClientResponse) -> float | None:
    try:
        if milliseconds := response.headers.get("Retry-After-Ms"):
            return float(milliseconds) / 1000
        return float(response.headers.get("Retry-After", ""))
    except ValueError:
        return None
