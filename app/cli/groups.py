"""The commands under `carrot learning` and `carrot keys`. Like those in main.py, each imports only when it runs."""

from typing import Annotated

import typer

from app.cli.options import DEFAULT_CONFIG, AsJson, Config

learning_cli = typer.Typer(help="See and steer what is learned from traffic.", rich_markup_mode=None)
keys_cli = typer.Typer(help="Give each caller a key of its own.", rich_markup_mode=None)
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
