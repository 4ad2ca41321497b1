"""Converts a column's cells once it is known what they hold."""

import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from abline.columns import Column, Factor, Numeric
from abline.sources.options import File
from abline.sources.text.dates import typed_date
from abline.sources.text.numbers import typed_number
from abline.sources.text.table import Cells, tidied

LOGICALS = {"true": 1.0, "false": 0.0}
_UNREMARKABLE = ("", "NA")
_MISSING = frozenset({*_UNREMARKABLE, "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "null", "NULL", "\\N"})
_MISSING_NUMBER = re.compile(
    r"[-.?*_:\u2012-\u2015\u2212…]+|n\.?/?a\.?|-?nan|nat|null|none|missing|#(?:div/0|value|ref|num|null|name|n/a)[!?]?",
    re.IGNORECASE,
)


class Misjudged(Exception):  # noqa: N818
    """A cell does not fit the reading that the first rows suggested."""


def is_missing(text: str, options: File) -> bool:
    """Whether a cell is missing in a column of any kind."""
    return text in _MISSING or text in options.missing


def is_missing_number(text: str) -> bool:
    """Whether a cell is missing in a column of numbers or dates, although among labels it is one more."""
    return _MISSING_NUMBER.fullmatch(text) is not None


@dataclass(frozen=True, slots=True)
class Reading:
    """A verdict. `decimal` and `order` are None while no cell has depended on them."""

    kind: str
    decimal: str | None = None
    unit: str = ""
    order: str | None = None
    # Whether the numbers are bare, so that a fast parser can read them.
    plain: bool = False

    def column(self, cells: Cells, options: File) -> tuple[Column, Counter[str]]:
        """The converted cells, and how often each notable mark of a missing value occurs."""
        if cells.texts is None:
            assert cells.numbers is not None
            return Numeric(cells.numbers), Counter()
        texts = [tidied(text) for text in cells.texts.levels.tolist()]
        absent = [is_missing(text, options) or (self.kind != "text" and is_missing_number(text)) for text in texts]
        marks: Counter[str] = Counter()
        for code in np.flatnonzero(absent).tolist():
            if texts[code] not in _UNREMARKABLE:
                marks[texts[code]] += int(np.count_nonzero(cells.texts.codes == code))
        present = [None if gone else text for text, gone in zip(texts, absent, strict=True)]
        if self.kind == "text":
            return cells.texts.relabelled(present), marks
        values = np.array([math.nan if text is None else self._value(text, options) for text in present])
        return self._numeric(cells, cells.texts, values), marks

    def _numeric(self, cells: Cells, texts: Factor, values: np.ndarray) -> Numeric:
        numbers = texts.lookup(values, np.nan)
        if cells.numbers is not None:
            numbers = np.where(texts.codes < 0, cells.numbers, numbers)
        if self.kind == "date":
            return Numeric(numbers / 86_400, "date")
        return Numeric(
            numbers, "number" if self.kind == "number" else "logical" if self.kind == "logical" else "datetime"
        )

    def _value(self, text: str, options: File) -> float:
        value = None
        if self.kind == "logical":
            value = LOGICALS.get(text.lower())
        elif self.kind == "number":
            number = typed_number(text)
            if (number is not None and number.unit == self.unit) or (
                number and not number.unit and _is_currency(self.unit)
            ):
                assert number is not None
                value = number.with_comma if self.decimal == "," else number.with_point
                if self.decimal is None and "," in text:
                    value = None
        elif (date := typed_date(text, options.date_format)) and (self.kind == "datetime" or not date.has_time):
            value = date.month_first if self.order == "month first" else date.day_first
            if self.order is None and date.day_first != date.month_first:
                value = None
        if value is None:
            raise Misjudged
        return value


def _is_currency(unit: str) -> bool:
    """A currency sign is often left off some cells, as on a zero."""
    number = typed_number("1" + unit)
    return unit != "%" and number is not None and not number.has_word
