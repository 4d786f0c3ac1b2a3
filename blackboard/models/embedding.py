"""Turning text into vectors, in this process or at an endpoint."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from blackboard.models import weights
from blackboard.models.failures import ModelError
from blackboard.models.providers import parse_name

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from blackboard.models.endpoint import Endpoint

    Vectors = NDArray[np.float32]

DEFAULT_EMBEDDER = "local:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BATCH = 32
WINDOW_TOKENS = 256


class Embedder(ABC):
    """Vectors from embedders of different ``name`` must never be compared."""

    name: str
    local: bool

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of unit length for each text, so a dot product is the cosine."""
        import numpy as np

        if not texts:
            return np.empty((0, 0), np.float32)
        # Texts of like length share a batch, which saves most of the padding.
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        batches = [order[start : start + BATCH] for start in range(0, len(order), BATCH)]
        rows = [await self.embed_batch([texts[index] or " " for index in batch]) for batch in batches]
        vectors = np.concatenate(rows, dtype=np.float32)[np.argsort(order)]
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors

    @abstractmethod
    async def embed_batch(self, texts: list[str]) -> Any:
        """A row of numbers for each text."""


def tokens_to_embed(texts: Sequence[str]) -> int:
    """An estimate that errs high: English has about four bytes to a token, and Chinese three."""
    return sum(len(text.encode()) // 3 + 1 for text in texts)


def default_embedder_name() -> str | None:
    """``BLACKBOARD_EMBEDDER``, which may be ``none``; or a multilingual model with the ``local`` extra."""
    name = os.environ.get("BLACKBOARD_EMBEDDER", "").strip()
    if name.lower() == "none":
        return None
    return name or (DEFAULT_EMBEDDER if weights.installed() else None)


async def open_embedder(name: str) -> Embedder:
    """Names are those of language models: ``local:``, ``ollama:`` or ``openai:``."""
    provider, connection = parse_name(name)
    if provider == "local":
        return await weights.in_model_thread(lambda: LocalEmbedder(connection.model))
    from blackboard.models import ollama, openai

    if provider == "openai":
        endpoint = openai.endpoint_for(connection)
        listed = await openai.find_model(endpoint, connection.model)
        if not openai.is_ollama(endpoint, listed):
            local = endpoint.on_this_machine and listed.owned_by in openai.RUN_THEIR_OWN
            return EndpointEmbedder(name, endpoint, "/embeddings", listed.id, local)
        provider, connection = "ollama", replace(connection, model=listed.id, url=endpoint.url)
    if provider == "ollama":
        # An Ollama on this machine may pass a model's input on to its cloud.
        local = (await ollama.connect(connection)).local
        endpoint = ollama.endpoint_for(connection)
        return EndpointEmbedder(name, endpoint, "/v1/embeddings", connection.model, local)
    raise ModelError("model_unknown", f"{provider} gives no embeddings. Use local:, ollama: or openai:.")


class LocalEmbedder(Embedder):
    local = True

    def __init__(self, model: str) -> None:
        self.name = f"local:{model}"
        self._tokenizer, self._model = weights.load(model, "AutoModel")

    async def embed_batch(self, texts: list[str]) -> Any:
        return await weights.in_model_thread(lambda: self._pool(texts))

    def _pool(self, texts: list[str]) -> Any:
        """The mean direction of a text's tokens. A long text is read in windows, so none of it is lost."""
        import torch

        windows = self._tokenizer(
            texts,
            max_length=min(WINDOW_TOKENS, self._tokenizer.model_max_length),
            truncation=True,
            return_overflowing_tokens=True,
            padding=True,
            return_tensors="pt",
        ).to(self._model.device)
        owners = windows.pop("overflow_to_sample_mapping")
        with torch.inference_mode():
            sums = torch.zeros(len(texts), self._model.config.hidden_size, device=self._model.device)
            for start in range(0, len(owners), BATCH):
                part = {name: rows[start : start + BATCH] for name, rows in windows.items()}
                tokens = self._model(**part).last_hidden_state * part["attention_mask"].unsqueeze(-1)
                sums.index_add_(0, owners[start : start + BATCH], tokens.float().sum(1))
            return sums.cpu().numpy()


class _Row(Struct):
    embedding: list[float]
    index: int = 0


class _Rows(Struct):
    data: list[_Row]


class EndpointEmbedder(Embedder):
    def __init__(self, name: str, endpoint: Endpoint, path: str, model: str, local: bool) -> None:
        self.name, self.local = name, local
        self._endpoint, self._path, self._model = endpoint, path, model

    async def embed_batch(self, texts: list[str]) -> Any:
        """What is too long for the model is embedded in halves, so that it holds up nothing else."""
        try:
            return await self._request(texts)
        except ModelError as error:
            # Each server has its own words for too long, so any refusal of the input may mean that.
            refused = error.failure in ("model_too_long", "model_rejected")
            if not refused or (len(texts) == 1 and len(texts[0]) < 64):
                raise
        if len(texts) > 1:
            return [(await self.embed_batch([text]))[0] for text in texts]
        middle = len(texts[0]) // 2
        return [(await self.embed([texts[0][:middle], texts[0][middle:]])).sum(axis=0)]

    async def _request(self, texts: list[str]) -> Any:
        rows = (await self._endpoint.call(self._path, _Rows, {"model": self._model, "input": texts})).data
        if len(rows) != len(texts) or len({len(row.embedding) for row in rows}) != 1:
            raise ModelError("model_invalid_reply", f"{self.name} did not give one vector for each text.")
        return [row.embedding for row in sorted(rows, key=lambda row: row.index)]
