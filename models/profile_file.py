"""The profile format: a safetensors file with a version, a checksum, a JSON description and the arrays."""

import hashlib
from pathlib import Path

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from config.errors import InputError
from models.arrays import Tensors, prefixed, under
from models.files import write_atomically
from models.predictors.interface import Reference
from models.predictors.methods import load_predictor
from models.profile import Description, Profile

FORMAT_VERSION = 1
STARTER_PROFILE = Path(__file__).parent / "starter" / "starter.profile"
# One metadata entry holds everything, because safetensors writes several in no fixed order.
_HEADER_KEY = "carrot-profile"


class _Header(msgspec.Struct):
    version: int
    sha256: str
    description: msgspec.Raw


def save_profile(profile: Profile, path: Path) -> None:
    tensors = prefixed("predictor", profile.predictor.tensors()) | prefixed("reference", profile.reference._asdict())
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    description = msgspec.json.encode(profile.description)
    header = _Header(FORMAT_VERSION, _checksum(description, tensors), msgspec.Raw(description))
    write_atomically(path, save(tensors, {_HEADER_KEY: msgspec.json.encode(header).decode()}))


def load_profile(path: Path | None) -> Profile:
    """Open a profile, or the starter when `path` is None."""
    path = path or STARTER_PROFILE
    if not path.is_file():
        raise InputError(f"no profile at {path}; make one with `carrot train`")
    damaged = InputError(f"{path} is damaged or is not a profile; copy it again or run `carrot train`")
    try:
        with safe_open(path, "numpy") as file:
            header = msgspec.json.decode((file.metadata() or {}).get(_HEADER_KEY, ""), type=_Header)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not iterable)
    except (SafetensorError, msgspec.DecodeError):
        raise damaged from None
    if header.version > FORMAT_VERSION:
        raise InputError(f"{path} has format {header.version} and this release reads up to {FORMAT_VERSION}; upgrade")
    if header.sha256 != _checksum(bytes(header.description), tensors):
        raise damaged
    description = msgspec.json.decode(header.description, type=Description)
    # A later starter keeps its tiers and its encoder, so what was learned on this one carries over.
    profile_id = "starter" if description.tiered else header.sha256[:16]
    predictor = load_predictor(description.method, under("predictor", tensors))
    return Profile(description, predictor, Reference(**under("reference", tensors)), profile_id)


def _checksum(description: bytes, tensors: Tensors) -> str:
    digest = hashlib.sha256(description)
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {tensor.shape}".encode())
        digest.update(tensor.data)
    return digest.hexdigest()
