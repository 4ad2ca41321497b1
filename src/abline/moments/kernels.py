"""The compiled loops. Importing this module loads Numba, so only large jobs do.

Each kernel copies a block of rows into a buffer that stays in the cache, and adds products of its rows to
double-double sums. Buffer row 0 is the column of ones. Columns arrive as addresses and strides, so that one
compiled kernel serves any number of them.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import carray, njit, types
from numba.extending import intrinsic, overload, register_jitable

from abline.columns import Array
from abline.moments.errorfree import add_pairs, multiply_pairs, two_product, two_sum

Function = TypeVar("Function", bound=Callable[..., Any])

BLOCK = 512
_LANES = 64
_TILE = 4


def _compiled(**options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        settings = {"nogil": True, "error_model": "numpy", **options}
        try:
            return cast(Function, njit(cache=True, **settings)(function))
        except RuntimeError:
            # Neither the package nor the user's cache folder can be written.
            return cast(Function, njit(**settings)(function))

    return compile_lazily


def _fused_multiply_add(_context: Any, a: Any, b: Any, c: Any) -> Any:
    return types.float64(a, b, c), lambda _context, builder, _signature, values: builder.fma(*values)


def _pointer_to_doubles(_context: Any, address: Any) -> Any:
    pointer = types.CPointer(types.float64)
    return pointer(address), lambda context, builder, _, values: builder.inttoptr(
        values[0], context.get_value_type(pointer)
    )


_fma: Any = intrinsic(_fused_multiply_add)
_pointer: Any = intrinsic(_pointer_to_doubles)
overload(two_product)(lambda a, b: lambda a, b: (a * b, _fma(a, b, -(a * b))))
for _function in (two_sum, add_pairs, multiply_pairs):
    register_jitable(_function)


@_compiled()
def _load(columns: Array, shifts: Array, keep: Array, start: int, count: int, block: Array) -> None:
    """Fills the buffer with shifted values, and with zeros for rows that are left out or past the end."""
    for column in range(len(columns) + 1):
        target = block[column]
        if column == 0:
            for row in range(count):
                target[row] = 1.0
        else:
            address, stride, shift = columns[column - 1, 0], columns[column - 1, 1], shifts[column]
            values = carray(_pointer(address + 8 * stride * start), 1)
            if stride == 1:
                for row in range(count):
                    target[row] = values[row] - shift
            else:
                for row in range(count):
                    target[row] = values[np.uintp(row * stride)] - shift
        if len(keep):
            kept = keep[start:]
            for row in range(count):
                target[row] = target[row] if kept[row] else 0.0
        for row in range(count, BLOCK):
            target[row] = 0.0


@_compiled(fastmath={"reassoc", "contract"})
def _tile(left: Array, right: Array, i: int, j: int, sums: Array) -> None:
    """Eight dot products at once, so that each value loaded is used more than once."""
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
    a0, a1, b0, b1, b2, b3 = left[i], left[i + 1], right[j], right[j + 1], right[j + 2], right[j + 3]
    for row in range(BLOCK):
        s00 += a0[row] * b0[row]
        s01 += a0[row] * b1[row]
        s02 += a0[row] * b2[row]
        s03 += a0[row] * b3[row]
        s10 += a1[row] * b0[row]
        s11 += a1[row] * b1[row]
        s12 += a1[row] * b2[row]
        s13 += a1[row] * b3[row]
    sums[i, j], sums[i, j + 1], sums[i, j + 2], sums[i, j + 3] = s00, s01, s02, s03
    sums[i + 1, j], sums[i + 1, j + 1], sums[i + 1, j + 2], sums[i + 1, j + 3] = s10, s11, s12, s13


@_compiled()
def shifted_products(
    columns: Array, shifts: Array, keep: Array, rows: int, weighted: bool, scratch: Array, high: Array, low: Array
) -> None:
    """The upper triangle of the cross-products, in doubles within a block. Weights are the last column."""
    width = len(columns) + 1 - weighted
    block, scaled, sums = scratch[0], scratch[np.intp(weighted)], scratch[2]
    for start in range(0, rows, BLOCK):
        _load(columns, shifts, keep, start, min(BLOCK, rows - start), block)
        if weighted:
            weights = block[width]
            for column in range(width):
                target, values = scaled[column], block[column]
                for row in range(BLOCK):
                    target[row] = values[row] * weights[row]
        for i in range(0, width, 2):
            for j in range(i, width, _TILE):
                _tile(scaled, block, i, j, sums)
        for i in range(width):
            for j in range(i, width):
                high[i, j], low[i, j] = add_pairs(high[i, j], low[i, j], sums[i, j], 0.0)


@_compiled()
def _weigh(block: Array, weighted: bool, high: Array, low: Array) -> None:
    """Each row of the buffer times the weights in its last row, exactly."""
    if weighted:
        weights = block[len(block) - 1]
        for column in range(len(block) - 1):
            values, highs, lows = block[column], high[column], low[column]
            for row in range(BLOCK):
                highs[row], lows[row] = two_product(values[row], weights[row])


@_compiled()
def exact_products(
    columns: Array, shifts: Array, keep: Array, rows: int, weighted: bool, scratch: Array, pairs: Array, sums: Array
) -> None:
    """Double-double sums of the listed products, in independent lanes so that the loop vectorises."""
    block, scaled, scaled_low = scratch[0], scratch[np.intp(weighted)], scratch[2]
    for start in range(0, rows, BLOCK):
        _load(columns, shifts, keep, start, min(BLOCK, rows - start), block)
        _weigh(block, weighted, scaled, scaled_low)
        for pair in range(len(pairs)):
            a, a_low, b = scaled[pairs[pair, 0]], scaled_low[pairs[pair, 0]], block[pairs[pair, 1]]
            high, low = sums[pair, 0], sums[pair, 1]
            for lane in range(_LANES):
                total, error = high[lane], low[lane]
                for step in range(BLOCK // _LANES):
                    row = step * _LANES + lane
                    product, lost = two_product(a[row], b[row])
                    total, more = two_sum(total, product)
                    error += more + _fma(a_low[row], b[row], lost)
                high[lane], low[lane] = two_sum(total, error)


@_compiled()
def exact_products_by_cell(
    columns: Array, shifts: Array, cells: Array, weighted: bool, scratch: Array, pairs: Array, sums: Array
) -> None:
    """Double-double sums of the listed products within each cell. A row in a negative cell is left out."""
    block, scaled, scaled_low = scratch[0], scratch[np.intp(weighted)], scratch[2]
    everything = np.empty(0, np.bool_)
    for start in range(0, len(cells), BLOCK):
        count = min(BLOCK, len(cells) - start)
        _load(columns, shifts, everything, start, count, block)
        _weigh(block, weighted, scaled, scaled_low)
        places = cells[start:]
        for pair in range(len(pairs)):
            a, a_low, b = scaled[pairs[pair, 0]], scaled_low[pairs[pair, 0]], block[pairs[pair, 1]]
            for row in range(count):
                if places[row] >= 0:
                    cell = np.uintp(places[row])
                    product, lost = two_product(a[row], b[row])
                    sums[cell, pair, 0], sums[cell, pair, 1] = add_pairs(
                        sums[cell, pair, 0], sums[cell, pair, 1], product, _fma(a_low[row], b[row], lost)
                    )


@_compiled()
def subtract_outer(high: Array, low: Array, a_high: Array, a_low: Array, b_high: Array, b_low: Array) -> None:
    """Takes the outer product of a and b from a double-double matrix."""
    for i in range(len(a_high)):
        factor, factor_low, highs, lows = -a_high[i], -a_low[i], high[i], low[i]
        if factor != 0:
            for j in range(len(b_high)):
                product, lost = multiply_pairs(factor, factor_low, b_high[j], b_low[j])
                highs[j], lows[j] = add_pairs(highs[j], lows[j], product, lost)


def lanes(pairs: int) -> Array:
    """Empty sums for `exact_products`."""
    return np.zeros((pairs, 2, _LANES))


def scratch(width: int, tiled: bool = False) -> Array:
    """Three zeroed buffers, aligned to cache lines. Tiles read a few rows past the last column."""
    shape = (3, width + tiled * _TILE, BLOCK)
    memory = np.zeros(3 * shape[1] * BLOCK + 8)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + len(memory) - 8].reshape(shape)


def addresses(columns: list[Array]) -> Array:
    """Where aligned float64 columns are in memory. The caller keeps them alive during the kernel."""
    places = [(column.__array_interface__["data"][0], column.strides[0] // 8) for column in columns]
    return np.array(places, dtype=np.intp).reshape((-1, 2))
