"""From stored answers to corrections, and back.

The operator's and trusted keys' answers teach everyone. Any other key's answers teach only that key's own routing, so
no caller can steer the others.
"""

import hashlib
import time
import zlib
from collections.abc import Iterator

import msgspec
import numpy as np
from safetensors.numpy import load, save
from sqlalchemy import Engine

from app.keys.policy import OPERATOR
from app.storage.answers import busiest_callers, latest_answers
from app.storage.keys import read_keys
from app.storage.versions import State, Versions
from models.arrays import Tensors, prefixed, under
from models.learning.correction import Correction
from models.learning.fitting import recent_shifts, refit
from models.learning.observations import Observations
from routers.router import Router

SHARED = OPERATOR
_LATEST_SHARED, _LATEST_OWN = 10_000, 4000
_KEYS_WITH_OWN_CORRECTION = 16
_HELD_OUT_ONE_IN = 8


class Lessons:
    def __init__(self, engine: Engine, router: Router) -> None:
        """`router` is the uncorrected one."""
        self._engine = engine
        self._router = router
        placements = [(model.name, model.placement) for model in router.pool]
        self.versions = Versions(
            engine, hashlib.sha256(msgspec.json.encode([router.profile.id, placements])).hexdigest()[:16]
        )

    def corrections(self, state: State) -> dict[str, Correction]:
        """The live corrections, by the caller that each is for."""
        stored = self.versions.tensors(state.live_version)
        tensors = load(stored) if stored else {}
        found = {
            scope: Correction.load(under(scope, tensors)) for scope in {name.partition(".")[0] for name in tensors}
        }
        for scope, shifts in msgspec.json.decode(state.shifts).items():
            found[scope] = found.get(scope, Correction())._replace(shifts=np.array(shifts))
        return found

    def refit(self, state: State) -> None:
        leased = self.versions.lease(state)
        if leased is None:
            return
        started = time.time()
        live = self.corrections(leased)
        tensors: Tensors = {}
        shifts, changed = {}, False
        for scope, observations in self._scopes():
            current = live.get(scope) or live.get(SHARED) or Correction()
            improved = refit(current, observations)
            changed |= improved is not None
            if improved or scope in live:
                tensors |= prefixed(scope, (improved or current).tensors())
                if (shift := recent_shifts(improved or current, observations)).any():
                    shifts[scope] = shift.tolist()
        stored = save({name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}) if changed else None
        self.versions.publish(leased, started, stored, msgspec.json.encode(shifts).decode())

    def shared_observations(self) -> Observations:
        return self._observations(self._trusted(), _LATEST_SHARED)

    def _trusted(self) -> list[str]:
        return [
            OPERATOR,
            *(key.name for key in read_keys(self._engine).values() if key.policy.trusted and not key.revoked),
        ]

    def _scopes(self) -> Iterator[tuple[str, Observations]]:
        shared, trusted = self.shared_observations(), self._trusted()
        yield SHARED, shared
        others = [caller for caller in busiest_callers(self._engine, 10 * _LATEST_SHARED) if caller not in trusted]
        for caller in others[:_KEYS_WITH_OWN_CORRECTION]:
            own = self._observations([caller], _LATEST_OWN)
            if len(own.models):
                both = zip(shared.take(np.arange(len(shared.models))[-_LATEST_OWN:]), own, strict=True)
                yield caller, Observations._make(map(np.concatenate, both)) if len(shared.models) else own

    def _observations(self, callers: list[str], most: int) -> Observations:
        columns = {model.name: column for column, model in enumerate(self._router.pool)}
        rows = latest_answers(self._engine, self._router.profile.id, callers, most)
        rows = [row for row in rows if row.model in columns]
        vectors, quality, output_tokens = self._router.unpack_features([row.features for row in rows])
        models = np.array([columns[row.model] for row in rows], int)
        lengths = np.array([row.output_tokens for row in rows], float)
        # An answer that hit its limit shows only that the model would have written at least this much.
        cut_short = np.array([row.cut_short for row in rows], bool)
        lengths[cut_short & (lengths < output_tokens[np.arange(len(rows)), models])] = np.nan
        return Observations(
            vectors,
            quality,
            output_tokens,
            np.array([row.input_tokens for row in rows], float),
            models,
            np.array([row.probability for row in rows], float),
            np.array([row.score for row in rows], float),
            lengths,
            np.array([zlib.crc32(row.id.encode()) % _HELD_OUT_ONE_IN == 0 for row in rows], bool),
        )
