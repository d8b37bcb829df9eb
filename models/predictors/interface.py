"""What every prediction method provides."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from models.arrays import Floats, Tensors

REFERENCE_PROMPTS = 1024

# Called with the share of the work that is done, from 0 to 1.
Progress = Callable[[float], None]


def no_progress(_share: float) -> None:
    pass


def part_of(progress: Progress, index: float, count: float, length: float = 1) -> Progress:
    """Report on the stretch that starts at `index` of `count` equal steps."""
    return lambda share: progress((index + share * length) / count)


class Prediction(NamedTuple):
    """A row for each prompt and a column for each model."""

    quality: Floats
    output_tokens: Floats
    # For each prompt, from 0 (unlike anything in training) to 1.
    familiarity: Floats
    # Where each prompt lies in the encoder's space, for learning from traffic.
    vectors: Floats | None = None


class Predictor(Protocol):
    @property
    def slow(self) -> bool:
        """Whether a prediction takes long enough that a server must keep it off its event loop."""

    def predict(self, texts: Sequence[str]) -> Prediction: ...

    def tensors(self) -> Tensors:
        """Everything that the method's `load` needs."""


class Reference(NamedTuple):
    """Predictions for a sample of training prompts, made as far as possible without their own outcomes.

    The cost weight takes its scale from them.
    """

    quality: Floats
    output_tokens: Floats
    input_tokens: Floats


class Fit(NamedTuple):
    predictor: Predictor
    reference: Reference
