"""The static encoder's tokenizer and its table of one vector per token."""

import re
import string
from array import array
from functools import cache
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
_PUNCTUATION = re.compile(b"([%s])" % re.escape(string.punctuation).encode())
_WORDS_KEPT = 2**15
_LONGEST_KEPT_WORD = 48


class _WordTokens(dict[bytes, bytes]):
    """WordPiece never looks across a space or a punctuation mark, so a word's packed token ids can be looked up."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._word_pieces = tokenizer.model

    def __missing__(self, word: bytes) -> bytes:
        if word.isalnum():  # nothing to normalise or split, which is most of the tokenizer's time
            packed = array("i", [token.id for token in self._word_pieces.tokenize(word.decode())]).tobytes()
        elif len(word) > 1 and len(parts := _PUNCTUATION.split(word)) > 1:
            packed = b"".join(map(self.__getitem__, parts))
        else:
            packed = array("i", self._tokenizer.encode(word.decode(), add_special_tokens=False).ids).tobytes()
        if len(self) >= _WORDS_KEPT:
            self.clear()
        if len(word) <= _LONGEST_KEPT_WORD:
            self[word] = packed
        return packed


class TokenTable:
    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors
        # A token's vector is its codes times its scale. As int8 the table is a quarter of the size.
        self.codes, self.scales = tensors["codes"], tensors["scales"]
        self._words = _WordTokens(Tokenizer.from_str(unpack_text(tensors["tokenizer"])))

    def tokenize(self, text: str) -> Integers:
        words = text.encode().translate(_FOLD_CASE_AND_DIGITS).split()
        return np.frombuffer(b"".join(map(self._words.__getitem__, words)), np.intc)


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
