"""What a fitted model is made of, and its way back to the training rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from abline.columns import Array, Batch
from abline.design.design import Design
from abline.design.layout import Layout
from abline.design.recipe import Recipe, Rows
from abline.design.selection import Encoded
from abline.errors import AblineError
from abline.model.tally import Effort, Tally, tally
from abline.moments.moments import Moments
from abline.solve.least_squares import Problem, Solution
from abline.sources.base import Conventions, Library, Source, Wanted
from abline.sources.sink import Output, write_frames

Value = TypeVar("Value")
MEMBER = "(member)"


@dataclass(frozen=True, slots=True)
class Counts:
    """How many rows there were at each stage. With groups, all but the first two are arrays."""

    rows: int
    left_out_checksum: int | None
    selected: Any
    complete: Any
    weighted: Any
    log_weight: Any


@dataclass(frozen=True, slots=True)
class Method:
    """How the coefficients and their errors are estimated."""

    se: str | None = None
    loss: str = "squared"
    quantile: float | None = None
    scale: float | None = None
    function: Callable[[Array], Any] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class LossFit:
    """The result of minimising a loss other than the sum of squares."""

    coefficients: Array
    total: float
    scale: float
    # Equally spaced quantiles of the residuals, for prediction intervals.
    residual_quantiles: Array


@dataclass(frozen=True, eq=False)
class Training:
    """The data that was fitted, with enough about it to notice a change."""

    source: Source
    wanted: Wanted
    recipe: Recipe
    effort: Effort
    stamp: Hashable | None
    digest: Array | None

    @staticmethod
    def digest_of(found: Tally) -> Array:
        """Figures that any change to the rows would move, whatever the order of levels and groups."""
        assert found.moments is not None
        tables = [table.high.reshape((len(table), -1)) for table in found.moments.tables.values()]
        return np.concatenate([[found.rows, found.counts[1].sum()], *(np.abs(table).sum(axis=1) for table in tables)])

    def verify(self) -> None:
        """Refuses to go on if the data has changed since the fit."""
        if self.digest is None:
            unchanged = self.source.stamp(self.wanted) == self.stamp
        else:
            again = self.source.reduce(self.wanted, partial(tally, self.recipe, self.effort), Tally.__add__)
            digest = np.empty(0) if again.moments is None else self.digest_of(again)
            # A query may split its rows differently each time, which moves the last digits.
            unchanged = len(digest) == len(self.digest) and np.allclose(
                digest, self.digest, 1e-11 * self.source.costly, 0
            )
        if not unchanged:
            raise AblineError(
                "The data has changed since the model was fitted. Fit it again, or fit a copy of the data."
            )


@dataclass(frozen=True, eq=False)
class Model:
    """An immutable fit. `memo` keeps what was worked out on first use."""

    design: Design
    moments: Moments
    noise: Array
    counts: Counts
    solution: Solution
    method: Method = Method()
    library: Library = "polars"
    file_notes: tuple[str, ...] = ()
    data: Training | None = None
    loss_fit: LossFit | None = None
    # The criterion, if the terms were chosen by `step`.
    chosen_by: str | None = None
    conventions: Conventions = field(default_factory=dict)
    memo: dict[str, Any] = field(default_factory=dict)

    @property
    def layout(self) -> Layout:
        """The model's columns."""
        return self.design.layout

    @property
    def problem(self) -> Problem:
        """What was solved."""
        return Problem(self.moments, self.layout, self.noise)

    @property
    def coefficients(self) -> Array:
        """The estimates, under the model's loss. Aliased ones are NaN."""
        return (self.loss_fit or self.solution).coefficients

    @cached_property
    def rank(self) -> Any:
        """The number of coefficients that are not aliased."""
        aliased = np.isnan(self.solution.coefficients)
        return len(aliased) - (int(np.count_nonzero(aliased)) if aliased.ndim == 1 else aliased.sum(axis=0))

    @cached_property
    def df_residual(self) -> Any:
        """The residual degrees of freedom."""
        return self.counts.weighted - self.rank

    def remembered(self, key: str, compute: Callable[["Model"], Value]) -> Value:
        """A result that is worked out once."""
        if key not in self.memo:
            self.memo[key] = compute(self)
        value: Value = self.memo[key]
        return value

    def require_squares(self, what: str) -> None:
        """Refuses something that only least squares has."""
        if self.loss_fit is not None:
            raise AblineError(f"{what} belongs to least squares, and has no meaning with loss={self.method.loss!r}.")

    def detached(self) -> "Model":
        """The model without its data, light enough to send to a cluster."""
        return replace(self, data=None, memo={})

    def training(self, purpose: str) -> "TrainingRows":
        """The training rows, after checking that they are still the same."""
        if self.data is None:
            raise AblineError(
                f"{purpose} needs the original data, which a saved or copied model does not hold. "
                "Fit it again with lm()."
            )
        self.data.verify()
        return TrainingRows(self.detached() if self.data.source.remote else self, self.data.source, self.data.wanted)


RowFunction = Callable[[Model, Rows, Encoded], Value]


@dataclass(frozen=True)
class TrainingRows:
    """Passes over the training rows."""

    model: Model
    source: Source
    columns: Wanted

    @property
    def wanted(self) -> Wanted:
        """What a per-row pass reads. It makes several columns of its own."""
        columns = self.columns
        return Wanted(columns.names, columns.text, columns.temporaries + 8, attached=columns.attached)

    def on_batch(self, function: RowFunction[Value]) -> Callable[[Batch], Value]:
        """The function as one of a batch."""
        return partial(_apply, self.model, function)

    def reduce(self, function: RowFunction[Value], combine: Callable[[Value, Value], Value]) -> Value:
        """The function's results for all batches, combined in order."""
        return self.source.reduce(self.wanted, self.on_batch(function), combine)

    def gather(self, function: RowFunction[dict[str, Array]]) -> dict[str, Array]:
        """Arrays from each batch, joined along their last axis."""
        parts = self.reduce(lambda *batch: [function(*batch)], list.__add__)
        return {name: np.concatenate([part.pop(name) for part in parts], axis=-1) for name in list(parts[0])}

    def per_row(self, function: RowFunction[dict[str, Array]], *, original: bool = False, output: Output = None) -> Any:
        """A frame with a row for each input row, or else nothing, the rows having gone to `output`."""
        wanted, work = replace(self.wanted, original=original), self._marking(function)
        if output is not None:
            return write_frames(map(_members, self.source.frames(wanted, work)), output)
        return _members(self.source.per_row(wanted, work))

    def _marking(self, function: RowFunction[dict[str, Array]]) -> Callable[[Batch], dict[str, Array]]:
        recipe, compute = self.model.design.recipe, self.on_batch(function)
        return compute if recipe.only is None else lambda batch: compute(batch) | {MEMBER: recipe.members(batch)}


def _apply(model: Model, function: RowFunction[Value], batch: Batch) -> Value:
    with np.errstate(all="ignore"):
        rows = model.design.recipe.rows(batch)
        return function(model, rows, model.design.encoded(rows))


def _members(frame: Any) -> Any:
    """For the fit of one group, only that group's rows."""
    if MEMBER not in frame.columns:
        return frame
    return frame[frame[MEMBER]].drop(columns=MEMBER) if hasattr(frame, "loc") else frame.filter(MEMBER).drop(MEMBER)
