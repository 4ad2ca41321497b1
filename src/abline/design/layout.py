"""The columns of the model matrix: their names, and where each comes from.

Each term first has "raw" columns, a numeric column times the indicator of a cell. Treatment coding only leaves some
out. Polynomial coding mixes them, with a small matrix that is applied after the sums.
"""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from abline import limits
from abline.columns import Array
from abline.design import contrasts
from abline.design.products import Products, term_products
from abline.errors import AblineError
from abline.formula.terms import Formula, Term


class FactorCoding(NamedTuple):
    """A factor's final levels."""

    variable: int
    labels: tuple[str, ...]
    ordered: bool


class Part(NamedTuple):
    """One variable within a term. `style` is numeric, indicator, treatment or polynomial."""

    variable: int
    style: str
    suffixes: list[str]

    @property
    def raw_width(self) -> int:
        """Its number of raw columns."""
        return len(self.suffixes) + (self.style == "polynomial")


@dataclass(frozen=True, eq=False)
class Block:
    """Raw columns that share their factors. `slots[product, level, ...]` is a position, or -1 for a baseline."""

    factors: tuple[int, ...]
    products: Array
    slots: Array


@dataclass(frozen=True, eq=False)
class CodedTerm:
    """A term's place in the model matrix. The intercept is the term with no variables."""

    term: Term
    parts: list[Part]
    block: Block
    columns: range

    @property
    def raw_size(self) -> int:
        """Its number of raw columns."""
        return math.prod(part.raw_width for part in self.parts)

    @property
    def lone_factor(self) -> bool:
        """Whether this is the main effect of an unordered factor."""
        return len(self.parts) == 1 and self.parts[0].style in ("treatment", "indicator")


@dataclass(frozen=True, eq=False)
class Layout:
    """All terms, beginning with the intercept if there is one."""

    formula: Formula
    products: Products
    factors: dict[int, FactorCoding]
    terms: list[CodedTerm]
    names: list[str]
    cache: dict[object, object] = field(default_factory=dict)

    def visible(self, present: dict[int, Array], groups: int) -> Array:
        """Which coefficients each group would have if fitted alone, given the levels `present` in it."""
        shown = []
        for coded in self.terms:
            term = np.ones((1, groups), bool)
            for variable, style, suffixes in coded.parts:
                if style == "numeric":
                    part = np.ones((len(suffixes), groups), bool)
                elif style == "indicator":
                    part = present[variable]
                elif style == "treatment":
                    part = (present[variable] & (np.cumsum(present[variable], axis=0) > 1))[1:]
                else:
                    part = np.arange(1, len(suffixes) + 1)[:, None] < present[variable].sum(axis=0)
                term = (part[:, None] & term).reshape((-1, groups))
            shown.append(term)
        return np.concatenate(shown)


@lru_cache(maxsize=32)
def layout_for(formula: Formula, products: Products, factors: tuple[FactorCoding, ...]) -> Layout:
    """Lays out a formula whose numeric columns are among `products`."""
    known = {factor.variable: factor for factor in factors}
    codings = contrasts.uses_contrasts(formula, products.widths)
    intercept: list[tuple[Term, dict[int, bool]]] = [((), {})] * formula.intercept
    terms: list[CodedTerm] = []
    names: list[str] = []
    for term, coding in [*intercept, *zip(formula.terms, codings, strict=True)]:
        parts = [_part(variable, products.widths[variable], known, coding) for variable in term]
        size = math.prod(len(part.suffixes) for part in parts)
        require_coefficients(formula, len(names) + size, {key: len(value.labels) for key, value in known.items()})
        terms.append(CodedTerm(term, parts, _block(term, parts, products), range(len(names), len(names) + size)))
        pieces = [[formula.variables[part.variable].text + suffix for suffix in part.suffixes] for part in parts]
        names += [":".join(reversed(piece)) or "(Intercept)" for piece in product(*reversed(pieces))]
    return Layout(formula, products, known, terms, names)


def require_coefficients(formula: Formula, count: int, level_counts: dict[int, int]) -> None:
    """Refuses a model that is too wide, naming the factor most to blame."""
    if count > limits.COEFFICIENTS:
        raise AblineError(
            f"The model needs more than {limits.COEFFICIENTS:,} coefficients, which is the limit."
            + blame(formula, level_counts)
        )


def blame(formula: Formula, level_counts: dict[int, int]) -> str:
    """A sentence about the factor with the most levels, if there is one."""
    if not level_counts:
        return ""
    worst = max(level_counts, key=level_counts.__getitem__)
    name = formula.variables[worst].text
    return f" {name} has at least {level_counts[worst]:,} levels. If it is an ID, leave it out, as in y ~ . - {name}."


def _part(variable: int, width: int, factors: dict[int, FactorCoding], coding: dict[int, bool]) -> Part:
    if width:
        return Part(variable, "numeric", [str(k + 1) for k in range(width)] if width > 1 else [""])
    labels = list(factors[variable].labels)
    if not coding[variable]:
        return Part(variable, "indicator", labels)
    if factors[variable].ordered:
        return Part(variable, "polynomial", contrasts.polynomial_names(len(labels)))
    return Part(variable, "treatment", labels[1:])


def _block(term: Term, parts: list[Part], products: Products) -> Block:
    widths = [part.raw_width for part in parts]
    ids = np.array([products.index[pairs] for pairs in term_products(term, products.widths)])
    factors = [axis for axis, part in enumerate(parts) if part.style != "numeric"]
    if not factors:
        return Block((), ids, np.arange(len(ids)))
    slots = np.arange(math.prod(widths)).reshape(widths, order="F")
    slots = np.pad(slots, [(int(part.style == "treatment"), 0) for part in parts], constant_values=-1)
    numeric = [axis for axis in reversed(range(len(parts))) if axis not in factors]
    slots = slots.transpose(numeric + factors).reshape((len(ids), *(slots.shape[axis] for axis in factors)))
    return Block(tuple(parts[axis].variable for axis in factors), ids, slots)
