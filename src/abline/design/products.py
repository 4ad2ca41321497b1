"""The numeric columns that a model's terms need: products of numeric variables, without any factor."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, product
from typing import Any

import numpy as np

from abline import limits
from abline.columns import Array, Factor
from abline.design.recipe import Rows, Variable
from abline.design.values import Matrix
from abline.errors import AblineError
from abline.formula.terms import Formula, Term

# For each variable of a formula, its number of numeric columns, or 0 for a factor.
Widths = tuple[int, ...]
# The (variable, column) pairs that are multiplied. No pairs make the column of ones.
Product = tuple[tuple[int, int], ...]
_RESPONSE: Product = ((0, 0),)


def width(variable: Variable) -> int:
    """A variable's entry in `Widths`."""
    return 0 if isinstance(variable, Factor) else len(variable.columns) if isinstance(variable, Matrix) else 1


def term_products(term: Term, widths: Widths) -> list[Product]:
    """A term's numeric columns. The first variable varies fastest, as in R."""
    numeric = [variable for variable in reversed(term) if widths[variable]]
    if math.prod(widths[variable] for variable in numeric) > limits.COEFFICIENTS:
        raise AblineError(f"One term has more than {limits.COEFFICIENTS:,} coefficients, which is the limit.")
    return [
        pairs[::-1] for pairs in product(*([(variable, k) for k in range(widths[variable])] for variable in numeric))
    ]


@dataclass(frozen=True, eq=False)
class Products:
    """The numeric columns, numbered: ones are 0 and the response, less any offset, is 1."""

    widths: Widths
    index: dict[Product, int]
    families: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]
    factors: tuple[int, ...]

    def columns(self, rows: Rows) -> list[Array]:
        """Columns 1 and up. One whose variables are not in `rows` is left empty."""
        columns, variables = [], rows.variables
        for pairs in islice(self.index, 1, None):
            parts: list[Any] = [
                value.columns[k] if isinstance(value := variables.get(key), Matrix) else value for key, k in pairs
            ]
            column = parts[0]
            for part in parts[1:]:
                column = None if column is None or part is None else np.multiply(column, part, dtype=np.float64)
            columns.append(np.empty(0) if column is None else column)
        if rows.offset is not None and 0 in rows.variables:
            columns[0] = columns[0] - rows.offset
        return columns


@lru_cache(maxsize=16)
def products_for(formula: Formula, widths: Widths) -> Products:
    """The numeric columns of a formula, and which factors multiply each."""
    index: dict[Product, int] = {(): 0, _RESPONSE: 1}
    families: dict[tuple[int, ...], dict[int, None]] = {(): {0: None, 1: None}}
    for term in formula.terms:
        # Every family has the ones, whose sums show which levels have rows.
        family = families.setdefault(tuple(variable for variable in term if not widths[variable]), {0: None})
        family.update((index.setdefault(pairs, len(index)), None) for pairs in term_products(term, widths))
        if len(index) > limits.COEFFICIENTS + 2:
            raise AblineError(f"The model has more than {limits.COEFFICIENTS:,} coefficients, which is the limit.")
    factors = tuple(variable for variable in formula.predictors if not widths[variable])
    return Products(widths, index, tuple((key, tuple(family)) for key, family in families.items()), factors)
