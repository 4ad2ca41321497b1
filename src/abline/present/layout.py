"""Lays out vectors and tables as R's console does."""

import textwrap
import unicodedata
from collections.abc import Callable, Sequence

from abline.present.numbers import SIGNIFICANCE_LEGEND, formatted, stars

LINE_WIDTH = 80


def visible(text: str) -> str:
    """Text in which a control character shows as its escape, so that it cannot move the cursor."""
    if text.isprintable():
        return text
    return "".join(repr(mark)[1:-1] if unicodedata.category(mark) == "Cc" else mark for mark in text)


def width(text: str) -> int:
    """The number of terminal cells that the text takes."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(mark) else 1 + (unicodedata.east_asian_width(mark) in "WF") for mark in text)


def named_vector(names: Sequence[str], values: Sequence[float], digits: int, gap: int = 1, line: int = 200) -> str:
    """Names above their values, in columns of one width."""
    texts, count = padded([*names, *formatted(values, digits)], str.rjust, 0), len(names)
    across, space = max(1, line // (width(texts[0]) + gap)), " " * gap
    rows = (row[start : start + across] for start in range(0, count, across) for row in (texts[:count], texts[count:]))
    return "\n".join([space.join(row) + space for row in rows])


def table(labels: Sequence[str], columns: Sequence[tuple[str, Sequence[str]]]) -> str:
    """Labelled rows and right-aligned columns. A row is never broken, as on a wide console."""
    cells = [
        padded(["", *labels], str.ljust, 0),
        *(padded([heading, *texts], str.rjust, 1) for heading, texts in columns),
    ]
    return "\n".join(map("".join, zip(*cells, strict=True)))


def padded(texts: list[str], justify: Callable[[str, int], str], gap: int) -> list[str]:
    """The texts at one width."""
    if (joined := "".join(texts)).isascii() and joined.isprintable():
        size = gap + max(map(len, texts))
        return [justify(text, size) for text in texts]
    texts = list(map(visible, texts))
    size = gap + max(map(width, texts))
    return [justify(text, size + len(text) - width(text)) for text in texts]


def starred_table(
    labels: Sequence[str], columns: Sequence[tuple[str, Sequence[str]]], p_values: Sequence[float]
) -> str:
    """A table with significance codes and their legend, if any p-value earns one."""
    if not any(p_value < 0.1 for p_value in p_values):
        return table(labels, columns)
    codes = [stars(p_value) for p_value in p_values]
    size = max(map(len, codes))
    return table(labels, [*columns, ("", [code.ljust(size) for code in codes])]) + "\n" + SIGNIFICANCE_LEGEND


def paragraph(text: str, first: str = "", rest: str = "") -> str:
    """Wrapped text, with a prefix for its first line and one for the others."""
    text = visible(text)
    if len(first) + len(text) <= LINE_WIDTH:
        return first + text
    return textwrap.fill(
        text, LINE_WIDTH, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )
