"""Checks of the assumptions of least squares, on the weighted residuals r = √w e.

- Mean: Ramsey's RESET, the F test for adding the square and cube of the fitted values.
- Variance: Koenker's form of the Breusch-Pagan test, n R² for the regression of r² on the predictors.
- Order: Durbin and Watson's d = Σ (rᵢ - rᵢ₋₁)² / Σ r².
- Normality: Shapiro and Wilk's W, or for many rows the test of Jarque and Bera.

A check raises a concern only if the departure is both clear and large enough to matter.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import special

from abline.columns import Array
from abline.design.recipe import Rows
from abline.design.selection import Encoded
from abline.errors import AblineError
from abline.model.residuals import FULL_LEVERAGE
from abline.model.result import Result, texts
from abline.model.selection import inflation_factors
from abline.model.state import Model
from abline.model.uncertainty import add_outer_products, complete_rows, level_sums, sigma
from abline.solve.whitening import whitened

CLEAR = 0.01
# The sizes that matter. Each is described where it is computed.
LARGE = {
    "linearity": 0.02,
    "variance": 0.15,
    "independence": 0.1,
    "normality": 1.0,
    "influence": 1.0,
    "collinearity": 10.0,
}
_IN_MEMORY_ROWS, _EXACT_ORDER_ROWS = 5000, 100


@dataclass(frozen=True, slots=True)
class Finding:
    """One check. `size` is NaN if it could not be made."""

    check: str
    test: str
    statistic: float = math.nan
    p_value: float = math.nan
    size: float = math.nan
    details: dict[str, float | str] = field(default_factory=dict)

    @property
    def deciding_p_value(self) -> float:
        """The p-value, made two-sided for serial correlation, which counts in either direction."""
        return 2 * min(self.p_value, 1 - self.p_value) if self.check == "independence" else self.p_value

    @property
    def clear(self) -> bool:
        """Whether chance is an unlikely explanation."""
        return math.isnan(self.p_value) or self.deciding_p_value < CLEAR

    @property
    def status(self) -> str:
        """Whether the assumption is "ok", a "concern", or "unknown"."""
        return (
            "unknown" if math.isnan(self.size) else "concern" if self.clear and self.size > LARGE[self.check] else "ok"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Checks(Result):
    """A row for each assumption: `check test statistic p_value size status`."""

    findings: list[Finding]
    robust: str | None

    def __str__(self) -> str:
        from abline.present.checks import checks_text

        return checks_text(self)


@dataclass(slots=True)
class _Sums:
    """What the checks need from some rows. Residuals are in units of the residual standard error."""

    size: int
    powers: Array  # Σ rᵏ for k = 0 to 4
    added: Array  # cross-products of the two RESET columns and the residual
    projections: Array  # Σ φ times: the two RESET columns (weighted), r², and 1
    gram: Array  # Σ φ φ', which without weights is the identity and is left at zero
    steps: float
    ends: list[float]
    worst: tuple[float, float, int]  # Cook's distance, leverage, row
    sample: list[Array]

    def __add__(self, other: "_Sums") -> "_Sums":
        join = (other.ends[0] - self.ends[-1]) ** 2 if self.ends and other.ends else 0.0
        later = (*other.worst[:2], other.worst[2] + self.size)
        ends = self.ends + other.ends
        return _Sums(
            self.size + other.size,
            self.powers + other.powers,
            self.added + other.added,
            self.projections + other.projections,
            self.gram + other.gram,
            self.steps + other.steps + join,
            ends[:1] + ends[-1:],
            self.worst if self.worst[0] >= later[0] else later,
            self.sample + other.sample,
        )


def _batch_sums(centre: float, spread: float, model: Model, rows: Rows, encoded: Encoded) -> _Sums:
    places, encoded, errors, weights = complete_rows(model, rows, encoded)
    fitted = (encoded.columns[0] - errors + (0 if rows.offset is None else rows.offset[places]) - centre) / spread
    roots, count = np.sqrt(weights), len(model.solution.level_weights)
    r, size = errors * roots / sigma(model), count + len(model.solution.whitener)
    squares, added = r * r, np.array([roots * fitted * fitted, roots * fitted * fitted * fitted, r])
    targets, hat = np.vstack([added[:2] * roots, squares, np.ones(len(r))]), np.empty(len(r))
    projections, gram, sample = np.zeros((size, 4)), np.zeros((size, size) if rows.weights is not None else 0), []
    for part in whitened(model.solution, model.layout, encoded):
        own = targets[:, part.rows]
        projections += np.vstack([level_sums(part, own, count), part.dense @ own.T])
        hat[part.rows] = part.squared_norms() * weights[part.rows]
        if rows.weights is not None:
            add_outer_products(gram, part, own[3])
        if model.counts.weighted <= _IN_MEMORY_ROWS:
            sample.append(np.vstack([r[part.rows], part.full(count) * roots[part.rows]]))
    cooks = np.where(hat > FULL_LEVERAGE, np.inf, squares * hat / (model.rank * (1 - hat) ** 2))
    worst = (-1.0, 0.0, 0)
    if len(r):
        row = int(cooks.argmax())
        worst = (float(cooks[row]), float(hat[row]), 1 + (row if isinstance(places, slice) else int(places[row])))
    powers = np.array([len(r), r.sum(), squares.sum(), squares @ r, squares @ squares])
    steps = np.diff(r)
    return _Sums(
        rows.batch.size, powers, added @ added.T, projections, gram, steps @ steps, [*r[:1], *r[-1:]], worst, sample
    )


def check(model: Model) -> Checks:
    """All six checks, from one pass over the rows."""
    model.require_squares("check()")
    if not model.solution.residual_squares or model.df_residual < 2:
        raise AblineError(
            "There are no residuals to check: the fit is perfect, or has too few residual degrees of freedom."
        )
    weight, total = model.moments.about_zero(np.array([0, 1])).high[0]
    # Centring the fitted values leaves RESET as it is only if the model can absorb the lower powers.
    centre = total / weight if model.solution.absorbed and not model.layout.formula.offsets else 0.0
    spread = math.sqrt(model.solution.explained.sum() / weight) or 1.0
    sums = model.training("check()").reduce(partial(_batch_sums, centre, spread), _Sums.__add__)
    sample = np.hstack(sums.sample) if sums.sample else None
    cooks, hat, row = sums.worst
    findings = [
        _linearity(model, sums),
        _variance(model, sums),
        _independence(sums, sample),
        _normality(sums, sample),
        Finding(
            "influence",
            "Cook's distance",
            cooks if math.isfinite(cooks) else math.nan,
            size=cooks,
            details={"row": row, "leverage": hat},
        ),
        _collinearity(model),
    ]
    columns = {
        name: [getattr(finding, name) for finding in findings]
        for name in ("check", "test", "statistic", "p_value", "size", "status")
    }
    arrays = {
        name: texts(values) if isinstance(values[0], str) else np.array(values, float)
        for name, values in columns.items()
    }
    return Checks(arrays, model.library, findings, model.method.se)


def _explained(gram: Array, sums: Array, sizes: Array) -> tuple[float, int]:
    """s' G⁻ s and the rank of G, where directions that are tiny beside the columns' `sizes` do not count."""
    scales = np.sqrt(np.where(sizes > 0, sizes, 1.0))
    variances, axes = np.linalg.eigh(gram / np.outer(scales, scales))
    kept = variances > 1e-10
    return float((((sums / scales) @ axes[:, kept]) ** 2 / variances[kept]).sum()), int(kept.sum())


def _linearity(model: Model, sums: _Sums) -> Finding:
    """The size is the part of the residual variance that the curve accounts for."""
    spanned = sums.projections[:, :2]
    gained, df = _explained(sums.added[:2, :2] - spanned.T @ spanned, sums.added[:2, 2], sums.added.diagonal()[:2])
    left, share = model.df_residual - df, min(1.0, gained / sums.powers[2])
    if not df or left <= 0:
        return Finding("linearity", "RESET")
    statistic = share / df / (max(1 - share, 1e-16) / left)
    return Finding("linearity", "RESET", statistic, special.fdtrc(df, left, statistic), share)


def _variance(model: Model, sums: _Sums) -> Finding:
    """The size is how much the modelled variance varies, as a part of its mean."""
    n, _, squares, _, fourths = sums.powers
    totals = sums.projections[:, 3]
    centred = sums.projections[:, 2] - totals * squares / n
    if sums.gram.size or not model.solution.absorbed:
        gram = (
            sums.gram
            if sums.gram.size
            else np.diag(np.append(model.solution.level_weights > 0, model.solution.whitener.any(axis=1))).astype(float)
        )
        gained, df = _explained(gram - np.outer(totals, totals) / n, centred, gram.diagonal())
    else:
        gained, df = float(centred @ centred), int(model.rank) - 1
    if not df or fourths - squares**2 / n <= 1e-12 * fourths:
        return Finding("variance", "Breusch-Pagan")
    statistic = n * gained / (fourths - squares**2 / n)
    return Finding(
        "variance", "Breusch-Pagan", statistic, special.chdtrc(df, statistic), math.sqrt(gained * n) / squares
    )


def _independence(sums: _Sums, sample: Array | None) -> Finding:
    """The size is that of the correlation between neighbours. The p-value is for a positive one, as in lmtest."""
    n, statistic = int(sums.powers[0]), sums.steps / sums.powers[2]
    if sample is None:
        p_value = special.ndtr((statistic - 2) * math.sqrt(n) / 2)
    else:
        p_value = _durbin_watson_tail(statistic, sample[1:][sample[1:].any(axis=1)])
    correlation = 1 - statistic / 2
    return Finding("independence", "Durbin-Watson", statistic, p_value, abs(correlation), {"correlation": correlation})


def _durbin_watson_tail(statistic: float, basis: Array) -> float:
    """P(d ≤ statistic) for independent normal errors, given orthonormal rows that span the model."""
    rank, n = basis.shape
    if n >= _EXACT_ORDER_ROWS:
        steps = np.diff(basis)
        inner, twice = steps @ steps.T, np.diff(steps, prepend=0.0, append=0.0)
        trace, square_trace = 2 * (n - 1) - inner.trace(), 2 * (3 * n - 4) - 2 * (twice**2).sum() + (inner**2).sum()
        mean = trace / (n - rank)
        return float(
            special.ndtr(
                (statistic - mean) / math.sqrt(2 * (square_trace - trace * mean) / ((n - rank) * (n - rank + 2)))
            )
        )
    steps = np.diff(np.linalg.svd(basis)[2][rank:])
    gaps = np.linalg.eigvalsh(steps @ steps.T) - statistic
    # Imhof's (1961) integral for a weighted sum of χ² variables, on a logarithmic grid.
    logs = np.arange(-30.0, 30.0, 0.02)
    scaled = gaps[:, None] * np.exp(logs)
    integrand = np.sin(np.arctan(scaled).sum(axis=0) / 2) * np.exp(-np.log1p(scaled**2).sum(axis=0) / 4)
    return float(np.clip(0.5 - 0.02 * integrand.sum() / np.pi, 0, 1))


def _normality(sums: _Sums, sample: Array | None) -> Finding:
    """The size is the skewness, or half the excess kurtosis if that is larger."""
    n = sums.powers[0]
    _, mean, second, third, fourth = sums.powers / n
    variance = second - mean**2
    if variance <= 1e-12 or n < 3:
        return Finding("normality", "Shapiro-Wilk")
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    found = Finding(
        "normality",
        "Jarque-Bera",
        size=max(abs(skewness), abs(kurtosis) / 2),
        details={"skewness": skewness, "kurtosis": kurtosis},
    )
    if sample is None:
        statistic = n / 6 * (skewness**2 + kurtosis**2 / 4)
        return replace(found, statistic=statistic, p_value=special.chdtrc(2, statistic))
    from scipy.stats import shapiro

    statistic, p_value = shapiro(sample[0])
    return replace(found, test="Shapiro-Wilk", statistic=float(statistic), p_value=float(p_value))


def _collinearity(model: Model) -> Finding:
    """The size is the largest variance inflation per coefficient."""
    if (aliased := np.isnan(model.coefficients)).any():
        return Finding(
            "collinearity", "VIF", size=math.inf, details={"term": model.layout.names[int(aliased.argmax())]}
        )
    if len(model.layout.formula.terms) < 2:
        return Finding("collinearity", "VIF", 1.0, size=1.0)
    factors = inflation_factors(model)
    worst = int(factors["adjusted"].argmax())
    inflation = float(factors["adjusted"][worst] ** 2)
    return Finding("collinearity", "VIF", inflation, size=inflation, details={"term": factors["term"][worst]})
