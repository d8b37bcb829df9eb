"""`carrot eval`."""

from pathlib import Path

import msgspec

from app.cli.terminal import print_table, showing_progress
from app.report.figures import merit_cells, per_thousand, share
from app.report.page import render_report
from config.training import TrainingOptions
from models.files import check_writable, write_atomically
from models.outcomes.dataset import Outcomes
from routers.evaluation.cross_validation import DEFAULT_ROUTERS, FOLDS, ROUTERS, cross_validate
from routers.evaluation.summary import Evaluation, summarise

_SHOWN_WEIGHTS = (0, 0.25, 0.5, 0.75, 1)
_SLOW = ("roberta", "routellm-finetuned")


def evaluate(
    outcomes: Outcomes,
    title: str,
    methods: list[str] | None,
    options: TrainingOptions,
    report: Path | None,
    as_json: bool,
) -> None:
    if report:
        check_writable(report)
    methods = methods or list(DEFAULT_ROUTERS)
    if "all" in methods:
        methods = [method for method in ROUTERS if method not in _SLOW] + [name for name in methods if name != "all"]
    with showing_progress("Evaluating") as progress:
        evaluation = summarise(outcomes, cross_validate(outcomes, methods, options, progress))
    if report:
        write_atomically(report, render_report(title, evaluation).encode())
    if as_json:
        print(msgspec.json.encode(evaluation).decode())
    else:
        _print(evaluation)


def _print(evaluation: Evaluation) -> None:
    print(f"{evaluation.prompts:,} prompts, {FOLDS} folds. Brackets hold 95% intervals.")
    if evaluation.missing_share:
        print(f"{evaluation.missing_share:.0%} of the outcomes are missing, and are assumed to be so at random.")
    print()
    print_table(
        ("model", ">score", ">$ per 1,000", "on the hull"),
        ((m.model, f"{m.score:.3f}", per_thousand(m.cost), "yes" if m.on_hull else "") for m in evaluation.models),
    )
    print()
    hull = ("single-model hull", "0", "0", share(evaluation.hull_spend), "")
    rows = [(m.method, *merit_cells(m), "yes" if m.beats_hull else "no") for m in evaluation.methods]
    print_table(("router", ">lift", ">peak", ">spend", "beats the hull"), [hull, *rows])
    if gaps := [(m.method, *(f"{v:.3f}" for v in m.two_models.values())) for m in evaluation.methods if m.two_models]:
        print()
        print_table(("router", ">APGR", ">CPT(50%)", ">CPT(80%)"), gaps)
    if advice := evaluation.advice:
        curve = next(method.curve for method in evaluation.methods if method.method == advice.method)
        print()
        print_table(
            (f">{advice.method} at weight", ">score", ">$ per 1,000", "most used"),
            (
                (f"{p.cost_weight:g}", f"{p.score:.3f}", per_thousand(p.cost), max(p.shares, key=p.shares.__getitem__))
                for p in curve
                if p.cost_weight in _SHOWN_WEIGHTS
            ),
        )
        print(f"\n{advice.recommendation.text}")
