"""The smallest and largest value of each numeric predictor."""

import numpy as np

from abline.design.recipe import Rows
from abline.design.selection import Encoded
from abline.model.state import Model

Ranges = dict[int, tuple[float, float]]


def variable_ranges(model: Model) -> Ranges:
    """The range of each variable that is one numeric column, over the rows used."""
    return model.remembered("ranges", lambda _: model.training("explain()").reduce(_batch_ranges, _widest))


def _batch_ranges(model: Model, rows: Rows, _: Encoded) -> Ranges:
    single = (variable for variable in model.layout.formula.predictors if model.layout.products.widths[variable] == 1)
    values = {variable: rows.kept(rows.numeric(variable)) for variable in single}
    return {key: (float(kept.min(initial=np.inf)), float(kept.max(initial=-np.inf))) for key, kept in values.items()}


def _widest(first: Ranges, second: Ranges) -> Ranges:
    return {key: (min(low, second[key][0]), max(high, second[key][1])) for key, (low, high) in first.items()}
