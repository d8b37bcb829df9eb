"""The default predictor's training time and decision time: python -m benchmarks.predictor DATA_ROOT"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from models.outcomes.loading import load_outcomes
from models.profile import train_profile
from models.profile_file import load_profile, save_profile
from models.text import estimate_tokens
from routers.eligibility import Demand
from routers.router import Router

_TRAINING_PROMPTS, _DECISIONS = 20_000, 3000


def main(data_root: Path) -> None:
    outcomes = load_outcomes(data_root / "open-llm-lb-v2")
    order = np.random.default_rng(0).permutation(len(outcomes))
    # The set has 17,793 prompts, so some are used twice to reach the stated size.
    train, unseen = outcomes.take(np.resize(order[_DECISIONS:], _TRAINING_PROMPTS)), outcomes.take(order[:_DECISIONS])
    started = time.perf_counter()
    profile = train_profile(train)
    seconds, megabytes = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"Training on {len(train):,} prompts by {len(train.models)} models: {seconds:.1f} s, {megabytes:.0f} MB.")

    with tempfile.TemporaryDirectory() as folder:
        save_profile(profile, Path(folder, "profile"))
        router = Router(load_profile(Path(folder, "profile")))
    times = []
    for prompt in unseen.prompts:
        started = time.perf_counter()
        router.decide(Demand(prompt, estimate_tokens(prompt)), router.estimate([prompt])[0], 0.5)
        times.append(1000 * (time.perf_counter() - started))
    print(f"One decision: median {np.median(times):.2f} ms, 99th percentile {np.percentile(times, 99):.2f} ms.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
