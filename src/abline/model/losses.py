"""Fits under a loss other than squares, and their bootstrap.

The search starts from least squares and works in its orthonormal coordinates, on its residuals, so it inherits its
precision and its decisions about aliasing. The bootstrap gives each row a random exponential weight (Rubin, 1981),
which unlike resampling never loses a level of a factor.
"""

from dataclasses import dataclass, replace

import numpy as np

from abline import limits
from abline.columns import Array
from abline.design.recipe import Rows
from abline.design.selection import Encoded
from abline.errors import AblineError
from abline.model.state import LossFit, Method, Model
from abline.model.uncertainty import complete_rows, sigma
from abline.parallel import ordered_map, single_threaded_blas
from abline.solve.general_loss import Loss, elementwise_fit, total_fit
from abline.solve.quantile import quantile_fit
from abline.solve.whitening import loadings, whitened

BOOTSTRAP_REPLICATES = 200
_FIT_DIGITS, _BOOTSTRAP_DIGITS = 8, 2
_QUANTILE_GRID = np.linspace(0, 1, 401)
_QUANTILE_SAMPLE = 100_000


@dataclass(frozen=True, eq=False)
class Coordinates:
    """All training rows in memory: φ for the coordinates in `used`, least-squares residuals, and weights."""

    x: Array
    residuals: Array
    weights: Array
    used: Array


def coordinates(model: Model, purpose: str) -> Coordinates:
    """Reads the training rows into memory."""
    cells = int(model.counts.weighted) * int(model.rank + 4)
    if cells > limits.MATRIX_CELLS:
        raise AblineError(
            f"{purpose} holds all rows in memory, here {cells * 8 / 1e9:.1f} GB; the limit is "
            f"{limits.MATRIX_CELLS * 8 / 1e9:g} GB. Use fewer rows, with subset=, or fewer terms."
        )
    count = len(model.solution.level_weights)
    used = np.concatenate([np.ones(count, bool), model.solution.whitener.any(axis=1)])
    found = replace(model, loss_fit=None).training(purpose).gather(_batch_coordinates)
    return Coordinates(found["x"] if used.all() else found["x"][used], found["residuals"], found["weights"], used)


def _batch_coordinates(model: Model, rows: Rows, encoded: Encoded) -> dict[str, Array]:
    _, encoded, errors, weights = complete_rows(model, rows, encoded)
    count = len(model.solution.level_weights)
    x = np.empty((count + len(model.solution.whitener), encoded.size))
    for part in whitened(model.solution, model.layout, encoded):
        x[:, part.rows] = part.full(count)
    return {"x": x, "residuals": errors, "weights": weights}


@dataclass(frozen=True)
class _Search:
    """One way of minimising, for the fit and for each bootstrap replicate."""

    rows: Coordinates
    method: Method
    scale: float
    loss: Loss
    elementwise: bool

    def minimum(self, start: Array | None = None, seed: int | None = None) -> Array:
        x, y, weights = self.rows.x, self.rows.residuals, self.rows.weights
        generator, digits = np.random.default_rng(seed), _FIT_DIGITS if seed is None else _BOOTSTRAP_DIGITS
        if not y.any() and self.method.function is None:
            return np.zeros(len(x))
        if seed is not None:
            weights = weights * generator.standard_exponential(len(y))
        if self.method.loss == "absolute":
            return quantile_fit(x, y, weights, self.method.quantile or 0.5, start)
        start, typical = np.zeros(len(x)) if start is None else start, float(np.sqrt(np.mean(y * y))) or 1.0
        with np.errstate(all="ignore"):
            if self.elementwise:
                return elementwise_fit(x, y, weights, self.loss, min(typical, self.scale or typical), start, digits)
            chosen = slice(None) if seed is None else generator.integers(len(y), size=len(y))
            return total_fit(x[:, chosen], y[chosen], self.loss, typical, start, digits + 2 * (seed is not None))


def _search(model: Model, method: Method) -> _Search:
    rows = coordinates(model, f"loss={method.loss!r}")
    scale, tau = method.scale or float(np.nan_to_num(sigma(model))), method.quantile or 0.5
    if method.function is None:
        named: dict[str, Loss] = {
            "absolute": lambda e: 2 * e * (tau - (e < 0)),
            "exponential": lambda e: np.exp(np.abs(e) / (scale or 1.0)),
        }
        return _Search(rows, method, scale, named[method.loss], True)
    try:
        with np.errstate(all="ignore"):
            shape = np.asarray(method.function(rows.residuals.copy()), dtype=float).shape
    except (TypeError, ValueError) as error:
        raise AblineError(
            f"The loss must take an array of residuals, as lambda e: np.abs(e)**3 does: {error}"
        ) from error
    if shape != rows.residuals.shape and (shape or model.design.recipe.weights is not None):
        raise AblineError("The loss must give one number for each residual. Without weights, it may give their total.")
    function = method.function
    return _Search(rows, method, scale, lambda e: np.asarray(function(e), dtype=float), bool(shape))


def refitted(model: Model, method: Method) -> Model:
    """The model under another loss."""
    search = _search(model, method)
    step, rows = search.minimum(), search.rows
    errors = rows.residuals - step @ rows.x
    coefficients = model.solution.coefficients + loadings(model.solution, model.layout)[:, rows.used] @ step
    total = float(np.sum(search.loss(errors) * (rows.weights if search.elementwise else 1.0)))
    ordered = np.sort(errors[:: 1 + len(errors) // _QUANTILE_SAMPLE])
    grid = np.interp(_QUANTILE_GRID * (len(ordered) - 1), np.arange(len(ordered)), ordered)
    return replace(model, method=method, loss_fit=LossFit(coefficients, total, search.scale, grid), memo={"step": step})


def bootstrap_middle(model: Model) -> Array:
    """The covariance of the coordinates over seeded replicates."""
    search = _search(model, model.method)
    middle = np.zeros((len(search.rows.used),) * 2)
    if model.df_residual <= 0:
        return middle + np.nan
    start, seeds = model.memo["step"], range(BOOTSTRAP_REPLICATES)
    with single_threaded_blas():
        # Threads only get in each other's way on short arrays.
        mapping = ordered_map if len(search.rows.residuals) > 20_000 else map
        draws = np.array(list(mapping(lambda seed: search.minimum(start, seed), seeds)))
    middle[np.ix_(search.rows.used, search.rows.used)] = np.cov(draws.T)
    return middle
