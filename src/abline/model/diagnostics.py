"""The numbers behind the four diagnostic panels."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from abline.columns import Array
from abline.design.recipe import Rows
from abline.design.selection import Encoded
from abline.errors import AblineError
from abline.model.residuals import influence_columns, numbered
from abline.model.state import Model

_MOST_POINTS = 1_000_000
_LABELLED = 3
_SMOOTHED_POINTS, _QUANTILE_POINTS = 400, 2000
_SPAN = 2 / 3


@dataclass(frozen=True, eq=False)
class Scatter:
    """One panel. `labelled` has the x, y and row number of the worst rows."""

    x: Array
    y: Array
    line: Array | None
    labelled: list[tuple[float, float, int]]


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """The panels, and the contours of Cook's distance as (distance, leverages, standardised residuals)."""

    residuals: Scatter
    quantiles: Scatter
    scale: Scatter
    leverage: Scatter
    contours: list[tuple[float, Array, Array]]
    stride: int
    full_leverage: list[int]


def _worst(values: Array) -> Array:
    sizes = -np.nan_to_num(np.abs(values))
    worst = np.argpartition(sizes, _LABELLED)[:_LABELLED] if len(sizes) > _LABELLED else np.arange(len(sizes))
    return worst[np.argsort(sizes[worst])]


def _batch_points(stride: int, model: Model, rows: Rows, encoded: Encoded) -> dict[str, Array]:
    columns = influence_columns(model, rows, encoded)
    if rows.weights is not None:
        columns["resid"] = columns["resid"] * np.sqrt(rows.weights)
    chosen = np.zeros(encoded.size, bool)
    chosen[::stride] = True
    for name in ("resid", "std_resid", "cooks_d", "hat"):
        chosen[_worst(columns[name])] = True
    places = np.flatnonzero(chosen & (columns["hat"] >= 0) & (True if rows.weights is None else rows.weights > 0))
    return {name: values[places] for name, values in columns.items()} | {"row": np.append(places, -1 - encoded.size)}


def diagnostics(model: Model) -> Diagnostics:
    """The panels of all rows, or of every so many rows and the worst ones."""
    model.require_squares("plot_diagnostics()")
    if not model.solution.residual_squares:
        raise AblineError("There are no residuals to draw: the fit is perfect.")
    stride = math.ceil(model.counts.complete / _MOST_POINTS)
    found = model.training("plot_diagnostics()").gather(partial(_batch_points, stride))
    rows, full = numbered(found.pop("row")), np.isnan(found["std_resid"])

    def panel(x: Array, y: Array, badness: Array, rows: Array) -> Scatter:
        return Scatter(x, y, smoothed(x, y), [(x[k], y[k], int(rows[k])) for k in _worst(badness)])

    residuals = panel(found["fitted"], found["resid"], found["resid"], rows)
    fitted, standard, hat, cooks, kept = (
        values[~full] for values in (found["fitted"], found["std_resid"], found["hat"], found["cooks_d"], rows)
    )
    grid = np.linspace(hat.max() / 200, min(0.99, hat.max() * 1.08), 100)
    return Diagnostics(
        residuals=residuals,
        quantiles=_normal_quantiles(standard, kept),
        scale=panel(fitted, np.sqrt(np.abs(standard)), standard, kept),
        leverage=panel(hat, standard, cooks, kept),
        contours=[(distance, grid, np.sqrt(distance * model.rank * (1 - grid) / grid)) for distance in (0.5, 1.0)],
        stride=stride,
        full_leverage=rows[full].tolist(),
    )


def _normal_quantiles(values: Array, rows: Array) -> Scatter:
    ordered, count = np.sort(values), len(values)
    margin = 3 / 8 if count <= 10 else 1 / 2

    def expected(ranks: Array) -> Array:
        return np.asarray(special.ndtri((ranks + 1 - margin) / (count + 1 - 2 * margin)))

    ranks = np.arange(count)
    if count > _QUANTILE_POINTS:
        # Evenly spaced on the page, which keeps every point of the tails.
        spaced = special.ndtr(np.linspace(-1, 1, _QUANTILE_POINTS) * expected(ranks[-1:]))
        ranks = np.unique(np.minimum(spaced * count, count - 1).astype(np.intp))
    x, (low, high) = expected(ranks), np.interp([(count - 1) / 4, 3 * (count - 1) / 4], np.arange(count), ordered)
    line = np.array([x[[0, -1]], (low + high) / 2 + x[[0, -1]] * (high - low) / (2 * special.ndtri(0.75))])
    labelled = [
        (float(expected(np.searchsorted(ordered, values[k : k + 1]))[0]), values[k], int(rows[k]))
        for k in _worst(values)
    ]
    return Scatter(x, ordered[ranks], line, labelled)


def smoothed(x: Array, y: Array) -> Array | None:
    """Cleveland's (1979) robust local lines, as rows x and y. Many points are first averaged in runs."""
    step = 1 + len(x) // 100_000
    order = np.argsort(x[::step])
    x, y = x[::step][order], y[::step][order]
    if len(x) < 4 or x[-1] - x[0] <= 1e-9 * np.abs(x).max():
        return None
    if len(x) > _SMOOTHED_POINTS:
        starts = np.linspace(0, len(x), _SMOOTHED_POINTS + 1).astype(np.intp)
        x, y = (np.add.reduceat(values, starts[:-1]) / np.diff(starts) for values in (x, y))
    offsets = (x - x[:, None]) / (x[-1] - x[0])
    reach = np.sort(np.abs(offsets))[:, max(1, int(_SPAN * len(x)) - 1), None] + 1e-9
    nearness, trust = np.clip(1 - np.abs(offsets / reach) ** 3, 0, 1) ** 3, np.ones(len(x))
    for _ in range(4):
        weights = nearness * (trust + 1e-12)
        weights /= weights.sum(axis=1, keepdims=True)
        centred = offsets - (weights * offsets).sum(axis=1, keepdims=True)
        slopes = (weights * centred) @ y / ((weights * centred**2).sum(axis=1) + 1e-9)
        fitted = weights @ y + slopes * centred.diagonal()
        trust = np.clip(1 - ((y - fitted) / (6 * np.median(np.abs(y - fitted)) or np.inf)) ** 2, 0, 1) ** 2
    return np.array([x, fitted])
