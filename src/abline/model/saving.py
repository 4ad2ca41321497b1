"""Saves a model as JSON. docs/saving.md describes the format."""

import hashlib
import json
import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from abline.atomic import PathLike, write_text
from abline.model.ranges import variable_ranges
from abline.model.residuals import residual_summary
from abline.model.state import Model
from abline.model.uncertainty import uncertainty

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
        flat = value.astype(np.float64).ravel().tolist()
        return {"shape": list(value.shape), "values": flat if np.isfinite(value).all() else _plain(flat)}
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def checksum_of(document: dict[str, Any]) -> str:
    """A digest of everything else in the document."""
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
            "conventions": model.conventions,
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
    return document | {"checksum": checksum_of(document)}


def save(model: Model, path: PathLike) -> None:
    """Writes the model, one top-level entry on each line."""
    entries = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document_of(model).items())
    write_text(path, "{\n" + ",\n".join(entries) + "\n}\n")
