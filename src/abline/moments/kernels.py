"""The compiled loops. Importing this module loads Numba, so only large jobs do.

Each kernel copies a block of rows into a buffer that stays in the cache, and adds products of the buffer's rows to
double-double sums. Buffer row 0 is the column of ones. Columns arrive as addresses, strides and types, so that one
compiled kernel serves any table.

An exact dot product needs no chain of compensated sums. With σ = 4 ‖a‖ ‖b‖, the coarse part c = (a b + σ) - σ of each
product lies on a grid so coarse that all of them add without error, in any order. A fused multiply-add gives the
rest, a b - c, which is 2⁻⁵³ σ at most and can be added plainly (Demmel and Nguyen, 2013).
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, overload, register_jitable

from abline.columns import Array
from abline.moments.errorfree import add_pairs, multiply_pairs, two_product, two_sum

Function = TypeVar("Function", bound=Callable[..., Any])

BLOCK = 512
_TILE = 4
# Doubles in a cache line. Buffer rows are one line longer than a block, so that they fall in different cache sets.
_LINE = 8
_RENORMALISE_ROWS = 4096
_AHEAD = 12
_TYPES = [np.dtype(kind) for kind in (np.float64, np.float32, np.int64, np.int32)]


def _compiled(function: Function) -> Function:
    settings = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Function, njit(cache=True, **settings)(function))
    except RuntimeError:
        # Neither the package nor the user's cache folder can be written.
        return cast(Function, njit(**settings)(function))


def _fused_multiply_add(_context: Any, a: Any, b: Any, c: Any) -> Any:
    return types.float64(a, b, c), lambda _context, builder, _signature, values: builder.fma(*values)


def _add_in_any_order(_context: Any, a: Any, b: Any) -> Any:
    """The one liberty that lets a sum vectorise. `fastmath` would take it with the compensated arithmetic too."""
    return types.float64(a, b), lambda _context, builder, _, values: builder.fadd(
        *values, flags=("reassoc", "contract")
    )


def _multiply_fusably(_context: Any, a: Any, b: Any) -> Any:
    return types.float64(a, b), lambda _context, builder, _, values: builder.fmul(*values, flags=("contract",))


def _prefetch_line(_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], context.get_value_type(types.voidptr))
        # For reading, into the second-level cache, as data.
        arguments = [pointer, *(context.get_constant(types.int32, flag) for flag in (0, 2, 1))]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind), arguments)

    return types.void(address), generate


def _pointer_to(_context: Any, kind: Any, address: Any) -> Any:
    pointer = types.CPointer(kind.instance_type)
    return pointer(kind, address), lambda context, builder, _, values: builder.inttoptr(
        values[1], context.get_value_type(pointer)
    )


_fma: Any = intrinsic(_fused_multiply_add)
_add: Any = intrinsic(_add_in_any_order)
_times: Any = intrinsic(_multiply_fusably)
_prefetch: Any = intrinsic(_prefetch_line)
_pointer: Any = intrinsic(_pointer_to)
_inlined = cast(Callable[[Function], Function], register_jitable(forceinline=True))
overload(two_product)(lambda a, b: lambda a, b: (a * b, _fma(a, b, -(a * b))))
for _function in (two_sum, add_pairs, multiply_pairs):
    register_jitable(_function)


@_compiled
def load(columns: Array, shifts: Array, keep: Array, start: int, count: int, block: Array) -> None:
    """Fills the buffer with shifted values, and with zeros for rows that are left out or past the end."""
    for column in range(len(columns) + 1):
        target = block[column]
        if column == 0:
            for row in range(count):
                target[row] = 1.0
        else:
            stride, kind, shift = columns[column - 1, 1], columns[column - 1, 2], shifts[column]
            address = columns[column - 1, 0] + stride * start
            if stride == 8 and kind == 0:
                for row in range(count):
                    target[row] = _pointer(np.float64, address)[row] - shift
            elif kind == 0:
                for row in range(count):
                    target[row] = _pointer(np.float64, address + stride * row)[0] - shift
            elif kind == 1:
                for row in range(count):
                    target[row] = np.float64(_pointer(np.float32, address)[row]) - shift
            elif kind == 2:
                for row in range(count):
                    target[row] = _pointer(np.int64, address)[row] - shift
            else:
                for row in range(count):
                    target[row] = _pointer(np.int32, address)[row] - shift
        if len(keep):
            # Clearing the bits is much faster than a conditional store.
            kept, bits = keep[start:], target.view(np.int64)
            for row in range(count):
                bits[row] &= -np.int64(kept[row])
        for row in range(count, len(target)):
            target[row] = 0.0


@_inlined
def _read_ahead(columns: Array, start: int, step: int, steps: int) -> None:
    """Asks for one part in `steps` of the next block, so that memory works while the arithmetic does."""
    lines = BLOCK // _LINE
    each = len(columns) * lines // steps + 1
    for line in range(step * each, min((step + 1) * each, len(columns) * lines)):
        column, row = np.uintp(line) // np.uintp(lines), np.uintp(line) % np.uintp(lines) * np.uintp(_LINE)
        _prefetch(columns[column, 0] + columns[column, 1] * (start + BLOCK + np.intp(row)))


@_inlined
def _dot(left: Array, i: Any, right: Array, j: Any) -> float:
    total = 0.0
    for row in range(BLOCK):
        total = _add(total, _times(left[i, row], right[j, row]))
    return total


@_inlined
def _tile(left: Array, right: Array, i: int, j: int, sums: Array) -> None:
    """Eight dot products at once, so that each value loaded is used more than once."""
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
    for row in range(BLOCK):
        a0, a1 = left[i, row], left[i + 1, row]
        b0, b1, b2, b3 = right[j, row], right[j + 1, row], right[j + 2, row], right[j + 3, row]
        s00, s01 = _add(s00, _times(a0, b0)), _add(s01, _times(a0, b1))
        s02, s03 = _add(s02, _times(a0, b2)), _add(s03, _times(a0, b3))
        s10, s11 = _add(s10, _times(a1, b0)), _add(s11, _times(a1, b1))
        s12, s13 = _add(s12, _times(a1, b2)), _add(s13, _times(a1, b3))
    sums[i, j], sums[i, j + 1], sums[i, j + 2], sums[i, j + 3] = s00, s01, s02, s03
    sums[i + 1, j], sums[i + 1, j + 1], sums[i + 1, j + 2], sums[i + 1, j + 3] = s10, s11, s12, s13


@_inlined
def _weigh(block: Array, weights: int, high: Array, low: Array) -> None:
    """The buffer's rows before `weights`, times that row, exactly."""
    for column in range(weights):
        for row in range(BLOCK):
            high[column, row], low[column, row] = two_product(block[column, row], block[weights, row])


@_compiled
def shifted_products(
    columns: Array, shifts: Array, keep: Array, rows: int, weighted: bool, scratch: Array, high: Array, low: Array
) -> None:
    """The upper triangle of the cross-products, in doubles within a block. Weights are the last column."""
    width = len(columns) + 1 - weighted
    block, scaled, sums = scratch[0], scratch[np.intp(weighted)], scratch[2]
    for start in range(0, rows, BLOCK):
        load(columns, shifts, keep, start, min(BLOCK, rows - start), block)
        if weighted:
            _weigh(block, width, scaled, sums)
        step = 0
        tiled = width >= _TILE
        for i in range(0, width * tiled, 2):
            for j in range(i, width, _TILE):
                _read_ahead(columns, start, step, width * (width + 2) // (4 * _TILE) + 1)
                step += 1
                _tile(scaled, block, i, j, sums)
        for i in range(width):
            for j in range(i, width):
                total = sums[i, j] if tiled else _dot(scaled, i, block, j)
                high[i, j], low[i, j] = add_pairs(high[i, j], low[i, j], total, 0.0)


@_compiled
def exact_products(
    columns: Array, keep: Array, rows: int, weighted: bool, scratch: Array, pairs: Array, high: Array, low: Array
) -> None:
    """Double-double sums of the listed products. Weights are the last column."""
    width = len(columns) + 1 - weighted
    block, scaled, scaled_low = scratch[0], scratch[np.intp(weighted)], scratch[2]
    shifts, norms = np.zeros(width + 1), np.empty(width)
    # Without weights the first pair, ones by ones, is a plain count.
    counted = 0 if weighted else 1
    for start in range(0, rows, BLOCK):
        load(columns, shifts, keep, start, min(BLOCK, rows - start), block)
        if weighted:
            _weigh(block, width, scaled, scaled_low)
        for column in range(width):
            squares = _dot(scaled, column, block, column)
            norms[column] = 2 * np.sqrt(squares)
            if column < counted:
                high[0] += squares
        for pair in range(counted, len(pairs)):
            i, j = np.uintp(pairs[pair, 0]), np.uintp(pairs[pair, 1])
            _read_ahead(columns, start, pair - counted, len(pairs) - counted)
            grid, coarse, fine = norms[i] * norms[j], 0.0, _dot(scaled_low, i, block, j) if weighted else 0.0
            for row in range(BLOCK):
                part = _fma(scaled[i, row], block[j, row], grid) - grid
                coarse, fine = _add(coarse, part), _add(fine, _fma(scaled[i, row], block[j, row], -part))
            high[pair], low[pair] = add_pairs(high[pair], low[pair], coarse, fine)


@_compiled
def exact_products_by_cell(
    columns: Array, cells: Array, weighted: bool, scratch: Array, pairs: Array, sums: Array
) -> None:
    """Double-double sums of the listed products within each cell. A row in a negative cell is left out."""
    width = len(columns) + 1 - weighted
    block, scaled, scaled_low = scratch[0], scratch[np.intp(weighted)], scratch[2]
    shifts, everything, due = np.zeros(width + 1), np.empty(0, np.bool_), 0
    for start in range(0, len(cells), BLOCK):
        count = min(BLOCK, len(cells) - start)
        load(columns, shifts, everything, start, count, block)
        if weighted:
            _weigh(block, width, scaled, scaled_low)
        places = cells[start:]
        for row in range(count):
            if row + _AHEAD < len(places):
                for offset in range(0, sums.strides[0] + 48, 64):
                    _prefetch(np.intp(sums.ctypes.data) + places[row + _AHEAD] * sums.strides[0] + offset)
            if places[row] >= 0:
                cell = np.uintp(places[row])
                for pair in range(len(pairs)):
                    i, j = np.uintp(pairs[pair, 0]), np.uintp(pairs[pair, 1])
                    product, lost = two_product(scaled[i, row], block[j, row])
                    sums[cell, pair, 0], more = two_sum(sums[cell, pair, 0], product)
                    sums[cell, pair, 1] += more + _fma(scaled_low[i, row], block[j, row], lost)
        if start >= due + max(_RENORMALISE_ROWS, 16 * len(sums)) or start + count == len(cells):
            # The low parts must stay small, or their own rounding would show.
            due = start
            flat = sums.reshape(-1)
            for k in range(0, len(flat), 2):
                flat[k], flat[k + 1] = two_sum(flat[k], flat[k + 1])


@_compiled
def mark_complete_rows(columns: Array, scratch: Array, complete: Array) -> bool:
    """Clears `complete` for each row with a NaN. Says whether another row has an infinity."""
    block, shifts, everything, infinite = scratch[0], np.zeros(len(columns) + 1), np.empty(0, np.bool_), 0
    for start in range(0, len(complete), BLOCK):
        count, marks, total = min(BLOCK, len(complete) - start), complete[start:], block[0]
        load(columns, shifts, everything, start, count, block)
        for column in range(len(columns)):
            _read_ahead(columns, start, column, len(columns))
            values = block[column + 1]
            for row in range(BLOCK):
                total[row] += abs(values[row])
        for row in range(count):
            marks[row] &= total[row] == total[row]
        for row in range(BLOCK):
            infinite += total[row] == np.inf
    return infinite > 0


@_compiled
def subtract_outer(high: Array, low: Array, a_high: Array, a_low: Array, b_high: Array, b_low: Array) -> None:
    """Takes the outer product of a and b from a double-double matrix."""
    for i in range(len(a_high)):
        factor, factor_low, highs, lows = -a_high[i], -a_low[i], high[i], low[i]
        if factor != 0:
            for j in range(len(b_high)):
                product, lost = multiply_pairs(factor, factor_low, b_high[j], b_low[j])
                highs[j], lows[j] = add_pairs(highs[j], lows[j], product, lost)


@_compiled
def _pairwise(
    multiply: bool, a_high: Array, a_low: Array, b_high: Array, b_low: Array, high: Array, low: Array
) -> None:
    for k in range(len(high)):
        pair = a_high[k], a_low[k], b_high[k], b_low[k]
        high[k], low[k] = multiply_pairs(*pair) if multiply else add_pairs(*pair)


def scratch(width: int, tiled: bool = False) -> Array:
    """Three zeroed buffers, aligned to cache lines. Tiles read a few rows past the last column."""
    shape = (3, width + tiled * _TILE, BLOCK + _LINE)
    memory = np.zeros(3 * shape[1] * shape[2] + _LINE)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + len(memory) - _LINE].reshape(shape)


def described(columns: list[Array]) -> Array:
    """The address, stride and type of each column. One that `load` cannot read is replaced, in the list, by a copy.

    The caller keeps the list alive while a kernel runs.
    """
    for place, column in enumerate(columns):
        if not (
            column.flags.aligned and (column.dtype == _TYPES[0] or (column.dtype in _TYPES and column.flags.contiguous))
        ):
            columns[place] = np.array(column, np.float64)
    table = [
        (column.__array_interface__["data"][0], column.strides[0], _TYPES.index(column.dtype)) for column in columns
    ]
    return np.array(table, dtype=np.intp).reshape((-1, 3))


def elementwise(multiply: bool, *parts: Array) -> tuple[Array, Array]:
    """The product or sum of two double-double arrays, given as high, low, high, low."""
    shape = np.broadcast_shapes(parts[0].shape, parts[2].shape)
    flat = (
        np.require(part if part.shape == shape else np.broadcast_to(part, shape), np.float64, ["C", "W"]).ravel()
        for part in parts
    )
    high, low = np.empty((2, *shape))
    a_high, a_low, b_high, b_low = flat
    _pairwise(multiply, a_high, a_low, b_high, b_low, high.reshape(-1), low.reshape(-1))
    return high, low
