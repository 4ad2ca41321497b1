"""Saves a model as JSON and reads it back. docs/saving.md describes the format."""

import hashlib
import json
import math
from dataclasses import asdict, fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from abline.atomic import PathLike, write_text
from abline.columns import Array
from abline.design import levels
from abline.design.design import Design
from abline.design.evaluate import learning_rounds
from abline.design.layout import FactorCoding, layout_for
from abline.design.products import products_for
from abline.design.recipe import Constants, Recipe
from abline.errors import AblineError
from abline.formula.parser import parse
from abline.formula.terms import Formula
from abline.model.fit import Fit
from abline.model.ranges import variable_ranges
from abline.model.residuals import ResidualSummary, residual_summary
from abline.model.state import Counts, LossFit, Method, Model
from abline.model.uncertainty import Uncertainty, uncertainty
from abline.moments.extended import Extended
from abline.moments.moments import Moments, plan_for
from abline.solve.least_squares import Solution
from abline.sources.streams import reading

FORMAT, VERSION = "abline model", 1
_OPTIONS = ("weights", "subset", "cluster")


def without_data(model: Model) -> Model:
    """The model with all that its summary and explanation need from the rows, and no way back to them."""
    memo = {"residuals": residual_summary(model), "uncertainty": uncertainty(model), "ranges": variable_ranges(model)}
    design = replace(model.design, recipe=replace(model.design.recipe, only=None))
    return replace(model, design=design, data=None, method=replace(model.method, function=None), memo=memo)


def _plain(value: Any) -> Any:
    """A value in JSON's types. JSON has no NaN or infinity, so those are text."""
    if isinstance(value, np.ndarray):
        flat = value.ravel().tolist()
        return {"shape": list(value.shape), "values": flat if np.isfinite(value).all() else _plain(flat)}
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _checksum(document: dict[str, Any]) -> str:
    content = {key: value for key, value in document.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def document_of(model: Model) -> dict[str, Any]:
    """The model as the JSON object that is saved."""
    model = without_data(model)
    recipe, layout, moments = model.design.recipe, model.layout, model.moments
    summed = recipe.formula
    document: dict[str, Any] = _plain(
        {
            "format": FORMAT,
            "version": VERSION,
            "formula": layout.formula.text,
            "coefficients": dict(zip(layout.names, model.coefficients.tolist(), strict=True)),
            "variables": [node.text for node in summed.variables],
            "widths": layout.products.widths,
            "terms": layout.formula.terms,
            "summed_terms": summed.terms,
            "offsets": summed.offsets,
            "intercept": summed.intercept,
            "options": {name: node.text for name in _OPTIONS if (node := getattr(recipe, name))},
            "method": {name: value for name, value in asdict(model.method).items() if name != "function"},
            "chosen_by": model.chosen_by,
            "library": model.library,
            "units": model.design.units,
            "factors": [
                {"variable": factor, "levels": model.design.levels[factor].tolist(), "ordered": coding.ordered}
                for factor, coding in layout.factors.items()
            ],
            "constants": recipe.constants.values,
            "counts": asdict(model.counts),
            "notes": model.file_notes,
            "residuals": asdict(model.memo["residuals"]),
            "ranges": model.memo["ranges"],
            "solution": asdict(model.solution),
            "uncertainty": asdict(model.memo["uncertainty"]),
            "loss_fit": model.loss_fit and asdict(model.loss_fit),
            "noise": model.noise,
            "moments": {
                "roundoff": moments.roundoff,
                "slack": moments.slack,
                "origins": moments.origins,
                "tables": [
                    {"factors": key, "high": table.high, "low": table.low} for key, table in moments.tables.items()
                ],
            },
        }
    )
    return document | {"checksum": _checksum(document)}


def save(model: Model, path: PathLike) -> None:
    """Writes the model, one top-level entry on each line."""
    entries = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document_of(model).items())
    write_text(path, "{\n" + ",\n".join(entries) + "\n}\n")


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
        if version != VERSION or document["checksum"] != _checksum(document):
            raise ValueError("its contents do not match its checksum")
        return Fit(_model(document))
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise AblineError(f"{path} is damaged or was edited ({error}). Save the model again.") from None


def _array(saved: dict[str, Any], shape: tuple[int, ...] | None = None) -> Array:
    values = np.array([float(value) for value in saved["values"]]).reshape(saved["shape"])
    if shape is not None and values.shape != shape:
        raise ValueError("an array has the wrong shape")
    return values


def _restored(saved: dict[str, Any]) -> dict[str, Any]:
    return {key: _array(value) if isinstance(value, dict) else value for key, value in saved.items()}


def _design(document: dict[str, Any]) -> Design:
    variables = tuple(map(parse, document["variables"]))
    terms, summed_terms = (tuple(map(tuple, document[key])) for key in ("terms", "summed_terms"))
    summed = Formula(document["formula"], variables, summed_terms, tuple(document["offsets"]), document["intercept"])
    constants = Constants(_restored(document["constants"]))
    if any(request.key not in constants.values for requests in learning_rounds(variables) for request in requests):
        raise ValueError("a constant is missing")
    options = {name: parse(text) for name, text in document["options"].items()}
    recipe = Recipe(summed, options.get("weights"), options.get("subset"), options.get("cluster"), constants=constants)
    known, codings = {}, []
    for factor in document["factors"]:
        values = factor["levels"]
        numeric = all(not isinstance(value, str) for value in values)
        known[factor["variable"]] = np.array(values, dtype=None if numeric else object)
        codings.append(FactorCoding(factor["variable"], tuple(map(levels.label, values)), factor["ordered"]))
    layout = layout_for(replace(summed, terms=terms), products_for(summed, tuple(document["widths"])), tuple(codings))
    return Design(recipe, layout, known, dict(document["units"]))


def _model(document: dict[str, Any]) -> Model:
    design, saved = _design(document), document["moments"]
    families, count = design.layout.products.families, len(design.layout.names)
    plan, tables = plan_for(families), {tuple(table["factors"]): table for table in saved["tables"]}
    shapes = {key: (len(pairs), *(len(design.levels[factor]) for factor in key)) for key, pairs in plan.pairs.items()}
    sums = {
        key: Extended(_array(tables[key]["high"], shape), _array(tables[key]["low"], shape))
        for key, shape in shapes.items()
    }
    parts = _restored(document["solution"])
    parts |= {
        "absorbed": tuple(parts["absorbed"]),
        "others": tuple(parts["others"]),
        "constant": np.asarray(parts["constant"], bool),
    }
    solution = Solution(**{field.name: parts[field.name] for field in fields(Solution)})
    if solution.coefficients.shape != (count,):
        raise ValueError("the coefficients do not match the formula")
    memo = {
        "residuals": ResidualSummary(**document["residuals"]),
        "uncertainty": Uncertainty(**_restored(document["uncertainty"])),
        "ranges": {int(variable): tuple(ends) for variable, ends in document["ranges"].items()},
    }
    return Model(
        design=design,
        moments=Moments(
            families,
            sums,
            saved["roundoff"],
            _array(saved["slack"], (plan.width,)),
            saved["origins"] and _array(saved["origins"], (plan.width,)),
        ),
        noise=_array(document["noise"], (plan.width,)),
        counts=Counts(**document["counts"]),
        solution=solution,
        method=Method(**document["method"]),
        library=_available(document["library"]),
        file_notes=tuple(document["notes"]),
        loss_fit=document["loss_fit"] and LossFit(**_restored(document["loss_fit"])),
        chosen_by=document["chosen_by"],
        memo=memo,
    )


def _available(library: str) -> Any:
    return "pandas" if library == "pandas" and find_spec("pandas") else "polars"
