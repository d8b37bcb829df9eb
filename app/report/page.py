"""Render an evaluation as one page that needs no script and no other file."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from app.report import charts, figures
from routers.evaluation.summary import Evaluation

_DESCRIPTIONS = {
    "blend": "the gateway's default",
    "knn": "the CARROT paper's nearest neighbours",
    "roberta": "the CARROT paper's fine-tuned encoder",
    "routerbench": "the default's quality, with one constant cost per model",
    "true-cost": "the default's quality, with real costs known in advance; cannot be served",
    "erm": "a classifier trained directly for each weight",
    "routellm-mf": "two models, matrix factorisation",
    "routellm-classifier": "two models, a classifier on a frozen encoder",
    "routellm-finetuned": "two models, a fine-tuned classifier",
    "rorf": "two models, a random forest",
    "oracle": "sees the answers; mostly luck, and no target",
}
_templates = Environment(
    loader=PackageLoader("app.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_templates.globals.update(charts=charts, figures=figures, descriptions=_DESCRIPTIONS)


def render_report(title: str, evaluation: Evaluation) -> str:
    advice = evaluation.advice
    main = next(method for method in evaluation.methods if advice is None or method.method == advice.method)
    return _templates.get_template("report.html").render(title=title, evaluation=evaluation, main=main)


def render_chart(chart: charts.Chart) -> str:
    return _templates.get_template("chart.svg").render(chart=chart)
