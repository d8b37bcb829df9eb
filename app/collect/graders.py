"""Grade an answer against a gold one without a model."""

import math
import re
from collections.abc import Callable

_NUMBER = re.compile(
    r"(?<![\w.])(-?)[$€£]?(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)(e[-+]?\d{1,3})?(?:\s?/\s?(\d+))?"
)
_MARKER = re.compile(r"\\boxed\{|####|answer(?:\s+is\b|\W{0,3}[:=])", re.IGNORECASE)
_THINKING = re.compile(r"\A.*</think>", re.DOTALL)
_LETTER = r"([A-Za-z])"
_TOLERANCE = 1e-6


def grade_exact(answer: str, gold: str) -> float:
    """The whole answer, or what follows its last "answer is", but for case, spacing and enclosing punctuation."""
    stated = (_conclusion(answer) or "").strip().partition("\n")[0]
    return float(_plain(gold) in (_plain(_THINKING.sub("", answer)), _plain(stated)))


def grade_numeric(answer: str, gold: str) -> float:
    """The first number after the last "answer is", or else the last number."""
    found = _numbers(_conclusion(answer) or "")[:1] or _numbers(answer)[-1:]
    return float(any(math.isclose(number, _numbers(gold)[0], rel_tol=_TOLERANCE) for number in found))


def grade_choice(answer: str, gold: str) -> float:
    """The letter after the last "answer is", or else one that opens the answer, or else the last one in brackets."""
    answer = _THINKING.sub("", answer)
    # A bare "a" or "I" followed by a word is a word.
    opening = rf"\A[\s*:$({{\[\"']*(?:option\s+|\\text\{{)?\(?(?:{_LETTER}(?![\w'])(?!\s+\w)|([B-HJ-Z])\b)"
    for text in (_conclusion(answer) or "", answer):
        if match := re.search(opening, text):
            return float((match[1] or match[2]).lower() == _plain(gold))
    return float([letter.lower() for letter in re.findall(r"\(([A-Z])\)", answer)][-1:] == [_plain(gold)])


GRADERS: dict[str, Callable[[str, str], float]] = {
    "exact": grade_exact,
    "numeric": grade_numeric,
    "choice": grade_choice,
}


def gold_problem(grader: str, gold: str | None) -> str | None:
    """What keeps `grader` from using this gold answer."""
    if gold is None or not _plain(gold):
        return f"the {grader} grader needs an answer"
    if grader == "numeric" and not _NUMBER.fullmatch(_normalise_numbers(gold).strip().removesuffix("%")):
        return f"the answer {gold[:40]!r} is not a number like 1234.5 or 3/4"
    if grader == "choice" and not re.fullmatch(_LETTER, _plain(gold)):
        return f"the answer {gold[:40]!r} is not one letter"
    return None


def _conclusion(answer: str) -> str | None:
    markers = list(_MARKER.finditer(answer))
    return answer[markers[-1].end() :] if markers else None


def _plain(text: str) -> str:
    text = " ".join(text.casefold().split())
    return text.strip(" .,:;!*`\"'$(){}") or text


def _normalise_numbers(text: str) -> str:
    text = text.lower().replace("\u2212", "-").replace("{,}", ",").replace("\\$", "$")
    return re.sub(r"\\d?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)


def _numbers(text: str) -> list[float]:
    return [
        float(sign + digits.replace(",", "") + exponent) / (float(divisor or 1) or math.nan)
        for sign, digits, exponent, divisor in _NUMBER.findall(_normalise_numbers(text))
    ]
