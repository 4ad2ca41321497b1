"""Adds up one batch of rows, by the cheapest route that its size allows.

- Exact, when asked for or when there are few columns: double-double, by NumPy or, for more work, by a kernel.
- Quick, small data: long double.
- Quick, more data: the table without factors is summed in doubles about a shift s near each column's centre, in
  blocks whose sums are folded into double-double. Then, with a = u - s and b = v - t,

      Σ w u v = Σ w a b + s Σ w b + t Σ w u

  is formed in double-double, so the error is relative to the spread of the columns and not to their size.

The route depends on sizes alone, so that a result repeats bit for bit.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from abline.columns import Array
from abline.moments.extended import ROUNDOFF, Extended, Precision, Real, sums_by_cell, zeros
from abline.moments.moments import Factors, Families, Moments, plan_for

# Work is rows times products.
_LONG_DOUBLE_WORK = 60_000
_UNCOMPILED_EXACT_WORK = 200_000
_UNCOMPILED_VALUES = 400_000
_BLAS_WIDTH = 40
_BLAS_ROWS = 4096
# Up to this many columns, exact sums cost little more than reading them.
_NARROW = 8
# A long batch with one predictor is read so fast that even they show.
_LINE, _LONG = 3, 2_000_000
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
        cells = codes[0].astype(np.int32, copy=False)
        for more, count in zip(codes[1:], self.shape(factors)[1:], strict=True):
            cells = cells * np.int32(count)
            np.add(cells, more, out=cells, casting="unsafe")
        # Or-ing with all ones gives -1.
        return cells if self.keep is None else cells | (self.keep.view(np.int8) - 1)


def accumulate(rows: Observations, families: Families, *, exact: bool, whole: bool, centred: bool) -> Moments:
    """The moments of the rows. `whole` says that there are no other rows, and `centred` that a shift is harmless."""
    plan, width = plan_for(families), len(families[0][1])
    slack = np.zeros(plan.width)
    if not exact and whole and rows.size * plan.total_pairs <= _LONG_DOUBLE_WORK:
        roundoff = ROUNDOFF[np.longdouble] * (1 + math.sqrt(rows.size) / 4)
        return Moments(families, _with_arrays(rows, plan.pairs, np.longdouble), roundoff, slack)
    tables: dict[Factors, Extended] = {}
    pending = dict(plan.pairs)
    large = rows.size * width > _UNCOMPILED_VALUES
    narrow = width <= (_NARROW if rows.weights is None else _NARROW // 2) and not (
        width <= _LINE and rows.size >= _LONG
    )
    if not exact and (not narrow or (whole and not large)):
        tables[()], slack = _about_shifts(rows, pending.pop(()), centred, large)
    if rows.size * sum(map(len, pending.values())) <= _UNCOMPILED_EXACT_WORK:
        tables |= _with_arrays(rows, pending, Extended)
    else:
        tables |= {factors: _with_kernel(rows, factors, pairs) for factors, pairs in pending.items()}
    return Moments(families, tables, ROUNDOFF[Extended], slack)


def rows_without_nan(columns: list[Array], keep: Array | None) -> Array | None:
    """Narrows `keep` in one compiled sweep. Gives None for a small batch, or if there is an infinity to report."""
    if len(columns) * len(columns[0]) <= _UNCOMPILED_VALUES:
        return None
    from abline.moments import kernels

    complete = np.ones(len(columns[0]), bool) if keep is None else keep.copy()
    return (
        None
        if kernels.mark_complete_rows(kernels.described(columns), kernels.scratch(len(columns) + 1), complete)
        else complete
    )


def _with_arrays(rows: Observations, wanted: dict[Factors, Array], precision: Precision) -> dict[Factors, Extended]:
    if not wanted:
        return {}
    stacked, weights = np.array([np.ones(rows.size), *rows.columns]), rows.weights
    if rows.keep is not None:
        stacked, weights = stacked.compress(rows.keep, axis=1), None if weights is None else weights[rows.keep]
    values: Real = Extended(stacked) if precision is Extended else stacked.astype(precision)
    scaled = values if weights is None else values * weights
    tables = {}
    for factors, pairs in wanted.items():
        (left, right), shape = pairs.T, rows.shape(factors)
        if shape:
            cells = rows.cells(factors)
            sums = sums_by_cell(
                scaled[left] * values[right], cells if rows.keep is None else cells[rows.keep], math.prod(shape)
            )
        elif precision is Extended:
            sums = (scaled[left] * values[right]).sum(axis=1)
        else:
            sums = np.inner(scaled, values)[left, right]
        tables[factors] = Extended.of(sums.reshape((len(pairs), *shape)))
    return tables


def _kernel_columns(rows: Observations, used: Array) -> list[Array]:
    return [rows.columns[column - 1] for column in used[1:].tolist()] + ([] if rows.weights is None else [rows.weights])


def _kernel_mask(rows: Observations) -> Array:
    return _KEEP_ALL if rows.keep is None else np.require(rows.keep, bool, ["C", "W"])


def _used_columns(pairs: Array) -> tuple[Array, Array]:
    """The numeric columns that the pairs use, beginning with the ones, and the pairs as positions among them."""
    used = np.flatnonzero(np.bincount(np.append(pairs, 0)))
    return used, pairs if used[-1] < len(used) else np.searchsorted(used, pairs)


def _with_kernel(rows: Observations, factors: Factors, pairs: Array) -> Extended:
    from abline.moments import kernels

    used, pairs = _used_columns(pairs)
    columns = _kernel_columns(rows, used)
    described, scratch = kernels.described(columns), kernels.scratch(len(columns) + 1)
    weighted, shape = rows.weights is not None, rows.shape(factors)
    if not shape:
        high, low = np.zeros((2, len(pairs)))
        kernels.exact_products(described, _kernel_mask(rows), rows.size, weighted, scratch, pairs, high, low)
        return Extended(high, low)
    sums = np.zeros((math.prod(shape), len(pairs), 2))
    kernels.exact_products_by_cell(
        described, np.require(rows.cells(factors), None, ["C", "W"]), weighted, scratch, pairs, sums
    )
    return Extended(*np.ascontiguousarray(sums.T)).reshape((len(pairs), *shape))


def _about_shifts(rows: Observations, pairs: Array, centred: bool, large: bool) -> tuple[Extended, Array]:
    """The table without factors, and its slack."""
    used, pairs = _used_columns(pairs)
    columns, width = _kernel_columns(rows, used), len(used)
    shifts = np.zeros(len(columns) + 1)
    if centred:
        shifts[1:width] = _centres(columns[: width - 1], rows)
    if large and width < _BLAS_WIDTH:
        from abline.moments import kernels

        sums, scratch = zeros((width, width), Extended), kernels.scratch(len(shifts), tiled=True)
        arguments = kernels.described(columns), shifts, _kernel_mask(rows), rows.size, rows.weights is not None
        kernels.shifted_products(*arguments, scratch, sums.high, sums.low)
    else:
        sums = _with_blas(_shifted_blocks(rows, columns, shifts, large), width)
    slack = np.zeros(len(rows.columns) + 1)
    slack[used[1:]] = _BLOCK_ROUNDOFF * np.diagonal(sums.high)[1:]
    left, right = pairs.T
    totals = sums[0] + sums[0, 0] * shifts[:width]
    return sums[left, right] + sums[0][right] * shifts[left] + totals[left] * shifts[right], slack


def _centres(columns: list[Array], rows: Observations) -> Array:
    """Medians of a few rows. A poor choice costs time, never digits, because the slack records it."""
    sample = np.arange(0, rows.size, max(1, rows.size // _SHIFT_SAMPLE))
    if rows.keep is not None:
        sample = sample[rows.keep[sample]] if rows.keep[sample].any() else np.flatnonzero(rows.keep)[:_SHIFT_SAMPLE]
    if not len(sample):
        return np.zeros(len(columns))
    return np.sort([column[sample] for column in columns])[:, len(sample) // 2]


def _shifted_blocks(rows: Observations, columns: list[Array], shifts: Array, compiled: bool) -> Iterator[Array]:
    """Blocks of the ones and the shifted columns, with zeros in the rows that are left out."""
    step = math.ceil(rows.size / math.ceil(rows.size / _BLAS_ROWS))
    block = np.empty((len(shifts), step))
    if compiled:
        from abline.moments import kernels

        described, keep = kernels.described(columns), _kernel_mask(rows)
    for start in range(0, rows.size, step):
        if compiled:
            kernels.load(described, shifts, keep, start, min(step, rows.size - start), block)
        else:
            part, block = slice(start, start + step), block[:, : rows.size - start]
            block[0] = 1.0
            for target, column, shift in zip(block[1:], columns, shifts[1:], strict=True):
                np.subtract(column[part], shift, out=target)
            if rows.keep is not None:
                block[:, ~rows.keep[part]] = 0.0
        yield block


def _with_blas(blocks: Iterator[Array], width: int) -> Extended:
    """The cross-products of the first `width` rows of the blocks. A further row holds weights."""
    sums = None
    for block in blocks:
        if len(block) > width:
            block = np.multiply(block[:width], np.sqrt(block[width]), out=block[:width])
        product = block @ block.T
        sums = Extended(product) if sums is None else sums + product
    assert sums is not None
    return sums
