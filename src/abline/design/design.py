"""Everything that was learned about a model's variables, applied unchanged to any later batch."""

from dataclasses import dataclass, replace

import numpy as np

from abline.columns import SECONDS_PER_DAY, Array, Batch, Column, Factor, Numeric
from abline.design import levels
from abline.design.layout import Layout
from abline.design.recipe import Recipe, Rows
from abline.design.selection import Encoded
from abline.design.values import time_since_1970
from abline.errors import AblineError, listed


@dataclass(frozen=True, eq=False)
class Design:
    """`units` says what each column held in training: "text", or the unit of a Numeric.

    The layout may have fewer terms than the recipe, whose variables still decide which rows count.
    """

    recipe: Recipe
    layout: Layout
    levels: dict[int, Array]
    units: dict[str, str]

    @property
    def predictors(self) -> list[int]:
        """The variables needed to predict."""
        return [*self.layout.formula.predictors, *self.layout.formula.offsets]

    def new_rows(self, batch: Batch) -> Rows:
        """Rows of new data, for predicting."""
        columns = {name: self.as_in_training(name, column) for name, column in batch.columns.items()}
        return self.recipe.new_rows(replace(batch, columns=columns), self.predictors)

    def as_in_training(self, name: str, column: Column) -> Column:
        """A new column in the unit that the model was fitted with."""
        return _in_unit(column, self.units.get(name))

    def encoded(self, rows: Rows) -> Encoded:
        """The rows' numeric columns and final level codes. An unseen level is an error."""
        codes = {}
        for variable in self.layout.formula.predictors:
            value, name = rows.variables[variable], self.recipe.formula.variables[variable].text
            if variable in self.levels:
                codes[variable] = self._codes(value if isinstance(value, Factor) else _factor_of(value), variable, rows)
            elif isinstance(value, Factor):
                if (value.codes >= 0).any():
                    sample = listed(map(repr, levels.labels(value.levels[:3])))
                    raise AblineError(f"{name} held numbers when the model was fitted, but now holds {sample}.")
                rows.variables[variable] = np.full(rows.batch.size, np.nan)
        return Encoded(rows.batch.size, self.layout.products.columns(rows), codes)

    def _codes(self, factor: Factor, variable: int, rows: Rows) -> Array:
        found = levels.positions(factor.levels, self.levels[variable])
        if len(found) and found.min() < 0:
            unseen = factor.lookup(found < 0, False) & (True if rows.keep is None else rows.keep)
            if rows.batch.invented:
                rows.keep = ~unseen if rows.keep is None else rows.keep & ~unseen
            elif unseen.any():
                row = int(unseen.argmax())
                raise AblineError(
                    f"{self.recipe.formula.variables[variable].text} is "
                    f"{levels.labels(factor.levels[[factor.codes[row]]])[0]!r} in {rows.batch.place(row)}, "
                    "a level that "
                    f"the model has not seen. Its levels are: {listed(self.layout.factors[variable].labels, 20)}."
                )
        return factor.lookup(np.maximum(found, 0), 0)


def _factor_of(values: object) -> Factor:
    return levels.as_factor(Numeric(np.asarray(values)))


def _in_unit(column: Column, unit: str | None) -> Column:
    """Dates may come as text or in the other unit, and numbers as logicals."""
    if unit in ("date", "datetime"):
        wanted = Numeric(np.empty(0), "date" if unit == "date" else "datetime").unit
        if isinstance(column, Factor):
            times = np.array([time_since_1970(text, wanted) for text in levels.labels(column.levels)])
            return Numeric(column.lookup(times, np.nan), wanted)
        if {column.unit, unit} == {"date", "datetime"}:
            day = SECONDS_PER_DAY
            return Numeric(column.values / day if unit == "date" else column.values * day, wanted)
    if isinstance(column, Numeric) and unit == "number" and column.unit == "logical":
        return Numeric(column.values)
    if isinstance(column, Numeric) and unit == "logical" and np.isin(column.values[~column.missing()], (0, 1)).all():
        return Numeric(column.values, "logical")
    return column
