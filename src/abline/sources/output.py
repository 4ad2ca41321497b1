"""Builds the frames that results come in: pandas if the data was pandas, and Polars otherwise."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from abline.columns import Array


def is_pandas(value: object) -> bool:
    """Whether a value belongs to pandas, without importing it."""
    return _is_pandas_type(type(value))  # type: ignore[arg-type]


@cache
def _is_pandas_type(kind: type) -> bool:
    return any(base.__module__.partition(".")[0] == "pandas" for base in kind.__mro__)


def frame(columns: Mapping[str, Any], library: str, index: Any = None) -> Any:
    """A frame in which NaN is a missing value. Object arrays hold text."""
    if library == "pandas":
        import pandas as pd

        return pd.DataFrame(dict(columns), index=index, copy=False)
    import polars as pl

    return pl.DataFrame([_polars_series(name, values) for name, values in columns.items()])


def _polars_series(name: str, values: Any) -> Any:
    import polars as pl

    if isinstance(values, np.ndarray) and values.dtype != object:
        return pl.Series(name, values, nan_to_null=values.dtype.kind == "f" and math.isnan(values.min(initial=0.0)))
    items = values.tolist() if isinstance(values, np.ndarray) else values
    return pl.Series(name, items, dtype=pl.String if all(item is None for item in items) else None)


def joined(parts: list[dict[str, Array]]) -> dict[str, Array]:
    """The columns of several batches, end to end."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def beside(original: Any, added: dict[str, Array]) -> Any:
    """The data's columns and then the new ones. A column of the data whose name is needed gets the suffix _data."""
    if original is None:
        return frame(added, "polars")
    renamed: dict[str, str] = {}
    for name in added.keys() & set(original.columns):
        renamed[name] = name + "_data"
        while renamed[name] in original.columns:
            renamed[name] += "_"
    if is_pandas(original):
        import pandas as pd

        own = original.rename(columns=renamed) if renamed else original
        return pd.concat([own, frame(added, "pandas", own.index)], axis=1)
    return (original.rename(renamed) if renamed else original).hstack(frame(added, "polars"))


def stacked(frames: list[Any]) -> Any:
    """Frames end to end."""
    if len(frames) == 1:
        return frames[0]
    if is_pandas(frames[0]):
        import pandas as pd

        return pd.concat(frames)
    import polars as pl

    return pl.concat(frames, how="diagonal_relaxed")


def matrix(values: Array, names: list[str], library: str, index: Any = None, *, square: bool = False) -> Any:
    """A frame with a named column for each column of a matrix. A `square` one has the names as row labels too."""
    if library == "pandas":
        import pandas as pd

        return pd.DataFrame(values, index=names if square else index, columns=names)
    # Two coefficients can share a name, as the level b of `a` does with the column `ab`.
    distinct: dict[str, Array] = {}
    for name, column in zip(names, values.T, strict=True):
        while name in distinct:
            name += "_"
        distinct[name] = column
    return frame(distinct, library)
