"""Reads a saved model back, trusting nothing in the file."""

import json
import math
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from abline.atomic import PathLike
from abline.columns import Array
from abline.design import levels
from abline.design.design import Design
from abline.design.evaluate import learning_rounds
from abline.design.layout import FactorCoding, Layout, layout_for
from abline.design.products import products_for
from abline.design.recipe import Constants, Recipe
from abline.errors import AblineError
from abline.formula.parser import parse
from abline.formula.terms import Formula
from abline.model.fit import Fit
from abline.model.residuals import ResidualSummary
from abline.model.saving import FORMAT, VERSION, checksum_of
from abline.model.state import Counts, LossFit, Method, Model
from abline.model.uncertainty import Uncertainty
from abline.moments.extended import Extended
from abline.moments.moments import Moments, plan_for
from abline.solve.least_squares import Solution
from abline.sources.streams import reading


def load(path: PathLike) -> Fit:
    """Opens a model that `Fit.save` wrote. It can print, test and predict without the original data."""
    with reading(path):
        content = Path(path).expanduser().read_bytes()
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        problem = "is cut short or damaged" if FORMAT.encode() in content[:100] else "is not a saved abline model"
        raise AblineError(f"{path} {problem}: it is not complete JSON.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise AblineError(f"{path} is not a saved abline model. Make one with fit.save(path) or --save.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise AblineError(
            f"{path} has format version {version}, which is newer than this abline reads ({VERSION}). Upgrade abline."
        )
    try:
        if version != VERSION or document["checksum"] != checksum_of(document):
            raise ValueError("its contents do not match its checksum")
        return Fit(_model(document))
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise AblineError(f"{path} is damaged or was edited ({error}). Save the model again.") from None


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _array(saved: dict[str, Any], *shape: int) -> Array:
    """An array of the given shape, in which -1 stands for any length."""
    _require(
        len(saved["shape"]) == len(shape)
        and all(size in (-1, own) for size, own in zip(shape, saved["shape"], strict=True)),
        "an array has the wrong shape",
    )
    return np.array([float(value) for value in saved["values"]]).reshape(saved["shape"])


def _whole(value: Any, low: int = 0, high: float = 2**64) -> int:
    _require(type(value) is int and low <= value < high, "a count or position is out of range")
    return int(value)


def _recipe(document: dict[str, Any]) -> Recipe:
    variables = tuple(map(parse, document["variables"]))
    terms = tuple(tuple(_whole(variable, 0, len(variables)) for variable in term) for term in document["summed_terms"])
    offsets = tuple(_whole(variable, 1, len(variables)) for variable in document["offsets"])
    _require(all(term and list(term) == sorted(set(term)) for term in terms), "a term is not in order")
    _require(all(variables[variable].word == "offset" for variable in offsets), "an offset is not one")
    formula = Formula(str(document["formula"]), variables, terms, offsets, document["intercept"] is True)
    requests = (request for requests in learning_rounds(variables) for request in requests)
    constants = Constants(
        {request.key: _array(document["constants"][request.key], request.size) for request in requests}
    )
    options = {name: parse(text) for name, text in document["options"].items()}
    return Recipe(formula, options.get("weights"), options.get("subset"), options.get("cluster"), constants=constants)


def _design(document: dict[str, Any]) -> Design:
    recipe, known, codings = _recipe(document), {}, []
    products = products_for(recipe.formula, tuple(map(_whole, document["widths"])))
    for variable, factor in zip(products.factors, document["factors"], strict=True):
        values = list(factor["levels"])
        _require(factor["variable"] == variable and len(values) > 1, "a factor does not match the formula")
        texts = all(isinstance(value, str) for value in values)
        known[variable] = np.array(
            values,
            dtype=object
            if texts
            else np.int64
            if all(type(value) is int and value < 2**63 for value in values)
            else np.float64,
        )
        codings.append(FactorCoding(variable, tuple(levels.labels(known[variable])), factor["ordered"] is True))
    terms = tuple(recipe.formula.terms[recipe.formula.terms.index(tuple(term))] for term in document["terms"])
    layout = layout_for(replace(recipe.formula, terms=terms), products, tuple(codings))
    _require(
        list(dict.fromkeys(layout.names)) == list(document["coefficients"]), "the coefficients do not match the formula"
    )
    return Design(recipe, layout, known, {name: str(unit) for name, unit in document["units"].items()})


def _moments(saved: dict[str, Any], design: Design) -> Moments:
    families = design.layout.products.families
    plan, tables, sums = plan_for(families), {tuple(table["factors"]): table for table in saved["tables"]}, {}
    for key, pairs in plan.pairs.items():
        shape = (len(pairs), *(len(design.levels[factor]) for factor in key))
        sums[key] = Extended(_array(tables[key]["high"], *shape), _array(tables[key]["low"], *shape))
    origins = None if saved["origins"] is None else _array(saved["origins"], plan.width)
    return Moments(families, sums, float(saved["roundoff"]), _array(saved["slack"], plan.width), origins)


def _solution(saved: dict[str, Any], layout: Layout) -> Solution:
    absorbed, others = (tuple(map(_whole, saved[key])) for key in ("absorbed", "others"))
    _require(sorted(absorbed + others) == list(range(len(layout.terms))), "the solution does not match the terms")
    _require(
        all(layout.terms[term].lone_factor or not layout.terms[term].term for term in absorbed),
        "a term cannot be absorbed",
    )
    count, dense = len(layout.names), sum(len(layout.terms[term].columns) for term in others)
    shapes = {
        **dict.fromkeys(["coefficients", "variances", "explained"], (count,)),
        **dict.fromkeys(["residual_squares", "constant"], ()),
        **dict.fromkeys(["level_means", "level_loadings"], (count - dense, dense)),
        "level_weights": (count - dense,),
        "whitener": (dense, dense),
        "dependencies": (-1, dense),
        "column_scales": (dense,),
    }
    arrays = {name: _array(saved[name], *shape) for name, shape in shapes.items()}
    _require(arrays["residual_squares"] >= 0, "a sum of squares is negative")
    return Solution(absorbed=absorbed, others=others, **arrays | {"constant": np.asarray(arrays["constant"] != 0)})


def _memo(document: dict[str, Any], solution: Solution) -> dict[str, Any]:
    residuals, errors = document["residuals"], document["uncertainty"]
    values, rows = (
        list(map(float, residuals["values"])),
        None if residuals["rows"] is None else list(map(str, residuals["rows"])),
    )
    _require(len(values) == (5 if rows is None else len(rows)), "the residuals are incomplete")
    size = len(solution.level_weights) + len(solution.whitener)
    middle = None if errors["middle"] is None else _array(errors["middle"], size, size)
    clusters = None if errors["clusters"] is None else _whole(errors["clusters"])
    return {
        "residuals": ResidualSummary(values, rows, bool(residuals["weighted"])),
        "uncertainty": Uncertainty(
            middle, _whole(errors["df"], 0, 2**53), _array(errors["std_errors"], len(solution.coefficients)), clusters
        ),
        "ranges": {int(variable): (float(low), float(high)) for variable, (low, high) in document["ranges"].items()},
    }


def _model(document: dict[str, Any]) -> Model:
    design, saved, counts = _design(document), document["method"], document["counts"]
    solution, loss_fit = _solution(document["solution"], design.layout), document["loss_fit"]
    quantile, scale = (None if saved[name] is None else float(saved[name]) for name in ("quantile", "scale"))
    method = Method(None if saved["se"] is None else str(saved["se"]), str(saved["loss"]), quantile, scale)
    _require((loss_fit is None) == (method.loss == "squared"), "the loss does not match its fit")
    _require(
        (design.recipe.cluster is None) == (document["uncertainty"]["clusters"] is None)
        or not solution.residual_squares,
        "the clusters are not named",
    )
    if loss_fit is not None:
        coefficients, grid = (
            _array(loss_fit["coefficients"], len(design.layout.names)),
            _array(loss_fit["residual_quantiles"], -1),
        )
        loss_fit = LossFit(coefficients, float(loss_fit["total"]), float(loss_fit["scale"]), grid)
    checksum = None if counts["left_out_checksum"] is None else _whole(counts["left_out_checksum"], 0, math.inf)
    rows, selected, complete, weighted = (
        _whole(counts[name], 1, 2**53) for name in ("rows", "selected", "complete", "weighted")
    )
    return Model(
        design=design,
        moments=_moments(document["moments"], design),
        noise=_array(document["noise"], len(design.layout.products.index)),
        counts=Counts(rows, checksum, selected, complete, weighted, float(counts["log_weight"])),
        solution=solution,
        method=method,
        library="pandas" if document["library"] == "pandas" and find_spec("pandas") else "polars",
        file_notes=tuple(map(str, document["notes"])),
        loss_fit=loss_fit,
        conventions={
            name: {key: str(text) for key, text in found.items()} for name, found in document["conventions"].items()
        },
        chosen_by=document["chosen_by"] and str(document["chosen_by"]),
        memo=_memo(document, solution),
    )
