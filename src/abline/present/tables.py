"""Columns of results as a grid of text, or as JSON."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from abline.model.result import Columns
from abline.present.markup import Grid
from abline.present.numbers import number, p_values


def cell(name: str, value: Any) -> str:
    """One value for a table. A missing one is blank."""
    if value is None or value != value:
        return ""
    if not isinstance(value, float):
        return str(value)
    return p_values([value], 3)[0] if name == "p_value" else number(value, 5)


def grid(columns: Columns, notes: Sequence[str] = (), most: int | None = None) -> Grid:
    """The columns as text, cut to the `most` rows."""
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    cells = [[cell(name, value) for value in values[:most].tolist()] for name, values in arrays.items()]
    count, labels = (
        len(next(iter(arrays.values()))),
        [k for k, values in enumerate(arrays.values()) if values.dtype == object],
    )
    more = [f"... and {count - most:,} more rows; see .tidy()."] if most is not None and count > most else []
    leading = max((k + 1 for k in labels if k < len(arrays) - 1), default=0)
    return Grid(list(arrays), [list(row) for row in zip(*cells, strict=True)], leading, notes=[*more, *notes])


def records(columns: Columns) -> list[dict[str, Any]]:
    """A dict for each row, with None for a value that is missing or infinite."""
    lists = [
        [None if isinstance(item, float) and not math.isfinite(item) else item for item in np.asarray(values).tolist()]
        for values in columns.values()
    ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def json_text(document: Any) -> str:
    """Valid JSON. Dates are written in ISO form."""
    return json.dumps(document, indent=2, allow_nan=False, ensure_ascii=False, default=lambda date: date.isoformat())
