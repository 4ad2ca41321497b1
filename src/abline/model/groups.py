"""One model for each group, solved for all groups at once. Every array has a last axis of groups."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from abline.columns import Array, Column, Numeric
from abline.design import levels
from abline.design.layout import FactorCoding, layout_for
from abline.design.recipe import Constants, Recipe
from abline.errors import AblineError
from abline.model.constants import learned
from abline.model.fitting import TOLERANCE, counts_of, designed, noise_of, tallied, wanted_for
from abline.model.group_rows import robust_uncertainty
from abline.model.state import Counts, Method, Model
from abline.model.tally import Effort, Tally
from abline.parallel import ordered_map
from abline.solve.least_squares import Problem, Solution, solve
from abline.sources.base import Source
from abline.sources.frames import as_array

_CHUNK_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class Groups:
    """`model` holds all groups. `present` says which levels each has, and `visible` which coefficients."""

    model: Model
    keys: Array
    key_columns: dict[str, Array]
    present: dict[int, Array]
    visible: Array
    reasons: Array
    # Groups on which lm would refuse to fit at all.
    refused: Array
    keyless: int

    def detached(self) -> "Groups":
        """The same without the data, light enough to send to a cluster."""
        return replace(self, model=self.model.detached())


def fit_groups(recipe: Recipe, source: Source, attached: dict[str, Column], method: Method) -> Groups:
    """Fits every group."""
    if method.loss != "squared":
        raise AblineError("by= fits least squares only. For another loss, fit each group with subset=.")
    wanted = wanted_for(recipe, source, attached)
    found, training = tallied(learned(recipe, source, wanted), source, wanted, Effort(exact=True))
    found, key_columns = _in_level_order(found, floats_may_be_whole=hasattr(source, "paths"))
    assert found.groups is not None
    design, moments = designed(found)
    counts, noise = counts_of(found, source), noise_of(found)
    present = {factor: (moments.level_weights(factor) > 0) | found.orders[factor].logical for factor in design.levels}
    visible = design.layout.visible(present, len(found.groups))
    solution = _solved(Problem(moments, design.layout, noise, present, visible))
    reasons, refused = _refusals(found, counts, present)
    for values in (solution.coefficients, solution.variances, solution.explained, solution.residual_squares):
        values[..., refused] = np.nan
    notes = tuple(source.notes(wanted))
    model = Model(
        design,
        moments,
        noise,
        counts,
        solution,
        method,
        library=source.library,
        file_notes=notes,
        data=training,
        conventions=source.conventions(wanted),
    )
    groups = Groups(model, found.groups, key_columns, present, visible, reasons, refused, found.keyless)
    if method.se is not None:
        model.memo["uncertainty"] = errors = robust_uncertainty(groups)
        reasons[np.isnan(errors.std_errors).all(axis=0) & ~refused] = "a row has leverage 1, or there is one cluster"
    troubles = [
        (model.df_residual <= 0, "too few rows: no residual degrees of freedom"),
        (solution.constant, "constant response"),
        ((np.isnan(solution.coefficients) & visible).any(axis=0), "aliased terms"),
        (solution.residual_squares == 0, "perfect fit"),
    ]
    for trouble, reason in reversed(troubles):
        reasons[trouble & ~refused] = reason
    return groups


def _in_level_order(found: Tally, floats_may_be_whole: bool) -> tuple[Tally, dict[str, Array]]:
    assert found.groups is not None
    by, parts = found.recipe.by, [found.groups]
    if len(by) > 1:
        parts = [
            np.array(part, dtype=object if isinstance(part[0], str) else None)
            for part in zip(*found.groups.tolist(), strict=True)
        ]
    ranks = []
    for part, order in zip(parts, found.key_orders, strict=True):
        distinct = part if len(by) == 1 else np.array(list(dict.fromkeys(part.tolist())), dtype=part.dtype)
        ranks.append(order.argsort(part) if len(by) == 1 else levels.positions(part, distinct[order.argsort(distinct)]))
    sources = ranks[0] if len(by) == 1 else np.lexsort(ranks[::-1])
    columns = {}
    for name, part, unit in zip(by, parts, found.key_units, strict=True):
        # A text file does not say whether 4 is an integer.
        whole = floats_may_be_whole and part.dtype == np.float64 and np.abs(part).max() < 2**53 and not (part % 1).any()
        column: Any = Numeric(part[sources].astype(np.int64) if whole else part[sources])
        column.unit = unit
        columns[name] = part[sources] if unit == "text" else as_array(column)
    return found.with_groups(found.groups[sources], sources), columns


def _solved(problem: Problem) -> Solution:
    assert problem.present is not None and problem.visible is not None
    present, visible = problem.present, problem.visible
    step = max(1, _CHUNK_CELLS // (len(problem.layout.names) + 1) ** 2)

    def chunk(start: int) -> Solution:
        part = slice(start, start + step)
        own = {factor: has[:, part] for factor, has in present.items()}
        return solve(
            replace(problem, moments=problem.moments.of_groups(part), present=own, visible=visible[:, part]), TOLERANCE
        )

    parts = list(ordered_map(chunk, range(0, visible.shape[1], step)))
    arrays = [field.name for field in fields(Solution) if isinstance(getattr(parts[0], field.name), np.ndarray)]
    joined: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in arrays}
    return replace(parts[0], **joined)


def _refusals(found: Tally, counts: Counts, present: dict[int, Array]) -> tuple[Array, Array]:
    assert found.groups is not None
    formula, constants = found.recipe.formula, found.recipe.constants
    troubles = [
        (has.sum(axis=0) < 2, f"{formula.variables[factor].text} has only one level") for factor, has in present.items()
    ]
    troubles.append((counts.weighted == 0, "no usable rows"))
    if constants.groups is not None:
        unusable = ~constants.usable()[levels.positions(found.groups, constants.groups)]
        troubles.append((unusable, "too few different values for a transform"))
    reasons, refused = np.full(len(found.groups), None), np.zeros(len(found.groups), bool)
    for trouble, reason in troubles:
        reasons[trouble] = reason
        refused |= trouble
    return reasons, refused


def one_group(groups: Groups, index: int) -> Model:
    """A group's own model, as if it had been fitted alone."""
    whole, key = groups.model, groups.keys[index : index + 1]
    recipe, moments, kept, codings = whole.design.recipe, whole.moments.of_groups(index), {}, []
    if groups.refused[index]:
        raise AblineError(f"The group {key.tolist()[0]!r} has no fit: {groups.reasons[index]}.")
    for factor, coding in whole.layout.factors.items():
        has = np.flatnonzero(groups.present[factor][:, index])
        moments, kept[factor] = moments.reindexed(factor, has), whole.design.levels[factor][has]
        codings.append(FactorCoding(factor, tuple(coding.labels[level] for level in has), coding.ordered))
    constants = recipe.constants
    if constants.groups is not None:
        place = levels.positions(key, constants.groups)[0]
        constants = Constants({name: value[:, place] for name, value in constants.values.items()})
    layout = layout_for(recipe.formula, whole.layout.products, tuple(codings))
    recipe = replace(recipe, by=(), constants=constants, only=(recipe.by, key))
    design = replace(whole.design, recipe=recipe, layout=layout, levels=kept)
    own = [getattr(whole.counts, name)[index].item() for name in ("selected", "complete", "weighted", "log_weight")]
    solution = solve(Problem(moments, layout, whole.noise), 1e-14)
    return replace(whole, design=design, moments=moments, counts=Counts(own[0], None, *own), solution=solution, memo={})
