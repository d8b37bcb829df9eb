"""Array types and helpers that every predictor needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Tensors = dict[str, NDArray[Any]]


def unit_rows(rows: Floats) -> Floats:
    scaled: Floats = rows / np.sqrt((rows * rows).sum(axis=1, keepdims=True) + 1e-12)
    return scaled


def clamp(values: Floats, low: float | Floats, high: float | Floats) -> Floats:
    """As np.clip, whose checks take longer than clipping one prompt's values."""
    return np.minimum(np.maximum(values, low), high)


def sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def logit(probabilities: Floats) -> Floats:
    inside = clamp(probabilities, 1e-4, 1 - 1e-4)
    logits: Floats = np.log(inside / (1 - inside))
    return logits


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.partition(".")[2]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}


def pack_text(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(), np.uint8)


def unpack_text(tensor: NDArray[np.uint8]) -> str:
    return tensor.tobytes().decode()
