"""Splits formula text into tokens, and points at a spot in it."""

import re
from typing import NamedTuple

from abline import limits
from abline.errors import AblineError
from abline.formula.syntax import NAME_PATTERN

_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    | (?P<name>{NAME_PATTERN})
    | (?P<quoted>`(?:[^`\\]|\\.)+`)
    | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<operator>\*\*|%in%|%/%|%%|<=|>=|==|!=|&&|\|\||[-+*/^:~<>!&|(),=])
    | (?P<end>\Z)
    | (?P<stray>.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_SPELLINGS = {"**": "^", "&&": "&", "||": "|"}
_CONTEXT = 60


class Token(NamedTuple):
    """A word of the formula language. Quotes and escapes are already removed."""

    kind: str
    word: str
    position: int


def error_at(text: str, position: int, problem: str) -> AblineError:
    """An error that shows the text with a caret under the spot."""
    start = max(0, position - _CONTEXT)
    shown = re.sub(r"\s", " ", text[start : position + _CONTEXT])
    return AblineError(f"{problem}\n    {shown}\n    {' ' * (position - start)}^")


def tokenize(text: str) -> list[Token]:
    """The tokens of the text. The last one has the kind "end"."""
    if len(text) > limits.FORMULA_CHARACTERS:
        raise AblineError(
            f"The formula has {len(text):,} characters; the limit is {limits.FORMULA_CHARACTERS:,}. "
            "Write `.` for all other columns."
        )
    tokens = []
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup or "end"
        word, position = match[kind], match.start(kind)
        if kind == "stray":
            raise error_at(text, position, _stray_problem(word))
        if kind in ("quoted", "text"):
            word = re.sub(r"\\([\\`'\"])", r"\1", word[1:-1])
        elif kind == "operator":
            word = _SPELLINGS.get(word, word)
        tokens.append(Token(kind, word, position))
    return tokens


def _stray_problem(character: str) -> str:
    if character in "`'\"":
        return f"This {character} is never closed."
    if character in "$[":
        return f"Unexpected {character!r}. Name the column alone, and put an unusual name in backticks."
    return f"Unexpected {character!r}. Put a column name with such characters in backticks: `like this`."
