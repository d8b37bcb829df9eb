"""Cheap measurements of text: its mix of characters, and its length in tokens."""

import string

import numpy as np

from models.arrays import Integers

# Each kind of byte, and the tokens that one adds: least squares against the counts recorded in zeroeval, mmlu-pro,
# routellm and routerbench-subset. Those hold almost nothing but ASCII, so the last rate is an assumption: about one
# token for a three-byte character.
_KINDS = (
    (string.ascii_lowercase, 0.11),
    (string.ascii_uppercase, 0.8),
    (" \t", 0.52),
    ("\n", 0.7),
    (string.digits, 0.95),
    (".,;:!?'\"", 0.46),
    ("()[]{}", 0.46),
    ("#$%&*+-/<=>@\\^_`|~", 0.46),
    ("", 0.3),
)
KIND_COUNT = len(_KINDS)
_KIND_OF_BYTE = bytes(
    next((kind for kind, (members, _) in enumerate(_KINDS) if chr(byte) in members), KIND_COUNT - 1)
    for byte in range(256)
)
_HUNDREDTHS_OF_BYTE = bytes(round(100 * _KINDS[kind][1]) for kind in _KIND_OF_BYTE)
_SAMPLE_BLOCKS, _BLOCK_CHARACTERS = 64, 128


def count_byte_kinds(text: str) -> Integers:
    return np.bincount(np.frombuffer(text.encode().translate(_KIND_OF_BYTE), np.uint8), minlength=KIND_COUNT)


def estimate_tokens(text: str) -> int:
    """Estimate how many tokens a provider will bill. Long text is sampled, so this takes constant time."""
    if not text:
        return 0
    sample = text
    if len(text) > _SAMPLE_BLOCKS * _BLOCK_CHARACTERS:
        starts = range(0, len(text), len(text) // _SAMPLE_BLOCKS)
        sample = "".join([text[start : start + _BLOCK_CHARACTERS] for start in starts])
    # Indentation and padding merge into few tokens.
    hundredths = sample.replace("    ", " ").encode().translate(_HUNDREDTHS_OF_BYTE)
    tokens = int(np.add.reduce(np.frombuffer(hundredths, np.uint8))) / 100
    return max(1, round(tokens * len(text) / len(sample)))
