"""The numbers behind `fit.plot()`: points, and predictions along each of the data's own columns."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from abline.columns import Array, Batch, Column, Factor, Numeric
from abline.design import levels
from abline.design.evaluate import function_name, names_taken_as_text
from abline.design.recipe import Rows
from abline.design.selection import Encoded
from abline.errors import AblineError, listed, require_choice, require_fraction
from abline.model import prediction
from abline.model.lines import BinnedMeans, bin_columns, bin_sums, require_positive
from abline.model.residuals import fitted_column, residuals
from abline.model.state import Model
from abline.sources import convert

if TYPE_CHECKING:
    from abline.model.groups import Groups

_MOST_VALUES, _MOST_FROM_CLUSTER = 8_000_000, 50_000
_GRID = 200
_FEW_VALUES = 12
MOST_PANELS, MOST_LINES = 24, 8


@dataclass(frozen=True, eq=False)
class Curve:
    """Predictions at `x`, with the ends of each band, and the points that belong with them."""

    label: str
    x: Array
    fit: Array
    bands: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    members: Array | slice = field(default_factory=lambda: slice(None))


@dataclass(eq=False)
class Panel:
    """One column against the response. For a factor, x is the position of a level in `labels`."""

    name: str
    unit: str
    labels: list[str] | None
    x: Array
    y: Array
    curves: list[Curve]
    overlays: list[Curve] = field(default_factory=list)
    marks: list[Curve] = field(default_factory=list)
    bins: dict[str, Array] | None = None
    fitted: Array | None = None


@dataclass(frozen=True, eq=False)
class Picture:
    """All panels. With `partial`, the points are partial residuals and other columns are held at typical values."""

    response: str
    panels: list[Panel]
    level: float
    partial: bool
    legend_title: str | None
    stride: int


@dataclass(slots=True)
class _Sample:
    columns: dict[str, Column]
    y: Array
    errors: Array

    def __add__(self, other: "_Sample") -> "_Sample":
        if not (len(self.y) and len(other.y)):
            return self if len(self.y) else other
        columns = {name: _joined(column, other.columns[name]) for name, column in self.columns.items()}
        return _Sample(columns, np.append(self.y, other.y), np.append(self.errors, other.errors))


def _joined(first: Column, second: Column) -> Column:
    if isinstance(first, Numeric) and isinstance(second, Numeric):
        return Numeric(np.append(first.values, second.values), first.unit)
    first, second = levels.distinct(first), levels.distinct(second)
    both = levels.merged(first.levels, second.levels)
    codes = np.append(first.codes, second.lookup(levels.positions(second.levels, both), -1))
    return Factor(codes, both, first.declared, first.ordered)


def _column_names(model: Model) -> list[str]:
    nodes = [model.layout.formula.variables[variable] for variable in model.design.predictors]
    return list(dict.fromkeys(name for node in nodes for name in node.names() if name in model.design.units))


def _batch_sample(stride: int, model: Model, rows: Rows, encoded: Encoded) -> _Sample:
    places = rows.kept(np.arange(encoded.size))[::stride]
    columns = {name: rows.batch.columns[name].take(places) for name in _column_names(model)}
    return _Sample(columns, rows.numeric(0)[places], residuals(model, encoded.take(places)))


@dataclass(frozen=True, eq=False)
class _Axis:
    """A column of the sample, and values of it at which to predict."""

    name: str
    x: Array
    grid: Column
    labels: list[str] | None
    typical: Column

    @property
    def positions(self) -> Array:
        return self.grid.values if self.labels is None and isinstance(self.grid, Numeric) else np.arange(len(self.grid))


def _spanning(values: Array, unit: Any) -> Numeric:
    return Numeric(np.linspace(np.nanmin(values), np.nanmax(values), _GRID), unit)


def _axis(model: Model, name: str, column: Column) -> _Axis:
    variables = model.layout.formula.variables
    in_factor = any(
        function_name(part) in ("factor", "ordered") and name in part.names()
        for node in variables
        for part in node.walk()
    )
    if (
        isinstance(column, Numeric)
        and column.unit != "logical"
        and not (
            in_factor and (name in names_taken_as_text(variables) or len(levels.distinct(column).levels) <= _FEW_VALUES)
        )
    ):
        values = column.values
        some = np.sort(values[:: 1 + len(values) // 20_000])
        typical = some[None, np.count_nonzero(~np.isnan(some)) // 2]
        return _Axis(name, values, _spanning(values, column.unit), None, Numeric(typical, column.unit))
    factor = levels.without_unused(levels.as_factor(column))
    own = [key for key in model.layout.factors if variables[key].names() == [name]]
    known = levels.positions(factor.levels, model.design.levels[own[0]]) if own else np.array([-1])
    order = np.argsort(known) if known.min() >= 0 else levels.Order.of(factor).argsort(factor.levels)
    x = factor.lookup(np.argsort(order).astype(np.float64), np.nan)
    rows = np.zeros(len(order) + 1, np.intp)
    rows[factor.codes] = np.arange(len(x))
    commonest = np.bincount(factor.codes + 1)[1:].argmax()
    return _Axis(name, x, column.take(rows[order]), levels.labels(factor.levels[order]), column.take(rows[[commonest]]))


def _batch(varied: dict[str, Column], held: dict[str, Column]) -> Batch:
    size = max(map(len, varied.values()), default=1)
    return Batch(
        {name: column.take(np.zeros(size, np.intp)) for name, column in held.items()} | varied, size, invented=True
    )


def _curve(model: Model, batch: Batch, label: str, x: Array, bands: Sequence[str], level: float) -> Curve:
    fit, ends = prediction.predict_batch(model, fitted_column, batch)["fitted"], {}
    for band in bands:
        with warnings.catch_warnings():
            # A gap in the line says that the mean cannot be estimated there.
            warnings.simplefilter("ignore", UserWarning)
            # The band is for a row of average weight.
            predictor = replace(
                prediction.predictor(model, band, level),
                weight=model.moments.tables[()].high[0] / model.counts.weighted,
            )
            found = prediction.predict_batch(model, predictor.columns, batch)
        fit, ends[band] = found["fit"], (found["lwr"], found["upr"])
    return Curve(label, x, fit, ends)


def _bands(bands: str | Sequence[str] | None) -> list[str]:
    if isinstance(bands, list | tuple):
        return [kind for band in bands for kind in _bands(band)]
    require_choice("bands", bands or None, ["both", "confidence", "prediction", "none", None])
    return [kind for kind in ("prediction", "confidence") if bands in (kind, "both")]


def picture(
    model: Model,
    *,
    at: Any = None,
    bands: str | Sequence[str] | None = "both",
    level: float = 0.95,
    bins: Any = None,
    others: Sequence[Model] = (),
    residuals: bool = False,
) -> Picture:
    """Chooses the kind of picture, and works out all that it draws."""
    require_fraction("level", level)
    kinds, training, names = _bands(bands), model.training("plot()"), _column_names(model)
    most = _MOST_FROM_CLUSTER if training.source.remote else _MOST_VALUES // (len(names) + 3)
    stride = math.ceil(model.counts.complete / most)
    sample = training.reduce(partial(_batch_sample, stride), _Sample.__add__)
    axes = [_axis(model, name, column) for name, column in sample.columns.items()]
    held = {axis.name: axis.typical for axis in axes}
    in_terms = {
        name
        for variable in model.layout.formula.predictors
        for name in model.layout.formula.variables[variable].names()
    }
    axes = [axis for axis in axes if axis.name in in_terms] or axes
    numeric, factors = (
        [axis for axis in axes if axis.labels is None],
        [axis for axis in axes if axis.labels is not None],
    )
    by = factors[0] if len(numeric) == len(factors) == 1 and len(factors[0].grid) <= MOST_LINES else None
    shown = (
        numeric
        if by
        else axes or [_Axis("", np.zeros(len(sample.y)), Numeric(np.zeros(1)), ["all rows"], Numeric(np.zeros(1)))]
    )
    if len(shown) > MOST_PANELS:
        raise AblineError(
            f"The model has {len(shown)} predictors, and a plot at most {MOST_PANELS} panels. Try plot_coefficients()."
        )
    if len(shown) > 1 and not (at is None and bins is None):
        raise AblineError(f"at= and bins= need one predictor on the x axis, but this model has {listed(names)}.")
    adjusted = len(held) > 1 + bool(by)
    panels = [_panel(model, sample, axis, by, held, adjusted, kinds, level, others, at) for axis in shown]
    for panel in panels:
        panel.fitted = panel.y - sample.errors if residuals else None
        panel.bins = None if bins is None or bins is False else _bins(panel, bins)
    return Picture(model.layout.formula.response, panels, level, adjusted, by.name if by else None, stride)


def _panel(
    model: Model,
    sample: _Sample,
    axis: _Axis,
    by: _Axis | None,
    held: dict[str, Column],
    partial_residuals: bool,
    bands: list[str],
    level: float,
    others: Sequence[Model],
    at: Any,
) -> Panel:
    y = sample.y
    if partial_residuals:
        y = (
            _curve(
                model,
                _batch({one.name: sample.columns[one.name] for one in (axis, by) if one}, held),
                "",
                axis.x,
                (),
                level,
            ).fit
            + sample.errors
        )
    panel = Panel(axis.name, axis.grid.unit if isinstance(axis.grid, Numeric) else "text", axis.labels, axis.x, y, [])
    for place, label in enumerate(by.labels or () if by else [model_label(model, others)]):
        members = by.x == place if by else slice(None)
        fixed = held | ({by.name: by.grid.take(np.array([place]))} if by else {})
        grid = _spanning(axis.x[members], panel.unit) if by else axis.grid
        batch, x = _batch({axis.name: grid}, fixed), grid.values if by and isinstance(grid, Numeric) else axis.positions
        curve = _curve(model, batch, label, x, bands, level)
        panel.curves.append(Curve(label, x, curve.fit, curve.bands, members))
        for other in others:
            _require_overlay(model, other)
            panel.overlays.append(_curve(other, batch, model_label(other, [model, *others]), x, (), level))
        if at is not None:
            values, positions = _marked(axis, at, model)
            panel.marks.append(_curve(model, _batch({axis.name: values}, fixed), label, positions, bands, level))
    return panel


def model_label(model: Model, others: Sequence[Model]) -> str:
    """What tells a model from the others in a legend."""
    method = model.method
    loss = f"{method.quantile:g} quantile" if method.quantile else f"{method.loss} loss"
    if all(other.layout.formula.text == model.layout.formula.text for other in others):
        return loss if others or model.loss_fit else "Fit"
    return model.layout.formula.text + (f", {loss}" if model.loss_fit else "")


def _require_overlay(model: Model, other: Model) -> None:
    if other.layout.formula.response != model.layout.formula.response or set(_column_names(other)) - set(
        _column_names(model)
    ):
        raise AblineError(
            f"{other.layout.formula.text} cannot be overlaid: it needs the same response, and no other columns."
        )


def _marked(axis: _Axis, at: Any, model: Model) -> tuple[Column, Array]:
    given = list(at) if isinstance(at, Iterable) and not isinstance(at, str) else [at]
    if axis.labels is not None:
        wanted = [levels.label(value) for value in given]
        if not set(wanted) <= set(axis.labels):
            raise AblineError(f"at={at!r} is not a level of {axis.name}. The levels are: {listed(axis.labels)}.")
        places = np.array([axis.labels.index(label) for label in wanted])
        return axis.grid.take(places), places
    values = model.design.as_in_training(axis.name, convert.from_python(given, "at"))
    if not isinstance(values, Numeric) or not np.isfinite(values.values).all():
        raise AblineError(f"at={at!r} must be a value of {axis.name}, or a list of them.")
    return values, values.values


def _bins(panel: Panel, bins: Any) -> dict[str, Array]:
    if panel.labels is not None:
        raise AblineError(f"bins= needs a numeric predictor, but {panel.name} is a factor.")
    if isinstance(bins, BinnedMeans):
        return bins.columns
    half_width = float(np.ptp(panel.x)) / 16 or 1.0 if bins is True else bins
    require_positive("bins", half_width)
    return bin_columns(bin_sums(panel.x, panel.y, half_width, half_width), half_width)


def facets(groups: "Groups", chosen: list[int] | None, **options: Any) -> dict[str, Picture | str]:
    """For each group's title, its picture, or the reason why it has none."""
    from abline.model.groups import one_group

    if unknown := options.keys() - {"at", "bands", "level", "bins", "residuals"}:
        raise AblineError(
            f"Fits.plot() has no option {listed(unknown)}. It takes keys, at, bands, level, bins and residuals."
        )
    indices = range(len(groups.keys)) if chosen is None else chosen
    if not 0 < len(indices) <= MOST_PANELS:
        raise AblineError(
            f"There are {len(indices):,} groups, and a plot has at most {MOST_PANELS} panels. "
            "Choose some with keys=[...]."
        )
    found: dict[str, Picture | str] = {}
    for index in indices:
        title = ", ".join(f"{name} = {values[index]}" for name, values in groups.key_columns.items())
        found[title] = groups.reasons[index] if groups.refused[index] else picture(one_group(groups, index), **options)
    return found
