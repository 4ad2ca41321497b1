"""The one exception that abline raises, and the phrases that its messages share."""

import difflib
from collections.abc import Iterable, Sequence


class AblineError(ValueError):
    """A refusal. The message names the cause and the way out."""


def listed(items: Iterable[object], most: int = 12) -> str:
    """The items with commas between them, cut short when there are many."""
    words = [str(item) for item in items]
    shown = ", ".join(words[:most])
    return shown if len(words) <= most else f"{shown} and {len(words) - most:,} more"


def suggestion(word: str, known: Sequence[str], noun: str) -> str:
    """A sentence with the known word that was probably meant, or else with the choices."""
    by_spelling = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), list(by_spelling), n=1)
    if close:
        return f"Did you mean {by_spelling[close[0]]!r}?"
    return f"The {noun} are: {listed(known, 30)}."


def require_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuses an option whose value is not one of the choices."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise AblineError(f"{name}={value!r} is not known. Use one of: {listed(map(repr, choices))}.")


def require_fraction(name: str, value: float) -> None:
    """Refuses a level or quantile that is not strictly between 0 and 1."""
    try:
        valid, percent = 0 < value < 1, 1 < value < 100
    except (TypeError, ValueError):
        valid = percent = False
    if not valid:
        hint = f" For {value:g}%, write {name}={value / 100:g}." if percent else ""
        raise AblineError(f"{name}={value!r} must be a number between 0 and 1.{hint}")
