"""The sums from which every least-squares answer follows.

A column of the model matrix is a numeric column u times the indicator of a cell of some factors F. The
cross-product of two such columns, (F, u) and (G, v), is the sum of w u v over one cell of the factors F ∪ G. So
all cross-products are held in a few tables, one for each such union, whose size does not depend on the number of
rows. Numeric column 0 is the column of ones. Tables of different rows add.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement

import numpy as np

from abline.columns import Array
from abline.moments.extended import ROUNDOFF, Extended

Factors = tuple[int, ...]
# For each set of factors, the numeric columns that it multiplies. Each begins with the ones; the first has no factors.
Families = tuple[tuple[Factors, tuple[int, ...]], ...]


@dataclass(frozen=True, eq=False)
class Plan:
    """Which products each table holds: `pairs` lists them, and `places[u, v]` finds one, or is -1."""

    width: int
    pairs: dict[Factors, Array]
    places: dict[Factors, Array]
    # For each family, where its columns' squares are in its own table.
    squares: dict[Factors, Array]
    total_pairs: int


@lru_cache(maxsize=16)
def plan_for(families: Families) -> Plan:
    """The tables needed for all cross-products among the families."""
    width = 1 + max(max(columns) for _, columns in families)
    needed: dict[Factors, Array] = {}
    for (first, left), (second, right) in combinations_with_replacement(families, 2):
        table = needed.setdefault(union(first, second), np.zeros((width, width), bool))
        table[np.ix_(left, right)] = table[np.ix_(right, left)] = True
    pairs = {factors: np.ascontiguousarray(np.argwhere(np.triu(table))) for factors, table in needed.items()}
    places = {factors: np.full((width, width), -1, np.int32) for factors in pairs}
    for factors, listed in pairs.items():
        rows, columns = listed.T
        places[factors][rows, columns] = places[factors][columns, rows] = np.arange(len(listed))
    squares = {factors: places[factors][family, family].astype(np.intp) for factors, family in families}
    return Plan(width, pairs, places, squares, sum(map(len, pairs.values())))


def union(first: Factors, second: Factors) -> Factors:
    """The factors of both, in order."""
    return tuple(sorted({*first, *second}))


@dataclass(frozen=True, eq=False)
class Moments:
    """The tables, each of shape (pairs, levels of each factor...), with a last axis for groups if there are any.

    The sum of w u v is off by at most about `roundoff` ‖u‖ ‖v‖ + √(`slack`[u] `slack`[v]).
    """

    families: Families
    tables: dict[Factors, Extended]
    roundoff: float
    slack: Array
    # What was taken from each numeric column before summing, if anything.
    origins: Array | None = None

    @cached_property
    def plan(self) -> Plan:
        """Which products the tables hold."""
        return plan_for(self.families)

    @property
    def exact(self) -> bool:
        """Whether another pass over the rows could add nothing."""
        return self.roundoff <= ROUNDOFF[Extended] and not self.slack.any()

    def __add__(self, other: "Moments") -> "Moments":
        tables = {factors: table + other.tables[factors] for factors, table in self.tables.items()}
        return replace(self, tables=tables, roundoff=max(self.roundoff, other.roundoff), slack=self.slack + other.slack)

    def products(self, factors: Factors, left: Array, right: Array) -> Extended:
        """The sums of w u v in each cell, for u in `left` and v in `right`."""
        table, places = self.tables[factors], self.plan.places[factors].take(left, 0).take(right, 1)
        return Extended(table.high.take(places, 0), table.low.take(places, 0))

    def about_zero(self, columns: Array) -> Extended:
        """The products among columns that have no factor, with their origins put back. The first must be the ones."""
        sums = self.products((), columns, columns)
        if self.origins is None:
            return sums
        sums = sums + sums[:1] * self.origins[columns, None]
        return sums + sums[:, :1] * self.origins[columns]

    def level_weights(self, factor: int) -> Array:
        """The total weight of each level of a factor, by group if there are groups."""
        factors = next(key for key, _ in self.families if factor in key)
        weights = self.tables[factors].high[0]
        return np.asarray(weights.sum(axis=tuple(k for k, other in enumerate(factors) if other != factor)))

    def reindexed(self, factor: int | None, sources: Array) -> "Moments":
        """Rearranges the levels of a factor (None for the groups). A source of -1 gives a level with no rows."""
        tables, new = dict(self.tables), np.flatnonzero(sources < 0)
        for factors, table in self.tables.items():
            if factor is None or factor in factors:
                axis = table.high.ndim - 1 if factor is None else 1 + factors.index(factor)
                tables[factors] = Extended(table.high.take(sources, axis), table.low.take(sources, axis))
                if len(new):
                    tables[factors][(slice(None),) * axis + (new,)] = 0.0
        return replace(self, tables=tables)

    def of_groups(self, groups: int | slice) -> "Moments":
        """The moments of one group, or of a run of groups."""
        tables = {factors: table[..., groups] for factors, table in self.tables.items()}
        return replace(self, tables=tables)
