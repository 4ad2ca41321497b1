"""What an expression can evaluate to, and the operators of the formula language."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.columns import SECONDS_PER_DAY, Array, Factor, Numeric, Unit
from abline.design import levels
from abline.errors import AblineError, listed


@dataclass(slots=True)
class Matrix:
    """Several numeric columns that make one variable, as `poly` does."""

    columns: list[Array]


# A single number is a Numeric with no axes, and `c(...)` is a list.
Value = Numeric | Factor | Matrix | str | list[Any]


def power(base: Array, exponent: Array) -> Array:
    """base^exponent. A missing value stays missing, even to the power 0."""
    if exponent.ndim == 0 and exponent == 2:
        return base * base
    if exponent.ndim == 0 and exponent % 1 == 0 and exponent:
        # The vectorised power function is slow on a negative base.
        sizes = np.power(np.abs(base), exponent)
        return np.copysign(sizes, base) if exponent % 2 else sizes
    result = np.power(base, exponent)
    return result if exponent.ndim == 0 and exponent else np.where(np.isnan(base + exponent), np.nan, result)


_ARITHMETIC: dict[str, Callable[[Array, Array], Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def number(value: float, unit: Unit = "number") -> Numeric:
    """A single number."""
    return Numeric(np.array(value), unit)


def numbers(value: Value, text: str) -> Array:
    """The float64 values of the expression `text`, which must be numeric."""
    if isinstance(value, Numeric):
        return value.values
    if isinstance(value, Factor) and not (value.codes >= 0).any():
        return np.full(len(value.codes), np.nan)
    if isinstance(value, Factor):
        sample = listed(map(repr, levels.labels(value.levels[:3])))
        raise AblineError(f"{text} holds text or categories ({sample}), where numbers are needed. See as.numeric().")
    raise AblineError(f"{text} is not one number for each row, as is needed here.")


def logical(truth: Array, unknown: Array) -> Numeric:
    """TRUE or FALSE, and missing where `unknown`."""
    return Numeric(np.where(unknown, np.nan, truth) if unknown.any() else np.asarray(truth), "logical")


def time_since_1970(text: str, unit: Unit) -> float:
    """An ISO date or date-time, in the unit of a column."""
    try:
        moment = np.datetime64(text.removesuffix("Z"), "us")
    except ValueError:
        raise AblineError(f"{text!r} is not a date. Write it as 2024-01-31 or 2024-01-31 09:30:00.") from None
    seconds = int(moment.astype(np.int64)) / 1e6
    return seconds / SECONDS_PER_DAY if unit == "date" else seconds


def apply(operator: str, left: Value, right: Value, texts: tuple[str, str]) -> Value:
    """One binary operation. `texts` name the operands in errors."""
    if operator == "%in%":
        return _membership(left, right if isinstance(right, list) else [right], texts)
    if operator in _COMPARISONS:
        return _comparison(operator, left, right, texts)
    if operator in _ARITHMETIC and isinstance(left, list) and isinstance(right, Numeric) and not right.stored.ndim:
        # Probabilities are often written as 0:4/4.
        each = (numbers(item if isinstance(item, str) else number(item), texts[0]) for item in left)
        return [float(_ARITHMETIC[operator](item, right.values)) for item in each]
    a, b = numbers(left, texts[0]), numbers(right, texts[1])
    if operator in _ARITHMETIC:
        return Numeric(np.asarray(_ARITHMETIC[operator](a, b)))
    if operator == ":":
        if a.ndim or b.ndim or not abs(b - a) < 100_000:
            raise AblineError(f"Inside a function, {texts[0]}:{texts[1]} must be a short range of numbers, like 1:5.")
        return [float(a) + math.copysign(step, b - a) for step in range(int(abs(b - a)) + 1)]
    # One FALSE settles &, and one TRUE settles |, even when the other side is missing.
    settled = (a == 0) | (b == 0) if operator == "&" else (np.abs(a) > 0) | (np.abs(b) > 0)
    return logical(settled ^ (operator == "&"), ~settled & (np.isnan(a) | np.isnan(b)))


def _membership(left: Value, members: list[Any], texts: tuple[str, str]) -> Numeric:
    members = [item.values.item() if isinstance(item, Numeric) and not item.stored.ndim else item for item in members]
    if not all(isinstance(member, str | float) for member in members):
        raise AblineError(f"After %in%, list the values with c(...), not {texts[1]}.")
    if isinstance(left, Factor):
        wanted = {levels.label(member) for member in members}
        return Numeric(
            left.lookup(np.array([name in wanted for name in levels.labels(left.levels)], bool), False), "logical"
        )
    values = numbers(left, texts[0])
    targets = [numbers(_like(left, item), texts[1]) if isinstance(item, str) else item for item in members]
    return Numeric(np.isin(values, targets), "logical")


def _like(column: Value, text: str) -> Value:
    """Text that is compared with numbers, dates or logicals, as one of them."""
    if not isinstance(column, Numeric):
        return text
    if column.unit in ("date", "datetime"):
        return number(time_since_1970(text, column.unit), column.unit)
    try:
        return number(["FALSE", "TRUE"].index(text.upper()) if column.unit == "logical" else float(text))
    except ValueError:
        if column.missing().all():
            return number(math.nan)
        raise AblineError(f"Numbers cannot be compared with the text {text!r}.") from None


def _comparison(operator: str, left: Value, right: Value, texts: tuple[str, str]) -> Numeric:
    if isinstance(left, Factor) or isinstance(right, Factor):
        return _text_comparison(operator, left, right, texts)
    left = _like(right, left) if isinstance(left, str) else left
    right = _like(left, right) if isinstance(right, str) else right
    if isinstance(right, list):
        raise AblineError(f"To compare with several values, write {texts[0]} %in% {texts[1]}.")
    a, b = numbers(left, texts[0]), numbers(right, texts[1])
    units = [side.unit for side in (left, right) if isinstance(side, Numeric)]
    if sorted(units) == ["date", "datetime"]:
        a, b = (a * SECONDS_PER_DAY, b) if units[0] == "date" else (a, b * SECONDS_PER_DAY)
    return logical(_COMPARISONS[operator](a, b), np.isnan(a) | np.isnan(b))


def text_levels(value: Value, text: str) -> Factor:
    """Any column or single value as a factor with text levels. A single value has one code, with no axes."""
    if isinstance(value, str):
        return Factor(np.array(0), np.array([value], dtype=object))
    if isinstance(value, Matrix | list):
        raise AblineError(f"{text} is not one value for each row. To compare with several values, use %in%.")
    if isinstance(value, Numeric) and not value.stored.ndim:
        return text_levels(Numeric(value.stored.reshape(1), value.unit), text).take(np.array(0))
    factor = levels.as_factor(value)
    names = np.array(levels.labels(factor.levels), dtype=object)
    return Factor(factor.codes, names, factor.declared, factor.ordered, factor.baseline)


def _text_comparison(operator: str, left: Value, right: Value, texts: tuple[str, str]) -> Numeric:
    a, b = text_levels(left, texts[0]), text_levels(right, texts[1])
    ranked, other = (a, b) if a.ordered else (b, a)
    scale = levels.merged(ranked.levels, other.levels)
    if operator not in ("==", "!="):
        if ranked.ordered and ranked.declared and len(scale) > len(ranked.levels):
            raise AblineError(f"{scale[-1]!r} is not one of the ordered levels: {listed(ranked.levels)}.")
        if not (ranked.ordered and ranked.declared):
            if any(isinstance(side, Numeric) and not side.missing().all() for side in (left, right)):
                raise AblineError(f"{texts[0]} {operator} {texts[1]} compares text with a number. See as.numeric().")
            scale = scale[levels.Order().argsort(scale)]
    first, second = (side.lookup(levels.positions(side.levels, scale), -1) for side in (a, b))
    return logical(_COMPARISONS[operator](first, second), (first < 0) | (second < 0))
