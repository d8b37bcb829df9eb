"""The commands and their options. Each imports what it needs when it runs, so that --help is instant."""

import math
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

cli = typer.Typer(
    help="An OpenAI-compatible gateway that sends each request to the model worth its price.",
    add_completion=False,
    rich_markup_mode=None,
    # Rich tracebacks can show local variables, and so keys and prompts.
    pretty_exceptions_enable=False,
)

DEFAULT_CONFIG = Path("carrot.yaml")

Config = Annotated[Path, typer.Option(metavar="FILE", envvar="CARROT_CONFIG", help="The configuration file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Data = Annotated[Path, typer.Argument(metavar="DATA", help="A folder or file of outcomes; see docs/data.md.")]
Prices = Annotated[Path | None, typer.Option(metavar="FILE", help="Prices that win over those in DATA.")]
AllowPickle = Annotated[bool, typer.Option("--allow-pickle", help="Open a pickle, which can run any code.")]
Models = Annotated[list[str] | None, typer.Option("--model", metavar="NAME", help="Keep only this model. Repeatable.")]
Sample = Annotated[int | None, typer.Option(min=1, metavar="N", help="Keep at most N prompts, the same on each run.")]
Encoder = Annotated[str | None, typer.Option(metavar="NAME", help="knn, roberta: a Hugging Face model or folder.")]
EmbeddingsUrl = Annotated[str | None, typer.Option(metavar="URL", help="knn: an OpenAI-compatible base URL.")]
EmbeddingsKey = Annotated[str | None, typer.Option(metavar="VARIABLE", help="knn: the variable that holds its key.")]
EmbeddingCache = Annotated[Path | None, typer.Option(metavar="FOLDER", help="knn: keep embeddings between runs.")]
Epochs = Annotated[int, typer.Option(min=1, help="roberta: passes over the data.")]
MaxTokens = Annotated[int, typer.Option(min=8, help="roberta: tokens read of each prompt.")]
FrozenLayers = Annotated[int, typer.Option(min=0, help="roberta: lower layers to leave as they are.")]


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
    epochs: Epochs = 3,
    max_tokens: MaxTokens = 256,
    frozen_layers: FrozenLayers = 0,
) -> None:
    """Fit a profile to past outcomes."""
    from app.cli.training import open_data, train
    from models.predictors.interface import TrainingOptions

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
    epochs: Epochs = 3,
    max_tokens: MaxTokens = 256,
    frozen_layers: FrozenLayers = 0,
) -> None:
    """Measure routers on prompts that they were not fitted on."""
    from app.cli.evaluation import evaluate
    from app.cli.training import open_data
    from models.predictors.interface import TrainingOptions

    options = TrainingOptions(
        encoder, embeddings_url, embeddings_key_env, embedding_cache, epochs, max_tokens, frozen_layers
    )
    evaluate(
        open_data(data, prices, allow_pickle, models, sample), data.resolve().stem, methods, options, report, as_json
    )


Grader = Annotated[str | None, typer.Option(metavar="NAME", help="exact, numeric, choice or judge.")]
Judge = Annotated[str | None, typer.Option(metavar="MODEL", help="The configured model that judges.")]
Rubric = Annotated[str | None, typer.Option(metavar="TEXT", help="What the judge looks for where there is no answer.")]
MaxSpend = Annotated[float, typer.Option(metavar="DOLLARS", help="The most that all runs into this folder may cost.")]
AnswerLimit = Annotated[int, typer.Option("--max-tokens", min=1, help="The most output tokens of one answer.")]
Concurrency = Annotated[int, typer.Option(min=1, max=256, help="Calls at once for each model.")]
PerMinute = Annotated[int | None, typer.Option(min=1, metavar="N", help="The most calls a minute to each model.")]
Yes = Annotated[bool, typer.Option("--yes", help="Accept the estimate without a cap.")]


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
    max_tokens: AnswerLimit = 4096,
    concurrency: Concurrency = 4,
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
    max_tokens: AnswerLimit = 4096,
    concurrency: Concurrency = 4,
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


learning_cli = typer.Typer(help="See and steer what is learned from traffic.", rich_markup_mode=None)
keys_cli = typer.Typer(help="Give each caller a key of its own.", rich_markup_mode=None)
cli.add_typer(learning_cli, name="learning")
cli.add_typer(keys_cli, name="keys")
KeyName = Annotated[str, typer.Argument(metavar="NAME")]


@learning_cli.command()
def status(config: Config = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Show what is known of each model, and what observe mode saw."""
    from app.cli.learning import status

    status(config, as_json)


@learning_cli.command()
def rollback(version: Annotated[int | None, typer.Argument()] = None, config: Config = DEFAULT_CONFIG) -> None:
    """Go back by one version, or to VERSION (0 is the profile as trained), and pause refits."""
    from app.cli.learning import roll_back

    roll_back(config, version)


@learning_cli.command()
def resume(config: Config = DEFAULT_CONFIG) -> None:
    """Let refits go on after a rollback."""
    from app.cli.learning import resume

    resume(config)


@learning_cli.command()
def forget(name: KeyName, config: Config = DEFAULT_CONFIG) -> None:
    """Delete all that is stored of one key's requests."""
    from app.cli.learning import forget

    forget(config, name)


@keys_cli.command()
def create(
    name: KeyName,
    config: Config = DEFAULT_CONFIG,
    budget: Annotated[float | None, typer.Option(metavar="DOLLARS", help="The most it may spend in a period.")] = None,
    period: Annotated[str, typer.Option(metavar="day|month", help="The budget's period, in UTC.")] = "month",
    pace: Annotated[bool, typer.Option("--pace", help="Raise its cost weight so that the budget lasts.")] = False,
    models: Annotated[list[str] | None, typer.Option("--model", metavar="NAME", help="Allow only these.")] = None,
    cost_weight: Annotated[float | None, typer.Option(metavar="W", help="For requests that give none.")] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Allow only models with it.")] = None,
    min_cost_weight: Annotated[float, typer.Option(metavar="W")] = 0,
    max_cost_weight: Annotated[float, typer.Option(metavar="W")] = 1,
    requests_per_minute: Annotated[int | None, typer.Option(metavar="N")] = None,
    tokens_per_minute: Annotated[int | None, typer.Option(metavar="N")] = None,
    trusted: Annotated[bool, typer.Option("--trusted", help="Let its feedback shape everyone's routing.")] = False,
    admin: Annotated[bool, typer.Option("--admin", help="Let it manage keys and see all requests.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a key, and print it once."""
    from app.cli.keys import create

    weights = {"cost_weight": cost_weight, "min_cost_weight": min_cost_weight, "max_cost_weight": max_cost_weight}
    rates = {"requests_per_minute": requests_per_minute, "tokens_per_minute": tokens_per_minute}
    spending = {"budget": budget, "period": period, "pace": pace}
    create(
        config,
        name,
        as_json,
        models=models or None,
        tags=tags or (),
        trusted=trusted,
        admin=admin,
        **weights,
        **rates,
        **spending,
    )


@keys_cli.command("list")
def list_keys(config: Config = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """List the keys."""
    from app.cli.keys import show

    show(config, as_json)


@keys_cli.command()
def revoke(name: KeyName, config: Config = DEFAULT_CONFIG) -> None:
    """Refuse a key from now on."""
    from app.cli.keys import revoke

    revoke(config, name)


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
