"""The covariance of the coefficients, as B M B' for a middle matrix M in orthonormal coordinates.

    classical   M = σ² I
    HC0 to HC3  M = Σ c (w e)² φ φ',   c = 1,  n / (n - k),  1 / (1 - h),  1 / (1 - h)²
    clustered   M = G / (G - 1) (n - 1) / (n - k) Σ_g s_g s_g',   s_g = Σ w e φ over cluster g

Reference: Zeileis, "Object-oriented computation of sandwich estimators" (2006).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.columns import Array
from abline.design import levels
from abline.design.recipe import Rows
from abline.design.selection import Encoded
from abline.errors import AblineError
from abline.model.residuals import FULL_LEVERAGE, residuals
from abline.model.state import Model
from abline.solve.whitening import Whitened, loadings, whitened

NEGLIGIBLE = 1e-7
_DENSE_SCORES = 2_000_000
LEVERAGE_POWERS: dict[str | None, int] = {"HC2": 1, "HC3": 2}


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """`middle` is None for classical errors. `df` belongs to t and to the denominator of F."""

    middle: Array | None
    df: Any
    std_errors: Array
    clusters: int | None = None


def sigma(model: Model) -> Any:
    """The residual standard error, or NaN without residual degrees of freedom."""
    df = model.df_residual
    return (
        model.solution.residual_squares / (df or np.nan if isinstance(df, int) else np.where(df > 0, df, np.nan))
    ) ** 0.5


def uncertainty(model: Model) -> Uncertainty:
    """The model's own kind of errors, worked out on first use."""
    return model.remembered("uncertainty", _uncertainty)


def _uncertainty(model: Model) -> Uncertainty:
    if model.loss_fit is None and (model.method.se is None or not np.any(sigma(model) > 0)):
        return Uncertainty(None, model.df_residual, sigma(model) * np.sqrt(model.solution.variances))
    clusters = None
    if model.loss_fit is not None:
        from abline.model.losses import bootstrap_middle

        middle = bootstrap_middle(model)
    elif model.method.se == "CR1":
        middle, clusters = _clustered_middle(model)
    else:
        middle = model.training("A robust standard error").reduce(_batch_middle, np.add)
    middle, basis = middle * adjustment(model, clusters), loadings(model.solution, model.layout)
    errors = np.sqrt(np.maximum(((basis @ middle) * basis).sum(axis=1), 0.0))
    errors = informative(errors, np.nan_to_num(sigma(model)) * np.sqrt(model.solution.variances))
    return Uncertainty(middle, model.df_residual if clusters is None else clusters - 1, errors, clusters)


def informative(errors: Any, classical: Any) -> Any:
    """Robust errors, but NaN for one that is only rounding noise, as when each cluster has its own coefficient."""
    return np.where(errors >= NEGLIGIBLE * classical, errors, np.nan)


def adjustment(model: Model, clusters: Any) -> Any:
    """The factor that corrects HC1 and clustered errors for the size of the sample."""
    if clusters is not None:
        return clusters / (clusters - 1) * (model.counts.weighted - 1) / model.df_residual
    return model.counts.weighted / model.df_residual if model.method.se == "HC1" else 1.0


def covariance(model: Model) -> Array:
    """The covariance matrix, with NaN for aliased coefficients."""
    basis, middle = loadings(model.solution, model.layout), uncertainty(model).middle
    scaled = basis * sigma(model) if middle is None else basis
    matrix = scaled @ scaled.T if middle is None else basis @ ((middle + middle.T) / 2) @ basis.T
    aliased = np.isnan(model.coefficients)
    matrix[aliased] = matrix[:, aliased] = np.nan
    return np.asarray((matrix + matrix.T) / 2)


def level_sums(part: Whitened, values: Array, count: int) -> Array:
    """For each row of `values`, its sum times the level coordinate, by level: shape (levels, len(values))."""
    if count <= 1:
        return np.asarray(values.sum(axis=1) * part.level_part)[None][:count]
    return np.array([np.bincount(part.levels, row * part.level_part, count) for row in values]).reshape((-1, count)).T


def add_outer_products(total: Array, part: Whitened, weights: Array) -> None:
    """Adds Σ weight φ φ' to a matrix, in time that does not depend on the number of levels."""
    count = len(total) - len(part.dense)
    scaled = part.dense * weights
    total[count:, count:] += scaled @ part.dense.T
    mixed = level_sums(part, scaled, count)
    total[:count, count:] += mixed
    total[count:, :count] += mixed.T
    total[range(count), range(count)] += level_sums(part, (weights * part.level_part)[None], count)[:, 0]


def complete_rows(model: Model, rows: Rows, encoded: Encoded) -> tuple[Array | slice, Encoded, Array, Array]:
    """The rows that count and have weight: their positions, their columns, their residuals and their weights."""
    used = rows.keep if rows.weights is None else rows.blanked(rows.weights) > 0
    places = slice(None) if used is None or used.all() else np.flatnonzero(used)
    encoded = encoded.take(places)
    return (
        places,
        encoded,
        residuals(model, encoded),
        np.broadcast_to(1.0, encoded.size) if rows.weights is None else rows.weights[places],
    )


def _batch_middle(model: Model, rows: Rows, encoded: Encoded) -> Array:
    places, encoded, errors, weights = complete_rows(model, rows, encoded)
    size, power = (
        len(model.solution.level_weights) + len(model.solution.whitener),
        LEVERAGE_POWERS.get(model.method.se),
    )
    total = np.zeros((size, size))
    for part in whitened(model.solution, model.layout, encoded):
        squares = (weights[part.rows] * errors[part.rows]) ** 2
        if power:
            rest = 1 - weights[part.rows] * part.squared_norms()
            if rest.min() < 1 - FULL_LEVERAGE:
                row = int(np.arange(rows.batch.size)[places][part.rows][rest.argmin()])
                raise AblineError(
                    f"{model.method.se} is undefined, because {rows.batch.place(row)} has leverage 1: it alone decides "
                    "a coefficient. Use se='HC1', or leave that row out."
                )
            squares /= rest**power
        add_outer_products(total, part, squares)
    return total


@dataclass(slots=True)
class _Scores:
    """Σ w e over each cluster and absorbed level, sparse if that is large, and Σ w e φ for the dense coordinates."""

    clusters: Array
    by_level: Any
    dense: Array

    def __add__(self, other: "_Scores") -> "_Scores":
        from scipy import sparse

        if levels.same(self.clusters, other.clusters):
            return _Scores(self.clusters, self.by_level + other.by_level, self.dense + other.dense)
        clusters = levels.merged(self.clusters, other.clusters)
        places = np.concatenate([np.arange(len(self.clusters)), levels.positions(other.clusters, clusters)])
        adding = sparse.csc_array(
            (np.ones(len(places)), places, np.arange(len(places) + 1)), shape=(len(clusters), len(places))
        )
        by_level = adding @ sparse.vstack([sparse.csr_array(self.by_level), sparse.csr_array(other.by_level)])
        return _Scores(clusters, by_level, adding @ np.vstack([self.dense, other.dense]))


def _batch_scores(model: Model, rows: Rows, encoded: Encoded) -> _Scores:
    assert rows.clusters is not None
    places, encoded, errors, weights = complete_rows(model, rows, encoded)
    clusters = levels.without_unused(rows.clusters.take(places))
    count, scores = len(clusters.levels), errors * weights
    level_count = len(model.solution.level_weights)
    dense = np.zeros((len(model.solution.whitener), count))
    codes = clusters.codes.astype(np.intp, copy=False)
    # Each chunk adds a table of all clusters, so it must be long enough to pay for that.
    for part in whitened(model.solution, model.layout, encoded, fewest=2 * count):
        part.dense *= scores[part.rows]
        for total, values in zip(dense, part.dense, strict=True):
            total += np.bincount(codes[part.rows], values, count)
    if level_count * count > _DENSE_SCORES:
        from scipy import sparse

        return _Scores(
            clusters.levels,
            sparse.csr_array((scores, (codes, _absorbed_levels(model, encoded))), shape=(count, level_count)),
            dense.T,
        )
    cells = codes * level_count + _absorbed_levels(model, encoded) if level_count > 1 else codes
    by_level = np.bincount(cells, scores, count * max(1, level_count)).reshape((count, max(1, level_count)))
    return _Scores(clusters.levels, by_level[:, :level_count].astype(np.float64), dense.T)


def _absorbed_levels(model: Model, encoded: Encoded) -> Array:
    term = model.layout.terms[model.solution.absorbed[-1]].term
    return encoded.codes[term[0]] if term else np.zeros(encoded.size, np.intp)


def _clustered_middle(model: Model) -> tuple[Array, int]:
    scores = model.training("A clustered standard error").reduce(_batch_scores, _Scores.__add__)
    count = len(scores.clusters)
    if count < 2:
        raise AblineError("Clustered errors need at least two clusters, but all rows used are in one.")
    by_level = scores.by_level * model.solution.level_weights**-0.5
    square, mixed = by_level.T @ by_level, by_level.T @ scores.dense
    square = square if isinstance(square, np.ndarray) else square.toarray()
    return np.vstack([np.hstack([square, mixed]), np.hstack([mixed.T, scores.dense.T @ scores.dense])]), count
