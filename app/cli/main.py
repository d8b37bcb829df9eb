"""The commands and their options. Each imports what it needs when it runs, so that --help is instant."""

import math
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from app.cli.groups import keys_cli, learning_cli
from app.cli.options import (
    DEFAULT_ANSWER_LIMIT,
    DEFAULT_CONCURRENCY,
    DEFAULT_CONFIG,
    AllowPickle,
    AnswerLimit,
    AsJson,
    Concurrency,
    Config,
    Data,
    EmbeddingCache,
    EmbeddingsKey,
    EmbeddingsUrl,
    Encoder,
    Epochs,
    FrozenLayers,
    Grader,
    Judge,
    MaxSpend,
    MaxTokens,
    Models,
    PerMinute,
    Prices,
    Rubric,
    Sample,
    Yes,
)
from config.training import TrainingOptions

cli = typer.Typer(
    help="An OpenAI-compatible gateway that sends each request to the model worth its price.",
    add_completion=False,
    rich_markup_mode=None,
    # Rich tracebacks can show local variables, and so keys and prompts.
    pretty_exceptions_enable=False,
)
cli.add_typer(learning_cli, name="learning")
cli.add_typer(keys_cli, name="keys")


@cli.command()
def serve(
    config: Config = DEFAULT_CONFIG,
    host: Annotated[str, typer.Option(help="Any address but loopback needs CARROT_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes; one for each core.")] = 1,
) -> None:
    """Run the gateway."""
    # A request's matrices are too small for threads to pay.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # httpx would load its own command line, with click and pygments, which costs 5 MB.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    from app.server.run import serve

    serve(config, host, port, workers)


@cli.command()
def init(config: Config = DEFAULT_CONFIG) -> None:
    """Write a configuration for the providers whose keys are in the environment."""
    from app.cli.setup import write_first_config

    write_first_config(config)


@cli.command()
def check(
    config: Config = DEFAULT_CONFIG,
    probe: Annotated[bool, typer.Option(help="Ask each model for a few tokens.")] = True,
) -> None:
    """Validate the configuration and probe each upstream."""
    from app.cli.setup import check_config

    check_config(config, probe)


@cli.command()
def train(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="PROFILE", help="The file to write.")],
    method: Annotated[str, typer.Option(metavar="NAME", help="blend, knn or roberta.")] = "blend",
    prices: Prices = None,
    allow_pickle: AllowPickle = False,
    models: Models = None,
    sample: Sample = None,
    encoder: Encoder = None,
    embeddings_url: EmbeddingsUrl = None,
    embeddings_key_env: EmbeddingsKey = None,
    embedding_cache: EmbeddingCache = None,
    epochs: Epochs = TrainingOptions.epochs,
    max_tokens: MaxTokens = TrainingOptions.max_tokens,
    frozen_layers: FrozenLayers = TrainingOptions.frozen_layers,
) -> None:
    """Fit a profile to past outcomes."""
    from app.cli.training import open_data, train

    options = TrainingOptions(
        encoder, embeddings_url, embeddings_key_env, embedding_cache, epochs, max_tokens, frozen_layers
    )
    train(open_data(data, prices, allow_pickle, models, sample), out, method, options)


@cli.command()
def route(
    prompt: Annotated[str | None, typer.Argument(metavar="[PROMPT]")] = None,
    prompts: Annotated[Path | None, typer.Option(metavar="FILE.jsonl", help="One request on each line.")] = None,
    profile: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: the starter profile.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Route among its models, at its prices.")] = None,
    cost_weight: Annotated[str | None, typer.Option(metavar="W", help="0 for the best, 1 for the cheapest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show where a prompt would go, without sending it."""
    from app.cli.routing import route

    route(prompt, prompts, profile, config, cost_weight, as_json)


@cli.command("eval")
def evaluate(
    data: Data,
    methods: Annotated[
        list[str] | None, typer.Option("--method", metavar="NAME", help="Repeatable; see docs/evaluation.md.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a self-contained page.")] = None,
    as_json: AsJson = False,
    prices: Prices = None,
    allow_pickle: AllowPickle = False,
    models: Models = None,
    sample: Sample = None,
    encoder: Encoder = None,
    embeddings_url: EmbeddingsUrl = None,
    embeddings_key_env: EmbeddingsKey = None,
    embedding_cache: EmbeddingCache = None,
    epochs: Epochs = TrainingOptions.epochs,
    max_tokens: MaxTokens = TrainingOptions.max_tokens,
    frozen_layers: FrozenLayers = TrainingOptions.frozen_layers,
) -> None:
    """Measure routers on prompts that they were not fitted on."""
    from app.cli.evaluation import evaluate
    from app.cli.training import open_data

    options = TrainingOptions(
        encoder, embeddings_url, embeddings_key_env, embedding_cache, epochs, max_tokens, frozen_layers
    )
    evaluate(
        open_data(data, prices, allow_pickle, models, sample), data.resolve().stem, methods, options, report, as_json
    )


@cli.command()
def collect(
    prompts: Annotated[Path, typer.Argument(metavar="PROMPTS", help="A table of prompt or messages, and answer.")],
    out: Annotated[Path, typer.Option(metavar="DATA", help="The folder to write, or to resume in.")],
    config: Config = DEFAULT_CONFIG,
    models: Models = None,
    grader: Grader = None,
    judge: Judge = None,
    rubric: Rubric = None,
    max_spend: MaxSpend = math.inf,
    max_tokens: AnswerLimit = DEFAULT_ANSWER_LIMIT,
    concurrency: Concurrency = DEFAULT_CONCURRENCY,
    requests_per_minute: PerMinute = None,
    yes: Yes = False,
) -> None:
    """Run prompts on the configured models, and grade the answers."""
    from app.cli.collecting import collect
    from app.collect.collection import Terms

    terms = Terms(max_spend, max_tokens, concurrency, requests_per_minute, rubric=rubric)
    collect(prompts, out, config, models, grader, judge, terms, yes)


@cli.command()
def add_model(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A configured model.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A folder from `carrot collect`.")],
    out: Annotated[Path, typer.Option(metavar="PROFILE", help="The file to write.")],
    config: Config = DEFAULT_CONFIG,
    count: Annotated[int, typer.Option(min=1, help="Prompts to run.")] = 200,
    grader: Grader = None,
    judge: Judge = None,
    rubric: Rubric = None,
    max_spend: MaxSpend = math.inf,
    max_tokens: AnswerLimit = DEFAULT_ANSWER_LIMIT,
    concurrency: Concurrency = DEFAULT_CONCURRENCY,
    requests_per_minute: PerMinute = None,
    yes: Yes = False,
) -> None:
    """Try a new model on a few well-chosen prompts, and write a profile with it."""
    from app.cli.collecting import add_model
    from app.collect.collection import Terms

    terms = Terms(max_spend, max_tokens, concurrency, requests_per_minute, rubric=rubric)
    add_model(name, data, out, config, count, grader, judge, terms, yes)


@cli.command()
def report(
    config: Config = DEFAULT_CONFIG,
    by: Annotated[
        list[str] | None, typer.Option(metavar="key|model|day", help="Repeatable. Default: all three.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD")] = None,
    until: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="This day is included.")] = None,
    key: Annotated[str | None, typer.Option(metavar="NAME", help="Only this key.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show spend from the ledger."""
    from app.cli.report import report

    report(config, by, since, until, key, "json" if as_json else "csv" if as_csv else "table")


def main() -> None:
    try:
        sys.exit(cli(sys.argv[1:] or ["--help"], standalone_mode=False))
    except typer.TyperException as error:
        sys.exit(f"error: {error.format_message()} See `carrot --help`.")
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error.strerror or error}"
        )
    except Exception as error:
        from config.errors import InputError

        if not isinstance(error, InputError):
            raise
        sys.exit(f"error: {' '.join(str(error).splitlines())}")
