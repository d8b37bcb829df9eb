"""A FAISS index over small groups of similar training prompts."""

import faiss
import numpy as np

from models.arrays import Floats, Integers, Tensors, clamp

_NEIGHBOURS = 24
# A bounded number of groups keeps a search equally quick, however many outcomes were seen.
_MOST_GROUPS = 768
_PROMPTS_PER_GROUP = 6
_FAMILIAR_PERCENTILE = 99
# Prompts made from one template lie so close together that a mere rewording would count as foreign.
_ALWAYS_FAMILIAR = 0.45
# Past the familiar distance, this much further is unlike anything seen.
_FADE_DISTANCE = 0.3
# FAISS searches float16 with SIMD only at a multiple of this width, and nine times slower otherwise.
_LANES = 16


class Neighbours:
    def __init__(self, centres: Floats, familiar_distance: float) -> None:
        self._centres = centres.astype(np.float16)
        self.familiar_distance = familiar_distance
        # Exact, since the centres are float16, and small enough to leave the CPU's cache to the rest of a request.
        self._width = -(-centres.shape[1] // _LANES) * _LANES
        self._index = faiss.IndexScalarQuantizer(self._width, faiss.ScalarQuantizer.QT_fp16)
        self._index.add(self._padded(self._centres))

    def __len__(self) -> int:
        return len(self._centres)

    @classmethod
    def fit(cls, positions: Floats, least_members: int = 1, groups: int = _MOST_GROUPS) -> "Neighbours":
        count = min(groups, max(1, len(positions) // _PROMPTS_PER_GROUP))
        kmeans = faiss.Kmeans(
            positions.shape[1], count, niter=10, seed=0, min_points_per_centroid=1, max_points_per_centroid=64
        )
        kmeans.train(positions)
        distances, assigned = kmeans.assign(positions)
        sizes = np.bincount(assigned, minlength=count)
        # A prompt pulls its own group's centre towards itself. Undo that, to learn how far new prompts will lie.
        others = sizes[assigned] - 1
        runner_up = kmeans.index.search(positions, min(2, count))[0][:, -1]
        left_out = np.where(
            others > 0, np.minimum(distances * (1 + 1 / np.maximum(others, 1)) ** 2, runner_up), runner_up
        )
        return cls(kmeans.centroids[sizes >= least_members], familiar_distance(left_out))

    def search(self, positions: Floats, count: int = _NEIGHBOURS) -> tuple[Floats, Integers]:
        """Squared distances and indices of the nearest groups, nearest first."""
        distances, groups = self._index.search(self._padded(positions), min(count, len(self._centres)))
        return distances, groups

    def _padded(self, positions: Floats) -> Floats:
        padded = np.zeros((len(positions), self._width), np.float32)
        padded[:, : positions.shape[1]] = positions
        return padded

    def tensors(self) -> Tensors:
        return {"centres": self._centres, "familiar_distance": np.array([self.familiar_distance])}

    @classmethod
    def load(cls, tensors: Tensors) -> "Neighbours":
        return cls(tensors["centres"], float(tensors["familiar_distance"][0]))


def familiar_distance(held_out_distances: Floats) -> float:
    """How far from its nearest neighbour a prompt like the training prompts may lie."""
    return max(_ALWAYS_FAMILIAR, float(np.percentile(held_out_distances, _FAMILIAR_PERCENTILE)))


def familiarity(nearest: Floats, familiar: float) -> Floats:
    return clamp((familiar + _FADE_DISTANCE - nearest) / _FADE_DISTANCE, 0, 1)


def closeness(distances: Floats) -> Floats:
    """Weigh each prompt's neighbours: the weights sum to 1, and fall to nearly 0 at the last neighbour."""
    weights = np.square(distances[:, -1:] - distances) + 1e-6
    return weights / np.add.reduce(weights, 1, keepdims=True)
