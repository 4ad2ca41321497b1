"""Row-by-row work for grouped fits, in which each row uses its own group's model: predictions and robust errors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from abline.columns import Array, Factor, Numeric
from abline.design import levels
from abline.design.recipe import Rows
from abline.design.selection import Encoded, select
from abline.errors import AblineError
from abline.model.prediction import Predictor
from abline.model.residuals import FULL_LEVERAGE
from abline.model.state import Model
from abline.model.uncertainty import LEVERAGE_POWERS, Uncertainty, adjustment, informative, sigma
from abline.solve.whitening import is_estimable, loadings
from abline.sources.frames import as_array

if TYPE_CHECKING:
    from abline.model.groups import Groups

_CHUNK_CELLS = 400_000


def with_keys(keys: dict[str, Array], columns: dict[str, Array]) -> dict[str, Array]:
    """The key columns and then the others. A key that has the name of another column gets the suffix _key."""
    return {name + "_key" * (name in columns): values for name, values in keys.items()} | columns


def _places(groups: "Groups", rows: Rows) -> Array:
    """Each row's group. Rows without a fitted one no longer count."""
    assert rows.groups is not None
    places = rows.groups.lookup(levels.positions(rows.groups.levels, groups.keys), -1)
    if (unseen := (places < 0) & ~rows.groups.missing() & (True if rows.selected is None else rows.selected)).any():
        row = int(unseen.argmax())
        key = rows.groups.levels[[rows.groups.codes[row]]].tolist()[0]
        raise AblineError(
            f"{rows.batch.place(row).capitalize()} is in the group {key!r}, which the model has not seen."
        )
    rows.keep = (places >= 0) & ~groups.refused[places] & (True if rows.keep is None else rows.keep)
    return places


def _chunks(groups: "Groups", places: Array, encoded: Encoded) -> Iterator[tuple[slice, Array, Array, Array]]:
    """For some rows at a time: which they are, x'β, φ(x), and whether their group can estimate them."""
    solution = groups.model.solution
    columns = select(groups.model.layout, solution.others)
    step = max(64, _CHUNK_CELLS // (columns.raw_size + 1) ** 2)
    for start in range(0, encoded.size, step):
        part = slice(start, start + step)
        own, chunk = places[part], encoded.take(part)
        present = {factor: has.take(own, -1) for factor, has in groups.present.items()}
        visible = groups.visible.take(own, -1)[columns.columns]
        matrix, coefficients = (
            columns.matrix(chunk, present) * visible,
            np.nan_to_num(solution.coefficients.take(own, -1)),
        )
        fit = (matrix * coefficients[columns.columns]).sum(axis=0)
        if solution.absorbed:
            matrix -= solution.level_means[0].take(own, -1) * visible
            fit += coefficients[0]
        dense = np.einsum("ijn,jn->in", solution.whitener.take(own, -1), matrix)
        usable = np.all(
            [present[factor][codes, np.arange(chunk.size)] for factor, codes in chunk.codes.items()], axis=0
        )
        if (np.isnan(solution.variances.take(own, -1)[columns.columns]) & visible).any():
            relations = solution.dependencies.take(own, -1) * visible[:, None]
            usable = usable & is_estimable(relations, matrix, solution.column_scales.take(own, -1))
        yield part, fit, np.vstack([solution.level_weights.take(own, -1) ** -0.5, dense]), usable


def predict_by_group(
    groups: "Groups", predictor: Predictor, _: Model, rows: Rows, encoded: Encoded
) -> dict[str, Array]:
    """Each row's key, and its prediction."""
    places = _places(groups, rows)
    assert rows.keep is not None
    per_row = replace(predictor, sigma=predictor.sigma[places], multiple=predictor.multiple[places])
    fit, errors, usable = np.empty(encoded.size), np.empty(encoded.size), rows.keep.copy()
    for part, fit[part], phi, estimable in _chunks(groups, places, encoded):
        usable[part] &= estimable
        if predictor.middle is None:
            errors[part] = np.sqrt((phi * phi).sum(axis=0)) * per_row.sigma[part]
        else:
            errors[part] = np.sqrt(np.einsum("in,ijn,jn->n", phi, predictor.middle.take(places[part], -1), phi))
    keys = {name: as_array(rows.batch.columns[name]) for name in groups.key_columns}
    for name, known in groups.key_columns.items():
        if known.dtype != keys[name].dtype and (places >= 0).all():
            keys[name] = known[places]
    return with_keys(keys, per_row.finished(fit, errors, rows, usable))


@dataclass(slots=True)
class _Scores:
    """w e φ, summed over each pair of a group and a cluster."""

    pairs: Array
    sums: Array

    def __add__(self, other: "_Scores") -> "_Scores":
        pairs = levels.merged(self.pairs, other.pairs)
        sums = np.pad(self.sums, ((0, 0), (0, len(pairs) - len(self.pairs))))
        sums[:, levels.positions(other.pairs, pairs)] += other.sums
        return _Scores(pairs, sums)


def _row_scores(groups: "Groups", rows: Rows, encoded: Encoded) -> tuple[Array, Array, Array]:
    """The positions of the rows that have weight, their groups, and w e φ, inflated for leverage if need be."""
    places, model = _places(groups, rows), groups.model
    weights = np.ones(encoded.size) if rows.weights is None else rows.weights
    used = np.flatnonzero(rows.blanked(weights) > 0)
    places, weights, encoded = places[used], weights[used], encoded.take(used)
    scores = np.empty((len(model.solution.level_weights) + len(model.solution.whitener), len(used)))
    for part, fit, phi, _ in _chunks(groups, places, encoded):
        scores[:, part] = phi * (weights[part] * (encoded.columns[0][part] - fit))
        if power := LEVERAGE_POWERS.get(model.method.se):
            hat = weights[part] * (phi * phi).sum(axis=0)
            scores[:, part] /= np.where(hat > FULL_LEVERAGE, np.nan, 1 - hat) ** (power / 2)
    return used, places, scores


def _outer_sums(scores: Array, places: Array, count: int) -> Array:
    return np.array([[np.bincount(places, a * b, count) for b in scores] for a in scores], dtype=np.float64)


def _batch_middles(groups: "Groups", _: Model, rows: Rows, encoded: Encoded) -> Array:
    _used, places, scores = _row_scores(groups, rows, encoded)
    return _outer_sums(scores, places, len(groups.keys))


def _batch_scores(groups: "Groups", _: Model, rows: Rows, encoded: Encoded) -> _Scores:
    used, places, scores = _row_scores(groups, rows, encoded)
    assert rows.clusters is not None
    pairs: Factor = levels.crossed([Numeric(places), rows.clusters.take(used)])
    return _Scores(
        pairs.levels, np.array([np.bincount(pairs.codes, row, len(pairs.levels)) for row in scores], dtype=np.float64)
    )


def robust_uncertainty(groups: "Groups") -> Uncertainty:
    """Each group's robust or clustered errors. They are missing where they are undefined."""
    model, count = groups.model, len(groups.keys)
    training, light, clusters = model.training("A robust standard error"), groups.detached(), None
    if model.method.se == "CR1":
        scores = training.reduce(partial(_batch_scores, light), _Scores.__add__)
        places = np.array([pair[0] for pair in scores.pairs], dtype=np.intp)
        middle, clusters = _outer_sums(scores.sums, places, count), np.bincount(places, minlength=count)
    else:
        middle = training.reduce(partial(_batch_middles, light), np.add)
    df = model.df_residual if clusters is None else clusters - 1
    with np.errstate(all="ignore"):
        middle *= np.where(df > 0, adjustment(model, clusters), np.nan) * np.sign(sigma(model))
        basis = loadings(model.solution, model.layout)
        errors = np.sqrt(np.einsum("pig,ijg,pjg->pg", basis, middle, basis))
    return Uncertainty(middle, df, informative(errors, sigma(model) * np.sqrt(model.solution.variances)))
