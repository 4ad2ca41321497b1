"""Least squares from moments.

The model matrix is split as [A Z]. A holds the indicators of the largest plain factor, or else the intercept.
With level weights n and level means M of [Z y], A is absorbed at no cost however many levels it has:

    W = [Z y]' w [Z y] - M' diag(n) M,      T W T' = diag(d)

The last row of T is (-β, 1) and the last pivot is the residual sum of squares. A level's own intercept is that row
applied to its means. With R = T / √d, the map

    x = (level l, z)  ↦  φ(x) = ( eₗ / √nₗ ,  R (z - Mₗ) )

makes the columns orthonormal, so x' (X' w X)⁻¹ x = ‖φ(x)‖².

An error of relative size u in the sums moves pivot k by about u Σⱼ Tₖⱼ² Wⱼⱼ. The cheapest precision is used for which
that is a small enough part of every pivot, the response's included.
"""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from abline.columns import Array
from abline.design.layout import Block, Layout
from abline.design.selection import Selection, select
from abline.moments.extended import ROUNDOFF, Extended, Precision, Real, converted, inner, rounded
from abline.moments.moments import Moments
from abline.parallel import single_threaded_blas
from abline.solve import gram
from abline.solve.elimination import Elimination, diagonal, eliminate, noise_floor

# Relative noise of a column: a value typed to 15 digits, or a few roundings in single precision.
DOUBLE_NOISE = 1e-14
SINGLE_NOISE = 1.2e-7
_LONG_DOUBLE_COLUMNS, _THREADED_COLUMNS = 32, 1500


@dataclass(frozen=True, eq=False)
class Solution:
    """A least-squares fit. Arrays over coefficients follow the layout, and all may have a last axis of groups."""

    coefficients: Array  # NaN where aliased, and 0 for a term that was left out
    variances: Array  # the diagonal of (X' w X)⁻¹
    explained: Array  # the sum of squares that each column adds; the absorbed term's is on its last column
    residual_squares: Array  # exactly 0 for a perfect fit
    constant: Array  # whether the response does not vary
    absorbed: tuple[int, ...]  # the terms that make A
    others: tuple[int, ...]  # the terms that make Z
    level_weights: Array  # n
    level_means: Array  # M, without the response
    whitener: Array  # R, with a row of zeros for each aliased column
    level_loadings: Array  # how A's coefficients depend on the whitened Z
    dependencies: Array  # for each aliased column, the combination of z - M that is zero in the data
    column_scales: Array  # the root mean square of each column of Z


@dataclass(frozen=True, slots=True)
class Problem:
    """What to solve. `noise` has the relative noise of each numeric column."""

    moments: Moments
    layout: Layout
    noise: Array
    # For groups: which levels and which coefficients each has.
    present: dict[int, Array] | None = None
    visible: Array | None = None


def solve(
    problem: Problem, tolerance: float, terms: tuple[int, ...] | None = None, unabsorbed: Collection[int] = ()
) -> Solution:
    """The fit of some terms in the given order, or of all, as precisely as the moments allow."""
    solution = _solve(problem, tolerance, terms, unabsorbed, settle=True)
    assert solution is not None
    return solution


def solve_if_precise(problem: Problem, tolerance: float) -> Solution | None:
    """The fit of all terms, or None if it needs exact moments and these are not."""
    return _solve(problem, tolerance, None, (), settle=problem.moments.exact)


def _solve(
    problem: Problem, tolerance: float, terms: tuple[int, ...] | None, unabsorbed: Collection[int], settle: bool
) -> Solution | None:
    layout = problem.layout
    terms = tuple(range(len(layout.terms))) if terms is None else terms
    intercept = (0,) if layout.formula.intercept else ()
    factor = _largest_factor(problem, [term for term in terms if term not in unabsorbed])
    # BLAS threads spin long after a short job, and would slow whatever comes next.
    modest = _LONG_DOUBLE_COLUMNS <= len(layout.names) < _THREADED_COLUMNS
    with np.errstate(all="ignore"), single_threaded_blas() if modest else nullcontext():
        for absorbed in dict.fromkeys([intercept + factor, intercept]):
            others = tuple(term for term in terms if term not in absorbed)
            columns = select(layout, others, response=True)
            quick: Precision = np.longdouble if columns.raw_size <= _LONG_DOUBLE_COLUMNS else np.float64
            solution = _attempt(problem, absorbed, others, quick, tolerance) if problem.visible is None else None
            if solution is None and settle:
                solution = _attempt(problem, absorbed, others, Extended, None)
            if solution is None or absorbed == intercept:
                return solution
            # Of two dependent columns the later one must go, so an earlier one cannot yield to the absorbed factor.
            earlier = [layout.terms[term].columns for term in terms[len(intercept) : terms.index(factor[0])]]
            if not any(np.isnan(solution.coefficients[part.start : part.stop]).any() for part in earlier):
                return solution
    raise AssertionError("the last choice always returns")


def _largest_factor(problem: Problem, terms: list[int]) -> tuple[int, ...]:
    layout = problem.layout
    style = "treatment" if layout.formula.intercept else "indicator"
    lone = [term for term in terms if layout.terms[term].lone_factor and layout.terms[term].parts[0].style == style]
    if not lone or problem.visible is not None:
        return ()
    largest = max(lone, key=lambda term: len(layout.terms[term].columns))
    block = layout.terms[largest].block
    return (largest,) if problem.moments.products(block.factors, block.products, block.products).high.all() else ()


@dataclass(slots=True)
class _Equations:
    """W and its ingredients. `means` are about `centres`."""

    within: Real
    weights: Real
    means: Real
    centres: Array
    norms: Array  # squared norms of the columns as summed
    sizes: Array  # squared norms about zero


def _equations(problem: Problem, absorbed: tuple[int, ...], columns: Selection, precision: Precision) -> _Equations:
    moments, layout = problem.moments, problem.layout
    centred = layout.formula.intercept and moments.roundoff < ROUNDOFF[precision] and moments.origins is None
    centres = gram.means(moments) if centred else None
    mixing = columns.mixing(problem.present)
    products = gram.cross(moments, columns.blocks, columns, columns.raw_size, precision, centres)
    products = gram.mixed(gram.mixed(products, mixing).swapaxes(0, 1), mixing)
    norms = rounded(diagonal(products))
    if not absorbed:
        return _Equations(products, products[:0, 0], products[:0], np.zeros(norms.shape), norms, norms)
    term = layout.terms[absorbed[-1]].block
    count = term.slots.size
    levels = Block(term.factors, term.products, np.arange(count)[None]) if term.factors else gram.ONES
    sums = gram.mixed(gram.cross(moments, [levels], columns, count, precision, centres), mixing)
    weights = converted(moments.products(term.factors, term.products, term.products), precision)
    weights = weights[0, 0] if term.factors else weights[0]
    means = sums / weights[:, None]
    shifts, sizes = np.zeros(norms.shape), norms
    if (origins := moments.origins if centres is None else centres) is not None:
        shifts = _per_column(origins, columns, dense_only=True)
        sizes = norms + rounded(weights).sum() * shifts**2
    return _Equations(products - inner(sums, means), weights, means, shifts, norms, sizes)


def _per_column(per_product: Array, columns: Selection, dense_only: bool) -> Array:
    """Spreads a figure for each numeric column over the selection's final columns."""
    if columns.mixed:
        parts = [
            per_product[coded.block.products]
            if not coded.block.factors
            else np.full(len(coded.columns), 0.0 if dense_only else per_product[coded.block.products].max())
            for coded in columns.terms
        ]
        return np.concatenate([*parts, per_product[1:2]])
    spread = np.zeros(columns.raw_size + 1)
    for block in columns.blocks:
        if not (dense_only and block.factors):
            spread[block.slots.T] = per_product[block.products]
    return spread[:-1]


def _attempt(
    problem: Problem, absorbed: tuple[int, ...], others: tuple[int, ...], precision: Precision, tolerance: float | None
) -> Solution | None:
    """With a tolerance, gives up unless all is clear-cut. Without one, decides what is aliased."""
    columns = select(problem.layout, others, response=True)
    equations = _equations(problem, absorbed, columns, precision)
    noise = (_per_column(problem.noise, columns, dense_only=False) ** 2 * equations.sizes.T).T
    skipped = equations.sizes == 0
    if problem.visible is not None:
        skipped[:-1] |= ~problem.visible[columns.columns]
    done = eliminate(equations.within, skipped, noise if tolerance is None else None)
    if tolerance is not None:
        errors = problem.moments.roundoff * equations.sizes + ROUNDOFF[precision] * equations.norms
        if np.count_nonzero(problem.moments.slack):
            errors += _per_column(problem.moments.slack, columns, dense_only=True)
        least = noise_floor(rounded(done.transform), equations.norms, noise + errors / tolerance)
        if np.count_nonzero(skipped | (rounded(done.pivots) > least)) < len(least):
            return None
    return _solution(problem.layout, absorbed, others, equations, done, noise[-1])


def _solution(
    layout: Layout,
    absorbed: tuple[int, ...],
    others: tuple[int, ...],
    parts: _Equations,
    done: Elimination,
    noise: Array,
) -> Solution:
    kept, transform, pivots = done.kept[:-1], rounded(done.transform), rounded(done.pivots)
    coefficients, variances, explained = np.zeros((3, len(layout.names), *kept.shape[1:]))
    whitener = np.where(kept[:, None], transform[:-1, :-1] / np.sqrt(pivots[:-1, None]), 0.0)
    columns = select(layout, others, response=True).columns
    coefficients[columns] = np.where(kept, 0.0 - transform[-1, :-1], np.nan)
    variances[columns] = np.where(kept, (whitener * whitener).sum(axis=0), np.nan)
    explained[columns] = done.explained[:-1]
    weights, means = rounded(parts.weights), parts.means + parts.centres
    loadings, total_weight = np.zeros((0, *kept.shape)), weights.sum(axis=0)
    if absorbed:
        # Row 0 is the baseline's means, and with an intercept the other rows are differences from them.
        steps, own, response = means, 1 / weights, parts.means[:, -1]
        if layout.formula.intercept and len(weights) > 1:
            steps, response = parts.means - parts.means[:1], rounded(response - response[:1])
            steps[:1], own[1:] = means[:1], own[1:] + own[:1]
            response = response - (weights * response).sum(axis=0) / total_weight
        projected = rounded(inner(steps.swapaxes(0, 1), done.transform.swapaxes(0, 1)))
        loadings = np.where(kept, -projected[:, :-1] / np.sqrt(pivots[:-1]), 0.0)
        columns = select(layout, absorbed).columns
        coefficients[columns], variances[columns] = projected[:, -1], own + (loadings * loadings).sum(axis=1)
        if len(weights) > 1 or not layout.formula.intercept:
            explained[columns[-1]] = (weights * rounded(response) ** 2).sum(axis=0)
    residual_squares = np.where(done.kept[-1], pivots[-1], 0.0)
    constant = ~(explained.sum(axis=0) + residual_squares > noise)
    dependencies = np.where(kept[:, None], 0.0, transform[:-1, :-1])
    return Solution(
        coefficients=coefficients,
        variances=variances,
        explained=explained * ~constant,
        residual_squares=residual_squares,
        constant=np.asarray(constant),
        absorbed=absorbed,
        others=others,
        level_weights=weights,
        level_means=rounded(means)[:, :-1],
        whitener=whitener,
        level_loadings=loadings,
        dependencies=dependencies if kept.ndim > 1 else dependencies[~kept],
        column_scales=np.sqrt(parts.sizes[:-1] / (total_weight if absorbed else 1.0)),
    )
