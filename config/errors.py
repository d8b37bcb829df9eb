"""The error for anything that a user can put right."""

from pydantic import ValidationError


class InputError(Exception):
    """A file, setting or argument is wrong. The message is one line and names the cause."""


def describe_invalid(error: ValidationError) -> str:
    """Name each bad field without quoting its value, which could be a secret."""
    problems = []
    for problem in error.errors(include_input=False, include_url=False):
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
        reason = "unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"]
        reason = reason.removeprefix("Value error, ")
        problems.append(f"{place}: {reason}" if place else reason)
    return "; ".join(problems)
