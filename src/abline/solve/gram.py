"""Assembles cross-products of model columns from the tables of moments.

About a centre c, the sums are Σ w (u - cᵤ)(v - cᵥ) = Σ w u v - cᵤ Σ w v - cᵥ Σ w (u - cᵤ). That is done in
double-double, so that rounding to a shorter precision afterwards costs nothing.
"""

import numpy as np

from abline.columns import Array
from abline.design.layout import Block
from abline.design.selection import Selection
from abline.moments.extended import Extended, Precision, Real, converted, inner, zeros
from abline.moments.moments import Factors, Moments, union

ONES = Block((), np.array([0]), np.array([0]))


def means(moments: Moments) -> Array:
    """The weighted mean of each numeric column that appears without a factor, and zero for the others."""
    dense = np.array(moments.families[0][1])
    totals = moments.products((), ONES.products, dense).high[0]
    centres = np.zeros(moments.plan.width)
    centres[dense[1:]] = totals[1:] / totals[0]
    return centres


def cross(
    moments: Moments, left: list[Block], right: Selection, size: int, precision: Precision, centres: Array | None
) -> Real:
    """The cross-products of `size` raw columns with the raw columns of a selection."""
    groups = moments.tables[()].shape[1:]
    # The extra row and column take the baselines.
    result = zeros((size + 1, right.raw_size + 1, *groups), precision)
    symmetric = left is right.blocks
    for index, first in enumerate(left):
        for second in right.blocks[index if symmetric else 0 :]:
            factors = union(first.factors, second.factors)
            sums = converted(_sums(moments, factors, first, second, centres), precision)
            rows, columns = _spread(first, factors)[:, None], _spread(second, factors)[None]
            result[rows, columns] = sums
            if symmetric and first is not second:
                result[columns, rows] = sums
    return result[:-1, :-1]


def mixed(matrix: Real, mixing: Array | None) -> Real:
    """The matrix with its columns turned from raw to final."""
    return matrix if mixing is None else inner(matrix.swapaxes(0, 1), mixing)


def _spread(block: Block, factors: Factors) -> Array:
    """A block's slots, with an axis for each of the table's factors."""
    if block.factors == factors:
        return block.slots
    return block.slots[(slice(None), *(slice(None) if factor in block.factors else None for factor in factors))]


def _sums(moments: Moments, factors: Factors, first: Block, second: Block, centres: Array | None) -> Extended:
    def about_first_centre(columns: Array) -> Extended:
        sums = moments.products(factors, first.products, columns)
        if centres is None or first.factors or first is ONES:
            return sums
        shifts = centres[first.products].reshape((-1, 1, *[1] * len(factors)))
        return sums - moments.products(factors, ONES.products, columns) * shifts

    sums = about_first_centre(second.products)
    if centres is None or second.factors:
        return sums
    return sums - about_first_centre(ONES.products) * centres[second.products].reshape((-1, *[1] * len(factors)))
