"""Lift, peak and spend of every method on the six public sets: python -m benchmarks.routing DATA_ROOT

Needs the `transformers` extra. Embeddings and the baselines' choices are kept in .cache/routing, so that a stopped
run resumes; delete that folder to measure everything again.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from app.report.charts import frontier_chart
from app.report.figures import merit_cells, points, share
from app.report.page import render_chart
from config.training import TrainingOptions
from models.arrays import Floats
from models.outcomes.dataset import Outcomes, text_hashes
from models.outcomes.loading import load_outcomes
from models.profile import train_profile
from routers.evaluation.cross_validation import DEFAULT_ROUTERS, cross_validate
from routers.evaluation.fold import Sweep, sweep
from routers.evaluation.metrics import merit
from routers.evaluation.scoring import Interval, merit_samples, results_of, single_model_results
from routers.evaluation.summary import Evaluation, summarise
from routers.router import Router

SETS = ("zeroeval", "mmlu-pro", "routerbench-subset", "open-llm-lb-v2", "reasoning-gym", "routellm")
_PROMPTS = 6000
_CACHE = Path(".cache/routing")
_OPTIONS = TrainingOptions(embedding_cache=_CACHE)
_BASELINES = ("knn", "erm", "routellm-mf", "routellm-classifier", "rorf")
_ROWS = ("blend", "knn", "routerbench", "true-cost", "erm", "routellm-mf", "routellm-classifier", "rorf", "oracle")
_FINE_TUNED = ("roberta", "routellm-finetuned")
# What one CPU core can fine-tune in about 80 minutes.
_SMALL_SET, _SMALL_PROMPTS = "reasoning-gym", 1500
_SMALL_FINE_TUNING = TrainingOptions(max_tokens=64, frozen_layers=8)
_FEW_PROMPTS, _FEW_DRAWS = 300, 10


def kept(name: str, outcomes: Outcomes, method: str, options: TrainingOptions = _OPTIONS) -> Sweep:
    path = _CACHE / f"{name}-{len(outcomes)}-{method}.npy"
    if not path.exists():
        np.save(path, cross_validate(outcomes, [method], options)[method].choices.astype(np.int8))
    return Sweep(np.load(path))


def table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] + ["--:"] * (len(header) - 1), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def print_merits(evaluations: dict[str, Evaluation]) -> None:
    for index, title in enumerate(("Lift", "Peak", "Spend")):
        hull = [["single-model hull", *(share(each.hull_spend) for each in evaluations.values())]] * (title == "Spend")
        by_method = zip(*(each.methods for each in evaluations.values()), strict=True)
        rows = [[f"`{row[0].method}`", *(merit_cells(method)[index] for method in row)] for row in by_method]
        table(title, ["", *evaluations], hull + rows)
    gaps = [(m.method, m.two_models) for m in evaluations["routellm"].methods]
    rows = [[f"`{name}`", *(f"{value:.3f}" for value in gap.values())] for name, gap in gaps if gap]
    table("Two models (routellm)", ["", "APGR", "CPT(50%)", "CPT(80%)"], rows)


def print_margins(data: dict[str, Outcomes], sweeps: dict[str, dict[str, Sweep]]) -> None:
    """Paired differences. The default's settings were chosen without looking at the scores of the reserved third."""

    def margins(other: str, reserved: bool) -> list[str]:
        samples: list[Floats] = []
        for name, outcomes in data.items():
            rows = np.flatnonzero(((text_hashes(outcomes.prompts) >> 20) % 3 == 0) | (not reserved))
            part = outcomes.take(rows)
            ours, theirs = (results_of(part, sweeps[name][method].choices[:, rows]) for method in ("blend", other))
            samples.append(merit_samples(part, ours)[:, 0] - merit_samples(part, theirs)[:, 0])
        return [points(*Interval.reflected(each)) for each in (*samples, np.mean(samples[:5], axis=0))]

    rows = [[f"`{other}`", *margins(other, False)] for other in ("knn", "routerbench", "erm", "routellm-mf")]
    rows.insert(1, ["`knn`, reserved third", *margins("knn", True)])
    table("The default's lift less another's", ["", *data, "mean of the first five"], rows)


def print_few_prompts(data: dict[str, Outcomes]) -> None:
    cells = []
    for outcomes in data.values():
        lifts, hashes = [], text_hashes(outcomes.prompts)
        for seed in range(_FEW_DRAWS):
            drawn = np.random.default_rng(seed).choice(len(outcomes), _FEW_PROMPTS, replace=False)
            router = Router(train_profile(outcomes.take(drawn)))
            test = outcomes.take(np.flatnonzero(~np.isin(hashes, hashes[drawn])))
            choices = sweep(router, router.predict(test.prompts), test.prompt_tokens).choices
            lifts.append(merit(results_of(test, choices).curve(), single_model_results(test).curve()).lift)
        cells.append(points(float(np.mean(lifts)), min(lifts), max(lifts)))
    table(
        f"Lift from {_FEW_PROMPTS} prompts: mean [worst, best] of {_FEW_DRAWS} draws",
        ["", *data],
        [["`blend`", *cells]],
    )


def print_small_fine_tuning(outcomes: Outcomes) -> None:
    sweeps = cross_validate(outcomes, ["blend", "knn", "routellm-classifier"], _OPTIONS)
    sweeps["roberta"] = kept(_SMALL_SET, outcomes, "roberta", _SMALL_FINE_TUNING)
    rows = [[f"`{method.method}`", *merit_cells(method)] for method in summarise(outcomes, sweeps).methods]
    table(f"A fine-tuned encoder, on {len(outcomes):,} prompts of {_SMALL_SET}", ["", "Lift", "Peak", "Spend"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_root", type=Path)
    parser.add_argument("--fine-tune", choices=("none", "small", "all"), default="small", help="`all` needs a GPU")
    parser.add_argument("--plot", type=Path, help="write the chart of mmlu-pro to this SVG file")
    options = parser.parse_args()
    _CACHE.mkdir(parents=True, exist_ok=True)
    data = {name: load_outcomes(options.data_root / name).sample(_PROMPTS) for name in SETS}

    sweeps = {}
    for name, outcomes in data.items():
        found = cross_validate(outcomes, DEFAULT_ROUTERS) | {
            method: kept(name, outcomes, method) for method in _BASELINES
        }
        sweeps[name] = {method: found[method] for method in _ROWS}
        if options.fine_tune == "all":
            sweeps[name] |= {method: kept(name, outcomes, method) for method in _FINE_TUNED}
    evaluations = {name: summarise(data[name], sweeps[name]) for name in SETS}
    print_merits(evaluations)
    print_margins(data, sweeps)
    print_few_prompts(data)
    if options.fine_tune == "small":
        print_small_fine_tuning(data[_SMALL_SET].sample(_SMALL_PROMPTS))
    if options.plot:
        shown = [each for each in evaluations["mmlu-pro"].methods if each.method in ("blend", "knn", "routellm-mf")]
        options.plot.write_text(render_chart(frontier_chart(replace(evaluations["mmlu-pro"], methods=shown))))


if __name__ == "__main__":
    main()
