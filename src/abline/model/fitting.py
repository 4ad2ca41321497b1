"""From a recipe and a source to a solved model, going round again at full precision when that is needed."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from abline.columns import Array, Batch, Column
from abline.design import levels
from abline.design.design import Design
from abline.design.layout import FactorCoding, layout_for
from abline.design.recipe import Recipe, needed_columns
from abline.design.selection import select
from abline.errors import AblineError, listed
from abline.model.constants import learned
from abline.model.state import Counts, Method, Model, Training
from abline.model.tally import COMPLETE, LOG_WEIGHT, SELECTED, WEIGHTED, Effort, Tally, tally
from abline.moments.extended import ROUNDOFF, Extended, rounded
from abline.moments.moments import Moments
from abline.solve.gram import means
from abline.solve.least_squares import DOUBLE_NOISE, SINGLE_NOISE, Problem, Solution, solve, solve_if_precise
from abline.sources.base import Source, Wanted

# The relative error that is accepted. A small fit is cheap to redo, so it is held to nearly every digit.
TOLERANCE, _SMALL_TOLERANCE = 1e-11, 1e-14
_SMALL_WORK = 60_000
# Up to here, exact sums cost less than parsing the text.
_NARROW = 30
_EXACT_SUM_ERROR = 1e-29
# Each batch makes a table of all its groups, so batches are long.
_GROUP_BATCH_VALUES = 10_000_000


def wanted_for(recipe: Recipe, source: Source, attached: dict[str, Column]) -> Wanted:
    """The columns that a recipe reads."""
    names = needed_columns(recipe.expressions, recipe.keys, [*source.columns, *attached])
    formula = recipe.formula
    computed = sum(2 + 2 * (node.word == "poly") for node in recipe.expressions if node.kind != "name")
    temporaries = computed + sum(len(term) > 1 for term in formula.terms) + (recipe.weights is not None)
    own = tuple(name for name in names if name not in attached)
    return Wanted(
        own,
        recipe.text_columns(),
        temporaries,
        _GROUP_BATCH_VALUES // (len(names) + 1) if recipe.by else 1,
        attached=attached,
    )


def tallied(recipe: Recipe, source: Source, wanted: Wanted, effort: Effort) -> tuple[Tally, Training]:
    """One pass over the data."""
    stamp = source.stamp(wanted)
    found = source.reduce(wanted, partial(tally, recipe, effort), Tally.__add__)
    for name, column in wanted.attached.items():
        if len(column) != found.rows:
            raise AblineError(f"{name.strip('()')} has {len(column):,} values, but the data has {found.rows:,} rows.")
    if not np.count_nonzero(found.counts[WEIGHTED]):
        raise AblineError(f"There are no usable rows: {_why_no_rows(found, source, wanted)}.")
    digest = Training.digest_of(found) if stamp is None else None
    return found, Training(source, wanted, recipe, effort, stamp, digest)


def _why_no_rows(found: Tally, source: Source, wanted: Wanted) -> str:
    if not found.rows:
        return "the data is empty"
    if not found.counts[SELECTED].any() and found.recipe.subset is not None and not found.keyless:
        return f"none of the {found.rows:,} rows meets subset={found.recipe.subset.text}"
    if found.counts[COMPLETE].any():
        return "all weights are zero"

    def count_gaps(batch: Batch) -> Counter[str]:
        return Counter({name: int(column.missing().sum()) for name, column in batch.columns.items()})

    gaps = source.reduce(wanted, count_gaps, lambda a, b: a + b)
    where = listed(f"{name} is missing in {count:,}" for name, count in gaps.most_common() if count)
    return f"each of the {found.rows:,} rows has a missing value ({where or 'made by a term of the formula'})"


def designed(found: Tally) -> tuple[Design, Moments]:
    """The design, with each factor's levels in their final order, and the moments to match."""
    recipe, final, codings = found.recipe, {}, []
    for variable, seen in found.levels.items():
        order, name = found.orders[variable], recipe.formula.variables[variable].text
        final[variable] = order.declared if order.logical and order.declared is not None else seen[order.argsort(seen)]
        labels = levels.labels(final[variable])
        if order.baseline is not None and order.baseline not in labels and not _is_declared(order):
            raise AblineError(f"In {name}, {order.baseline!r} is not a level. The levels are: {listed(labels)}.")
        if len(labels) < 2:
            raise AblineError(
                f"{name} has only one level ({labels[0]!r}) in the rows used, so there is nothing to compare. "
                "Leave it out of the formula."
            )
        codings.append(FactorCoding(variable, tuple(labels), order.ordered))
    assert found.products is not None
    layout = layout_for(recipe.formula, found.products, tuple(codings))
    return Design(recipe, layout, final, found.units), found.moments_over(final)


def _is_declared(order: levels.Order) -> bool:
    return order.declared is not None and order.baseline in levels.labels(order.declared)


def noise_of(found: Tally) -> Array:
    """The relative rounding noise of each numeric column.

    A float32 column has more, unless other variables are computed from it: they carry the same rounding, which is
    then no reason to call them aliased.
    """
    assert found.products is not None
    noise, variables = np.full(len(found.products.index), DOUBLE_NOISE), found.recipe.formula.variables
    if found.single_precision:
        uses = Counter(name for node in variables for name in node.names())
        for pairs, column in found.products.index.items():
            node = variables[pairs[0][0]] if len(pairs) == 1 else None
            if (
                node is not None
                and node.kind == "name"
                and node.word in found.single_precision
                and uses[node.word] == 1
            ):
                noise[column] = SINGLE_NOISE
    return noise


def counts_of(found: Tally, source: Source) -> Counts:
    """The tally's counts, by name."""
    whole = found.counts[:LOG_WEIGHT].astype(np.int64)
    counts = (*(whole.tolist() if whole.ndim == 1 else whole), found.counts[LOG_WEIGHT])
    # Partitions do not know where they start.
    return Counts(found.rows, None if source.remote else found.left_out, *counts)


def least_squares(recipe: Recipe, source: Source, attached: dict[str, Column]) -> Model:
    """Fits one model."""
    wanted = wanted_for(recipe, source, attached)
    if not recipe.constants.values:
        recipe = learned(recipe, source, wanted)
    effort: Effort | None = Effort(exact=source.costly and len(recipe.formula.terms) <= _NARROW)
    while True:
        assert effort is not None
        found, training = tallied(recipe, source, wanted, effort)
        design, moments = designed(found)
        problem = Problem(moments, design.layout, noise_of(found))
        tolerance = _SMALL_TOLERANCE if found.rows * moments.plan.total_pairs <= _SMALL_WORK else TOLERANCE
        solution = solve_if_precise(problem, tolerance)
        effort = Effort(exact=True) if solution is None else _about_the_means(problem, solution, tolerance)
        if solution is not None and effort is None:
            notes, counts = tuple(source.notes(wanted)), counts_of(found, source)
            return Model(
                design,
                moments,
                problem.noise,
                counts,
                solution,
                Method(),
                source.library,
                notes,
                training,
                conventions=source.conventions(wanted),
            )


def _about_the_means(problem: Problem, solution: Solution, tolerance: float) -> Effort | None:
    """A last pass, if large offsets and a tiny remainder together use up even the digits of exact sums."""
    moments, layout = problem.moments, problem.layout
    if moments.roundoff > ROUNDOFF[Extended] or moments.origins is not None or not layout.formula.intercept:
        return None
    sizes = solution.column_scales * np.sqrt(solution.level_weights.sum())
    growth = ((solution.whitener * sizes) ** 2).sum(axis=1).max(initial=0.0)
    if solution.residual_squares:
        slopes = np.nan_to_num(solution.coefficients[select(layout, solution.others).columns])
        squares = ((slopes * sizes) ** 2).sum() + moments.tables[()].high[moments.plan.places[()][1, 1]]
        growth = max(growth, squares / solution.residual_squares)
    if growth * _EXACT_SUM_ERROR <= tolerance:
        return None
    dense, origins = np.array(moments.families[0][1]), means(moments)
    with_factors = [column for factors, family in moments.families if factors for column in family]
    mean_squares = np.diagonal(rounded(moments.products((), dense, dense))) / moments.tables[()].high[0]
    # Taking the mean from values close to it is exact.
    origins[dense] *= mean_squares < 1.01 * origins[dense] ** 2
    origins[with_factors] = 0.0
    return Effort(True, origins) if origins.any() else None


def with_terms(model: Model, terms: tuple[tuple[int, ...], ...]) -> Model:
    """The fit of some of the recipe's terms to the same rows, from the stored moments."""
    formula = model.design.recipe.formula
    formula = replace(formula, text=formula.spelled_out(terms), terms=terms)
    factors = tuple(model.layout.factors.values())
    layout = layout_for(formula, model.layout.products, factors)
    solution = solve(Problem(model.moments, layout, model.noise), TOLERANCE)
    ranges = {"ranges": model.memo["ranges"]} if model.data is None and "ranges" in model.memo else {}
    return replace(model, design=replace(model.design, layout=layout), solution=solution, memo=ranges)
