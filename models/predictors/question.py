"""Where the question may begin in a prompt that opens with instructions, examples or documents."""

from models.encoders.static import WINDOW_CHARACTERS

_BREAKS = ("\n\n", "\n", ". ", " ")
_STEP = 1.6
_SHORTEST_ENDING = 40


def endings(text: str, shortest: int) -> list[str]:
    """Return a few ever shorter endings of `text`, each from the strongest break near its length."""
    found = []
    text = text[-WINDOW_CHARACTERS:]
    longest = len(text)
    while longest > max(shortest, _SHORTEST_ENDING):
        start, longest = len(text) - longest, int(longest / _STEP)
        # In a prompt that was not cut, an ending from mid-sentence would only hide part of the question.
        for mark in _BREAKS if len(text) == WINDOW_CHARACTERS else _BREAKS[:-1]:
            if (position := text.find(mark, start + 1, len(text) - longest)) >= 0:
                found.append(text[position + len(mark) :])
                break
    return found
