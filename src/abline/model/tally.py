"""One pass over the data: each batch's moments with the levels that they refer to, and how two such add."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from abline import limits
from abline.columns import Array, Batch, Column, Factor, Numeric
from abline.design import levels
from abline.design.layout import blame, require_coefficients
from abline.design.levels import Order
from abline.design.products import Products, products_for, width
from abline.design.recipe import Recipe, Rows
from abline.errors import AblineError
from abline.moments.accumulate import Observations, accumulate, rows_without_nan
from abline.moments.moments import Moments, plan_for

# The rows of `Tally.counts`.
SELECTED, COMPLETE, WEIGHTED, LOG_WEIGHT = range(4)
_FEW_CELLS = 5000
_SMALL_ROWS, _GLANCE_ROWS = 20_000, 256


@dataclass(frozen=True, slots=True, eq=False)
class Effort:
    """How precisely a pass sums. `origins` are first taken from the numeric columns."""

    exact: bool
    origins: Array | None = None


@dataclass(slots=True)
class Tally:
    """What some rows add up to. Without a complete row there are no `moments`."""

    recipe: Recipe
    rows: int
    # Rows in the subset, complete rows, rows of positive weight, and the sum of log weights; by group if any.
    counts: Array
    # The sum of the positions of the rows left out, which tells one set of rows from another.
    left_out: int = 0
    keyless: int = 0
    groups: Array | None = None
    key_orders: tuple[Order, ...] = ()
    key_units: tuple[str, ...] = ()
    products: Products | None = None
    moments: Moments | None = None
    levels: dict[int, Array] = field(default_factory=dict)
    orders: dict[int, Order] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    single_precision: frozenset[str] = frozenset()

    def __add__(self, other: "Tally") -> "Tally":
        first, second = self, other
        if self.groups is not None and other.groups is not None:
            groups = levels.merged(self.groups, other.groups)
            first, second = self.with_groups(groups), other.with_groups(groups)
        keyed = [side for side in (self, other) if side.groups is not None and len(side.groups)] or [self]
        total = replace(
            second if first.moments is None else first,
            rows=self.rows + other.rows,
            counts=first.counts + second.counts,
            left_out=self.left_out + other.left_out,
            keyless=self.keyless + other.keyless,
            key_orders=tuple(a + b for a, b in zip(keyed[0].key_orders, keyed[-1].key_orders, strict=True)),
            key_units=keyed[0].key_units,
        )
        if first.moments is None or second.moments is None:
            return total
        _require_same_kinds(first, second)
        merged = {factor: levels.merged(known, second.levels[factor]) for factor, known in first.levels.items()}
        total.levels, total.single_precision = merged, first.single_precision | second.single_precision
        total.orders = {factor: order + second.orders[factor] for factor, order in first.orders.items()}
        total.require_room()
        total.moments = first.moments_over(merged) + second.moments_over(merged)
        return total

    def moments_over(self, wanted: dict[int, Array]) -> Moments:
        """The moments with each factor's levels in another order, which may add or drop some."""
        moments = self.moments
        assert moments is not None
        for factor, known in self.levels.items():
            if not levels.same(known, wanted[factor]):
                moments = moments.reindexed(factor, levels.positions(wanted[factor], known))
        return moments

    def with_groups(self, groups: Array, sources: Array | None = None) -> "Tally":
        """The same for the groups. `sources` are their present positions, if already known."""
        assert self.groups is not None
        if levels.same(self.groups, groups):
            return self
        replace(self, groups=groups).require_room()
        sources = levels.positions(groups, self.groups) if sources is None else sources
        counts = np.pad(self.counts, ((0, 0), (0, 1))).take(sources, axis=1)
        return replace(
            self, groups=groups, counts=counts, moments=self.moments and self.moments.reindexed(None, sources)
        )

    def require_room(self) -> None:
        """Refuses a model past the limits, before its tables are made."""
        if self.products is None or not (self.levels or self.groups is not None):
            return
        sizes, formula = {factor: len(known) for factor, known in self.levels.items()}, self.recipe.formula
        least = (
            sum(
                math.prod(sizes[f] - 1 for f in key) * max(1, len(family) - 1) for key, family in self.products.families
            )
            - 1
        )
        require_coefficients(formula, least, sizes)
        pairs = plan_for(self.products.families).pairs
        each = sum(math.prod(sizes[factor] for factor in key) * len(listed) for key, listed in pairs.items())
        groups = 1 if self.groups is None else len(self.groups)
        if each * groups > limits.STORED_SUMS:
            cause = (
                blame(formula, sizes) if groups == 1 else f" There are {groups:,} groups or more: fit some at a time."
            )
            raise AblineError(
                f"The model needs {each * groups * 16 / 1e9:,.1f} GB of memory for its sums; the limit is "
                f"{limits.STORED_SUMS * 16 / 1e9:g} GB.{cause}"
            )


def _require_same_kinds(first: Tally, second: Tally) -> None:
    for name, unit in first.units.items():
        if second.units[name] != unit and "" not in (unit, second.units[name]):
            raise AblineError(
                f"Column {name!r} has the type {unit} in some batches and {second.units[name]} in others. "
                "Give it one type."
            )
    first.units.update((name, unit) for name, unit in second.units.items() if unit)


def unit_of(column: Column) -> str:
    """What a column holds, or "" if it is numeric only because it is empty."""
    if isinstance(column, Factor):
        return "text"
    empty = len(column.stored) and math.isnan(column.stored[0]) and column.missing().all()
    return "" if empty else column.unit


def tally(recipe: Recipe, effort: Effort, batch: Batch) -> Tally:
    """Adds up one batch."""
    with np.errstate(all="ignore"):
        found = None if batch.whole and batch.size < _SMALL_ROWS else _quick_tally(recipe, effort, batch)
        return found or _tally(recipe, recipe.rows(batch, as_stored=True), effort)


def _quick_tally(recipe: Recipe, effort: Effort, batch: Batch) -> Tally | None:
    """Avoids looking at each column for missing values, which costs as much as summing. Gives None if it must."""
    rows = recipe.rows(batch, trusting=True, as_stored=True)
    if rows.weights is not None and not rows.weights.min(initial=1) > 0:
        return None
    numbers = rows.numbers()
    begin_well = np.isfinite([column[:_GLANCE_ROWS] for column in numbers]).all()
    if begin_well and _is_finite((found := _tally(recipe, rows, effort)).moments):
        return found
    # In a plain column a NaN is simply missing, but from a transform it may be an error.
    plain = all(node.kind == "name" for node in recipe.formula.variables)
    complete = rows_without_nan(numbers, rows.keep) if plain else None
    return None if complete is None else _tally(recipe, replace(rows, keep=complete, checked=True), effort)


def _is_finite(moments: Moments | None) -> bool:
    return moments is None or all(np.isfinite(table.high).all() for table in moments.tables.values())


def _tally(recipe: Recipe, rows: Rows, effort: Effort) -> Tally:
    batch, keep = rows.batch, rows.keep
    found = Tally(recipe, batch.size, np.empty(0))
    if keep is not None:
        dropped = np.flatnonzero(~keep)
        found.left_out = int(dropped.sum()) + (batch.start + 1) * len(dropped)
    groups = None
    if rows.groups is not None:
        groups, keys = rows.groups, [batch.columns[name] for name in recipe.by]
        if rows.selected is not None or (len(keys) == 1 and isinstance(keys[0], Factor)):
            groups = levels.without_unused(groups, rows.selected)
        found.groups = groups.levels
        found.key_orders, found.key_units = tuple(map(Order.of, keys)), tuple(map(unit_of, keys))
        if keep is not None:
            found.keyless = int(
                np.count_nonzero(rows.groups.missing() & (True if rows.selected is None else rows.selected))
            )
    found.counts = _counts(rows, groups)
    if not np.count_nonzero(found.counts[COMPLETE]):
        return found
    products = found.products = products_for(recipe.formula, tuple(map(width, rows.variables.values())))
    codes = {}
    # The sums show which levels have rows, unless weights hide some or empty levels would bloat the tables.
    cells = math.prod(len(value.levels) for value in rows.variables.values() if isinstance(value, Factor))
    from_sums = cells <= _FEW_CELLS and groups is None and found.counts[COMPLETE] == found.counts[WEIGHTED]
    for variable in products.factors:
        factor = rows.variables[variable]
        assert isinstance(factor, Factor)
        used = factor if from_sums else levels.without_unused(factor, keep)
        codes[variable], found.levels[variable], found.orders[variable] = used.codes, used.levels, Order.of(factor)
    found.units = {name: unit_of(column) for name, column in batch.columns.items()}
    singles = (
        name for name, one in batch.columns.items() if isinstance(one, Numeric) and one.stored.dtype.char in "ef"
    )
    found.single_precision = frozenset(singles)
    found.require_room()
    sizes = {variable: len(known) for variable, known in found.levels.items()}
    observations = Observations(batch.size, products.columns(rows), codes, sizes, rows.weights, keep)
    if effort.origins is not None:
        observations.columns = [
            column - origin if origin else column
            for column, origin in zip(observations.columns, effort.origins[1:], strict=True)
        ]
    if groups is not None:
        observations.groups, observations.group_count = groups.codes, len(groups.levels)
    found.moments = accumulate(
        observations, products.families, exact=effort.exact, whole=batch.whole, centred=recipe.formula.intercept
    )
    if effort.origins is not None:
        found.moments = replace(found.moments, origins=effort.origins)
    for variable, known in found.levels.items() if from_sums else ():
        if len(present := np.flatnonzero(found.moments.level_weights(variable))) < len(known):
            found.levels[variable], found.moments = known[present], found.moments.reindexed(variable, present)
    if rows.checked or _is_finite(found.moments):
        _require_range(recipe, products, found.moments, observations.columns, rows)
    return found


def _counts(rows: Rows, groups: Factor | None) -> Array:
    def total(mask: Array | None, values: Array | None = None) -> Array | float:
        if groups is not None:
            if mask is None and rows.keep is None:
                return np.bincount(groups.codes, values, len(groups.levels))
            places = np.add(groups.codes, 1, dtype=np.intp)
            return np.bincount(places if mask is None else places * mask, values, len(groups.levels) + 1)[1:]
        return rows.batch.size if mask is None else int(np.count_nonzero(mask))

    selected = total(rows.selected)
    complete = selected if rows.keep is rows.selected else total(rows.keep)
    if rows.weights is None:
        return np.array([selected, complete, complete, 0.0 * complete])
    # Unchecked rows are already known to have positive weights.
    positive = rows.blanked(rows.weights) > 0 if rows.checked else rows.keep
    weights = rows.weights if positive is None or positive.all() else np.where(positive, rows.weights, 1.0)
    logs = total(positive, np.log(weights)) if groups is not None else _sum_of_logs(weights)
    return np.array([selected, complete, total(positive), logs])


def _sum_of_logs(weights: Array) -> float:
    """Multiplies the weights in sixteens first, because a logarithm costs more than the rest of a row."""
    split = len(weights) - len(weights) % 16
    products = weights[:split].reshape((16, -1)).prod(axis=0)
    if not (weights.min(initial=1) > 1e-19 and np.isfinite(products).all()):
        products = weights[:split]
    return float(np.log(products).sum() + np.log(weights[split:]).sum())


def _require_range(recipe: Recipe, products: Products, moments: Moments, columns: list[Array], rows: Rows) -> None:
    """Refuses values whose squares a double cannot hold."""
    for factors, family in products.families:
        squares = moments.tables[factors].high[moments.plan.squares[factors]]
        squares = (squares.reshape((len(family), -1)).sum(axis=1) if squares.ndim > 1 else squares).tolist()
        for product, square in zip(family, squares, strict=True):
            if limits.SMALLEST_VALUE <= math.sqrt(abs(square)) <= limits.LARGEST_VALUE:
                continue
            values = columns[product - 1] if product else rows.weights
            assert values is not None
            largest = np.abs(rows.kept(values)).max()
            if square == 0 and not 0 < largest < limits.SMALLEST_VALUE:
                continue
            name = ":".join(recipe.formula.variables[variable].text for variable, _ in list(products.index)[product])
            raise AblineError(
                f"{name or 'The weight'} has values of size {largest:.3g}, too {'small' if square < 1 else 'large'} to "
                f"square safely (the limits are about {limits.SMALLEST_VALUE:g} and "
                f"{limits.LARGEST_VALUE:g}). Rescale it."
            )
