"""Tests and intervals for coefficients, and the figures for a whole model. Arrays may have a last axis of groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from abline.columns import Array
from abline.errors import AblineError, listed, require_choice, require_fraction
from abline.formula.linearity import linear_hypothesis
from abline.model.result import Columns, Result, one_row, texts
from abline.model.state import Model
from abline.model.uncertainty import NEGLIGIBLE, informative, sigma, uncertainty
from abline.solve.whitening import loadings


def critical_t(df: Any, level: float) -> Any:
    """The multiple of a standard error that gives a two-sided interval."""
    require_fraction("level", level)
    if np.ndim(df) == 0:
        return -special.stdtrit(df, (1 - level) / 2)
    # The inverse is slow, and groups share a few degrees of freedom.
    df = np.maximum(df, 0)
    distinct = np.unique(df)
    return -special.stdtrit(distinct, (1 - level) / 2)[np.searchsorted(distinct, df)]


def t_table(model: Model) -> Columns:
    """Each coefficient's estimate, error and test against zero."""
    found, estimates = uncertainty(model), model.coefficients
    statistics = estimates / np.where(found.std_errors > 0, found.std_errors, np.nan)
    p_values = 2 * special.stdtr(found.df, -np.abs(statistics))
    return {"estimate": estimates, "std_error": found.std_errors, "statistic": statistics, "p_value": p_values}


def coefficient_table(model: Model, level: float) -> Columns:
    """The columns of `tidy`."""
    require_fraction("level", level)
    table = t_table(model)
    margins = critical_t(uncertainty(model).df, level) * table["std_error"]
    bounds = {"conf_low": table["estimate"] - margins, "conf_high": table["estimate"] + margins}
    return {"term": texts(model.layout.names), **table, **bounds}


def model_figures(model: Model) -> dict[str, Any]:
    """The figures of `glance`. Those that belong to least squares are missing under another loss."""
    solution, rows, df_residual = model.solution, model.counts.weighted, model.df_residual
    intercept = model.layout.formula.intercept
    df, explained, unexplained = model.rank - intercept, solution.explained.sum(axis=0), solution.residual_squares
    with np.errstate(all="ignore"):
        error, total = sigma(model), explained + unexplained
        testable = (unexplained > 0) & (df > 0)
        statistic = np.where(testable, explained / df / error**2, np.nan)
        log_lik = (model.counts.log_weight - rows * (np.log(2 * np.pi * unexplained / rows) + 1)) / 2
        log_lik = np.where(unexplained > 0, log_lik, np.nan)
        figures = {
            "r_squared": explained / total,
            "adj_r_squared": 1 - error**2 / total * (rows - intercept),
            "sigma": error,
            "statistic": statistic,
            "p_value": special.fdtrc(df, df_residual, statistic),
            "df": df,
            "log_lik": log_lik,
            "aic": 2 * (model.rank + 1) - 2 * log_lik,
            "bic": np.log(rows) * (model.rank + 1) - 2 * log_lik,
            "deviance": unexplained,
            "df_residual": df_residual,
            "nobs": rows,
        }
    if model.loss_fit is not None:
        kept = ("df", "df_residual", "nobs")
        return {name: value if name in kept else np.nan for name, value in figures.items()} | {
            "loss": model.loss_fit.total
        }
    if model.method.se is not None and np.any(testable):
        statistic = np.where(testable, _robust_f(model), np.nan)
        figures |= {"statistic": statistic, "p_value": special.fdtrc(df, uncertainty(model).df, statistic)}
    return figures


def _robust_f(model: Model) -> Any:
    """The Wald test of all coefficients but the intercept."""
    solution, skip = model.solution, int(model.layout.formula.intercept)
    if model.coefficients.ndim == 1:
        tested = np.flatnonzero(~np.isnan(model.coefficients))[skip:]
        return wald(model, loadings(solution, model.layout)[tested], model.coefficients[tested])
    # A group absorbs only its intercept, so the coordinates to test are the others. Aliased ones get a stand-in.
    middle, aliased = uncertainty(model).middle, np.isnan(model.coefficients[skip:].T)
    assert middle is not None
    stand_in, spread = aliased[:, None] * np.eye(aliased.shape[1]), middle[skip:, skip:].T
    distances = np.linalg.solve(
        np.nan_to_num(solution.whitener.T) * ~aliased[:, :, None] + stand_in,
        np.nan_to_num(model.coefficients[skip:].T)[..., None],
    )
    spread = spread + stand_in * np.trace(spread, axis1=1, axis2=2)[:, None, None]
    return _squared_distance(distances[..., 0], spread, model) / np.maximum(model.rank - skip, 1)


def _squared_distance(distances: Array, spread: Array, model: Model) -> Any:
    """d' S⁻¹ d, or NaN if S is singular, as it is with fewer clusters than hypotheses."""
    variances, axes = np.linalg.eigh(np.nan_to_num(spread))
    variances = np.where(
        variances > np.maximum(1e-12 * variances[..., -1], (NEGLIGIBLE * sigma(model)) ** 2)[..., None],
        variances,
        np.nan,
    )
    return (np.einsum("...i,...ij->...j", distances, axes) ** 2 / variances).sum(axis=-1)


def wald(model: Model, directions: Array, departures: Array) -> float:
    """The F statistic for combinations with these loadings and these distances from their hypothesised values."""
    basis, triangle = np.linalg.qr(directions.T)
    distances, middle = np.linalg.solve(triangle.T, departures), uncertainty(model).middle
    if middle is None:
        return float(distances @ distances / len(distances) / sigma(model) ** 2) if sigma(model) > 0 else np.nan
    return float(_squared_distance(distances, basis.T @ middle @ basis, model) / len(distances))


@dataclass(frozen=True, eq=False, repr=False)
class Test(Result):
    """A t test of one linear combination of coefficients, or an F test of several."""

    hypotheses: list[str]
    alternative: str
    errors: str | None

    def __str__(self) -> str:
        from abline.present.analyses import hypothesis_text

        return hypothesis_text(self)


def test(model: Model, hypothesis: str | Sequence[str], alternative: str) -> Test:
    """Tests one hypothesis, or a list of them together."""
    alternative = "two-sided" if alternative == "two.sided" else alternative
    require_choice("alternative", alternative, ["two-sided", "less", "greater"])
    joint = isinstance(hypothesis, list | tuple)
    hypotheses: list[Any] = list(hypothesis) if joint else [hypothesis]
    if joint and (not hypotheses or alternative != "two-sided"):
        raise AblineError("A joint test needs at least one hypothesis, and has no direction: leave alternative= out.")
    parsed = [linear_hypothesis(text, model.layout.names) for text in hypotheses]
    multipliers, values = np.array([row for row, _ in parsed]), np.array([value for _, value in parsed])
    aliased = np.isnan(model.coefficients)
    if (involved := aliased & multipliers.any(axis=0)).any():
        raise AblineError(f"{listed(texts(model.layout.names)[involved])} is aliased, so it has no estimate to test.")
    if np.linalg.matrix_rank(multipliers / np.abs(multipliers).max(axis=1, keepdims=True)) < len(hypotheses):
        raise AblineError("One of the hypotheses follows from, or contradicts, the others. Leave it out.")
    estimates = multipliers[:, ~aliased] @ model.coefficients[~aliased]
    directions, found = multipliers @ loadings(model.solution, model.layout), uncertainty(model)
    if joint:
        statistic = wald(model, directions, estimates - values)
        p_value = special.fdtrc(len(values), found.df, statistic)
        row = {"estimate": np.nan, "std_error": np.nan, "statistic": statistic, "p_value": p_value, "df": len(values)}
    else:
        error = sigma(model) * np.linalg.norm(directions)
        if found.middle is not None:
            error = informative(np.sqrt(np.abs(directions @ found.middle @ directions.T)).item(), error).item()
        statistic = (estimates[0] - values[0]) / (error or np.nan)
        tail = {"less": statistic, "greater": -statistic}.get(alternative, -abs(statistic))
        p_value = special.stdtr(found.df, tail) * (1 + (alternative == "two-sided"))
        row = {
            "estimate": estimates[0],
            "std_error": error,
            "statistic": statistic,
            "p_value": p_value,
            "value": values[0],
        }
    errors = "bootstrap" if model.loss_fit else model.method.se
    return Test(one_row(row | {"df_residual": found.df}), model.library, hypotheses, alternative, errors)
