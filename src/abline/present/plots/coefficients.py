"""Draws the coefficients with their intervals."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from abline.errors import AblineError
from abline.model.result import Columns
from abline.present.numbers import percent
from abline.present.plots import style

_MOST = 200


def plot_coefficients(table: Columns, level: float, intercept: bool, ax: Any) -> Figure:
    """One row for each coefficient, in the model's order from the top."""
    shown = (table["term"] != "(Intercept)") | intercept | (len(table["term"]) == 1)
    terms, estimates, low, high = (table[name][shown] for name in ("term", "estimate", "conf_low", "conf_high"))
    if len(terms) > _MOST:
        raise AblineError(f"There are {len(terms):,} coefficients, and a plot shows at most {_MOST}. Use tidy().")
    figure, (axes,) = style.panels(1, ax, size=(7.0, 1.4 + 0.3 * len(terms)))
    rows = np.arange(len(terms))
    axes.axvline(0, color=style.GREY, linewidth=1, linestyle="--")
    axes.hlines(rows, low, high, color=style.COLOURS[0], linewidth=2, gid="confidence")
    axes.plot(estimates, rows, "o", color=style.COLOURS[0], gid="fit")
    axes.set_yticks(
        rows,
        [
            style.literal(term) + " (aliased)" * bool(np.isnan(value))
            for term, value in zip(terms, estimates, strict=True)
        ],
    )
    axes.set_ylim(len(terms) - 0.4, -0.6)
    style.label(axes, f"Estimate, with its {percent(level)} confidence interval", "Term")
    return figure
