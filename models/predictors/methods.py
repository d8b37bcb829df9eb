"""The prediction methods by name. Each is imported only when used, since some need torch."""

from importlib import import_module
from types import ModuleType

from config.errors import InputError
from config.training import TrainingOptions
from models.arrays import Tensors
from models.outcomes.dataset import Outcomes
from models.predictors.interface import Fit, Predictor, Progress, no_progress

DEFAULT_METHOD = "blend"
# The modules that fit each method and that load it. Serving the default one must not pay for SciPy.
_MODULES = {
    "blend": ("blend_training", "blend"),
    "knn": ("knn", "knn"),
    "roberta": ("finetuned", "finetuned"),
}
METHODS = tuple(_MODULES)
MIN_PROMPTS = 2


def fit_predictor(
    method: str, outcomes: Outcomes, options: TrainingOptions | None = None, progress: Progress = no_progress
) -> Fit:
    if len(set(outcomes.prompts)) < MIN_PROMPTS:
        raise InputError(f"training needs at least {MIN_PROMPTS} different prompts")
    fit: Fit = _module(method, 0).fit(outcomes, options or TrainingOptions(), progress)
    progress(1)
    return fit


def load_predictor(method: str, tensors: Tensors) -> Predictor:
    predictor: Predictor = _module(method, 1).load(tensors)
    return predictor


def _module(method: str, role: int) -> ModuleType:
    if method not in _MODULES:
        raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    return import_module(f"models.predictors.{_MODULES[method][role]}")
