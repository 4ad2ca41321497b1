"""Changing and choosing a model's terms, from the stored moments wherever they hold the columns."""

import math
from dataclasses import replace

import numpy as np

from abline.design.recipe import Constants
from abline.errors import AblineError, listed, require_choice
from abline.formula.terms import Formula, Term, expand, updated
from abline.model import anova
from abline.model.fitting import least_squares, with_terms
from abline.model.lm import with_method
from abline.model.result import Columns, texts
from abline.model.state import Model
from abline.solve.whitening import loadings, triangle_of

# A step must gain more than rounding could.
_GAIN = 1e-7


def _stored_terms(model: Model, formula: Formula) -> tuple[Term, ...] | None:
    """The formula's terms as the recipe numbers them, if the moments hold them all under the same names."""
    stored = model.design.recipe.formula
    known = dict(zip(stored.labels, stored.terms, strict=True))
    alike = formula.spelled_out(()) == stored.spelled_out(())
    return tuple(known[label] for label in formula.labels) if alike and known.keys() >= set(formula.labels) else None


def _refit(model: Model, formula: Formula, purpose: str) -> Model:
    if not (formula.terms or formula.intercept):
        raise AblineError(f"{formula.text} has nothing to estimate. Add a term, or keep the intercept.")
    data, recipe = model.training(purpose), model.design.recipe
    return least_squares(replace(recipe, formula=formula, constants=Constants()), data.source, data.columns.attached)


def update(model: Model, change: str) -> Model:
    """The fit of a changed formula, with the same data and options."""
    formula = expand(updated(model.layout.formula, change))
    terms = _stored_terms(model, formula)
    # Dropping a variable may bring back rows in which it was missing.
    same_rows = model.counts.selected == model.counts.complete or len(formula.variables) == len(
        model.design.recipe.formula.variables
    )
    if terms is not None and same_rows and (terms or formula.intercept):
        return with_method(replace(with_terms(model, terms), loss_fit=None, chosen_by=None), model.method)
    return with_method(_refit(model, formula, "This update"), model.method)


def _named(formula: Formula, term: Term) -> frozenset[str]:
    return frozenset(formula.variables[variable].text for variable in term)


def _scope(model: Model, text: str) -> Formula:
    """A scope may use `.` for the present terms, and may leave out the response."""
    if not isinstance(text, str):
        raise AblineError('A scope is a formula, such as "~ a + b + c".')
    return expand(updated(model.layout.formula, ". ~ " + text.rpartition("~")[2]))


def step(model: Model, direction: str | None, scope: str | None, keep: str | None, criterion: str) -> Model:
    """Adds or drops one term at a time while that lowers the criterion."""
    model.require_squares("step")
    direction = direction or ("backward" if scope is None else "both")
    require_choice("direction", direction, ["backward", "forward", "both"])
    require_choice("criterion", criterion.lower() if isinstance(criterion, str) else criterion, ["aic", "bic"])
    if (direction, scope is None) in (("forward", True), ("backward", False)):
        raise AblineError(
            'scope= lists the terms that may be added, as in "~ a + b": forward needs it, and backward cannot use it.'
        )
    start, widest = model.layout.formula, model
    if scope is not None:
        upper = expand(updated(start, f". ~ . + {' + '.join(_scope(model, scope).labels) or '.'}"))
        stored = _stored_terms(model, upper)
        widest = _refit(model, upper, "A step with new terms") if stored is None else with_terms(model, stored)
    upper = widest.layout.formula
    by_name = {_named(upper, term): term for term in upper.terms}
    lower = _scope(model, keep or "1")
    fixed = {_named(lower, term) for term in lower.terms}
    if absent := fixed - {_named(start, term) for term in start.terms}:
        raise AblineError(
            f"keep= names {listed(':'.join(sorted(term)) for term in absent)}, which the model does not have."
        )
    current = with_terms(widest, tuple(by_name[_named(start, term)] for term in start.terms))
    if not current.solution.residual_squares:
        raise AblineError("The model fits perfectly, so it has no AIC to improve. Start from fewer terms.")
    penalty = 2.0 if criterion.lower() == "aic" else math.log(widest.counts.weighted)
    droppable = set() if direction == "forward" else {term for name, term in by_name.items() if name not in fixed}
    while (
        better := _best_move(current, droppable, () if direction == "backward" else upper.terms, penalty)
    ) is not None:
        current = with_terms(widest, better)
    return replace(current, method=model.method, chosen_by=criterion.upper())


def _best_move(
    model: Model, droppable: set[Term], addable: tuple[Term, ...], penalty: float
) -> tuple[Term, ...] | None:
    layout, rows, residual = model.layout, model.counts.weighted, model.solution.residual_squares
    terms = layout.formula.terms
    outermost = [
        k for k, coded in enumerate(layout.terms) if coded.term in droppable and not anova.containing(layout, k)
    ]
    moves: list[tuple[float, tuple[Term, ...]]] = []
    for index, (df, squares) in zip(outermost, anova.added_to_all(model, outermost), strict=True):
        fewer = tuple(term for term in terms if term != layout.terms[index].term)
        if fewer or layout.formula.intercept:
            # A wholly aliased term goes first, the last of them before the others.
            score = anova.criterion(rows, residual + squares, model.rank - df, penalty) if df else -1e300 * (index + 1)
            moves.append((float(score), fewer))
    absent = [term for term in addable if term not in terms]
    for term in absent:
        if not any(set(other) < set(term) for other in absent):
            larger = with_terms(model, tuple(sorted((*terms, term), key=len)))
            if larger.solution.residual_squares:
                moves.append(
                    (
                        float(anova.criterion(rows, larger.solution.residual_squares, larger.rank, penalty)),
                        larger.layout.formula.terms,
                    )
                )
    score, best = min(moves, key=lambda move: move[0], default=(math.inf, terms))
    return best if score < anova.criterion(rows, residual, model.rank, penalty) - _GAIN else None


def inflation_factors(model: Model) -> Columns:
    """Each term's generalised variance inflation factor, det(R_tt) det(R⁻¹_tt) (Fox and Monette, 1992).

    R is the correlation matrix of the coefficients other than the intercept.
    """
    layout, aliased = model.layout, np.isnan(model.solution.coefficients)
    if aliased.any():
        raise AblineError(
            f"{listed(texts(layout.names)[aliased])} is aliased, so its inflation is infinite. Drop it first."
        )
    skip, terms = int(layout.formula.intercept), [coded for coded in layout.terms if coded.term]
    basis = loadings(model.solution, layout)[skip:]
    # With R = L L', the blocks come from L and its inverse without squaring the condition number.
    factor = triangle_of(basis / np.linalg.norm(basis, axis=1, keepdims=True))
    inverse, values = np.linalg.inv(factor).T, []
    for coded in terms:
        own = slice(coded.columns.start - skip, coded.columns.stop - skip)
        diagonals = [triangle_of(matrix[own]).diagonal() for matrix in (factor, inverse)]
        values.append(math.exp(min(700.0, 2 * np.log(np.abs(diagonals)).sum())))
    gvif, df = np.array(values), np.array([len(coded.columns) for coded in terms], dtype=np.int64)
    return {"term": texts(layout.formula.labels), "gvif": gvif, "df": df, "adjusted": gvif ** (0.5 / df)}
