"""How a factor becomes columns: R's choice between contrasts and indicators, and polynomial contrasts."""

from functools import lru_cache

import numpy as np

from abline.columns import Array
from abline.design.products import Widths
from abline.formula.terms import Formula


def uses_contrasts(formula: Formula, widths: Widths) -> list[dict[int, bool]]:
    """For each term and each factor in it, whether one level is left out.

    It is, when the term without that factor is already spanned by an earlier term. With no intercept, the first
    factor keeps all its levels.
    """
    coding: list[dict[int, bool]] = []
    earlier: list[frozenset[int]] = []
    seen: set[frozenset[int]] = {frozenset()}
    needs_intercept = not formula.intercept
    for term in formula.terms:
        members = frozenset(term)
        margins = {variable: members - {variable} for variable in term if not widths[variable]}
        coding.append({key: rest in seen or any(rest <= other for other in earlier) for key, rest in margins.items()})
        if needs_intercept and margins:
            coding[-1][min(margins)], needs_intercept = False, False
        earlier.append(members)
        seen.add(members)
    return coding


@lru_cache(maxsize=64)
def polynomial(count: int) -> Array:
    """Orthonormal polynomials of degree 1 to count - 1 at equally spaced points, one in each column."""
    points = np.arange(count) - (count - 1) / 2
    basis = np.full((count, count), count**-0.5)
    for degree in range(1, count):
        column = points * basis[:, degree - 1]
        for _ in range(2):
            column -= basis[:, :degree] @ (column @ basis[:, :degree])
        basis[:, degree] = column / np.linalg.norm(column)
    return basis[:, 1:]


def polynomial_by_group(present: Array) -> Array:
    """For `present` of shape (levels, groups), each group's contrasts over its own levels, padded with zeros."""
    contrasts = np.zeros((len(present), len(present) - 1, present.shape[1]))
    counts, ranks = present.sum(axis=0), np.cumsum(present, axis=0) - 1
    for count in np.unique(counts[counts > 1]).tolist():
        level, group = np.nonzero(present & (counts == count))
        contrasts[level, : count - 1, group] = polynomial(count)[ranks[level, group]]
    return contrasts


def polynomial_names(count: int) -> list[str]:
    """R's suffixes for those columns."""
    return [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, count))][: count - 1]
