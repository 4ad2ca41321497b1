"""Symmetric elimination in the order of the columns, which is Gram-Schmidt done on cross-products.

It finds a unit lower-triangular T and pivots d with T G T' = diag(d). Row k of T takes from column k its
projection on the earlier columns, and d[k] is the squared norm of what is left. A column of which only noise is
left is aliased, and is used no further. Axes after the first two are separate problems.
"""

from dataclasses import dataclass

import numpy as np

from abline.columns import Array
from abline.moments.extended import Extended, Real, rounded, subtract_outer

_OWN_NORM = 1e-24
_SMALLEST_HALF = 24


@dataclass(slots=True)
class Elimination:
    """`explained[k]` is how much of the last column's squared norm column k accounts for."""

    transform: Real
    pivots: Real
    kept: Array
    explained: Array


def diagonal(matrix: Real) -> Real:
    """The diagonal of the first two axes."""
    index = np.arange(len(matrix))
    return matrix[index, index]


def noise_floor(transform: Array, norms: Array, noise: Array) -> Array:
    """The squared remainder that rounding alone would leave, given each column's squared norm and squared noise."""
    return np.asarray(_OWN_NORM * norms + ((transform * np.sqrt(noise)) ** 2).sum(axis=1))


def eliminate(gram: Real, skipped: Array, noise: Array | None) -> Elimination:
    """Eliminates all columns but the `skipped`. With their squared `noise`, aliased ones are skipped too."""
    if noise is None and isinstance(gram, np.ndarray) and gram.dtype == np.float64 and gram.ndim == 2:
        return _with_lapack(gram, skipped)
    size, kept, any_skipped = len(gram), ~skipped, np.count_nonzero(skipped)
    work = Extended(gram.high.copy(), gram.low.copy()) if isinstance(gram, Extended) else gram.copy()
    norms = rounded(diagonal(work)) if noise is not None else kept
    for k in range(size):
        if noise is not None:
            floor = noise[k] + noise_floor(rounded(work[k : k + 1, :k]), norms[k], noise[:k])[0]
            kept[k] &= rounded(work[k, k]) > floor
        if k + 1 < size:
            # The part of `work` below the diagonal becomes T as the elimination goes.
            multipliers = work[k + 1 :, k] / work[k, k]
            if (noise is not None or any_skipped) and not kept[k].all():
                multipliers[:, ~kept[k]] = 0.0
            subtract_outer(work[k + 1 :], multipliers, work[k])
            work[k + 1 :, k] = -multipliers
    pivots, index = diagonal(work), np.arange(size)
    last = rounded(work[:, -1])
    explained = np.where(kept, last / rounded(pivots) * last, 0.0)
    work[index[:, None] < index] = 0.0
    work[index, index] = 1.0
    return Elimination(work, pivots, kept, explained)


def _with_lapack(gram: Array, skipped: Array) -> Elimination:
    work = gram.copy()
    work[skipped, skipped] = 1.0
    try:
        factor = np.linalg.cholesky(work)
    except np.linalg.LinAlgError:
        return Elimination(work, np.zeros(len(work)), ~skipped, np.zeros(len(work)))
    roots, explained = factor.diagonal().copy(), factor[-1] ** 2
    _invert_lower(factor)
    factor *= roots[:, None]
    return Elimination(factor, roots**2, ~skipped, explained)


def _invert_lower(matrix: Array) -> None:
    """Inverts a lower triangle in place, by halves. SciPy's routine would wake a second pool of BLAS threads."""
    half = len(matrix) // 2
    if half < _SMALLEST_HALF:
        # As an upper triangle it needs no pivoting.
        matrix[:] = np.linalg.inv(matrix.T).T
        return
    _invert_lower(matrix[:half, :half])
    _invert_lower(matrix[half:, half:])
    matrix[half:, :half] = -matrix[half:, half:] @ (matrix[half:, :half] @ matrix[:half, :half])
