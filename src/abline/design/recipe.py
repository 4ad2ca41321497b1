"""Evaluates a model's variables on a batch, and decides which rows count."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from abline.columns import Array, Batch, Column, Factor, Numeric
from abline.design import levels
from abline.design.calls import Scope
from abline.design.evaluate import BUILT_IN, evaluate, may_make_missing, names_taken_as_text
from abline.design.values import Matrix, Value, numbers
from abline.errors import AblineError, listed, suggestion
from abline.formula.syntax import Node
from abline.formula.terms import Formula

Variable = Array | Factor | Matrix


@dataclass(frozen=True, slots=True, eq=False)
class Constants:
    """What `poly`, `mean` and the like learned. With groups, each value has a last axis that follows `groups`."""

    values: dict[str, Array] = field(default_factory=dict)
    groups: Array | None = None

    def usable(self) -> Array:
        """For each group, whether everything could be learned."""
        usable = np.isfinite(np.concatenate([value[:3] for value in self.values.values()])).all(axis=0)
        # A variable that does not vary cannot be scaled.
        spreads = [value[3] > 0 for key, value in self.values.items() if key.startswith("moments 1")]
        return np.asarray(np.all([usable, *spreads], axis=0))


@dataclass(slots=True)
class Rows:
    """A batch's variables, with a value for every row. `keep` is None when all rows count."""

    batch: Batch
    variables: dict[int, Variable]
    offset: Array | None = None
    weights: Array | None = None
    selected: Array | None = None
    keep: Array | None = None
    groups: Factor | None = None
    clusters: Factor | None = None
    # False when missing values have not been looked for yet.
    checked: bool = True

    def numeric(self, variable: int) -> Array:
        """A variable that is one numeric column."""
        values = self.variables[variable]
        assert isinstance(values, np.ndarray)
        return values

    def numbers(self) -> list[Array]:
        """All numeric columns, the weights included."""
        values = [*self.variables.values(), self.weights]
        return [part for value in values if isinstance(value, np.ndarray | Matrix) for part in _parts(value)]

    def kept(self, values: Array) -> Array:
        """The entries of the rows that count."""
        return values if self.keep is None else values[..., self.keep]

    def blanked(self, values: Array) -> Array:
        """The values, made missing in the rows that do not count."""
        return values if self.keep is None else np.where(self.keep, values, np.nan)


@dataclass(frozen=True, slots=True, eq=False)
class Recipe:
    """Everything that turns a batch into rows of a model."""

    formula: Formula
    weights: Node | None = None
    subset: Node | None = None
    cluster: Node | None = None
    by: tuple[str, ...] = ()
    constants: Constants = field(default_factory=Constants)
    # For the fit of one group: the key columns, and an array that holds its key.
    only: tuple[tuple[str, ...], Array] | None = None

    @property
    def expressions(self) -> list[Node]:
        """All that is evaluated."""
        return [*self.formula.variables, *filter(None, (self.weights, self.subset, self.cluster))]

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that say which group a row is in."""
        return self.only[0] if self.only else self.by

    @property
    def idle(self) -> list[Node]:
        """Variables that are in no term, as in `. - x`. As in R, a row must still have them."""
        used = {0, *self.formula.offsets, *self.formula.predictors}
        return [node for index, node in enumerate(self.formula.variables) if index not in used]

    def text_columns(self) -> frozenset[str]:
        """The columns that need not be numbers, so that a file's text is taken as it stands."""
        keys = (node.word for node in (*self.idle, self.cluster) if node is not None and node.kind == "name")
        return frozenset({*names_taken_as_text(self.expressions), *keys, *self.keys})

    def scope(self, batch: Batch) -> tuple[Scope, Factor | None]:
        """What expressions see in a batch, and its groups."""
        groups = levels.crossed([batch.columns[name] for name in self.by]) if self.by else None
        scope = Scope(batch.columns, self.constants.values)
        if groups is not None and self.constants.groups is not None:
            scope.groups = groups.lookup(levels.positions(groups.levels, self.constants.groups), -1)
        return scope, groups

    def members(self, batch: Batch) -> Array:
        """Which rows belong to the one group."""
        assert self.only is not None
        groups = levels.crossed([batch.columns[name] for name in self.only[0]])
        return groups.lookup(levels.positions(groups.levels, self.only[1]) == 0, False)

    def rows(self, batch: Batch, *, trusting: bool = False, as_stored: bool = False) -> Rows:
        """The rows for fitting. If `trusting`, missing numbers are left for the caller to find.

        If `as_stored`, a plain column keeps its own type in place of float64.
        """
        formula, (scope, groups) = self.formula, self.scope(batch)
        rows = self._evaluated(batch, scope, groups, range(len(formula.variables)), as_stored)
        made = [(formula.variables[index], value) for index, value in rows.variables.items()]
        if self.weights is not None:
            rows.weights = _numeric_column(evaluate(self.weights, scope), self.weights, batch.size)
            made.append((self.weights, rows.weights))
        if self.cluster is not None:
            rows.clusters = levels.distinct(_column(evaluate(self.cluster, scope), self.cluster))
            made.append((self.cluster, rows.clusters))
        if self.subset is not None:
            rows.selected = _selection(evaluate(self.subset, scope), self.subset, batch.size)
        if self.only is not None:
            rows.selected = _both(rows.selected, self.members(batch))
        rows.keep = _both(rows.keep, rows.selected)
        rows.checked, idle = not trusting, self.idle if trusting else []
        _drop_missing(rows, [pair for pair in made if rows.checked or isinstance(pair[1], Factor) or pair[0] in idle])
        if rows.checked and rows.weights is not None and self.weights and (rows.kept(rows.weights) < 0).any():
            row = int((rows.blanked(rows.weights) < 0).argmax())
            raise AblineError(
                f"Weights cannot be negative, but {self.weights.text} is {rows.weights[row]:g} in {batch.place(row)}."
            )
        return rows

    def new_rows(self, batch: Batch, variables: Iterable[int]) -> Rows:
        """The rows for predicting, which need only some of the variables."""
        scope, groups = self.scope(batch)
        rows = self._evaluated(batch, scope, groups, variables)
        _drop_missing(rows, [(self.formula.variables[index], value) for index, value in rows.variables.items()])
        return rows

    def _evaluated(
        self, batch: Batch, scope: Scope, groups: Factor | None, variables: Iterable[int], as_stored: bool = False
    ) -> Rows:
        rows = Rows(batch, {}, groups=groups)
        for index in variables:
            node = self.formula.variables[index]
            value = evaluate(node, scope)
            if (
                as_stored
                and node.kind == "name"
                and isinstance(value, Numeric)
                and value.unit == "number"
                and value.absent is None
                and value.stored.ndim
            ):
                rows.variables[index] = value.stored
            elif index == 0 or index in self.formula.offsets:
                rows.variables[index] = values = _numeric_column(value, node, batch.size)
                if index:
                    rows.offset = values if rows.offset is None else rows.offset + values
            else:
                rows.variables[index] = _predictor(value, node)
        if groups is not None and (absent := groups.missing()).any():
            rows.keep = ~absent
        if scope.groups is not None:
            rows.keep = _both(rows.keep, np.append(self.constants.usable(), False)[scope.groups])
        return rows


def needed_columns(nodes: Iterable[Node], keys: Sequence[str], available: Sequence[str]) -> tuple[str, ...]:
    """The columns that the expressions and keys use. One that is absent or ambiguous is an error."""
    known = set(available)
    used = dict.fromkeys([*(name for node in nodes for name in node.names()), *keys])
    for name in used:
        if name not in known and name not in BUILT_IN:
            raise AblineError(f"The data has no column {name!r}. {suggestion(name, available, 'columns')}")
        if len(known) < len(available) and available.count(name) > 1:
            places = listed(place + 1 for place, other in enumerate(available) if other == name)
            raise AblineError(
                f"The column name {name!r} is duplicated (columns {places}). Rename one; for a file, "
                "give new names with abline.read(path, names=[...]) or --names."
            )
    return tuple(name for name in used if name in known)


def _column(value: Value, node: Node) -> Column:
    if isinstance(value, Factor) or (isinstance(value, Numeric) and value.stored.ndim):
        return value
    raise AblineError(f"{node.text} must have one value for each row of the data.")


def _predictor(value: Value, node: Node) -> Variable:
    if isinstance(value, Matrix):
        return value
    column = _column(value, node)
    return column.values if isinstance(column, Numeric) and column.unit != "logical" else levels.as_factor(column)


def _numeric_column(value: Value, node: Node, size: int) -> Array:
    values = numbers(value, node.text)
    return values if values.ndim else np.full(size, values)


def _selection(value: Value, node: Node, size: int) -> Array:
    if not isinstance(value, Numeric) or (value.unit != "logical" and not value.missing().all()):
        raise AblineError(f"subset must be TRUE or FALSE for each row, like x > 0, but {node.text} is not.")
    return np.broadcast_to(value.stored == 1, size)


def _both(first: Array | None, second: Array | None) -> Array | None:
    return second if first is None else first if second is None else first & second


def _parts(value: Array | Matrix) -> list[Array]:
    return value.columns if isinstance(value, Matrix) else [value]


def _drop_missing(rows: Rows, made: list[tuple[Node, Variable]]) -> None:
    """Narrows `keep` to the complete rows. An infinity, or a NaN that a transform made, is an error."""
    suspects, all_finite = [], None
    for node, value in made:
        if isinstance(value, Factor):
            if value.codes.dtype.kind == "i" and value.codes.min(initial=0) < 0:
                rows.keep = _both(rows.keep, value.codes >= 0)
            continue
        for part in _parts(value):
            if np.count_nonzero(finite := np.isfinite(part)) < len(finite):
                suspects.append((node, part))
                all_finite = _both(all_finite, finite)
    if all_finite is None:
        return
    # Only the rows at fault are looked at again. Each must have a missing value to excuse it.
    places = np.flatnonzero(~all_finite if rows.keep is None else rows.keep & ~all_finite)
    for node, part in suspects:
        missing = np.isnan(part[places])
        if node.kind != "name" and not may_make_missing(node):
            inputs = [rows.batch.columns[name] for name in node.names() if name in rows.batch.columns]
            missing &= np.any([column.take(places).missing() for column in inputs], axis=0)
        places = places[~missing]
    for node, part in suspects:
        require_finite(node, part, places[~np.isfinite(part[places])], rows.batch)
    rows.keep = _both(rows.keep, all_finite)


def require_finite(node: Node, values: Array, invalid: Array, batch: Batch) -> None:
    """Refuses an expression's value in the first of the `invalid` rows, if there are any."""
    if batch.invented or not len(invalid):
        return
    row = int(invalid[0])
    inputs = {name: batch.columns.get(name) for name in node.names() if name != node.word}
    shown = [f"{name} is {column.values[row]:g}" for name, column in inputs.items() if isinstance(column, Numeric)]
    found = "not a number (NaN)" if np.isnan(values[row]) else f"infinite ({values[row]})"
    raise AblineError(
        f"{node.text} is {found} in {batch.place(row)}{', where ' + listed(shown) if shown else ''}. "
        "Correct the value, change the term, or leave such rows out with subset=."
    )
