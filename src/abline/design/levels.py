"""Finds, merges, orders and labels the levels of factors. Levels are an array of numbers, texts or tuples."""

import unicodedata
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np

from abline.columns import Array, Column, Factor, Numeric, Unit
from abline.errors import AblineError, listed
from abline.formula.syntax import number_text

_LOGICAL_LEVELS = np.array(["FALSE", "TRUE"], dtype=object)
_PUNCTUATION_ORDER = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_BASE_LETTERS = str.maketrans({"ø": "o", "đ": "d", "ð": "d", "ł": "l", "æ": "ae", "œ": "oe", "ħ": "h", "\u0131": "i"})
_PRIMARY = _BASE_LETTERS | {ord(mark): chr(rank) for rank, mark in enumerate(_PUNCTUATION_ORDER)}


def dictionary_key(text: str) -> tuple[str, str, str]:
    """Sorts by letter, then by accent, then lower case first: a, A, b, B, é, Z."""
    folded = letters = text.casefold()
    if not text.isascii():
        folded = unicodedata.normalize("NFKD", folded)
        letters = "".join(character for character in folded if not unicodedata.combining(character))
    return letters.translate(_PRIMARY), folded, text.swapcase()


def label(level: Any) -> str:
    """A level as it appears in a coefficient's name."""
    if isinstance(level, str):
        return level
    if isinstance(level, bool):
        return "TRUE" if level else "FALSE"
    return number_text(level) if isinstance(level, float) or abs(level) < 10**15 else str(level)


def labels(levels: Array) -> list[str]:
    """The label of each level."""
    return [label(level) for level in levels.tolist()]


def calendar(values: Array, unit: Unit) -> Array:
    """Days or seconds since 1970 as NumPy dates."""
    return values.astype("datetime64[D]") if unit == "date" else np.round(values * 1e6).astype("datetime64[us]")


def distinct(column: Column) -> Factor:
    """Codes for a column's different values, which stay as they are."""
    if isinstance(column, Factor):
        return column
    values = column.stored
    missing = column.missing() if values.dtype.kind == "f" or column.absent is not None else np.zeros(0, bool)
    present = values[~missing] if missing.any() else values
    levels, found = _distinct_numbers(present.view(np.uint8) if present.dtype == bool else present)
    if len(present) == len(values):
        return Factor(found, levels)
    codes = np.full(len(values), -1)
    codes[~missing] = found
    return Factor(codes, levels)


def _distinct_numbers(values: Array) -> tuple[Array, Array]:
    if not len(values):
        return values, np.empty(0, np.intp)
    low, high = values.min().item(), values.max().item()
    if high - low <= 4 * len(values) + 1000 and max(-low, high) < 2**53:
        whole = values.astype(np.intp, copy=False)
        if values.dtype.kind != "f" or np.array_equal(whole, values):
            # Counting beats sorting when the values are whole and close together.
            grid = np.arange(int(low), int(high) + 1).astype(values.dtype)
            used = without_unused(
                Factor(np.subtract(whole, int(low), out=np.empty(len(whole), np.int32), casting="unsafe"), grid)
            )
            return used.levels, used.codes
    levels, codes = np.unique(values, return_inverse=True)
    return levels, codes


def without_unused(factor: Factor, keep: Array | None = None) -> Factor:
    """Drops the levels that no kept row has."""
    used = np.zeros(len(factor.levels) + 1, bool)
    # A few rows usually show every level.
    for rows in (slice(30 * len(used)), slice(30 * len(used), None)):
        if not used[:-1].all():
            used[factor.codes[rows] if keep is None else factor.codes[rows][keep[rows]]] = True
    used = used[:-1]
    if used.all():
        return factor
    return replace(factor, codes=factor.lookup(np.where(used, np.cumsum(used) - 1, -1), -1), levels=factor.levels[used])


def as_factor(column: Column) -> Factor:
    """R's `factor`: numbers that print alike are one level."""
    if isinstance(column, Factor):
        return column
    if column.unit == "logical":
        codes = column.stored.view(np.int8) if column.stored.dtype == bool else np.nan_to_num(column.values, nan=-1)
        return Factor(codes.astype(np.intp), _LOGICAL_LEVELS, declared=True)
    factor = distinct(column)
    if column.unit != "number":
        dates = np.datetime_as_string(calendar(factor.levels, column.unit), "D" if column.unit == "date" else "us")
        texts = (date.replace("T", " ").removesuffix(".000000").removesuffix(" 00:00:00") for date in dates.tolist())
        return factor.relabelled(list(texts))
    if factor.levels.dtype.kind == "f" and (factor.levels % 1).any():
        shortest = factor.levels.dtype == np.float32
        printed = [float(str(level) if shortest else f"{level:.15g}") for level in factor.levels]
        levels, merged = np.unique(printed, return_inverse=True)
        return Factor(factor.lookup(merged, -1), levels)
    return factor


def crossed(columns: list[Column]) -> Factor:
    """One factor for several key columns. Its levels are tuples, unless there is only one column."""
    factors = [distinct(column) for column in columns]
    if len(factors) == 1:
        return factors[0]
    codes, parts = factors[0].codes, [factors[0].levels]
    for factor in factors[1:]:
        count = max(1, len(factor.levels))
        absent = (codes < 0) | factor.missing()
        both = distinct(Numeric(codes.astype(np.int64) * count + factor.codes, absent=absent))
        codes, parts = both.codes, [*(part[both.levels // count] for part in parts), factor.levels[both.levels % count]]
    return Factor(codes, np.fromiter(zip(*(part.tolist() for part in parts), strict=True), object, len(parts[0])))


def positions(levels: Array, within: Array) -> Array:
    """Where each level is among others, or -1. Numbers match texts by their labels."""
    if levels.dtype != object and within.dtype != object and len(within):
        if levels.dtype.kind == within.dtype.kind == "i" and (
            span := int(within.max()) - int(low := within.min())
        ) < 4 * len(within):
            table = np.full(span + 3, -1)
            table[within.astype(np.int64) - low + 1] = np.arange(len(within))
            return np.asarray(table.take(levels.astype(np.int64) - low + 1, mode="clip"))
        order = np.argsort(within, kind="stable")
        found = order[np.minimum(np.searchsorted(within[order], levels), len(within) - 1)]
        return np.where(within[found] == levels, found, -1)
    alike = levels.dtype == within.dtype
    wanted, known = (levels.tolist(), within.tolist()) if alike else (labels(levels), labels(within))
    index = dict(zip(known, range(len(known)), strict=True))
    return np.fromiter(map(index.get, wanted, repeat(-1)), np.intp, len(wanted))


def same(first: Array, second: Array) -> bool:
    """Whether two arrays hold the same levels in the same order."""
    return first is second or (len(first) == len(second) and bool((first == second).all()))


def merged(first: Array, second: Array) -> Array:
    """The first levels, followed by those that only the second has."""
    if same(first, second) or not len(second):
        return first
    if not len(first):
        return second
    if (first.dtype == object) != (second.dtype == object):
        raise AblineError(
            f"A column holds numbers in some batches and text in others ({listed(first.tolist(), 3)}; "
            f"{listed(second.tolist(), 3)}). Give it one type."
        )
    return np.concatenate([first, second[positions(second, first) < 0]])


@dataclass(frozen=True, slots=True, eq=False)
class Order:
    """How a factor's levels are to be ordered, once all of them are known."""

    declared: Array | None = None
    ordered: bool = False
    baseline: str | None = None

    @staticmethod
    def of(column: Column) -> "Order":
        """What a column says about the order of its levels."""
        if isinstance(column, Numeric):
            return Order()
        return Order(column.levels if column.declared else None, column.ordered, column.baseline)

    @property
    def logical(self) -> bool:
        """Whether the factor is TRUE or FALSE, and so has both levels whatever the rows hold."""
        return self.declared is not None and not self.ordered and same(self.declared, _LOGICAL_LEVELS)

    def __add__(self, other: "Order") -> "Order":
        if self.declared is None or other.declared is None:
            return replace(self, declared=None)
        if self.ordered:
            return replace(self, declared=merged(self.declared, other.declared))
        return self if same(self.declared, other.declared) else replace(self, declared=None)

    def argsort(self, levels: Array) -> Array:
        """The positions of the levels, in their final order."""
        if levels is self.declared:
            order = np.arange(len(levels))
        elif self.declared is not None:
            order = np.argsort(positions(levels, self.declared), kind="stable")
        elif levels.dtype == object:
            keys = [dictionary_key(level) for level in levels.tolist()]
            order = np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.intp)
        else:
            order = np.argsort(levels, kind="stable")
        if self.baseline is None:
            return order
        return order[np.argsort([name != self.baseline for name in labels(levels[order])], kind="stable")]
