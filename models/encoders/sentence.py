"""Sentence embeddings from a sentence-transformers model or an OpenAI-compatible endpoint."""

import hashlib
import threading
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol

import httpx
import msgspec
import numpy as np
from safetensors.numpy import load_file, save

from config.errors import InputError
from config.loading import read_key
from config.training import TrainingOptions
from models.arrays import Floats, Tensors, pack_text, prefixed, under, unit_rows, unpack_text
from models.encoders.checkpoints import (
    keep_both_ends,
    opening,
    pack_checkpoint,
    require_transformers,
    unpacked_checkpoint,
)
from models.files import write_atomically
from models.predictors.interface import Progress, no_progress

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L12-v2"
_BATCH = 128
# Safely inside the 8,192 tokens of OpenAI's embedding models, even at two tokens a character.
_HOSTED_CHARACTERS = 4000
_HOSTED_TRIES = 4


class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> Floats:
        """Unit vectors, one for each text."""

    def tensors(self) -> Tensors: ...


class LocalEmbedder:
    def __init__(self, encoder: str) -> None:
        require_transformers()
        from sentence_transformers import SentenceTransformer

        with opening(encoder):
            self._model = SentenceTransformer(encoder)
        # A Hugging Face tokenizer changes its own settings on each call.
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> Floats:
        with self._lock:
            limit = self._model.max_seq_length
            if limit and callable(self._model.tokenizer):
                texts = [keep_both_ends(self._model.tokenizer, text, limit - 2) for text in texts]
            return unit_rows(self._model.encode(list(texts), batch_size=16, show_progress_bar=False))

    def tensors(self) -> Tensors:
        return prefixed("files", pack_checkpoint(lambda folder: self._model.save(folder, create_model_card=False)))


class _Endpoint(msgspec.Struct):
    base_url: str
    model: str
    key_env: str | None


class HostedEmbedder:
    def __init__(self, endpoint: _Endpoint) -> None:
        if not endpoint.base_url.startswith(("http://", "https://")) or any(mark in endpoint.base_url for mark in "?@"):
            raise InputError("--embeddings-url must be an http(s) address with no key in it: the profile stores it")
        self._endpoint = endpoint
        key = endpoint.key_env and read_key(endpoint.key_env, "the embeddings endpoint")
        headers = {"authorization": f"Bearer {key}"} if key else {}
        self._client = httpx.Client(base_url=endpoint.base_url, headers=headers, timeout=60)

    def embed(self, texts: Sequence[str]) -> Floats:
        body = {"model": self._endpoint.model, "input": [text[-_HOSTED_CHARACTERS:] or " " for text in texts]}
        try:
            by_index = {item["index"]: item["embedding"] for item in self._post(body).json()["data"]}
            return unit_rows(np.array([by_index[index] for index in range(len(texts))], np.float32))
        except (ValueError, KeyError, TypeError):
            raise InputError("the embeddings endpoint did not return one embedding for each text") from None

    def _post(self, body: dict[str, Any]) -> httpx.Response:
        for attempt in range(_HOSTED_TRIES):
            time.sleep(0.1 * (3**attempt - 1))
            try:
                response = self._client.post("embeddings", json=body)
            except httpx.HTTPError as error:
                raise InputError(f"the embeddings endpoint could not be reached ({type(error).__name__})") from None
            if response.status_code != 429 and response.status_code < 500:
                break
        if not response.is_success:
            raise InputError(f"the embeddings endpoint answered HTTP {response.status_code}")
        return response

    def tensors(self) -> Tensors:
        return {"endpoint": pack_text(msgspec.json.encode(self._endpoint).decode())}


class EmbeddingStore:
    """Embeds each text once for all folds and methods, and across runs if there is a cache folder."""

    def __init__(self, options: TrainingOptions) -> None:
        self.embedder: Embedder
        if options.embeddings_url is None:
            self.embedder = LocalEmbedder(options.encoder or DEFAULT_ENCODER)
        elif options.encoder is None:
            raise InputError("--embeddings-url needs --encoder, the name of the endpoint's model")
        else:
            self.embedder = HostedEmbedder(
                _Endpoint(options.embeddings_url, options.encoder, options.embeddings_key_env)
            )
        name = _digest(f"{options.encoder or DEFAULT_ENCODER} {options.embeddings_url}").hex()
        self._path = options.embedding_cache and options.embedding_cache / f"{name}.safetensors"
        self._known: dict[bytes, Floats] = {}
        if self._path and self._path.exists():
            stored = load_file(self._path)
            self._known = dict(zip(map(bytes, stored["digests"]), stored["vectors"], strict=True))

    def embed(self, texts: Sequence[str], progress: Progress = no_progress) -> Floats:
        # Sorted by length, so that batches need little padding.
        new = sorted({text for text in texts if _digest(text) not in self._known}, key=lambda text: (len(text), text))
        try:
            for start in range(0, len(new), _BATCH):
                batch = new[start : start + _BATCH]
                self._known.update(zip(map(_digest, batch), self.embedder.embed(batch), strict=True))
                progress((start + len(batch)) / len(new))
        finally:
            if new:
                self._save()
        return np.array([self._known[_digest(text)] for text in texts], np.float32)

    def tensors(self) -> Tensors:
        return self.embedder.tensors()

    def _save(self) -> None:
        if self._path and self._known:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            digests = np.array([list(digest) for digest in self._known], np.uint8)
            write_atomically(self._path, save({"digests": digests, "vectors": np.array(list(self._known.values()))}))


embedding_store = lru_cache(1)(EmbeddingStore)


def load_embedder(tensors: Tensors) -> Embedder:
    if "endpoint" in tensors:
        return HostedEmbedder(msgspec.json.decode(unpack_text(tensors["endpoint"]), type=_Endpoint))
    with unpacked_checkpoint(under("files", tensors)) as folder:
        return LocalEmbedder(folder)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]
