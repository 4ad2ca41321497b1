"""Analysis of variance, from the stored moments.

A term's sum of squares is what its columns add to those before them. So each kind of table is a choice of which
terms come first.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from abline.columns import Array
from abline.design.layout import Layout
from abline.design.recipe import Constants
from abline.errors import AblineError, require_choice
from abline.formula.terms import expand
from abline.model.fitting import least_squares
from abline.model.result import Result, texts
from abline.model.state import Model
from abline.solve.least_squares import Solution, solve
from abline.solve.whitening import loadings, triangle_of

if TYPE_CHECKING:
    from abline.model.fit import Fit

_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class Anova(Result):
    """A table of F tests. `kind` is "sequential", "type 2", "models" or "drop1"."""

    kind: str
    # The response, or the formula of each model.
    subjects: list[str]

    def __str__(self) -> str:
        from abline.present.anova import anova_text

        return anova_text(self)


def _require_classical(model: Model, what: str) -> None:
    model.require_squares(what)
    if model.method.se is not None:
        raise AblineError(
            f"{what} assumes independent errors of equal variance, so it cannot follow se= or cluster=. "
            "Test terms with fit.test([...]), or fit without that option."
        )


def _added(solution: Solution, layout: Layout, term: int) -> tuple[int, float]:
    columns = slice(layout.terms[term].columns.start, layout.terms[term].columns.stop)
    return int(np.count_nonzero(~np.isnan(solution.coefficients[columns]))), float(solution.explained[columns].sum())


def _added_last(model: Model, term: int, others: list[int]) -> tuple[int, float]:
    """The degrees of freedom and sum of squares that a term adds to some others."""
    return _added(solve(model.problem, _TOLERANCE, (*others, term), unabsorbed=[term]), model.layout, term)


def added_to_all(model: Model, terms: list[int]) -> list[tuple[int, float]]:
    """What each term adds to all the others. Without aliasing, that is β' V⁻¹ β over its coefficients."""
    layout = model.layout
    if model.rank < len(layout.names):
        return [
            _added_last(model, term, [other for other in range(len(layout.terms)) if other != term]) for term in terms
        ]
    solution, basis, found = model.solution, None, []
    for term in terms:
        columns = slice(layout.terms[term].columns.start, layout.terms[term].columns.stop)
        estimates = solution.coefficients[columns]
        if len(estimates) == 1:
            distances = estimates / np.sqrt(solution.variances[columns])
        else:
            basis = loadings(solution, layout) if basis is None else basis
            distances = np.linalg.solve(triangle_of(basis[columns]), estimates)
        found.append((len(estimates), float(distances @ distances) * (not solution.constant)))
    return found


def _f_tests(model: Model, df: Array, squares: Array) -> dict[str, Array]:
    variance = model.solution.residual_squares / max(model.df_residual, 1) or np.nan
    statistics = squares / np.where(df == 0, np.nan, df) / variance
    return {"statistic": statistics, "p_value": special.fdtrc(np.abs(df), model.df_residual, statistics)}


def term_table(model: Model, kind: int) -> Anova:
    """The table of one model: sequential (1), or each term after all that do not contain it (2)."""
    require_choice("type", kind, [1, 2])
    _require_classical(model, "An analysis of variance")
    layout = model.layout
    terms = [index for index, coded in enumerate(layout.terms) if coded.term]
    if kind == 1:
        # The first term comes first anyway, so it alone may be absorbed.
        solution = solve(model.problem, _TOLERANCE, unabsorbed=terms[1:])
        rows = {term: found for term in terms if (found := _added(solution, layout, term))[0]}
    else:
        outermost = [term for term in terms if not containing(layout, term)]
        rows = dict.fromkeys(terms, (0, 0.0)) | dict(zip(outermost, added_to_all(model, outermost), strict=True))
        for term in set(terms).difference(outermost):
            later = {term, *containing(layout, term)}
            rows[term] = _added_last(model, term, [other for other in range(len(layout.terms)) if other not in later])
    df = np.array([found[0] for found in rows.values()] + [model.df_residual])
    squares = np.array(
        [found[1] if found[0] else np.nan for found in rows.values()] + [model.solution.residual_squares]
    )
    tests = {name: np.append(values, np.nan) for name, values in _f_tests(model, df[:-1], squares[:-1]).items()}
    labels = texts([*(layout.formula.label(layout.terms[term].term) for term in rows), "Residuals"])
    columns = {"term": labels, "df": df, "sum_sq": squares, "mean_sq": squares / np.where(df > 0, df, np.nan), **tests}
    return Anova(columns, model.library, "sequential" if kind == 1 else "type 2", [layout.formula.response])


def containing(layout: Layout, term: int) -> list[int]:
    """The terms that have all of this one's variables, and more."""
    own = set(layout.terms[term].term)
    return [index for index, coded in enumerate(layout.terms) if len(coded.term) > len(own) and own < set(coded.term)]


def criterion(rows: int, residual_squares: Any, rank: Any, penalty: float) -> Any:
    """The information criterion of R's `step` and `drop1`, which leaves out a constant."""
    return rows * np.log(np.where(residual_squares > 0, residual_squares, np.nan) / rows) + penalty * rank


def single_deletions(model: Model) -> Anova:
    """The effect of dropping each term that no other contains."""
    _require_classical(model, "drop1")
    layout = model.layout
    terms = [index for index, coded in enumerate(layout.terms) if coded.term and not containing(layout, index)]
    df, squares = np.array([(0, 0.0), *added_to_all(model, terms)]).T
    residual = model.solution.residual_squares + squares
    aic = criterion(model.counts.weighted, residual, model.rank - df, 2.0)
    df[0] = squares[0] = np.nan
    labels = texts(["<none>", *(layout.formula.label(layout.terms[term].term) for term in terms)])
    columns = {"term": labels, "df": df, "sum_sq": squares, "rss": residual, "aic": aic, **_f_tests(model, df, squares)}
    return Anova(columns, model.library, "drop1", [layout.formula.text])


def anova(*fits: "Fit") -> Anova:
    """F tests between nested models that were fitted to the same rows. With one model, its sequential table."""
    from abline.model.fit import models_of

    models = models_of(fits, "anova")
    if len(models) == 1:
        return term_table(models[0], 1)
    for model in models:
        _require_classical(model, "An analysis of variance")
    for first, second in pairwise(models):
        _require_same_rows(first, second)
        _require_nested(*sorted((first, second), key=lambda model: int(model.rank)))
    left, residual = np.array([(model.df_residual, model.solution.residual_squares) for model in models]).T
    df, squares = -np.diff(left, prepend=np.nan), -np.diff(residual, prepend=np.nan)
    formulas = [model.layout.formula.text for model in models]
    columns = {
        "term": texts(formulas),
        "df_residual": left.astype(np.int64),
        "rss": residual,
        "df": df,
        "sum_sq": squares,
    }
    columns |= {"mean_sq": squares / np.where(df == 0, np.nan, df), **_f_tests(models[int(left.argmin())], df, squares)}
    return Anova(columns, models[0].library, "models", formulas)


def _offsets(model: Model) -> list[str]:
    return sorted(model.layout.formula.variables[offset].text for offset in model.layout.formula.offsets)


def _sums_by_name(model: Model) -> dict[str, Array]:
    """For the ones, the response and each plain numeric column: its products with ones, itself and the response."""
    moments, variables = model.moments, model.design.recipe.formula.variables
    sums = {}
    for pairs, column in model.layout.products.index.items():
        if column in moments.families[0][1] and all(
            model.layout.products.widths[variable] == 1 for variable, _ in pairs
        ):
            name = ":".join(sorted(variables[variable].text for variable, _ in pairs))
            sums[name] = moments.about_zero(np.array([0, column, 1])).high[1]
    return sums


def _require_same_rows(first: Model, second: Model) -> None:
    a, b = first.layout.formula, second.layout.formula
    if a.response != b.response:
        raise AblineError(f"The models have different responses: {a.response} and {b.response}.")
    checksums = {first.counts.left_out_checksum, second.counts.left_out_checksum} - {None}
    same = first.counts.weighted == second.counts.weighted and (
        len(checksums) < 2 or first.counts.rows != second.counts.rows
    )
    ours, theirs = _sums_by_name(first), _sums_by_name(second)
    compared = 3 if _offsets(first) == _offsets(second) else 2
    for name in ours.keys() & theirs.keys() - ({a.response} if compared == 2 else set()):
        sizes = np.sqrt(ours[name][1]) * np.sqrt([ours[""][1], ours[name][1], ours[a.response][1]])
        same = same and bool((np.abs(ours[name] - theirs[name]) <= 1e-10 * sizes)[:compared].all())
    if not same:
        raise AblineError(
            f"{a.text} and {b.text} were fitted to different rows or weights ({first.counts.weighted:,} and "
            f"{second.counts.weighted:,} rows). If a column has missing values, fit both with subset='!is.na(column)'."
        )


def _require_nested(small: Model, large: Model) -> None:
    inner, outer = small.layout.formula, large.layout.formula

    def named(formula: Any) -> set[frozenset[str]]:
        return {frozenset(formula.variables[variable].text for variable in term) for term in formula.terms}

    if named(inner) <= named(outer) and inner.intercept <= outer.intercept and _offsets(small) == _offsets(large):
        return
    # Terms of different names may still be nested, as x is in poly(x, 2). Then adding them changes nothing.
    recipe, data = large.design.recipe, large.training("Checking that models with different terms are nested")
    shifts = [f"I(({' + '.join(_offsets(small)) or 0}) - ({' + '.join(_offsets(large)) or 0}))"] * (
        _offsets(small) != _offsets(large)
    )
    labels = " + ".join([*outer.labels, *inner.labels, *shifts, str(int(inner.intercept or outer.intercept))])
    both = replace(recipe, formula=expand(f"{outer.response} ~ {labels}"), constants=Constants())
    if least_squares(both, data.source, data.columns.attached).rank > large.rank:
        raise AblineError(
            f"{inner.text} and {outer.text} are not nested, so an F test cannot compare them. "
            "Compare their AIC with abline.compare()."
        )
