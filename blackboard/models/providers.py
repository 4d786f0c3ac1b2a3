"""From a name as typed after ``--model`` to a model."""

import os
import re
from collections.abc import Awaitable, Callable, Container
from importlib.metadata import entry_points
from pkgutil import resolve_name

from msgspec.structs import replace

from blackboard.errors import Problem
from blackboard.models.adapter import Adapter, Connection
from blackboard.models.attempts import Patience
from blackboard.models.endpoint import checked_url
from blackboard.models.failures import ModelError
from blackboard.models.model import SingleModel

AUTO = "auto"
"""In place of a name: whatever the routing table picks."""
ENTRY_POINT_GROUP = "blackboard.models"
_BUNDLED = {name: f"blackboard.models.{name}:connect" for name in ("anthropic", "local", "ollama", "openai")}
_AT_URL = re.compile(r"(?:^|@)(?=https?://)", re.IGNORECASE)


def parse_name(name: str) -> tuple[str, Connection]:
    """``PROVIDER:MODEL``, optionally with ``@URL``; a bare URL; or a hub name or folder, which is local."""
    head, *urls = _AT_URL.split(name.strip(), maxsplit=1)
    url = urls[0] if urls else None
    provider, colon, model = head.partition(":")
    provider = provider.lower()
    if colon and (provider in _BUNDLED or provider in _installed()):
        if model or (url and provider == "openai"):
            return provider, Connection(model=model, url=url)
    elif url:
        return "openai", Connection(model=head, url=url)
    elif os.path.isdir(head) or ("/" in head and not colon):
        return "local", Connection(model=head)
    providers = ", ".join(sorted({*_BUNDLED, *_installed()}))
    raise ModelError(
        "model_unknown",
        f"Say where {head!r} runs, as PROVIDER:MODEL (providers: {providers}), for example ollama:qwen3:8b, "
        "or give the URL of an OpenAI-compatible server.",
    )


def check_name(name: str, table: Container[str]) -> None:
    """Refuse what is neither ``auto``, nor a name in the routing table, nor a provider's model."""
    try:
        if name != AUTO and name not in table and (url := parse_name(name)[1].url):
            checked_url(url)
    except ModelError as error:
        # No provider has failed: the fault is the request's.
        raise Problem(422, error.code, error.detail) from None


async def open_model(
    name: str,
    *,
    key_env: str | None = None,
    local: bool | None = None,
    context: int | None = None,
    timeout: float | None = None,
    retries: int = 2,
) -> SingleModel:
    """Connect to a model, or load it. ``local`` and ``context`` overrule what the provider finds out."""
    provider, connection = parse_name(name)
    connection = replace(
        connection,
        key_env=key_env,
        context=context or _from_environment("BLACKBOARD_MODEL_CONTEXT"),
        timeout=timeout or _from_environment("BLACKBOARD_MODEL_TIMEOUT") or connection.timeout,
    )
    adapter = await _provider(provider)(connection)
    model = SingleModel(adapter, Patience(retries), connection.timeout)
    if local is not None:
        model.local = local
    return model


def _installed() -> dict[str, str]:
    return {point.name.lower(): point.value for point in entry_points(group=ENTRY_POINT_GROUP)}


def _provider(name: str) -> Callable[[Connection], Awaitable[Adapter]]:
    try:
        connect: Callable[[Connection], Awaitable[Adapter]] = resolve_name(
            _BUNDLED.get(name) or _installed()[name]
        )
    except Exception as error:
        detail = f"The provider {name} fails to load ({error!r}). Reinstall or remove its plugin."
        raise ModelError("model_unknown", detail) from error
    return connect


def _from_environment(variable: str) -> int | None:
    value = os.environ.get(variable, "").strip()
    if value and not value.isdecimal():
        raise ModelError("model_unknown", f"{variable} must be a whole number.")
    return int(value) if value else None
