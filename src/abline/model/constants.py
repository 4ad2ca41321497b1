"""Learns the constants of `poly`, `scale`, `mean` and the like, from all rows in which the argument is present.

As in R, that is before any subset is taken. With groups, each has its own. The recurrence of `poly` comes from
eliminating the cross-products of 1, z, ..., zᵈ for z = x - mean: row k of T holds the coefficients of Pₖ, pivot k is
its squared norm, and aₖ = T[k, k-1] - T[k+1, k].
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from abline.columns import Array, Batch, Factor
from abline.design import levels
from abline.design.calls import Request, Scope
from abline.design.evaluate import evaluate, learning_rounds
from abline.design.recipe import Constants, Recipe, require_finite
from abline.design.values import numbers
from abline.errors import AblineError
from abline.model.order_statistics import quantiles
from abline.moments.accumulate import Observations, accumulate
from abline.moments.extended import Extended, rounded
from abline.moments.moments import plan_for
from abline.solve.elimination import diagonal, eliminate
from abline.solve.least_squares import DOUBLE_NOISE
from abline.sources.base import Source, Wanted


@dataclass(slots=True)
class _Found:
    """For each request, an array with a last axis of groups. Without groups there is one."""

    groups: Array
    parts: dict[Request, Extended]

    def over(self, groups: Array) -> dict[Request, Extended]:
        if levels.same(self.groups, groups):
            return self.parts
        sources = levels.positions(groups, self.groups)
        padded = {}
        for request, part in self.parts.items():
            nothing = np.inf if request.statistic == "range" else 0.0
            high = np.pad(part.high, ((0, 0), (0, 1)), constant_values=nothing)
            padded[request] = Extended(high, np.pad(part.low, ((0, 0), (0, 1))))[:, sources]
        return padded

    def __add__(self, other: "_Found") -> "_Found":
        groups = levels.merged(self.groups, other.groups)
        first, second = self.over(groups), other.over(groups)
        parts = {
            request: Extended(np.minimum(part.high, second[request].high))
            if request.statistic == "range"
            else part + second[request]
            for request, part in first.items()
        }
        return _Found(groups, parts)


def learned(recipe: Recipe, source: Source, wanted: Wanted) -> Recipe:
    """The recipe with its constants, after as few passes as their nesting allows."""
    for requests in learning_rounds(node for node in recipe.expressions if node.children):
        found = source.reduce(wanted, partial(_measure, recipe, requests), _Found.__add__)
        known = recipe.constants.groups
        parts = found.parts if known is None else found.over(known)
        groups = None if not recipe.by else found.groups if known is None else known
        values = dict(recipe.constants.values)
        for request, part in parts.items():
            with np.errstate(all="ignore"):
                if request.statistic == "quantiles":
                    answer = _quantiles(recipe, source, wanted, request, rounded(part[0]), groups)
                else:
                    answer = {"moments": _moments, "range": _range, "polynomial": _recurrence}[request.statistic](
                        part, request
                    )
            if groups is None and np.isnan(answer[:3]).any():
                raise _unlearnable(request, rounded(part[0])[0])
            values[request.key] = answer if recipe.by else answer[:, 0]
        recipe = replace(recipe, constants=Constants(values, groups))
    return recipe


def _unlearnable(request: Request, count: float) -> AblineError:
    if request.statistic == "polynomial" and count:
        degree = int(request.parameters[0])
        return AblineError(f"poly of degree {degree} needs more than {degree} different values of {request.node.text}.")
    return AblineError(f"There are no usable rows: {request.node.text} has no values.")


def _values(request: Request, scope: Scope, groups: Factor | None, batch: Batch) -> tuple[Array, Array]:
    """The argument's values where it is present, and the group of each."""
    values = np.broadcast_to(numbers(evaluate(request.node, scope), request.node.text), batch.size)
    if request.statistic == "polynomial":
        mean = scope.constants[Request("moments", request.node).key][2]
        values = values - (mean if scope.groups is None else mean[scope.groups])
    present = np.isfinite(values)
    if not present.all():
        require_finite(request.node, values, np.flatnonzero(np.isinf(values)), batch)
    if groups is not None:
        present &= groups.codes >= 0
    rows = slice(None) if present.all() else present
    return values[rows], np.zeros(0, np.intp) if groups is None else groups.codes[rows]


def _measure(recipe: Recipe, requests: list[Request], batch: Batch) -> _Found:
    scope, groups = recipe.scope(batch)
    found = _Found(np.zeros(1) if groups is None else groups.levels, {})
    for request in requests:
        values, codes = _values(request, scope, groups, batch)
        if request.statistic == "range":
            ends = np.full((2, len(found.groups)), np.inf)
            for end, signed in zip(ends, (values, -values), strict=True):
                if groups is None:
                    end[0] = signed.min(initial=np.inf)
                else:
                    np.minimum.at(end, codes, signed)
            found.parts[request] = Extended(ends)
            continue
        powers = [values]
        while request.statistic == "polynomial" and len(powers) < request.parameters[0]:
            powers.append(powers[-1] * values)
        rows = Observations(
            len(values), powers, {}, {}, groups=None if groups is None else codes, group_count=len(found.groups)
        )
        with np.errstate(all="ignore"):
            table = accumulate(rows, _families(len(powers)), exact=True, whole=False, centred=False).tables[()]
        found.parts[request] = table.reshape((len(table), len(found.groups)))
    return found


def _families(degree: int) -> tuple[tuple[tuple[()], tuple[int, ...]]]:
    return (((), tuple(range(degree + 1))),)


def _moments(sums: Extended, _: Request) -> Array:
    count, total, squares = sums[0], sums[1], sums[2]
    mean = total / count
    spread = rounded(squares - total * mean)
    spread[spread <= DOUBLE_NOISE**2 * rounded(squares)] = 0.0
    return np.array([rounded(count), rounded(total), rounded(mean), spread / (rounded(count) - 1)])


def _range(ends: Extended, _: Request) -> Array:
    return np.where(np.isfinite(ends.high), ends.high * [[1], [-1]], np.nan)


def _recurrence(sums: Extended, request: Request) -> Array:
    degree = int(request.parameters[0])
    gram = sums[plan_for(_families(degree)).places[()]]
    norms = rounded(diagonal(gram))
    done = eliminate(gram, norms == 0, DOUBLE_NOISE**2 * norms)
    below = done.transform[np.arange(1, degree + 1), np.arange(degree)]
    centres = -below
    centres[1:] = below[:-1] - below[1:]
    return np.where(done.kept.all(axis=0), np.concatenate([rounded(centres), rounded(done.pivots)]), np.nan)


def _quantiles(
    recipe: Recipe, source: Source, wanted: Wanted, request: Request, counts: Array, groups: Array | None
) -> Array:
    def present(batch: Batch) -> tuple[Array, Array]:
        scope, local = recipe.scope(batch)
        values, codes = _values(request, scope, local, batch)
        return values, codes if local is None or groups is None else levels.positions(local.levels, groups)[codes]

    if not counts.any():
        return np.full((len(request.parameters), len(counts)), np.nan)
    if groups is None:
        return quantiles(source, wanted, lambda batch: np.array(present(batch)[0]), int(counts[0]), request.parameters)[
            :, None
        ]
    parts = source.reduce(wanted, lambda batch: [present(batch)], list.__add__)
    values, codes = (np.concatenate(column) for column in zip(*parts, strict=True))
    values = np.append(values[np.lexsort((values, codes))], np.nan)
    places = np.outer(request.parameters, counts - 1)
    starts = np.cumsum(counts) - counts
    low, high = (values[(starts + bound(places)).astype(np.intp)] for bound in (np.floor, np.ceil))
    return np.where(counts > 0, low + (high - low) * (places % 1), np.nan)
