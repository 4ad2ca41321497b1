"""Draws the four diagnostic panels."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abline.errors import listed
from abline.model.diagnostics import Diagnostics, Scatter
from abline.present.plots import style

_LABEL_HEIGHT = 0.055
_STANDARDISED = "Standardised residuals"


def plot_diagnostics(found: Diagnostics, ax: Any) -> Figure:
    """Residuals against fitted values, normal quantiles, scale against location, and residuals against leverage."""
    figure, axes = style.panels(4, ax, size=(8.0, 6.6))
    panels = [
        (found.residuals, "Fitted values", "Residuals", "Residuals vs Fitted"),
        (found.quantiles, "Theoretical quantiles", _STANDARDISED, "Normal Q-Q"),
        (found.scale, "Fitted values", f"√|{_STANDARDISED}|", "Scale-Location"),
        (found.leverage, "Leverage", _STANDARDISED, "Residuals vs Leverage"),
    ]
    for one, (scatter, x, y, title) in zip(axes, panels, strict=True):
        _draw(one, scatter)
        style.label(one, x, y, title)
    for one in (axes[0], axes[3]):
        one.axhline(0, color=style.GREY, linewidth=0.8, linestyle=":")
    _draw_contours(axes[3], found)
    style.thinning_note(axes[0], found.stride)
    return figure


def _draw(axes: Axes, scatter: Scatter) -> None:
    style.points(axes, scatter.x, scatter.y)
    if scatter.line is not None:
        axes.plot(*scatter.line, color=style.COLOURS[1], linewidth=1.6, zorder=4, gid="line")
    (left, width), (bottom, height) = ((values.min(), np.ptp(values) or 1.0) for values in (scatter.x, scatter.y))
    ceiling = np.inf
    for x, y, row in sorted(scatter.labelled, key=lambda point: -point[1]):
        # The worst rows are often side by side, so each label goes below the one before.
        ceiling = min((y - bottom) / height, ceiling - _LABEL_HEIGHT)
        near = [
            other - x
            for other, level, _ in scatter.labelled
            if abs(level - y) < _LABEL_HEIGHT * height and 0 < abs(other - x) < width / 8
        ]
        side = -np.sign(near[0]) if near else -1 if x > left + width / 2 else 1
        axes.plot(x, y, "o", color=style.COLOURS[0], markersize=4, zorder=5)
        spot = (x + side * 0.025 * width, bottom + ceiling * height)
        axes.annotate(
            str(row), (x, y), spot, ha="left" if side > 0 else "right", va="center", fontsize=8, color=style.COLOURS[0]
        )
    axes.margins(0.1)


def _draw_contours(axes: Axes, found: Diagnostics) -> None:
    low, high = axes.get_ylim()
    axes.set(xlim=(0, axes.get_xlim()[1]), ylim=(low, high))
    entries = {}
    for (distance, leverages, residuals), dashes in zip(found.contours, ("--", "-."), strict=True):
        for sign in (1, -1) if residuals.min() < max(high, -low) else ():
            entries[f"Cook's distance {distance:g}"] = axes.plot(
                leverages, sign * residuals, dashes, color=style.GREY, linewidth=0.9
            )[0]
    if entries:
        axes.legend(list(entries.values()), list(entries), frameon=False, fontsize=8, loc="lower right")
    if found.full_leverage:
        axes.set_title(
            f"leverage 1: row {listed(found.full_leverage, 2)}", loc="right", fontsize=8, color=style.COLOURS[1]
        )
