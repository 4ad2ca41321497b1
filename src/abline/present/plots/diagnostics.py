"""Draws the four diagnostic panels."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abline.errors import listed
from abline.model.diagnostics import Diagnostics, Scatter
from abline.present.plots import style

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
    style.thinning_note(figure, found.stride)
    return figure


def _draw(axes: Axes, scatter: Scatter) -> None:
    style.points(axes, scatter.x, scatter.y)
    if scatter.line is not None:
        axes.plot(*scatter.line, color=style.COLOURS[1], linewidth=1.6, zorder=4, gid="line")
    middle = (scatter.x.min() + scatter.x.max()) / 2
    for rank, (x, y, row) in enumerate(scatter.labelled):
        axes.plot(x, y, "o", color=style.COLOURS[0], markersize=4, zorder=5)
        # Staggered, since the worst rows are often side by side.
        side, lift = -1 if x > middle else 1, (3, -4, -10)[rank]
        axes.annotate(
            str(row),
            (x, y),
            (5 * side, lift),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            fontsize=8,
            color=style.COLOURS[0],
        )
    axes.margins(0.06)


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
        axes.legend(list(entries.values()), list(entries), frameon=False, fontsize=8, loc="lower left")
    if found.full_leverage:
        axes.set_title(
            f"leverage 1: row {listed(found.full_leverage, 2)}", loc="right", fontsize=8, color=style.COLOURS[1]
        )
