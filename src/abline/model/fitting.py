"""From a recipe and a source to a solved model, going round again at full precision when that is needed."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from abline.columns import Array, Column
from abline.design import levels
from abline.design.design import Design
from abline.design.layout import FactorCoding, layout_for
from abline.design.recipe import Recipe, needed_columns
from abline.errors import AblineError, listed
from abline.model.constants import learned
from abline.model.state import Counts, Model, Training
from abline.model.tally import COMPLETE, SELECTED, WEIGHTED, Tally, tally
from abline.moments.moments import Moments
from abline.solve.least_squares import DOUBLE_NOISE, SINGLE_NOISE, Problem, solve, solve_if_precise
from abline.sources.base import Source, Wanted

# The relative error that is accepted. A small fit is cheap to redo, so it is held to nearly every digit.
TOLERANCE, _SMALL_TOLERANCE = 1e-11, 1e-14
_SMALL_WORK = 60_000
# Up to here, exact sums cost less than parsing the text.
_NARROW = 30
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


def tallied(recipe: Recipe, source: Source, wanted: Wanted, exact: bool) -> tuple[Tally, Training]:
    """One pass over the data."""
    stamp = source.stamp(wanted)
    found = source.reduce(wanted, partial(tally, recipe, exact), Tally.__add__)
    for name, column in wanted.attached.items():
        if len(column) != found.rows:
            raise AblineError(f"{name.strip('()')} has {len(column):,} values, but the data has {found.rows:,} rows.")
    if not found.counts[WEIGHTED].any():
        raise AblineError(f"There are no usable rows: {_why_no_rows(found, source, wanted)}.")
    digest = Training.digest_of(found) if stamp is None else None
    return found, Training(source, wanted, recipe, exact, stamp, digest)


def _why_no_rows(found: Tally, source: Source, wanted: Wanted) -> str:
    if not found.rows:
        return "the data is empty"
    if not found.counts[SELECTED].any() and found.recipe.subset is not None and not found.keyless:
        return f"none of the {found.rows:,} rows meets subset={found.recipe.subset.text}"
    if found.counts[COMPLETE].any():
        return "all weights are zero"
    gaps = source.reduce(
        wanted,
        lambda batch: Counter({name: int(one.missing().sum()) for name, one in batch.columns.items()}),
        Counter.__add__,
    )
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
    whole = found.counts[:3].astype(np.int64)
    counts = (*(whole.tolist() if whole.ndim == 1 else whole), found.counts[3])
    # Partitions do not know where they start.
    return Counts(found.rows, None if source.remote else found.left_out, *counts)


def least_squares(recipe: Recipe, source: Source, attached: dict[str, Column]) -> Model:
    """Fits one model."""
    wanted = wanted_for(recipe, source, attached)
    if not recipe.constants.values:
        recipe = learned(recipe, source, wanted)
    for exact in (True,) if source.costly and len(recipe.formula.terms) <= _NARROW else (False, True):
        found, training = tallied(recipe, source, wanted, exact)
        design, moments = designed(found)
        noise = noise_of(found)
        small = found.rows * moments.plan.total_pairs <= _SMALL_WORK
        solution = solve_if_precise(Problem(moments, design.layout, noise), _SMALL_TOLERANCE if small else TOLERANCE)
        if solution is not None:
            notes = tuple(source.notes(wanted))
            return Model(
                design,
                moments,
                noise,
                counts_of(found, source),
                solution,
                library=source.library,
                file_notes=notes,
                data=training,
            )
    raise AssertionError("exact moments always give a solution")


def with_terms(model: Model, terms: tuple[tuple[int, ...], ...]) -> Model:
    """The fit of some of the recipe's terms to the same rows, from the stored moments."""
    formula = model.design.recipe.formula
    formula = replace(formula, text=formula.spelled_out(terms), terms=terms)
    factors = tuple(model.layout.factors.values())
    layout = layout_for(formula, model.layout.products, factors)
    solution = solve(Problem(model.moments, layout, model.noise), TOLERANCE)
    return replace(model, design=replace(model.design, layout=layout), solution=solution, memo={})
