"""Arrays of double-double numbers, and the few operations that treat them and plain arrays alike.

Code written with these runs unchanged in float64, in the platform's long double, and in 104 bits.
"""

import sys
from typing import Any

import numpy as np

from abline.columns import Array
from abline.moments.errorfree import add_pairs, multiply_pairs

# Past this many elements in one step, loading the compiled kernels pays for itself.
_COMPILED_ELEMENTS = 10_000
_KERNELS = "abline.moments.kernels"
_BROADCAST_ELEMENTS = 1_000_000


class Extended:
    """An array whose values are `high + low`."""

    __slots__ = ("high", "low")
    __array_ufunc__ = None

    def __init__(self, high: Any, low: Any = None) -> None:
        self.high: Array = high
        self.low: Array = np.zeros(np.shape(high)) if low is None else low

    @staticmethod
    def of(values: Any) -> "Extended":
        """Any real array, without loss."""
        if isinstance(values, Extended):
            return values
        values = np.asarray(values)
        high = values.astype(np.float64, copy=False)
        return Extended(high, (values - high).astype(np.float64) if values.dtype == np.longdouble else None)

    @property
    def shape(self) -> tuple[int, ...]:
        """As for an array."""
        return self.high.shape

    def __len__(self) -> int:
        return len(self.high)

    def __getitem__(self, index: Any) -> "Extended":
        return Extended(self.high[index], self.low[index])

    def __setitem__(self, index: Any, values: Any) -> None:
        values = Extended.of(values)
        self.high[index], self.low[index] = values.high, values.low

    def __neg__(self) -> "Extended":
        return Extended(-self.high, -self.low)

    def __add__(self, other: Any) -> "Extended":
        return _elementwise(add_pairs, self, Extended.of(other))

    def __sub__(self, other: Any) -> "Extended":
        return self + -Extended.of(other)

    def __mul__(self, other: Any) -> "Extended":
        return _elementwise(multiply_pairs, self, Extended.of(other))

    def __truediv__(self, other: Any) -> "Extended":
        other = Extended.of(other)
        first = self.high / other.high
        second = (self - other * first).high / other.high
        return Extended(first) + Extended(second)

    def reshape(self, shape: tuple[int, ...]) -> "Extended":
        """As for an array."""
        return Extended(self.high.reshape(shape), self.low.reshape(shape))

    def transpose(self, axes: Any) -> "Extended":
        """As for an array."""
        return Extended(self.high.transpose(axes), self.low.transpose(axes))

    def swapaxes(self, first: int, second: int) -> "Extended":
        """As for an array."""
        return Extended(self.high.swapaxes(first, second), self.low.swapaxes(first, second))

    def sum(self, axis: int) -> "Extended":
        """Adds along an axis by repeated halving."""
        rest = self.transpose((axis, *(other for other in range(self.high.ndim) if other != axis)))
        if not len(rest):
            return Extended(np.zeros(rest.shape[1:]))
        while len(rest) > 1:
            half = len(rest) // 2
            folded = rest[:half] + rest[half : 2 * half]
            if len(rest) % 2:
                folded[:1] = folded[:1] + rest[-1:]
            rest = folded
        return rest[0]


def _elementwise(operation: Any, a: Extended, b: Extended) -> Extended:
    """Both ways give the same bits, so a kernel may be used just because Numba happens to be loaded."""
    if (
        max(a.high.size, b.high.size) > _COMPILED_ELEMENTS
        and (kernels := sys.modules.get(_KERNELS))
        and hasattr(kernels, "elementwise")
    ):
        return Extended(*kernels.elementwise(operation is multiply_pairs, a.high, a.low, b.high, b.low))
    return Extended(*operation(a.high, a.low, b.high, b.low))


# An Extended or a NumPy array. The two share operators but no base class.
Real = Any
Precision = type[np.float64] | type[np.longdouble] | type[Extended]

ROUNDOFF: dict[Precision, float] = {
    np.float64: 2.0**-52,
    np.longdouble: float(np.finfo(np.longdouble).eps),
    Extended: 2.0**-102,
}


def converted(values: Extended, precision: Precision) -> Real:
    """The values in another precision."""
    if precision is Extended:
        return values
    return values.high.astype(precision) + values.low


def rounded(values: Real) -> Array:
    """The nearest doubles."""
    return values.high + values.low if isinstance(values, Extended) else np.asarray(values, dtype=np.float64)


def zeros(shape: tuple[int, ...], precision: Precision) -> Real:
    """An array of zeros."""
    return Extended(np.zeros(shape)) if precision is Extended else np.zeros(shape, dtype=precision)


def inner(left: Real, right: Real) -> Real:
    """left' right. Axes after the second belong to separate problems, one for each group."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray) and left.ndim == 2:
        return left.T @ right
    if np.prod(left.shape) * right.shape[1] <= _BROADCAST_ELEMENTS:
        return (left[:, :, None] * right[:, None]).sum(axis=0)
    total = zeros((left.shape[1], *right.shape[1:]), Extended)
    for row in range(len(left)):
        subtract_outer(total, Extended.of(-left[row]), Extended.of(right[row]))
    return total


def subtract_outer(target: Real, column: Real, row: Real) -> None:
    """Takes the outer product of two vectors from a matrix, in place."""
    if isinstance(target, np.ndarray):
        target -= column[:, None] * row
    elif target.high.ndim == 2 and target.high.size > _COMPILED_ELEMENTS and target.high.flags.c_contiguous:
        from abline.moments import kernels

        vectors = (np.array(part) for part in (column.high, column.low, row.high, row.low))
        kernels.subtract_outer(target.high, target.low, *vectors)
    else:
        target[:] = target - column[:, None] * row


def sums_by_cell(values: Real, cells: Array, count: int) -> Real:
    """Adds each row of `values` within the cells: (rows, observations) becomes (rows, cells).

    Doubles on a common grid add without error, so an Extended is cut twice into such a part and a remainder
    (Rump, Ogita and Oishi, "Accurate floating-point summation", 2008).
    """
    shape = (len(values), count)
    places = (np.arange(0, shape[0] * count, count)[:, None] + cells).ravel()
    if isinstance(values, np.ndarray):
        sums = np.zeros(shape[0] * count, values.dtype)
        np.add.at(sums, places, values.ravel())
        return sums.reshape(shape)

    def added(parts: Array) -> Array:
        return np.bincount(places, parts, shape[0] * count).astype(np.float64, copy=False)

    total, rest = Extended(np.zeros(shape[0] * count)), values.high.ravel()
    for finer in (values.low.ravel(), 0.0):
        grid = np.ldexp(2.0, np.frexp(added(np.abs(rest)))[1])[places]
        coarse = (rest + grid) - grid
        total, rest = total + added(coarse), (rest - coarse) + finer
    return (total + added(rest)).reshape(shape)
