"""The static encoder's tokenizer and its table of one vector per token."""

import string
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from models.arrays import Integers, Tensors, pack_text, unpack_text

BASE_TABLE = Path(__file__).with_name("base_table.safetensors")
# The size of a number says more about difficulty than its value, and no profile then holds a user's figures.
_FOLD_CASE_AND_DIGITS = bytes.maketrans(
    (string.ascii_uppercase + string.digits).encode(), (string.ascii_lowercase + "0" * 10).encode()
)
_WORDS_KEPT = 2**16
_LONGEST_KEPT_WORD = 48


class TokenTable:
    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors
        self.vectors = tensors["codes"] * tensors["scales"][:, None]
        self._tokenizer = Tokenizer.from_str(unpack_text(tensors["tokenizer"]))
        # WordPiece never looks across a space, so the tokens of a word can be looked up instead of found again.
        self._common_word = lru_cache(_WORDS_KEPT)(self._word)

    def tokenize(self, text: str) -> Integers:
        words = text.encode().translate(_FOLD_CASE_AND_DIGITS).split()
        common, rare = self._common_word, self._word
        packed = b"".join([common(word) if len(word) <= _LONGEST_KEPT_WORD else rare(word) for word in words])
        return np.frombuffer(packed, np.int32)

    def _word(self, word: bytes) -> bytes:
        return np.array(self._tokenizer.encode(word.decode(), add_special_tokens=False).ids, np.int32).tobytes()


@cache
def base_table() -> TokenTable:
    return TokenTable(load_file(BASE_TABLE))


def build_table(encoder: str, dimensions: int = 128) -> Tensors:
    """Take a sentence-transformers model's token embeddings, centre them and keep their main directions as int8."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(encoder, device="cpu")
    tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_truncation()
    tokenizer.no_padding()
    embeddings = model[0].auto_model.get_input_embeddings().weight.detach().numpy()
    in_use = sorted(index for token, index in tokenizer.get_vocab().items() if not token.startswith("[unused"))
    centred = embeddings - embeddings[in_use].mean(axis=0)
    vectors = centred @ np.linalg.svd(centred[in_use], full_matrices=False)[2][:dimensions].T
    scales = np.abs(vectors).max(axis=1) / 127
    return {
        "codes": (vectors / scales[:, None]).round().astype(np.int8),
        "scales": scales.astype(np.float32),
        "tokenizer": pack_text(tokenizer.to_str()),
    }
