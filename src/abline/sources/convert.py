"""Turns a column of NumPy, pandas, Polars, Arrow or plain Python into a Numeric or a Factor."""

import datetime
import math
import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from abline.columns import SECONDS_PER_DAY, Array, Column, Factor, Numeric, text_factor
from abline.errors import AblineError
from abline.sources.output import is_pandas

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_FEW_ROWS = 1000


def column(values: Any, name: str) -> Column:
    """Any one-dimensional collection of values."""
    package = type(values).__module__.partition(".")[0]
    if isinstance(values, np.ndarray):
        return from_numpy(values, name)
    if package == "polars":
        return from_polars(values, name)
    if package == "pyarrow":
        return from_arrow(values, name, declared=False)
    if is_pandas(values):
        return from_pandas(getattr(values, "array", values), name)
    return from_python(list(values), name)


def _unsupported(name: str, what: object) -> AblineError:
    return AblineError(f"Column {name!r} holds {what}. A column must hold only numbers, text, logicals or dates.")


def from_numpy(values: Array, name: str) -> Column:
    """A NumPy array, masked or not."""
    if values.ndim != 1:
        raise _unsupported(name, f"an array of shape {values.shape}")
    kind = values.dtype.kind
    if hasattr(values, "mask"):
        return from_python(values.tolist(), name)
    if kind in "fiub":
        return Numeric(
            values if values.dtype.isnative else values.astype(np.float64), "logical" if kind == "b" else "number"
        )
    if kind == "M" and np.datetime_data(values.dtype)[0] in "DWMY":
        return Numeric(values.astype("datetime64[D]").view(np.int64), "date", np.isnat(values))
    if kind in "Mm":
        elapsed = values - np.datetime64(0, "s") if kind == "M" else values
        return Numeric(elapsed / np.timedelta64(1, "s"), "datetime" if kind == "M" else "number")
    return from_python(values.tolist(), name)


def from_python(values: list[Any], name: str) -> Column:
    """A list in which None, NaN and pandas' markers are missing."""
    types = set(map(type, values))
    if types == {float}:
        return Numeric(np.array(values))
    if types <= {str, type(None)} and str in types:
        return text_factor(values)
    values = [None if _is_missing(value) else value for value in values]
    types = set(map(type, values)) - {type(None)}

    def all_are(*kinds: type) -> bool:
        return all(issubclass(found, kinds) for found in types)

    if types and all_are(str):
        return text_factor([value if value is None else str.__str__(value) for value in values])
    if types and all_are(datetime.date):
        unit_seconds = 1 if any(issubclass(found, datetime.datetime) for found in types) else SECONDS_PER_DAY
        times = np.array([math.nan if value is None else _seconds(value) for value in values])
        return Numeric(times / unit_seconds, "datetime" if unit_seconds == 1 else "date")
    if types and (all_are(np.datetime64) or all_are(np.timedelta64)):
        return from_numpy(np.array([next(iter(types))("NaT") if value is None else value for value in values]), name)
    if types and all_are(datetime.timedelta):
        return Numeric(np.array([math.nan if value is None else value.total_seconds() for value in values]))
    if types and all_are(bool, np.bool_):
        return Numeric(np.array(values, dtype=np.float64), "logical")
    if types and all_are(numbers.Integral) and all(value is None or abs(value) < 2**63 for value in values):
        whole = np.array([value or 0 for value in values], dtype=np.int64)
        return Numeric(whole, absent=np.array([value is None for value in values]))
    if all_are(numbers.Real, Decimal, np.bool_):
        return Numeric(np.array(values, dtype=np.float64))
    examples = {type(value): value for value in reversed(values) if value is not None}
    raise _unsupported(name, "values such as " + " and ".join(repr(value)[:40] for value in examples.values()))


def _is_missing(value: object) -> bool:
    return (
        value is None
        or type(value).__name__ in ("NAType", "NaTType")
        or (isinstance(value, float | np.floating) and math.isnan(value))
    )


def _seconds(moment: datetime.date) -> float:
    """A time without a zone is taken as UTC, so that results do not depend on the computer's."""
    if not isinstance(moment, datetime.datetime):
        moment = datetime.datetime(moment.year, moment.month, moment.day)
    return ((moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)) - _EPOCH).total_seconds()


def _categories(codes: Array, categories: Column, declared: bool, ordered: bool) -> Factor:
    """A factor from codes and a column that holds its levels."""
    if isinstance(categories, Factor):
        if np.array_equal(categories.codes, np.arange(len(categories))):
            return Factor(codes, categories.levels, declared, ordered)
        return Factor(np.append(categories.codes, -1)[codes], categories.levels, declared, ordered)
    if categories.unit == "number":
        return Factor(codes, categories.stored, declared, ordered)
    if categories.unit == "logical":
        names = ["TRUE" if value else "FALSE" for value in categories.stored]
    else:
        moments = categories.values * (SECONDS_PER_DAY if categories.unit == "date" else 1)
        times = (_EPOCH + datetime.timedelta(seconds=seconds) for seconds in moments)
        names = [time.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00") for time in times]
    return Factor(codes, np.array(names, dtype=object), declared, ordered)


def from_pandas(values: Any, name: str) -> Column:
    """A pandas extension array, or the wrapper of a NumPy one."""
    import pandas as pd

    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories
        as_text = isinstance(categories.dtype, pd.IntervalDtype | pd.PeriodDtype)
        found = from_python(list(map(str, categories)) if as_text else categories.tolist(), name)
        return _categories(values.codes, found, True, bool(dtype.ordered))
    if isinstance(dtype, pd.ArrowDtype):
        return from_arrow(values.__arrow_array__(), name, declared=False)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return from_numpy(values.tz_convert(None).to_numpy(), name)
    if dtype.kind in "iub" and hasattr(dtype, "numpy_dtype") and values.isna().any():
        filled = values.to_numpy(dtype=dtype.numpy_dtype, na_value=0)
        return Numeric(filled, "logical" if dtype.kind == "b" else "number", values.isna())
    if dtype.kind == "f":
        return from_numpy(values.to_numpy(dtype=getattr(dtype, "numpy_dtype", float), na_value=np.nan), name)
    if dtype.kind in "iubmM":
        return from_numpy(values.to_numpy(dtype=getattr(dtype, "numpy_dtype", None)), name)
    if len(values) <= _FEW_ROWS:
        return from_python(values.to_numpy(object, na_value=None).tolist(), name)
    try:
        codes, uniques = values.factorize()
    except TypeError:
        return from_python(values.tolist(), name)
    found = from_python(uniques.tolist(), name)
    if isinstance(found, Factor):
        return Factor(codes, found.levels)
    return Numeric(np.append(found.values, np.nan)[codes], found.unit)


def from_polars(series: Any, name: str) -> Column:
    """A Polars series."""
    import polars as pl

    dtype = series.dtype
    if dtype.is_float():
        return Numeric((series.fill_null(math.nan) if series.has_nulls() else series).to_numpy())
    if dtype.is_integer() or dtype == pl.Boolean:
        logical = dtype == pl.Boolean
        series = series.cast(pl.Float64) if str(dtype).endswith("128") else series
        absent = series.is_null().to_numpy() if series.null_count() else None
        filled = series if absent is None else series.fill_null(False if logical else 0)
        return Numeric(filled.to_numpy(), "logical" if logical else "number", absent)
    if dtype == pl.Enum:
        return Factor(_codes(series), np.array(dtype.categories.to_list(), dtype=object), declared=True)
    if dtype in (pl.String, pl.Categorical):
        if len(series) <= _FEW_ROWS:
            return text_factor(series.to_list())
        return _polars_factor(series)
    if dtype == pl.Date:
        return Numeric(series.to_physical().cast(pl.Float64).to_numpy(), "date")
    if dtype in (pl.Datetime, pl.Duration, pl.Time):
        ticks = series.to_physical().to_numpy() / _TICKS_PER_SECOND[getattr(dtype, "time_unit", "ns")]
        return Numeric(ticks, "datetime" if dtype == pl.Datetime else "number")
    if dtype in (pl.Decimal, pl.Null):
        return Numeric(series.cast(pl.Float64).to_numpy())
    if dtype == pl.Object:
        return from_python(series.to_list(), name)
    raise _unsupported(name, f"values of type {dtype}")


def _codes(series: Any) -> Array:
    import polars as pl

    physical = series.to_physical()
    return np.asarray((physical.cast(pl.Int32).fill_null(-1) if series.has_nulls() else physical).to_numpy())


def _polars_factor(series: Any) -> Factor:
    import polars as pl

    if fresh := series.dtype == pl.String:
        series = series.cast(pl.Categorical(pl.Categories.random()))
    # Categories may be shared with other columns, so only the codes that occur are looked up.
    codes = _codes(series).view(np.int32)
    used = np.full(codes.max(initial=0) + 2, fresh and series.null_count() < len(series))
    if not fresh:
        used[codes] = True
    found = np.flatnonzero(used[:-1])
    levels = pl.Series(found).cast(series.to_physical().dtype).cat.to(series.dtype).to_list()
    if len(found) < len(used) - 1:
        codes = np.append(np.cumsum(used[:-1]) - 1, -1)[codes]
    return Factor(codes, np.array(levels, dtype=object))


def from_arrow(values: Any, name: str, declared: bool) -> Column:
    """An Arrow array, chunked or not. An ordered dictionary, or a `declared` one, keeps the order of its levels."""
    import polars as pl
    import pyarrow as pa

    if pa.types.is_dictionary(values.type):
        whole = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        codes = whole.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        ordered = bool(values.type.ordered)
        return _categories(codes, from_python(whole.dictionary.to_pylist(), name), declared or ordered, ordered)
    return from_polars(pl.from_arrow(values, rechunk=False), name)
