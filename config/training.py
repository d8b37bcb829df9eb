"""How a predictor is fitted."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class TrainingOptions:
    # knn and roberta
    encoder: str | None = None
    embeddings_url: str | None = None
    embeddings_key_env: str | None = None
    embedding_cache: Path | None = None
    epochs: int = 3
    max_tokens: int = 256
    frozen_layers: int = 0
    # blend: keep no term or neighbour that fewer prompts than this stand behind.
    least_support: int = 1
