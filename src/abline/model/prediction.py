"""Predictions, with the error of the mean and intervals for the mean or for a new observation."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from abline.columns import Array, Batch
from abline.design.recipe import Rows, needed_columns
from abline.design.selection import Encoded
from abline.errors import AblineError, require_choice, require_fraction
from abline.model.inference import critical_t
from abline.model.residuals import linear_predictor
from abline.model.state import Model, RowFunction
from abline.model.uncertainty import sigma, uncertainty
from abline.solve.whitening import whitened
from abline.sources.base import Source, Wanted
from abline.sources.dispatch import open_source
from abline.sources.frames import MappingSource
from abline.sources.sink import Output, write_frames


@dataclass(frozen=True, eq=False)
class Predictor:
    """What a batch needs to make predictions, worked out once."""

    middle: Array | None
    sigma: Any
    multiple: Any
    interval: str | None
    # Under another loss: the low end, the middle and the high end of the residuals.
    spread: Array | None = None
    # The weight of a new row.
    weight: float = 1.0

    def columns(self, model: Model, rows: Rows, encoded: Encoded) -> dict[str, Array]:
        """The predictions for some rows."""
        fit, errors = linear_predictor(model, encoded), np.empty(encoded.size)
        usable = rows.keep
        for part in whitened(model.solution, model.layout, encoded):
            errors[part.rows] = part.squared_norms() if self.middle is None else part.quadratic_form(self.middle)
            if part.estimable is not None and not part.estimable.all():
                usable = (
                    np.ones(encoded.size, bool) if usable is None else usable.copy() if usable is rows.keep else usable
                )
                usable[part.rows] &= part.estimable
        np.sqrt(errors, out=errors)
        if self.middle is None:
            errors *= self.sigma
        return self.finished(fit, errors, rows, usable)

    def finished(self, fit: Array, errors: Array, rows: Rows, usable: Array | None) -> dict[str, Array]:
        """Adds any offset and the interval, and blanks the rows that are not `usable`."""
        if rows.offset is not None:
            fit += rows.offset
        if usable is not None:
            if (lost := ~usable if rows.keep is None else rows.keep & ~usable).any():
                warnings.warn(
                    "The fit has aliased terms, and cannot estimate the mean of "
                    f"{rows.batch.place(int(lost.argmax()))} "
                    f"({np.count_nonzero(lost):,} such rows). Those predictions are missing.",
                    stacklevel=2,
                )
            fit[~usable] = errors[~usable] = np.nan
        columns = {"fit": fit, "se_fit": errors}
        if self.interval is None:
            return columns
        if self.interval == "confidence":
            margins = self.multiple * errors
        elif self.spread is None:
            own = self.sigma**2 / (self.weight if rows.weights is None else rows.weights)
            margins = self.multiple * np.sqrt(errors * errors + own)
        else:
            low, centre, high = self.spread
            below, above = (np.hypot(end - centre, self.multiple * errors) for end in (low, high))
            return columns | {"lwr": fit + centre - below, "upr": fit + centre + above}
        return columns | {"lwr": fit - margins, "upr": np.add(fit, margins, out=margins)}


def predictor(model: Model, interval: str | None, level: float) -> Predictor:
    """Checks the options and prepares to predict."""
    interval = None if interval == "none" else interval
    require_choice("interval", interval, [None, "confidence", "prediction"])
    require_fraction("level", level)
    found, spread = uncertainty(model), None
    if model.loss_fit is not None:
        grid = model.loss_fit.residual_quantiles
        spread = np.interp([(1 - level) / 2, 0.5, (1 + level) / 2], np.linspace(0, 1, len(grid)), grid)
    return Predictor(found.middle, sigma(model), critical_t(found.df, level), interval, spread)


def new_data(model: Model, newdata: Any) -> tuple[Source, Wanted]:
    """Opens data to predict for, and says which of its columns are needed."""
    design, recipe = model.design, model.design.recipe
    nodes = [recipe.formula.variables[variable] for variable in design.predictors]
    names = [name for node in nodes for name in node.names()]
    source = open_source(newdata, [*names, *recipe.by], keep_blank_rows=True)
    for name in design.units.keys() & {"T", "F", "pi"} & set(names) - set(source.columns):
        raise AblineError(f"The data has no column {name!r}.")
    text = recipe.text_columns()
    conventions = {name: {"kind": "text"} for name, unit in design.units.items() if unit == "text"} | model.conventions
    return source, Wanted(
        needed_columns(nodes, recipe.by, source.columns), text, 6 + 2 * len(nodes), conventions=conventions
    )


def predict_batch(model: Model, compute: RowFunction[dict[str, Array]], batch: Batch) -> dict[str, Array]:
    """Predictions for a batch of new data."""
    with np.errstate(all="ignore"):
        rows = model.design.new_rows(batch)
        return compute(model, rows, model.design.encoded(rows))


def predictions(model: Model, newdata: Any, compute: RowFunction[dict[str, Array]], output: Output) -> Any:
    """Predictions for new data, or else for the training rows: as a frame, or sent to `output` batch by batch."""
    if newdata is None:
        return model.training("predict() without new data").per_row(compute, output=output)
    source, wanted = new_data(model, newdata)
    work = partial(predict_batch, model.detached(), compute)
    if output is not None:
        return write_frames(source.frames(wanted, work), output)
    if isinstance(source, MappingSource) or hasattr(source, "paths"):
        # Data that belongs to neither library gets the frames that the model's data did.
        source.library = model.library
    return source.per_row(wanted, work)
