"""Carry a Hugging Face model inside a profile, so that serving never reaches a model hub."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from config.errors import InputError
from models.arrays import Tensors

# Generous for any tokenizer, and it bounds the work on a very long prompt.
_MOST_CHARACTERS_PER_TOKEN = 16


def require_transformers() -> None:
    if find_spec("sentence_transformers") is None:
        raise InputError('this method needs the transformers extra: pip install ".[transformers]" in the checkout')
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()


@contextmanager
def opening(encoder: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"cannot open the encoder {encoder!r}: {str(error).strip().splitlines()[0]}") from None


def pack_checkpoint(save: Callable[[str], object]) -> Tensors:
    with TemporaryDirectory() as folder:
        save(folder)
        paths = [path for path in Path(folder).rglob("*") if path.is_file()]
        return {path.relative_to(folder).as_posix(): np.fromfile(path, np.uint8) for path in paths}


@contextmanager
def unpacked_checkpoint(files: Tensors) -> Iterator[str]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            path = Path(folder, name).resolve()
            if not path.is_relative_to(Path(folder).resolve()) or path.suffix in (".bin", ".pt", ".pkl", ".py"):
                raise InputError(f"the profile holds a file that no encoder needs: {name!r}")
            path.parent.mkdir(parents=True, exist_ok=True)
            content.tofile(path)
        yield folder


def keep_both_ends(tokenizer: Any, text: str, limit: int) -> str:
    """Cut the middle out of a text of more than `limit` tokens. Plain truncation would drop a closing question."""
    margin = limit * _MOST_CHARACTERS_PER_TOKEN
    if len(text) > 2 * margin:
        text = f"{text[:margin]} {text[-margin:]}"
    offsets = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)["offset_mapping"]
    if len(offsets) <= limit:
        return text
    half = limit // 2
    return f"{text[: offsets[half - 1][1]]} {text[offsets[-half][0] :]}"
