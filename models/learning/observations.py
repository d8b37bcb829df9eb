"""What traffic has shown: one row for each answer, from the one model that gave it."""

from typing import NamedTuple

from models.arrays import Flags, Floats, Integers


class Observations(NamedTuple):
    """Oldest first."""

    vectors: Floats
    # The profile's own predictions, with a column for each model of the pool.
    quality: Floats
    output_tokens: Floats
    input_tokens: Floats
    # The column of the model that answered, and the probability with which it was chosen.
    models: Integers
    probabilities: Floats
    # NaN where the answer was not graded, or its length says nothing.
    scores: Floats
    lengths: Floats
    # Never fitted on, so that they can judge any two fits.
    held_out: Flags

    def take(self, rows: Flags | Integers) -> "Observations":
        return Observations._make(values[rows] for values in self)
