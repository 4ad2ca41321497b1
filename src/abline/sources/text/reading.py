"""Converts a column's cells once it is known what they hold."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from abline.columns import SECONDS_PER_DAY, Column, Factor, Numeric, Unit
from abline.sources.options import File
from abline.sources.text.dates import typed_date
from abline.sources.text.numbers import CODE, typed_number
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

    kind: Unit | Literal["text"]
    decimal: str | None = None
    unit: str = ""
    order: str | None = None
    # Whether the numbers are bare, so that a fast parser can read them.
    plain: bool = False
    # Whether any cell that is not bare would make the column text, as inside factor().
    coded: bool = False

    def column(self, cells: Cells, options: File) -> tuple[Column, Counter[str]]:
        """The converted cells, and how often each notable mark of a missing value occurs."""
        marks: Counter[str] = Counter()
        numbers = cells.numbers
        if cells.texts is not None:
            present = self._present(cells.texts, options, marks)
            if self.kind == "text":
                return cells.texts.relabelled(present), marks
            values = np.array([math.nan if text is None else self._value(text, options) for text in present])
            typed = cells.texts.lookup(values, np.nan)
            numbers = typed if numbers is None else np.where(cells.texts.codes < 0, numbers, typed)
        assert numbers is not None and self.kind != "text"
        if cells.not_numbers:
            marks["NaN"] += cells.not_numbers
        for mark in options.missing if self.kind == "number" else ():
            if (value := self._number(mark)) is not None and (marked := numbers == value).any():
                marks[mark] += int(marked.sum())
                numbers = np.where(marked, np.nan, numbers)
        return Numeric(numbers / SECONDS_PER_DAY if self.kind == "date" else numbers, self.kind), marks

    def _present(self, factor: Factor, options: File, marks: Counter[str]) -> list[str | None]:
        """The tidied levels, with None for the missing ones, which are counted."""
        texts: list[str | None] = []
        for code, text in enumerate(map(tidied, factor.levels.tolist())):
            absent = is_missing(text, options) or (self.kind != "text" and not self.coded and is_missing_number(text))
            if absent and text not in _UNREMARKABLE:
                marks[text] += int(np.count_nonzero(factor.codes == code))
            texts.append(None if absent else text)
        return texts

    def _value(self, text: str, options: File) -> float:
        value = None
        if self.kind == "logical":
            value = LOGICALS.get(text.lower())
        elif self.kind == "number":
            value = self._number(text)
        elif (date := typed_date(text, options.date_format)) and (self.kind == "datetime" or not date.has_time):
            value = date.month_first if self.order == "month first" else date.day_first
            if self.order is None and date.day_first != date.month_first:
                value = None
        if value is None:
            raise Misjudged
        return value

    def _number(self, text: str) -> float | None:
        number = typed_number(text)
        if number is None or (self.coded and CODE.fullmatch(text)) or (self.decimal is None and "," in text):
            return None
        if number.unit != self.unit and (number.unit or not _is_currency(self.unit)):
            return None
        return number.with_comma if self.decimal == "," else number.with_point


def _is_currency(unit: str) -> bool:
    """A currency sign is often left off some cells, as on a zero."""
    number = typed_number("1" + unit)
    return unit != "%" and number is not None and not number.has_word
