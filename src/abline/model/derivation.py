"""The quantities of the calculation by hand, for one predictor."""

from dataclasses import dataclass

import numpy as np

from abline.errors import AblineError
from abline.model.inference import coefficient_table, critical_t
from abline.model.result import Columns, Result, one_row, texts
from abline.model.state import Model
from abline.moments.extended import rounded


@dataclass(frozen=True, eq=False, repr=False)
class Derivation(Result):
    """The worked calculation. `kind` is "line", "origin" (no intercept) or "factor"."""

    kind: str
    response: str
    predictor: str
    intercept: bool

    def __str__(self) -> str:
        from abline.present.derivation import derivation_text

        return derivation_text(self)

    def _repr_html_(self) -> None:  # type: ignore[override]
        return None

    def _repr_latex_(self) -> str:
        from abline.present.derivation import derivation_latex

        return derivation_latex(self)


def derivation(model: Model) -> Derivation:
    """The calculation for a straight line, or for one factor."""
    model.require_squares("The derivation")
    layout, formula = model.layout, model.layout.formula
    term = layout.terms[-1]
    if len(formula.terms) != 1 or not (term.lone_factor or (len(term.columns) == 1 and not term.block.factors)):
        raise AblineError(
            "derivation() shows the calculation for one predictor, a number or an unordered factor, as in y ~ x."
        )
    if model.design.recipe.weights is not None or formula.offsets or model.method.se:
        raise AblineError("derivation() shows plain least squares. Fit without weights, offsets, se= and cluster=.")
    if np.isnan(model.coefficients).any():
        raise AblineError(f"{formula.labels[0]} does not vary, so there is no slope to derive.")
    kind = "factor" if term.lone_factor else "line" if formula.intercept else "origin"
    with np.errstate(all="ignore"):
        columns = _of_factor(model) if term.lone_factor else _of_line(model)
    return Derivation(columns, model.library, kind, formula.response, formula.labels[0], formula.intercept)


def _of_factor(model: Model) -> Columns:
    factor = model.layout.terms[-1].block.factors
    counts, totals = (model.moments.products(factor, np.array([0]), np.array([column]))[0, 0] for column in (0, 1))
    return {
        "level": texts(model.layout.factors[factor[0]].labels),
        "n": counts.high.astype(np.int64),
        "mean": rounded(totals / counts + (0.0 if model.moments.origins is None else model.moments.origins[1])),
        "term": texts(model.layout.names),
        "estimate": model.coefficients,
    }


def _of_line(model: Model) -> Columns:
    columns, n = np.array([0, model.layout.terms[-1].block.products[0], 1]), model.counts.weighted
    sums, solution = model.moments.about_zero(columns), model.solution
    means = sums[0] / sums[0, 0]
    centred, raw = rounded(sums - sums[0][:, None] * means), rounded(sums)
    sxx, sxy, syy = centred[1, 1], centred[1, 2], centred[2, 2] * (not solution.constant)
    slope = {name: values[-1] for name, values in coefficient_table(model, 0.95).items()}
    total = solution.explained.sum() + solution.residual_squares
    found = {
        "n": n,
        "mean_x": rounded(means)[1],
        "mean_y": rounded(means)[2],
        "sxx": sxx,
        "sxy": sxy,
        "syy": syy,
        "cov": sxy / (n - 1),
        "r": np.clip(sxy / (np.sqrt(sxx * syy) or np.nan), -1, 1),
        "mse0": total / n,
        "mse1": solution.residual_squares / n,
        "s2": solution.residual_squares / (model.df_residual or np.nan),
        "var_slope": slope["std_error"] ** 2,
        "var_x": sxx / (n - 1),
        "sum_xx": raw[1, 1],
        "sum_xy": raw[1, 2],
        "slope": slope["estimate"],
        "intercept": model.coefficients[0] if model.layout.formula.intercept else 0.0,
        "r_squared": solution.explained.sum() / total,
        "df": model.df_residual,
        "t_critical": critical_t(model.df_residual, 0.95),
    }
    return one_row(
        found | {name: slope[name] for name in ("std_error", "statistic", "p_value", "conf_low", "conf_high")}
    )
