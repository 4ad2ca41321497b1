"""Minimises Σ w L(y - X'θ) for a loss L that is known only by its values, and may have kinks.

Averaging L over a window of half-width h smooths it. The smoothed loss has the derivatives

    L'(e) = (L(e + h) - L(e - h)) / 2h,      L''(e) ≈ (L(e + h) - 2 L(e) + L(e - h)) / h²

Newton steps with a line search minimise it, and h is then made smaller. A loss that gives only a total goes to a
derivative-free search.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from abline.columns import Array
from abline.errors import AblineError

Loss = Callable[[Array], Any]
_STEPS = 200
_FARTHEST = 1e8


def _no_convergence() -> AblineError:
    return AblineError(
        "The fit did not converge. The loss must be finite, and must grow as a residual moves away from zero in "
        "either direction. For loss='exponential', try a larger scale=."
    )


def elementwise_fit(x: Array, y: Array, weights: Array, loss: Loss, scale: float, start: Array, digits: int) -> Array:
    """The minimum, to `digits` digits of `scale`, which is the size of a typical residual."""
    theta = start
    for exponent in range(1, digits + 1):
        window = scale * 10.0**-exponent
        for _ in range(_STEPS):
            step = _newton_step(x, y - theta @ x, weights, loss, window)
            theta = theta + step
            moved = np.abs(step @ x).max(initial=0.0)
            if moved <= window / 10:
                break
        else:
            raise _no_convergence()
    return theta


def _newton_step(x: Array, residuals: Array, weights: Array, loss: Loss, window: float) -> Array:
    above, below = loss(residuals + window), loss(residuals - window)
    gradient = x @ (weights * (above - below)) / (2 * window)
    bends = np.maximum(above - 2 * loss(residuals) + below, 0.0) / window**2
    if not (np.isfinite(gradient).all() and np.isfinite(bends).all()):
        raise _no_convergence()
    if not gradient.any():
        return np.zeros(len(x))
    hessian = (x * (weights * bends)) @ x.T
    # The ridge gives a direction where the loss is straight; the line search gives its length.
    ridge = 1e-10 * max(np.trace(hessian), np.abs(gradient).max() / window / np.sqrt(len(residuals)))
    direction = np.linalg.solve(hessian + ridge * np.eye(len(x)), gradient)
    rates = direction @ x

    def descent(length: float) -> float:
        moved = residuals - length * rates
        slope = float((weights * rates) @ (loss(moved + window) - loss(moved - window)))
        return slope if np.isfinite(slope) else -np.inf

    reach = np.abs(rates).max()
    span = np.abs(residuals).max() + window
    return np.asarray(
        direction * _zero_of(descent, min(1.0, span / reach), window / reach / 100, _FARTHEST * span / reach)
    )


def _zero_of(descent: Callable[[float], float], guess: float, accuracy: float, farthest: float) -> float:
    """Where a function that starts positive first turns negative, by bracketing and bisection."""
    low, high, enough = 0.0, guess, 1e-3 * descent(0.0)
    while (slope := descent(high)) > enough:
        low, high = high, 2 * high
        if high > farthest:
            raise _no_convergence()
    length = high
    while abs(slope) > enough and high - low > accuracy and low < (low + high) / 2 < high:
        length = (low + high) / 2
        slope = descent(length)
        low, high = (length, high) if slope > 0 else (low, length)
    return length


def total_fit(x: Array, y: Array, loss: Loss, scale: float, start: Array, digits: int) -> Array:
    """The minimum of a loss that turns all residuals into one number."""
    from scipy.optimize import minimize

    unit, accuracy = scale * np.sqrt(len(y)), 10.0**-digits
    point = start / unit
    for _ in range(10):
        simplex = point + 0.1 * np.eye(len(x) + 1, len(x), -1)
        options: Any = {"xatol": accuracy, "fatol": np.inf, "maxfev": 2000 * len(x), "initial_simplex": simplex}
        found = minimize(lambda at: float(loss(y - unit * at @ x)), point, method="Nelder-Mead", options=options)
        if not (np.isfinite(found.fun) and np.abs(found.x).max() < _FARTHEST):
            break
        # The search can stall, so it counts only when a fresh start stays put.
        if found.success and np.abs(found.x - point).max() <= 100 * accuracy:
            return np.asarray(unit * found.x)
        point = found.x
    raise _no_convergence()
