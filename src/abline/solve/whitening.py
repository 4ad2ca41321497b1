"""The orthonormal coordinates φ(x) of rows, in which every covariance here is expressed.

Coefficients are β = B θ for coordinates θ, so that x'β = φ(x)'θ and (X' w X)⁻¹ = B B'. The first coordinates
belong to the absorbed levels, of which a row has only one; the rest are dense.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from abline.columns import Array
from abline.design.layout import Layout
from abline.design.selection import Encoded, select
from abline.solve.least_squares import Solution

_CHUNK_CELLS = 65_536
_FEWEST_ROWS = 512
_ESTIMABLE = 1e-6


@dataclass(slots=True)
class Whitened:
    """φ for some rows: `level_part` in the coordinate `levels`, and `dense` in those after all the levels."""

    rows: slice
    levels: Array | int
    level_part: Array
    dense: Array
    # False for a row whose mean the data cannot determine, and None if there can be no such row.
    estimable: Array | None

    def squared_norms(self) -> Array:
        """x' (X' w X)⁻¹ x for each row."""
        return np.asarray(np.einsum("ij,ij->j", self.dense, self.dense) + self.level_part**2)

    def quadratic_form(self, middle: Array) -> Array:
        """φ' middle φ for each row."""
        count = len(middle) - len(self.dense)
        total = np.einsum("ij,ij->j", middle[count:, count:] @ self.dense, self.dense)
        if count:
            levels = np.atleast_1d(self.levels)
            mixed = (middle[count:, levels] * self.dense).sum(axis=0)
            total += self.level_part * (2 * mixed + self.level_part * middle[levels, levels])
        return np.asarray(np.maximum(total, 0.0))

    def full(self, level_count: int) -> Array:
        """φ with all its zeros."""
        matrix = np.zeros((level_count + len(self.dense), self.dense.shape[1]))
        if level_count:
            matrix[self.levels, np.arange(matrix.shape[1])] = self.level_part
        matrix[level_count:] = self.dense
        return matrix


def whitened(solution: Solution, layout: Layout, rows: Encoded, fewest: int = 0) -> Iterator[Whitened]:
    """φ for the rows, in chunks that fit in the cache, or have the `fewest` rows."""
    columns = select(layout, solution.others)
    factors = layout.terms[solution.absorbed[-1]].block.factors if solution.absorbed else ()
    scales = solution.level_weights**-0.5 if solution.absorbed else np.zeros(1)
    step = max(fewest, _FEWEST_ROWS, _CHUNK_CELLS // (1 + columns.raw_size))
    for start in range(0, rows.size, step):
        part = slice(start, start + step)
        chunk = rows if rows.size <= step else rows.take(part)
        levels, centred = chunk.codes[factors[0]] if factors else 0, columns.matrix(chunk)
        if solution.absorbed:
            centred -= solution.level_means.T.take(np.atleast_1d(levels), axis=1)
        estimable = None
        if len(solution.dependencies):
            estimable = is_estimable(solution.dependencies[..., None], centred, solution.column_scales[:, None])
        dense = centred * solution.whitener if len(centred) == 1 else solution.whitener @ centred
        yield Whitened(part, levels, scales[levels], dense, estimable)


def is_estimable(relations: Array, centred: Array, scales: Array) -> Array:
    """Whether each row obeys the exact linear relations of the data. The last axis of all three is the rows."""
    departures = np.einsum("ijn,jn->in", relations, centred)
    sizes = np.einsum("ijn,jn->in", np.abs(relations), np.abs(centred) + _ESTIMABLE * scales)
    return np.asarray(~(np.abs(departures) > _ESTIMABLE * sizes).any(axis=0))


def loadings(solution: Solution, layout: Layout) -> Array:
    """B, with a row of zeros for each aliased coefficient."""
    count = len(solution.level_weights)
    matrix = np.zeros((len(layout.names), count + len(solution.whitener), *solution.whitener.shape[2:]))
    matrix[select(layout, solution.others).columns, count:] = solution.whitener.swapaxes(0, 1)
    if count:
        columns, scales = select(layout, solution.absorbed).columns, solution.level_weights**-0.5
        matrix[columns, count:] = solution.level_loadings
        matrix[columns, np.arange(count)] = scales
        if layout.formula.intercept:
            matrix[columns[1:], 0] = -scales[0]
    return matrix


def triangle_of(rows: Array) -> Array:
    """The lower-triangular L with L L' = rows rows', found without forming that product."""
    return np.asarray(np.linalg.qr(rows.T, "r")).T


def entangled(solution: Solution, layout: Layout) -> Array:
    """Which coefficients would change if another aliased column had been the one to go."""
    relations = np.zeros((len(solution.dependencies), len(layout.names)))
    relations[:, select(layout, solution.others).columns] = solution.dependencies * solution.column_scales
    if solution.absorbed:
        by_level = solution.dependencies @ solution.level_means.T
        by_level[:, 1:] -= by_level[:, :1] * layout.formula.intercept
        relations[:, select(layout, solution.absorbed).columns] = by_level
    sizes = np.abs(relations)
    return np.asarray((sizes > _ESTIMABLE * sizes.max(axis=1, keepdims=True)).any(axis=0))
