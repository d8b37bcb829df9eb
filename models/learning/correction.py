"""A learned correction to a profile's predictions. Its size is fixed, however much traffic it was fitted on."""

from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Tensors, clamp, logit, prefixed, sigmoid, under
from models.predictors.interface import Reference
from models.predictors.neighbours import Neighbours, familiarity

_LARGEST_LOG_RATIO = 6


class Term(NamedTuple):
    """How one kind of outcome departs from the profile: in logits for quality, in logs for length."""

    # Regions of the traffic, as a FAISS index.
    regions: Neighbours
    # For each region and model, from 0 (no evidence: keep the profile's prediction) to 1.
    evidence: Floats
    # For each model, the evidence from random choices, which holds in every region.
    random_evidence: Floats
    centre: Floats
    slopes: Floats
    intercepts: Floats
    counts: Floats

    def __call__(self, vectors: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the change and the evidence for each prompt and model, and each prompt's familiarity."""
        distances, regions = self.regions.search(vectors, 1)
        near = familiarity(distances, self.regions.familiar_distance)
        evidence = np.maximum(near * self.evidence.take(regions[:, 0], 0), self.random_evidence)
        return evidence * (self.intercepts + near * (vectors - self.centre).dot(self.slopes)), evidence, near[:, 0]

    def tensors(self) -> Tensors:
        return prefixed("regions", self.regions.tensors()) | {name: getattr(self, name) for name in self._fields[1:]}

    @classmethod
    def load(cls, tensors: Tensors) -> "Term | None":
        if not tensors:
            return None
        return cls(Neighbours.load(under("regions", tensors)), *(tensors[name] for name in cls._fields[1:]))


class Corrected(NamedTuple):
    quality: Floats
    output_tokens: Floats
    # None until there is feedback.
    evidence: Floats | None
    familiarity: Floats | float


class Correction(NamedTuple):
    quality: Term | None = None
    length: Term | None = None
    # Corrected predictions for recent traffic, so that the cost weight takes its scale from that.
    reference: Reference | None = None
    # Points of score by which each model has lately left its usual level.
    shifts: Floats | None = None

    def __call__(self, vectors: Floats, quality: Floats, output_tokens: Floats) -> Corrected:
        evidence: Floats | None = None
        known: Floats | float = 0.0
        if self.quality:
            change, evidence, known = self.quality(vectors)
            quality = sigmoid(logit(quality) + change)
        if self.shifts is not None:
            quality = clamp(quality + self.shifts, 0, 1)
        if self.length:
            change = clamp(self.length(vectors)[0], -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
            output_tokens = (1 + output_tokens) * np.exp(change)
        return Corrected(quality, output_tokens, evidence, known)

    def tensors(self) -> Tensors:
        """Shifts are left out: they change too often to be part of a version."""
        return (
            prefixed("quality", self.quality.tensors() if self.quality else {})
            | prefixed("length", self.length.tensors() if self.length else {})
            | prefixed("reference", self.reference._asdict() if self.reference else {})
        )

    @classmethod
    def load(cls, tensors: Tensors) -> "Correction":
        reference = under("reference", tensors)
        quality, length = (Term.load(under(name, tensors)) for name in ("quality", "length"))
        return cls(quality, length, Reference(**reference) if reference else None)
