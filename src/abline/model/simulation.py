"""New responses from a model, and what refitting them shows.

With the predictors fixed, one factorisation serves every refit. In orthonormal coordinates Φ, a response μ + σ z
has θ = Φμ + σ Φz, so β = B θ has mean B Φμ and variance σ² B B'. The part of μ that Φ does not span adds λ σ² to
the residual sum of squares, which is then σ² times a noncentral χ²; that gives the exact coverage.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from abline import limits
from abline.columns import Array
from abline.design.recipe import Rows
from abline.design.selection import Encoded, select
from abline.errors import AblineError, listed, suggestion
from abline.formula.parser import parse
from abline.formula.syntax import unordered
from abline.formula.terms import Formula, sides
from abline.model.fitting import least_squares
from abline.model.inference import critical_t
from abline.model.lines import require_positive
from abline.model.lm import prepared
from abline.model.losses import coordinates
from abline.model.residuals import fitted_column
from abline.model.result import Result, texts
from abline.model.state import Model
from abline.model.uncertainty import sigma as residual_error
from abline.solve.whitening import loadings
from abline.sources import output

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DRAWS_AT_ONCE = 200_000
_NORMAL_GRID = np.linspace(-6, 6, 61)


def _generator(reps: Any, fewest: int, each: int, seed: int | None) -> np.random.Generator:
    if isinstance(reps, bool) or not isinstance(reps, int | np.integer) or reps < fewest:
        raise AblineError(f"reps={reps!r} must be a whole number, at least {fewest}.")
    if int(reps) * each > limits.MATRIX_CELLS:
        raise AblineError(f"reps={reps:,} would make more than {limits.MATRIX_CELLS:,} values, which is the limit.")
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise AblineError(f"seed={seed!r} must be a whole number, 0 or more.") from None


def _mean_and_spread(model: Model, rows: Rows, encoded: Encoded) -> dict[str, Array]:
    weights = np.ones(encoded.size) if rows.weights is None else np.where(rows.weights > 0, rows.weights, np.nan)
    return fitted_column(model, rows, encoded) | {"spread": residual_error(model) / np.sqrt(weights)}


def simulate(model: Model, reps: int, seed: int | None) -> Any:
    """A frame of new responses, with a row for each input row."""
    model.require_squares("simulate(), which draws normal errors,")
    generator = _generator(reps, 1, model.counts.rows, seed)
    if model.method.se is not None or model.df_residual <= 0:
        raise AblineError(
            "simulate() draws independent errors of one variance. It needs residual degrees of freedom, "
            "and no se= or cluster=."
        )
    base = model.training("simulate()").per_row(_mean_and_spread)
    base = base.compute() if hasattr(base, "compute") else base
    draws = generator.standard_normal((reps, len(base)))
    draws *= base["spread"].to_numpy()
    draws += base["fitted"].to_numpy()
    return output.matrix(draws.T, [f"sim_{k + 1}" for k in range(reps)], model.library, getattr(base, "index", None))


@dataclass(frozen=True, eq=False, repr=False)
class SamplingStudy(Result):
    """Each estimate's behaviour over many samples, beside the theory. `estimates` has a row for each sample."""

    estimates: Array
    level: float
    formula: str
    true_formula: str
    dropped: int

    def plot(self, *, ax: "Axes | list[Axes] | None" = None) -> "Figure":
        """A histogram of each estimate, with its theoretical distribution and the true value."""
        from abline.present.plots.course import plot_sampling_study

        return plot_sampling_study(self, ax)

    def __str__(self) -> str:
        from abline.present.analyses import sampling_study_text

        return sampling_study_text(self)


def _on_shared_rows(formula: Formula, other: Formula) -> Formula:
    """The formula with no need of a response, on the rows that are complete for the other too."""
    idle = [node for node in other.variables[1:] if node not in formula.variables]
    return replace(formula, variables=(parse("0"), *formula.variables[1:], *idle))


def _true_values(truth: Any, names: list[str]) -> Array:
    if not isinstance(truth, Mapping):
        raise AblineError(f"truth must map each coefficient of the true model to its value: {listed(names)}.")
    for name in truth.keys() - set(names):
        raise AblineError(
            f"The true model has no coefficient {name!r}. "
            f"{suggestion(str(name), names, 'coefficients')} See true_formula=."
        )
    if absent := [name for name in names if name not in truth]:
        raise AblineError(f"truth has no value for {listed(absent)}.")
    if not all(isinstance(truth[name], int | float | np.number) and np.isfinite(truth[name]) for name in names):
        raise AblineError("Each value in truth must be a finite number.")
    return np.array([truth[name] for name in names], dtype=np.float64)


def _mean_response(model: Model, coefficients: Array) -> Array:
    def on_batch(light: Model, rows: Rows, encoded: Encoded) -> dict[str, Array]:
        mean = select(light.layout).times(encoded, coefficients)
        return {"mean": rows.kept(mean if rows.offset is None else mean + rows.offset)}

    return model.training("sampling_study()").gather(on_batch)["mean"]


def sampling_study(
    formula: str,
    data: Any,
    truth: Mapping[str, float],
    sigma: float,
    true_formula: str | None = None,
    reps: int = 10_000,
    seed: int | None = None,
    level: float = 0.95,
) -> SamplingStudy:
    """Draws responses from a true model on the data's predictors, and refits `formula` to each.

    `truth` maps the coefficient names of `true_formula`, which defaults to `formula`, to their values; the errors
    are normal with standard deviation `sigma`. The data needs no response column. The result has
    `term truth mean sd expected_mean expected_sd coverage expected_coverage`.
    """
    require_positive("sigma", sigma)
    recipe, source, _ = prepared(formula, data)
    true_recipe = prepared(true_formula, source)[0] if true_formula else recipe
    if sides(true_formula or formula)[0] != sides(formula)[0]:
        raise AblineError("formula and true_formula must have the same response.")
    pairs = ((recipe, true_recipe), (true_recipe, recipe))
    model, true_model = (
        least_squares(replace(a, formula=_on_shared_rows(a.formula, b.formula)), source, {}) for a, b in pairs
    )
    names, df = model.layout.names, model.df_residual
    if model.rank < len(names) or df <= 0:
        raise AblineError(
            f"{formula} has aliased terms or no residual degrees of freedom on these rows. Use fewer terms."
        )
    generator, multiple = _generator(reps, 2, len(names), seed), critical_t(df, level)
    mean = _mean_response(true_model, _true_values(truth, true_model.layout.names)) - _mean_response(
        model, np.zeros(len(names))
    )
    x, basis = coordinates(model, "sampling_study()").x, loadings(model.solution, model.layout)
    centre, scales = x @ mean, np.sqrt(model.solution.variances)
    misfit, expected = (mean - centre @ x) / sigma, basis @ centre
    deviations, squares = _draws(x, misfit, reps, generator)
    estimates, targets = (
        expected + sigma * deviations @ basis.T,
        _targets(truth, names, expected, float(misfit @ misfit)),
    )
    covered = np.abs(estimates - targets) <= multiple * sigma * np.sqrt(squares / df)[:, None] * scales
    columns = {
        "term": texts(names),
        "truth": targets,
        "mean": estimates.mean(axis=0),
        "sd": estimates.std(axis=0, ddof=1),
        "expected_mean": expected,
        "expected_sd": sigma * scales,
        "coverage": covered.mean(axis=0),
        "expected_coverage": _exact_coverage(
            (expected - targets) / (sigma * scales), float(misfit @ misfit), df, level
        ),
    }
    dropped = model.counts.rows - model.counts.complete
    return SamplingStudy(
        columns, model.library, estimates, level, recipe.formula.text, true_recipe.formula.text, dropped
    )


def _targets(truth: Mapping[str, float], names: list[str], expected: Array, misfit: float) -> Array:
    """The true value of each fitted coefficient. One that the truth lacks is 0, unless it is the truth recoded."""
    known = {unordered(name): value for name, value in truth.items()}
    recoded = np.where((misfit < 1e-12) & (np.abs(expected) > 1e-9 * np.abs(expected).max()), expected, 0.0)
    return np.array(
        [known.get(unordered(name), other) for name, other in zip(names, recoded, strict=True)], dtype=np.float64
    )


def _draws(x: Array, misfit: Array, reps: int, generator: np.random.Generator) -> tuple[Array, Array]:
    """For each sample of standard normal errors z: Φz, and the residual sum of squares over σ²."""
    deviations, squares = np.empty((reps, len(x))), np.empty(reps)
    step = max(1, _DRAWS_AT_ONCE // len(misfit))
    for start in range(0, reps, step):
        errors = generator.standard_normal((min(step, reps - start), len(misfit)))
        deviations[start : start + step] = spanned = errors @ x.T
        errors += misfit
        squares[start : start + step] = np.einsum("ij,ij->i", errors, errors) - np.einsum("ij,ij->i", spanned, spanned)
    return deviations, np.maximum(squares, 0.0)


def _exact_coverage(biases: Array, noncentrality: float, df: int, level: float) -> Array:
    """P(|Z + bias| ≤ t √(χ² / df)), as an average over the χ², which the normal grid stands for by its quantiles."""
    if noncentrality < 1e-12 and np.abs(biases).max() < 1e-6:
        return np.full(len(biases), level)
    grid = _NORMAL_GRID
    if noncentrality + df < 1e5:
        squares = special.chndtrix(np.clip(special.ndtr(grid), 1e-12, 1 - 1e-12), df, noncentrality)
    else:
        squares = df + noncentrality + grid * np.sqrt(2 * df + 4 * noncentrality)
    reach, density = critical_t(df, level) * np.sqrt(squares / df), np.exp(-(grid**2) / 2)
    inside = special.ndtr(reach - biases[:, None]) - special.ndtr(-reach - biases[:, None])
    return np.asarray(inside @ density / density.sum())
