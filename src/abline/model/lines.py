"""Two views of a straight line that need no fit: local averages, and the errors of lines that you choose."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from abline import limits
from abline.columns import Array, Batch
from abline.design.products import width
from abline.errors import AblineError
from abline.model.constants import learned
from abline.model.fitting import wanted_for
from abline.model.lm import prepared
from abline.model.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Value = TypeVar("Value")
_SHOWN_POINTS = 200_000


@dataclass(frozen=True, eq=False)
class Points:
    """The data behind a result, thinned if it is large, with the names of the two variables."""

    x: Array
    y: Array
    x_name: str
    y_name: str

    def __add__(self, other: "Points") -> "Points":
        # Rows are chosen by their values, so the choice is the same however the rows are batched.
        x, y = np.concatenate([self.x, other.x]), np.concatenate([self.y, other.y])
        if len(x) > _SHOWN_POINTS:
            scrambled: Array = (x.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(11)) ^ y.view(np.uint64)
            scrambled = (scrambled ^ scrambled >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
            chosen = np.argpartition(scrambled, _SHOWN_POINTS)[:_SHOWN_POINTS]
            x, y = x[chosen], y[chosen]
        return Points(x, y, self.x_name, self.y_name)


def _scan(
    formula: str, data: Any, measure: Callable[[Array, Array], Value], combine: Callable[[Value, Value], Value]
) -> tuple[Value, Points, int, str]:
    """One pass over the complete pairs (x, y): the measure, some points, the rows dropped, and the library."""
    recipe, source, _ = prepared(formula, data)
    expanded, wanted = recipe.formula, wanted_for(recipe, source, {})
    refusal = AblineError(f"This needs one numeric predictor and nothing else, as in y ~ x, not {expanded.text}.")
    if expanded.terms != ((1,),) or len(expanded.variables) != 2:
        raise refusal
    recipe = learned(recipe, source, wanted)

    def on_batch(batch: Batch) -> tuple[Value, Points, int, int]:
        rows = recipe.rows(batch)
        if width(rows.variables[1]) != 1:
            raise refusal
        x, y = rows.kept(rows.numeric(1)), rows.kept(rows.numeric(0))
        nothing = Points(x[:0], y[:0], expanded.labels[0], expanded.response)
        return measure(x, y), nothing + Points(x, y, "", ""), len(x), batch.size - len(x)

    found, points, used, dropped = source.reduce(
        wanted, on_batch, lambda a, b: (combine(a[0], b[0]), a[1] + b[1], a[2] + b[2], a[3] + b[3])
    )
    if not used:
        raise AblineError(f"There are no usable rows: none has both {expanded.response} and {expanded.labels[0]}.")
    return found, points, dropped, source.library


@dataclass(frozen=True, eq=False, repr=False)
class BinnedMeans(Result):
    """The mean response near each centre: `x mean n`."""

    half_width: float
    points: Points
    dropped: int

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """The points and the means."""
        from abline.present.plots.course import plot_binned_means

        return plot_binned_means(self, ax)

    def __str__(self) -> str:
        from abline.present.analyses import binned_means_text

        return binned_means_text(self)


def require_positive(name: str, value: Any) -> None:
    """Refuses anything but a positive, finite number."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not 0 < value < math.inf:
        raise AblineError(f"{name}={value!r} must be a positive number.")


def _centres(steps: Array, step: float) -> Array:
    """Multiples of the step, such that three steps of 0.1 are 0.3."""
    inverse = round(1 / step)
    return steps / inverse if inverse and inverse * step == 1 else steps * step


def bin_sums(x: Array, y: Array, half_width: float, step: float) -> Array:
    """Rows of centre number, count, sum of y, least x and greatest x, for the bins that are not empty."""
    if not len(x):
        return np.empty((5, 0))
    order = np.argsort(x)
    x, shift = x[order], y[0]
    first, last = np.floor((x[0] - half_width) / step), np.ceil((x[-1] + half_width) / step)
    if not last - first < limits.BINS:
        raise AblineError(f"step={step:g} makes more than {limits.BINS:,} bins, which is the limit. Use a larger step.")
    steps = np.arange(first, last + 1)
    centres, ends = _centres(steps, step), []
    for sign in (-1, 1):
        # Bisecting on the rule itself gets the values that lie on an edge right, whatever the rounding.
        low, high = np.zeros(len(steps), np.intp), np.full(len(steps), len(x))
        while (searching := low < high).any():
            middle = (low + high) // 2
            distances = x[np.minimum(middle, len(x) - 1)] - centres
            before = searching & (distances < half_width if sign > 0 else distances <= -half_width)
            low, high = np.where(before, middle + 1, low), np.where(before, high, middle)
        ends.append(low)
    running = np.concatenate([[0.0], np.cumsum(y[order] - shift, dtype=np.longdouble)])
    counts = ends[1] - ends[0]
    sums = (running[ends[1]] - running[ends[0]] + shift * counts).astype(np.float64)
    return np.array([steps, counts, sums, np.full(len(steps), x[0]), np.full(len(steps), x[-1])])[:, counts > 0]


def _merged_bins(first: Array, second: Array) -> Array:
    both = np.hstack([first, second])
    steps, places = np.unique(both[0], return_inverse=True)
    ends = [np.full(len(steps), end) for end in (both[3].min(initial=np.inf), both[4].max(initial=-np.inf))]
    return np.array([steps, np.bincount(places, both[1]), np.bincount(places, both[2]), *ends])


def bin_columns(bins: Array, step: float) -> dict[str, Array]:
    """`x mean n`, for the centres that span the data."""
    steps, counts, sums = bins[
        :3, (bins[0] >= np.floor(bins[3] / step + 0.5)) & (bins[0] <= np.floor(bins[4] / step + 0.5))
    ]
    return {"x": _centres(steps, step), "mean": sums / counts, "n": counts.astype(np.int64)}


def binned_means(formula: str, data: Any, half_width: float, step: float | None = None) -> BinnedMeans:
    """The mean of y where |x - centre| < `half_width`, for centres at the multiples of `step` that span the data.

    `step` defaults to `half_width`, so that the bins overlap. Empty bins are left out.
    """
    spacing = half_width if step is None else step
    require_positive("half_width", half_width)
    require_positive("step", spacing)
    bins, points, dropped, library = _scan(
        formula, data, lambda x, y: bin_sums(x, y, half_width, spacing), _merged_bins
    )
    return BinnedMeans(bin_columns(bins, spacing), library, half_width, points, dropped)


@dataclass(frozen=True, eq=False, repr=False)
class LineErrors(Result):
    """The errors y - (intercept + slope x) of some lines: `intercept slope sum sum_abs sum_sq`."""

    points: Points
    dropped: int

    def plot(self, *, ax: "list[Axes] | None" = None) -> "Figure":
        """The lines through the points, and their three sums. `ax` takes four axes."""
        from abline.present.plots.course import plot_line_errors

        return plot_line_errors(self, ax)

    def __str__(self) -> str:
        from abline.present.analyses import line_errors_text

        return line_errors_text(self)


def line_errors(formula: str, data: Any, intercept: Any, slope: Any) -> LineErrors:
    """The sum, absolute sum and squared sum of errors for each candidate line. A single number applies to all."""
    try:
        lines = np.array([part.ravel() for part in np.broadcast_arrays(intercept, slope)], dtype=np.float64)
    except (TypeError, ValueError):
        lines = np.empty(0)
    if not (lines.size and np.isfinite(lines).all()):
        raise AblineError("intercept and slope must be finite numbers, or lists of them with the same length.")

    def measure(x: Array, y: Array) -> Array:
        errors = (y - (a + b * x) for a, b in lines.T)
        return np.array([[each.sum(), np.abs(each).sum(), each @ each] for each in errors]).T

    sums, points, dropped, library = _scan(formula, data, measure, lambda a, b: a + b)
    columns = dict(zip(("intercept", "slope", "sum", "sum_abs", "sum_sq"), [*lines, *sums], strict=True))
    return LineErrors(columns, library, points, dropped)
