"""The front door: checks the options, and hands over to the right kind of fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

from abline.columns import Array, Column
from abline.design.recipe import Recipe
from abline.errors import AblineError, require_choice, require_fraction, suggestion
from abline.formula import syntax
from abline.formula.parser import parse
from abline.formula.syntax import Node
from abline.formula.terms import expand, sides
from abline.model.fit import Fit
from abline.model.fitting import least_squares
from abline.model.state import Method, Model
from abline.model.uncertainty import uncertainty
from abline.sources.base import Source
from abline.sources.dispatch import open_source
from abline.sources.frames import attachable

if TYPE_CHECKING:
    from abline.model.fits import Fits

Loss = str | Callable[[Array], Any]
_KEYWORDS = ("weights", "subset", "by", "se", "cluster", "loss", "quantile", "scale")


@overload
def lm(formula: str, data: Any, *, by: None = None, **options: Any) -> Fit: ...
@overload
def lm(formula: str, data: Any, *, by: str | Sequence[str], **options: Any) -> "Fits": ...


def lm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    by: str | Sequence[str] | None = None,
    se: str | None = None,
    cluster: Any = None,
    loss: Loss = "squared",
    quantile: float | None = None,
    scale: float | None = None,
    **unknown: Any,
) -> "Fit | Fits":
    """Fits a linear model, as R's `lm` does.

    Args:
        formula: An R formula, such as "weight ~ height + sex".
        data: A pandas, Polars, Arrow or Dask table, a dict of columns, a path or glob, or an iterable of tables.
        weights: An expression such as "1/speed", or an array.
        subset: An expression such as "year > 2007", or an array of True and False.
        by: One or more key columns. The result is then a `Fits`, with a model for each group.
        se: "HC0" to "HC3", for errors that allow unequal variances.
        cluster: A column or an array, for errors that allow correlation within each cluster.
        loss: "squared", "absolute", "exponential", or a function of an array of residuals.
        quantile: With loss="absolute", the quantile to fit in place of the median.
        scale: With loss="exponential", the s of exp(|e|/s). It defaults to the least-squares residual error.

    >>> import abline
    >>> round(abline.lm("mpg ~ wt", abline.dataset("mtcars")).coef["wt"], 3)
    -5.344
    """
    for name in unknown:
        raise AblineError(f"lm() has no option {name!r}. {suggestion(name, _KEYWORDS, 'options')}")
    method = method_for(se, cluster is not None, loss, quantile, scale)
    recipe, source, attached = prepared(formula, data, weights=weights, subset=subset, cluster=cluster, by=by)
    if not recipe.by:
        return Fit(_finished(least_squares(recipe, source, attached), method))
    from abline.model.fits import Fits
    from abline.model.groups import fit_groups

    return Fits(fit_groups(recipe, source, attached, method))


def method_for(se: str | None, clustered: bool, loss: Loss, quantile: float | None, scale: float | None) -> Method:
    """Checks that the options make sense together."""
    if se is not None:
        require_choice("se", se, ["HC0", "HC1", "HC2", "HC3"])
    if loss != "squared" and not callable(loss):
        require_choice("loss", loss, ["squared", "absolute", "exponential"])
    if se is not None and clustered:
        raise AblineError("Give se= or cluster=, not both: clustered errors already allow unequal variances.")
    if loss != "squared" and (se is not None or clustered):
        raise AblineError(
            "se= and cluster= are for least squares. With another loss, the errors come from a bootstrap."
        )
    if quantile is not None:
        require_fraction("quantile", quantile)
        if loss != "absolute":
            raise AblineError('quantile= needs loss="absolute".')
    if scale is not None and not (loss == "exponential" and isinstance(scale, int | float) and 0 < scale < math.inf):
        raise AblineError('scale= must be a positive number, and needs loss="exponential".')
    if callable(loss):
        return Method(loss="custom", function=loss)
    return Method("CR1" if clustered else se, loss, None if quantile is None else float(quantile), scale)


def _finished(model: Model, method: Method) -> Model:
    """Takes the pass that the method needs at once, while the data is sure to be unchanged."""
    if method == model.method or model.data is None:
        return model
    finished = with_method(replace(model, data=replace(model.data, digest=None)), method)
    if method.se is not None:
        uncertainty(finished)
    return replace(finished, data=model.data)


def with_method(model: Model, method: Method) -> Model:
    """A least-squares model under another method."""
    if method.loss == "squared":
        return model if method == model.method else replace(model, method=method, memo={})
    from abline.model.losses import refitted

    return refitted(model, method)


def prepared(
    formula: str, data: Any, *, by: str | Sequence[str] | None = None, **per_row: Any
) -> tuple[Recipe, Source, dict[str, Column]]:
    """The recipe, the opened data, and any of weights, subset and cluster that came as arrays."""
    if isinstance(data, str) and "~" in data and not isinstance(formula, str):
        raise AblineError('The formula comes first: lm("y ~ x", data).')
    left, right = sides(formula)
    keys = () if by is None else tuple(by) if isinstance(by, list | tuple) else (by,)
    if by is not None and not (keys and all(isinstance(key, str) for key in keys) and len(set(keys)) == len(keys)):
        raise AblineError("by= must be the name of a column, or a list of different names.")
    given = {name: value for name, value in per_row.items() if value is not None}
    hints = [name for name in (*left.names(), *right.names(), *keys) if name != "."]
    source = open_source(data, hints)
    nodes: dict[str, Node] = {}
    attached = {}
    for name, value in given.items():
        if isinstance(value, str):
            nodes[name] = syntax.name(value) if value in source.columns else parse(value)
        else:
            attached[f"({name})"], nodes[name] = attachable(value, name), syntax.name(f"({name})")
    expanded = expand(formula, [name for name in source.variables if name not in keys] if "." in right.names() else ())
    if not (expanded.terms or expanded.intercept):
        raise AblineError(f"{expanded.text} has nothing to estimate. Add a term, or keep the intercept.")
    return (
        Recipe(expanded, nodes.get("weights"), nodes.get("subset"), nodes.get("cluster"), tuple(map(str, keys))),
        source,
        attached,
    )
