"""Error-free transformations: a sum or product of doubles, and exactly what rounding took from it.

    two_sum(a, b)     = (s, e) with s = fl(a + b) and s + e = a + b   (Knuth)
    two_product(a, b) = (p, e) with p = fl(a * b) and p + e = a * b   (Dekker)

A pair (high, low) stands for high + low, and carries about 104 bits. The functions work on NumPy arrays and,
compiled, on the scalars of a kernel. Reference: Hida, Li and Bailey, "Library for double-double and quad-double
arithmetic" (2007).
"""

from typing import Any

_SPLITTER = 2.0**27 + 1


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum and its error."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def two_product(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded product and its error. Kernels get the same result from one fused multiply-add."""
    product = a * b
    a_high, b_high = _SPLITTER * a, _SPLITTER * b
    a_high, b_high = a_high - (a_high - a), b_high - (b_high - b)
    a_low, b_low = a - a_high, b - b_high
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def add_pairs(a_high: Any, a_low: Any, b_high: Any, b_low: Any) -> tuple[Any, Any]:
    """The sum of two pairs."""
    high, low = two_sum(a_high, b_high)
    low = low + (a_low + b_low)
    total = high + low
    return total, low - (total - high)


def multiply_pairs(a_high: Any, a_low: Any, b_high: Any, b_low: Any) -> tuple[Any, Any]:
    """The product of two pairs."""
    high, low = two_product(a_high, b_high)
    return high, low + (a_high * b_low + a_low * b_high)
