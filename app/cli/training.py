"""`carrot train`."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from app.cli.terminal import showing_progress
from config.errors import InputError
from config.training import TrainingOptions
from models.files import check_writable
from models.outcomes.dataset import Outcomes
from models.outcomes.loading import load_outcomes
from models.outcomes.native import complete
from models.profile import train_profile
from models.profile_file import save_profile


def open_data(
    data: Path, prices: Path | None, allow_pickle: bool, models: list[str] | None, sample: int | None
) -> Outcomes:
    outcomes = load_outcomes(data, prices_file=prices, allow_pickle=allow_pickle)
    pa.default_memory_pool().release_unused()  # Arrow would keep several times the size of the tables
    if models:
        if unknown := [name for name in models if name not in outcomes.models]:
            raise InputError(f"{data} has no model {unknown[0]!r}; it has {', '.join(outcomes.models)}")
        outcomes = outcomes.of_models([outcomes.models.index(name) for name in dict.fromkeys(models)])
    return complete(outcomes.sample(sample) if sample else outcomes, str(data))


def train(outcomes: Outcomes, out: Path, method: str, options: TrainingOptions) -> None:
    check_writable(out)
    with showing_progress("Training") as progress:
        save_profile(train_profile(outcomes, method, options, progress), out)
    count = int((~np.isnan(outcomes.scores)).sum())
    print(
        f"Wrote {out}: {method} on {count:,} outcomes of {len(outcomes):,} prompts and {len(outcomes.models)} models."
    )
