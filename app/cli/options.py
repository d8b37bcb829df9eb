"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("carrot.yaml")
DEFAULT_ANSWER_LIMIT, DEFAULT_CONCURRENCY = 4096, 4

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

Grader = Annotated[str | None, typer.Option(metavar="NAME", help="exact, numeric, choice or judge.")]
Judge = Annotated[str | None, typer.Option(metavar="MODEL", help="The configured model that judges.")]
Rubric = Annotated[str | None, typer.Option(metavar="TEXT", help="What the judge looks for where there is no answer.")]
MaxSpend = Annotated[float, typer.Option(metavar="DOLLARS", help="The most that all runs into this folder may cost.")]
AnswerLimit = Annotated[int, typer.Option("--max-tokens", min=1, help="The most output tokens of one answer.")]
Concurrency = Annotated[int, typer.Option(min=1, max=256, help="Calls at once for each model.")]
PerMinute = Annotated[int | None, typer.Option(min=1, metavar="N", help="The most calls a minute to each model.")]
Yes = Annotated[bool, typer.Option("--yes", help="Accept the estimate without a cap.")]
