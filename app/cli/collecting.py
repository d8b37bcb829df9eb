"""`carrot collect` and `carrot add-model`."""

import asyncio
import math
import sys
from dataclasses import replace
from pathlib import Path

import typer

from app.cli.terminal import showing_progress
from app.cli.training import train
from app.collect.collection import Collection, Terms
from app.collect.folder import check_folder, write_folder
from app.collect.journal import open_journal
from app.collect.judge import judge_request
from app.collect.prompts import JUDGE, Task, read_tasks
from app.upstreams.client import Upstreams
from app.upstreams.deployment import Deployment, resolve_deployments
from app.upstreams.worst_case import worst_cost
from config.errors import InputError
from config.loading import load_settings
from config.settings import Settings
from config.training import TrainingOptions
from models.files import check_writable
from models.outcomes.loading import load_outcomes
from models.outcomes.selection import informative_rows
from models.outcomes.tables import find_table
from models.predictors.methods import DEFAULT_METHOD
from models.prices import Usage
from models.profile_file import load_profile

_USUAL_VERDICT_TOKENS = 100


def collect(
    prompts: Path,
    out: Path,
    config: Path,
    names: list[str] | None,
    grader: str | None,
    judge: str | None,
    terms: Terms,
    yes: bool,
) -> None:
    settings = load_settings(config)
    names = names or [model.name for model in settings.models if model.routed]
    _collect(read_tasks(prompts, grader), out, settings, names, judge, terms, yes)
    print(f"Next: carrot train {out} --out team.profile")


def add_model(
    name: str,
    data: Path,
    out: Path,
    config: Path,
    count: int,
    grader: str | None,
    judge: str | None,
    terms: Terms,
    yes: bool,
) -> None:
    """The new outcomes join DATA, so that the next training has them too."""
    check_writable(out)
    outcomes = load_outcomes(data)
    prompts = find_table(data, "prompts") if data.is_dir() else None
    if prompts is None or outcomes.models == [name]:
        raise InputError(f"{data} must be a folder from `carrot collect`, with outcomes of other models")
    # The choice rests on the other models only, so a resumed run picks the same prompts.
    known = outcomes.of_models([column for column, model in enumerate(outcomes.models) if model != name])
    wanted = {known.prompts[row] for row in informative_rows(known, count)}
    tasks = {task.request.demand.question: task for task in read_tasks(prompts, grader)}
    _collect(
        [task for text, task in tasks.items() if text in wanted], data, load_settings(config), [name], judge, terms, yes
    )
    outcomes = load_outcomes(data)
    if name not in outcomes.models:
        raise InputError(f"no outcome of {name!r} was collected, so {out} was not written")
    train(outcomes, out, DEFAULT_METHOD, TrainingOptions())


def _collect(
    tasks: list[Task], folder: Path, settings: Settings, names: list[str], judge: str | None, terms: Terms, yes: bool
) -> None:
    if not terms.max_spend >= 0:
        raise InputError("--max-spend must be 0 or more dollars")
    judge = (judge or settings.learning.judge or "") if any(task.grader == JUDGE for task in tasks) else None
    if judge == "":
        raise InputError(
            "some prompts need a judge: name a configured model with --judge, or give them an answer and --grader"
        )
    configured = {model.name: model for model in settings.models}
    used = list(dict.fromkeys([*names, judge] if judge else names))
    if unknown := [name for name in used if name not in configured]:
        raise InputError(f"there is no configured model {unknown[0]!r}; choose from {', '.join(configured)}")
    settings = settings.model_copy(
        update={"models": [configured[name].model_copy(update={"also_at": ()}) for name in used]}
    )
    trained = load_profile(settings.profile).description if settings.profile and settings.profile.exists() else None
    deployments = resolve_deployments(settings, trained)
    upstreams = Upstreams(deployments.values(), settings.limits)
    terms = replace(terms, judge=deployments[judge] if judge else None, rubric=terms.rubric or settings.learning.rubric)

    with open_journal(folder) as journal:
        check_folder(folder, tasks)
        collection = Collection(tasks, [deployments[name] for name in dict.fromkeys(names)], terms, journal)
        pending = [(task, model) for model in collection.models for task in collection.pending(model)]
        if pending:
            _confirm(collection, pending, yes)
        try:
            _run(collection, upstreams, len(pending))
        finally:
            write_folder(folder, collection)
    _report(collection, folder)


def _confirm(collection: Collection, pending: list[tuple[Task, Deployment]], yes: bool) -> None:
    terms = collection.terms
    predicted = load_profile(None).predictor.predict([task.request.demand.question for task, _ in pending])
    likely = worst = 0.0
    for (task, model), lengths in zip(pending, predicted.output_tokens, strict=True):
        length = min(round(float(lengths.mean())), terms.max_tokens)
        if collection.saved_answer(task, model) is None:
            likely += model.price.charge(Usage(task.request.demand.input_tokens, length))
            worst += worst_cost(task.request, model, terms.max_tokens)
        if task.grader == JUDGE and terms.judge:
            request = judge_request(task.request.body["messages"], "", task.gold, terms.rubric).request
            likely += terms.judge.price.charge(Usage(request.demand.input_tokens + length, _USUAL_VERDICT_TOKENS))
            worst += worst_cost(request, terms.judge) + terms.judge.price.charge(Usage(terms.max_tokens, 0))
    cap = f"stops at ${terms.max_spend:g}" if math.isfinite(terms.max_spend) else "has no cap (--max-spend)"
    print(
        f"{len(pending):,} outcomes to collect. Estimate: ${likely:.4f}, more if the models reason, "
        f"and at most ${worst:.4f}. ${collection.budget.spent:.4f} is spent already, and the total {cap}.",
        flush=True,
    )
    if not yes and not math.isfinite(terms.max_spend):
        if not sys.stdin.isatty():
            raise InputError("nothing was sent: set --max-spend, or accept the estimate with --yes")
        if not typer.confirm("Go on?"):
            raise InputError("nothing was sent")


def _run(collection: Collection, upstreams: Upstreams, steps: int) -> None:
    done = 0
    with showing_progress("Collecting", lambda: f"${collection.budget.spent:.4f} spent") as progress:

        def step() -> None:
            nonlocal done
            done += 1
            progress(done / steps)

        asyncio.run(collection.run(upstreams, step))


def _report(collection: Collection, folder: Path) -> None:
    have, wanted = len(collection.outcomes()), len(collection.tasks) * len(collection.models)
    print(f"Wrote {folder}: {have:,} of {wanted:,} outcomes, for ${collection.budget.spent:.4f} in all.")
    for (model, cause), count in collection.problems.items():
        print(f"Missing: {count} by {model}, {cause} ({' '.join(collection.messages[model, cause].split())[:200]})")
    if collection.spent_out:
        print("Stopped at --max-spend: the next call's worst case would pass it. Raise it and run again to go on.")
    elif not have:
        raise InputError("no outcome was collected")
