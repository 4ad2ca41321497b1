"""Adds up one batch of rows, by the cheapest route that its size allows.

- Exact: double-double throughout. NumPy does it for a little work, and a kernel for more.
- Quick, small data: long double.
- Quick, large data: the table without factors is summed in doubles about a shift s near each column's centre, in
  blocks whose sums are folded into double-double. Then, with a = u - s and b = v - t,

      Σ w u v = Σ w a b + s Σ w b + t Σ w u

  is formed in double-double, so the error is relative to the spread of the columns and not to their size.

The route depends on sizes alone, so that a result repeats bit for bit.
"""

import math
from dataclasses import dataclass

import numpy as np

from abline.columns import Array
from abline.moments.extended import ROUNDOFF, Extended, Precision, sums_by_cell, zeros
from abline.moments.moments import Factors, Families, Moments, plan_for

# Work is rows times products.
_LONG_DOUBLE_WORK = 60_000
_UNCOMPILED_EXACT_WORK = 200_000
_UNCOMPILED_VALUES = 400_000
_BLAS_WIDTH = 40
_BLAS_ROWS = 2048
_SHIFT_SAMPLE = 33
_BLOCK_ROUNDOFF = 2.0**-51
_KEEP_ALL = np.empty(0, bool)


@dataclass(slots=True)
class Observations:
    """Rows as numbers. `columns` begin with column 1, since column 0 is ones. Rows outside `keep` may hold anything."""

    size: int
    columns: list[Array]
    codes: dict[int, Array]
    level_counts: dict[int, int]
    weights: Array | None = None
    keep: Array | None = None
    groups: Array | None = None
    group_count: int = 0

    def shape(self, factors: Factors) -> tuple[int, ...]:
        """The axes of a table's cells."""
        groups = () if self.groups is None else (self.group_count,)
        return (*(self.level_counts[factor] for factor in factors), *groups)

    def cells(self, factors: Factors) -> Array:
        """Each row's cell in a table, or -1 for a row that is left out."""
        codes = [self.codes[factor] for factor in factors] + ([] if self.groups is None else [self.groups])
        cells = codes[0].astype(np.intp, copy=False)
        for more, count in zip(codes[1:], self.shape(factors)[1:], strict=True):
            cells = cells * count + more
        return cells if self.keep is None else np.where(self.keep, cells, -1)


def accumulate(rows: Observations, families: Families, *, exact: bool, whole: bool, centred: bool) -> Moments:
    """The moments of the rows. `whole` says that there are no other rows, and `centred` that a shift is harmless."""
    plan = plan_for(families)
    work = rows.size * plan.total_pairs
    slack = np.zeros(plan.width)
    if not exact and whole and work <= _LONG_DOUBLE_WORK:
        roundoff = ROUNDOFF[np.longdouble] * (1 + math.sqrt(rows.size) / 4)
        return Moments(families, _with_arrays(rows, plan.pairs, np.longdouble), roundoff, slack)
    tables, pending = {}, dict(plan.pairs)
    if not exact:
        tables[()], slack = _about_shifts(rows, pending.pop(()), centred)
    if rows.size * sum(map(len, pending.values())) <= _UNCOMPILED_EXACT_WORK:
        tables |= _with_arrays(rows, pending, Extended)
    else:
        tables |= {factors: _with_kernel(rows, factors, pairs) for factors, pairs in pending.items()}
    return Moments(families, tables, ROUNDOFF[Extended], slack)


def _with_arrays(rows: Observations, wanted: dict[Factors, Array], precision: Precision) -> dict[Factors, Extended]:
    if not wanted:
        return {}
    kept = slice(None) if rows.keep is None else rows.keep
    stacked = np.array([np.ones(rows.size), *rows.columns])[:, kept]
    values = Extended(stacked) if precision is Extended else stacked.astype(precision)
    scaled = values if rows.weights is None else values * rows.weights[kept]
    tables = {}
    for factors, pairs in wanted.items():
        products, shape = scaled[pairs[:, 0]] * values[pairs[:, 1]], rows.shape(factors)
        sums = sums_by_cell(products, rows.cells(factors)[kept], math.prod(shape)) if shape else products.sum(axis=1)
        tables[factors] = Extended.of(sums.reshape((len(pairs), *shape)))
    return tables


def _kernel_columns(rows: Observations, used: list[int]) -> list[Array]:
    columns = [rows.columns[column - 1] for column in used] + ([] if rows.weights is None else [rows.weights])
    return [np.require(column, np.float64, "A") for column in columns]


def _kernel_mask(rows: Observations) -> Array:
    return _KEEP_ALL if rows.keep is None else np.require(rows.keep, bool, "CW")


def _with_kernel(rows: Observations, factors: Factors, pairs: Array) -> Extended:
    from abline.moments import kernels

    used = np.union1d(pairs, [0])
    local = np.searchsorted(used, pairs)
    columns = _kernel_columns(rows, used[1:].tolist())
    addresses, shifts, scratch = (
        kernels.addresses(columns),
        np.zeros(len(columns) + 1),
        kernels.scratch(len(columns) + 1),
    )
    weighted, shape = rows.weights is not None, rows.shape(factors)
    if not shape:
        lanes = kernels.lanes(len(pairs))
        kernels.exact_products(addresses, shifts, _kernel_mask(rows), rows.size, weighted, scratch, local, lanes)
        return Extended(lanes[:, 0], lanes[:, 1]).sum(axis=1)
    sums = np.zeros((math.prod(shape), len(pairs), 2))
    cells = np.require(rows.cells(factors), np.intp, "CW")
    kernels.exact_products_by_cell(addresses, shifts, cells, weighted, scratch, local, sums)
    high, low = np.ascontiguousarray(sums.T)
    return Extended(high, low).reshape((len(pairs), *shape))


def _about_shifts(rows: Observations, pairs: Array, centred: bool) -> tuple[Extended, Array]:
    """The table without factors, and its slack."""
    used = pairs[pairs[:, 0] == 0, 1]
    columns = _kernel_columns(rows, used[1:].tolist())
    shifts = np.zeros(len(columns) + 1)
    if centred:
        shifts[1 : len(used)] = _centres(columns[: len(used) - 1], rows)
    if len(used) < _BLAS_WIDTH and rows.size * len(used) > _UNCOMPILED_VALUES:
        from abline.moments import kernels

        sums = zeros((len(used), len(used)), Extended)
        scratch, weighted = kernels.scratch(len(shifts), tiled=True), rows.weights is not None
        addresses = kernels.addresses(columns)
        kernels.shifted_products(
            addresses, shifts, _kernel_mask(rows), rows.size, weighted, scratch, sums.high, sums.low
        )
    else:
        sums = _with_blas(rows, columns[: len(used) - 1], shifts)
    slack = np.zeros(len(rows.columns) + 1)
    slack[used[1:]] = _BLOCK_ROUNDOFF * np.diagonal(sums.high)[1:]
    left, right = np.searchsorted(used, pairs).T
    totals = sums[0] + sums[0, 0] * shifts[: len(used)]
    return sums[left, right] + sums[0][right] * shifts[left] + totals[left] * shifts[right], slack


def _centres(columns: list[Array], rows: Observations) -> Array:
    """Medians of a few rows. A poor choice costs time, never digits, because the slack records it."""
    sample = np.arange(0, rows.size, max(1, rows.size // _SHIFT_SAMPLE))
    if rows.keep is not None:
        sample = sample[rows.keep[sample]] if rows.keep[sample].any() else np.flatnonzero(rows.keep)[:_SHIFT_SAMPLE]
    if not len(sample):
        return np.zeros(len(columns))
    return np.sort([column[sample] for column in columns])[:, len(sample) // 2]


def _with_blas(rows: Observations, columns: list[Array], shifts: Array) -> Extended:
    width = len(columns) + 1
    step = max(_BLAS_ROWS, _UNCOMPILED_VALUES // 8 // width)
    sums, buffer = zeros((width, width), Extended), np.empty((width, min(step, rows.size)))
    for start in range(0, rows.size, step):
        part, block = slice(start, start + step), buffer[:, : rows.size - start]
        block[0] = 1.0
        for target, column, shift in zip(block[1:], columns, shifts[1:], strict=False):
            np.subtract(column[part], shift, out=target)
        if rows.weights is not None:
            block *= np.sqrt(rows.weights[part])
        if rows.keep is not None:
            block[:, ~rows.keep[part]] = 0.0
        product = block @ block.T
        sums = sums + product if start else Extended(product)
    return sums
