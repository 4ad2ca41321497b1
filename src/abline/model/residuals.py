"""Fitted values, residuals and influence, row by row.

With leverage h = w ‖φ(x)‖², weighted residual r = √w e, and k coefficients:

    standardised = r / (s √(1 - h))        Cook's distance = standardised² h / (k (1 - h))
    studentised  = the same with s² = (RSS - r² / (1 - h)) / (df - 1), which leaves the row out
"""

from dataclasses import dataclass

import numpy as np

from abline.columns import Array
from abline.design.recipe import Rows
from abline.design.selection import Encoded, select
from abline.model.order_statistics import quantiles
from abline.model.state import Model
from abline.solve.whitening import whitened

FULL_LEVERAGE = 1 - 1e-10
# With no more residual degrees of freedom than this, R prints every residual.
_FEW_DEGREES = 5


def linear_predictor(model: Model, encoded: Encoded) -> Array:
    """x'β, without any offset."""
    coefficients = model.coefficients
    return select(model.layout).times(encoded, np.where(coefficients == coefficients, coefficients, 0.0))


def residuals(model: Model, encoded: Encoded) -> Array:
    """y - x'β. Those of a perfect fit are zero, not rounding noise."""
    if not model.solution.residual_squares:
        return np.zeros(encoded.size)
    fitted = linear_predictor(model, encoded)
    return np.subtract(encoded.columns[0], fitted, out=fitted)


def fitted_column(model: Model, rows: Rows, encoded: Encoded) -> dict[str, Array]:
    """The fitted value of each input row."""
    fitted = linear_predictor(model, encoded)
    return {"fitted": rows.blanked(fitted if rows.offset is None else fitted + rows.offset)}


def residual_column(model: Model, rows: Rows, encoded: Encoded) -> dict[str, Array]:
    """The residual of each input row."""
    return {"resid": rows.blanked(residuals(model, encoded))}


def weighted_residuals(model: Model, rows: Rows, encoded: Encoded) -> Array:
    """√w e, for every row."""
    errors = residuals(model, encoded)
    return errors if rows.weights is None or model.loss_fit else errors * np.sqrt(rows.weights)


def influence_columns(model: Model, rows: Rows, encoded: Encoded) -> dict[str, Array]:
    """The columns that `augment` adds. Another loss has only the first two."""
    errors = rows.blanked(residuals(model, encoded))
    columns = {"fitted": rows.numeric(0) - errors, "resid": errors}
    if model.loss_fit is not None:
        return columns
    hat = np.empty(encoded.size)
    for part in whitened(model.solution, model.layout, encoded):
        hat[part.rows] = part.squared_norms()
    if rows.weights is not None:
        hat *= rows.weights
        errors = np.where(rows.weights > 0, errors * np.sqrt(rows.weights), np.nan)
    rest, df = 1 - hat, model.df_residual
    if (full := hat > FULL_LEVERAGE).any():
        hat[full], rest[full] = 1.0, np.nan
    standardised = errors / np.sqrt(rest * (model.solution.residual_squares / df))
    squared = standardised * standardised
    return columns | {
        "hat": rows.blanked(hat),
        "std_resid": standardised,
        "student_resid": standardised * np.sqrt((df - 1 if df > 1 else np.nan) / np.maximum(df - squared, 0.0)),
        "cooks_d": squared * hat / (rest * model.rank),
    }


def row_numbers(rows: Rows) -> dict[str, Array]:
    """The kept rows' places in their batch, then the batch's size as a negative, for `numbered` to join."""
    return {"row": np.append(rows.kept(np.arange(rows.batch.size)), -1 - rows.batch.size)}


def numbered(marked: Array) -> Array:
    """Row numbers from 1 in the whole data, from the joined `row_numbers` of all batches."""
    return np.asarray((marked + 1 + np.cumsum(np.where(marked < 0, -1 - marked, 0)))[marked >= 0])


@dataclass(frozen=True, slots=True)
class ResidualSummary:
    """The five-number summary of the weighted residuals, or else each with its row's label."""

    values: list[float]
    rows: list[str] | None
    # As in R, equal weights do not count as weighting.
    weighted: bool


def residual_summary(model: Model) -> ResidualSummary:
    """What the summary prints about the residuals."""
    return model.remembered("residuals", _residual_summary)


def _kept_residuals(model: Model, rows: Rows, encoded: Encoded) -> Array:
    return rows.kept(weighted_residuals(model, rows, encoded))


def _weights_vary(model: Model) -> bool:
    # The mean of the logs equals the log of the mean only if all weights are equal.
    counts = model.counts
    gap = np.log(model.moments.tables[()].high[0] / counts.complete) - counts.log_weight / counts.weighted
    return bool(counts.complete > counts.weighted or abs(gap) > 1e-13)


def _residual_summary(model: Model) -> ResidualSummary:
    weighted = model.design.recipe.weights is not None and model.loss_fit is None and _weights_vary(model)
    if model.df_residual <= 0 or model.data is None:
        return ResidualSummary([], [], weighted)
    training = model.training("The summary")
    if model.df_residual > _FEW_DEGREES:
        values = training.on_batch(_kept_residuals)
        found = quantiles(training.source, training.wanted, values, model.counts.complete, (0, 0.25, 0.5, 0.75, 1))
        return ResidualSummary(found.tolist(), None, weighted)
    each = training.gather(lambda *batch: {"value": _kept_residuals(*batch)} | row_numbers(batch[1]))
    return ResidualSummary(each["value"].tolist(), list(map(str, numbered(each["row"]).tolist())), weighted)
