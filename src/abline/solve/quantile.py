"""Quantile regression: the exact minimum of Σ w e (τ - [e < 0]) over θ, where e = y - X'θ.

A minimum lies at a vertex, where as many residuals are zero as there are coefficients. From a vertex, freeing one
of those rows gives an edge; the loss along it is convex and piecewise linear, so its minimum is a weighted
quantile of the points where other residuals cross zero. Descent stops at a vertex with no downhill edge, which
proves it optimal (Barrodale and Roberts, 1973).

With many rows, a fit to a sample shows which residuals are near zero. The signs of the others are taken as known,
which makes their loss linear; the signs are checked afterwards (Portnoy and Koenker, 1997).
"""

import numpy as np

from abline.columns import Array
from abline.errors import AblineError

_FEW_ROWS = 3000
_TIE_BREAK = 1e-10
_FLAT = 1e-10


def quantile_fit(x: Array, y: Array, weights: Array, tau: float, start: Array | None = None) -> Array:
    """The optimal θ. `x` has a row for each of its well-scaled columns."""
    generator = np.random.default_rng(0)
    # Tied residuals would stall the descent. The nudge only chooses the vertex, which is then solved without it.
    typical = np.median(np.abs(y[:: max(1, len(y) // 1000)])) or np.abs(y).max() or 1.0
    nudged = y + _TIE_BREAK * typical * generator.random(len(y))
    basis = _optimal_basis(x, nudged, weights, tau, np.zeros(len(x)) if start is None else start, start is not None)
    return np.linalg.solve(x[:, basis].T, y[basis])


def _optimal_basis(x: Array, y: Array, weights: Array, tau: float, theta: Array, close: bool) -> Array:
    count, size = x.shape
    near = int(np.sqrt(count) * size ** (2 / 3))
    if size > _FEW_ROWS and 4 * near < size:
        if not close:
            sample = np.sort(np.random.default_rng(size).integers(size, size=near))
            sample = sample[np.diff(sample, prepend=-1) > 0]
            parts = x.take(sample, axis=1), y[sample], weights[sample]
            if np.linalg.eigvalsh(parts[0] @ parts[0].T)[0] > 1e-9 * near / size:
                rows = _optimal_basis(*parts, tau, theta, close=False)
                theta = np.linalg.solve(parts[0][:, rows].T, parts[1][rows])
        basis = _among_near_rows(x, y, weights, tau, theta, near)
        if basis is not None:
            return basis
    basis = _descend(x, y, weights, tau, theta, np.zeros(count))
    if basis is None:
        raise AblineError("The absolute-loss fit did not converge. Rescale the predictors, or drop nearly equal ones.")
    return basis


def _among_near_rows(x: Array, y: Array, weights: Array, tau: float, theta: Array, near: int) -> Array | None:
    residuals = y - theta @ x
    distances = residuals * residuals / (np.einsum("ij,ij->j", x, x) + 1e-300)
    below = residuals < 0
    ladder = np.sort(distances[:: max(1, len(y) // 4000)])
    active = np.zeros(len(y), bool)
    while 2 * near < len(y):
        active |= distances <= ladder[near * len(ladder) // len(y)]
        for _ in range(3):
            rows = np.flatnonzero(active)
            slopes = weights * (tau - below)
            slopes[rows] = 0.0
            basis = _descend(x.take(rows, axis=1), y[rows], weights[rows], tau, theta, x @ slopes)
            if basis is None:
                break
            found = np.linalg.solve(x[:, rows[basis]].T, y[rows[basis]])
            crossed = ((y < found @ x) != below) & ~active
            if not crossed.any():
                return np.asarray(rows[basis])
            if np.count_nonzero(crossed) > near:
                break
            active, theta = active | crossed, found
        near *= 2
    return None


def _descend(x: Array, y: Array, weights: Array, tau: float, theta: Array, pull: Array) -> Array | None:
    """The rows of the optimal vertex of the loss minus pull'θ, or None if there is no minimum."""
    count = len(x)
    residuals = y - theta @ x
    # Column k of `edges` frees basis row k. Until a row is found for it, it is any direction that holds the others.
    edges, basis = np.eye(count), np.full(count, -1)
    free_weights = weights.copy()
    for _ in range(1000 + 200 * count):
        downhill = (x @ (free_weights * (tau - (residuals < 0))) + pull) @ edges
        held = np.where(basis < 0, 0.0, weights[basis])
        gains = np.maximum(downhill - (1 - tau) * held, -downhill - tau * held)
        steepness = gains / np.sqrt((edges * edges).sum(axis=0))
        if basis.min() < 0:
            steepness[basis >= 0] = -np.inf
        elif (gains <= _FLAT * (held + np.abs(downhill).max())).all():
            return basis
        k = int(steepness.argmax())
        for sign in (1.0, -1.0) if downhill[k] >= 0 else (-1.0, 1.0):
            rates = (sign * edges[:, k]) @ x
            row = _turning_row(residuals, rates, free_weights, gains[k])
            if row is not None or gains[k] > _FLAT * weights.max():
                break
        if row is None:
            return None
        residuals -= residuals[row] / rates[row] * rates
        if basis[k] >= 0:
            free_weights[basis[k]] = weights[basis[k]]
        basis[k], free_weights[row] = row, 0.0
        through = x[:, row] @ edges
        edge = edges[:, k] / through[k]
        edges -= edge[:, None] * through
        edges[:, k] = edge
    return None


def _turning_row(residuals: Array, rates: Array, weights: Array, gain: float) -> int | None:
    """The row whose crossing of zero ends the descent along an edge. Each crossing uses up part of the gain."""
    costs = weights * np.abs(rates)
    crossing = np.flatnonzero(((residuals < 0) == (rates < 0)) & (costs > 1e-11 * costs.max()))
    steps, costs = residuals[crossing] / rates[crossing], costs[crossing]
    nearest = 64
    while len(steps):
        order = np.argpartition(steps, nearest)[:nearest] if 2 * nearest < len(steps) else np.arange(len(steps))
        order = order[np.argsort(steps[order])]
        stop = np.searchsorted(np.cumsum(costs[order]), gain * (1 - 1e-12))
        if stop < len(order):
            return int(crossing[order[stop]])
        if len(order) == len(steps):
            break
        nearest *= 16
    return None
