"""Draws binned means, the errors of candidate lines, and sampling distributions."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from abline.errors import AblineError
from abline.model.lines import BinnedMeans, LineErrors
from abline.model.pictures import MOST_PANELS
from abline.model.simulation import SamplingStudy
from abline.present.numbers import prose_number
from abline.present.plots import style
from abline.present.plots.effects import binned_means_line
from abline.present.plots.style import COLOURS, GREY, INK

_SUMS = {"sum": "Sum of errors", "sum_abs": "Sum of |errors|", "sum_sq": "Sum of errors²"}
_MOST_LINES = 40


def plot_binned_means(result: BinnedMeans, ax: Any) -> Figure:
    """The points, and the mean of each bin."""
    figure, axes = style.panels(1, ax)
    points = result.points
    style.points(axes[0], points.x, points.y)
    means = binned_means_line(axes[0], result.columns["x"], result.columns["mean"])
    style.label(axes[0], points.x_name, points.y_name)
    style.legend(figure, axes, {f"Mean within ±{prose_number(result.half_width)}": means}, ax is None)
    return figure


def plot_line_errors(result: LineErrors, ax: Any) -> Figure:
    """The lines, then each sum: as bars for a few lines, and as a curve for many."""
    figure, axes = style.panels(4, ax, size=(8.0, 6.4))
    points, intercepts, slopes = result.points, result.columns["intercept"], result.columns["slope"]
    few, ends = len(slopes) <= len(COLOURS), np.array([points.x.min(), points.x.max()])
    style.points(axes[0], points.x, points.y)
    style.label(axes[0], points.x_name, points.y_name, "Candidate lines")
    entries = {}
    for k in range(0, len(slopes), 1 + len(slopes) // _MOST_LINES):
        line = axes[0].plot(
            ends, intercepts[k] + slopes[k] * ends, color=COLOURS[k * few], alpha=1 if few else 0.35, gid="line"
        )[0]
        if few:
            entries[
                f"{k + 1}: {prose_number(intercepts[k], 4)} {'-' if slopes[k] < 0 else '+'} "
                f"{prose_number(abs(slopes[k]), 4)} x"
            ] = line
    varied = next(
        (name for name in ("slope", "intercept") if len(set(result.columns[name].tolist())) == len(slopes)), None
    )
    x = np.arange(1, len(slopes) + 1) if few or varied is None else result.columns[varied]
    for one, (name, title) in zip(axes[1:], _SUMS.items(), strict=True):
        values = result.columns[name]
        if few:
            values = values * (np.abs(values) > 1e-10 * result.columns["sum_abs"])
            bars = one.bar(x, values, color=COLOURS[: len(x)], width=0.6, gid=name)
            one.bar_label(bars, [prose_number(value) for value in values], fontsize=9, padding=2)
            one.set_xticks(x)
            one.margins(y=0.12)
        else:
            one.plot(np.sort(x), values[np.argsort(x)], color=COLOURS[0], gid=name)
        one.axhline(0, color=GREY, linewidth=0.8)
        style.label(one, "Line" if few or varied is None else varied.capitalize(), title)
    # On the scale of the absolute errors, one sees how much has cancelled.
    reach = 1.1 * result.columns["sum_abs"].max() or 1.0
    axes[1].set_ylim(-reach, reach)
    style.legend(figure, axes, entries, ax is None)
    return figure


def plot_sampling_study(study: SamplingStudy, ax: Any) -> Figure:
    """A histogram for each coefficient."""
    columns = study.columns
    if len(columns["term"]) > MOST_PANELS:
        raise AblineError(
            f"There are {len(columns['term'])} coefficients, and a plot has at most {MOST_PANELS} panels."
        )
    figure, axes = style.panels(len(columns["term"]), ax)
    entries: dict[str, Any] = {"Estimates": Patch(color=COLOURS[5], alpha=0.7, linewidth=0)}
    steps = np.linspace(-4, 4, 161)
    for k, one in enumerate(axes):
        mean, spread = columns["expected_mean"][k], columns["expected_sd"][k]
        one.hist(study.estimates[:, k], bins=50, density=True, color=COLOURS[5], alpha=0.7)
        bell = np.exp(-(steps**2) / 2) / (spread * np.sqrt(2 * np.pi))
        entries["Theory"] = one.plot(mean + spread * steps, bell, color=INK, linewidth=1.4, gid="theory")[0]
        entries["Truth"] = one.axvline(columns["truth"][k], color=COLOURS[1], linewidth=2, gid="truth")
        style.label(one, f"Estimate of {columns['term'][k]}", "Density", f"Coverage {columns['coverage'][k]:.1%}")
    style.legend(figure, axes, entries, ax is None)
    return figure
