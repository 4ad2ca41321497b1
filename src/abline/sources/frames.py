"""Tables that are already in memory, read in slices that share their memory."""

import math
import zlib
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from abline.columns import Column, Factor, Numeric
from abline.errors import AblineError, listed
from abline.sources import convert, output
from abline.sources.base import Piece, Source, Wanted

_SMALL_ROWS = 20_000
# A batch's temporary columns hold at most this many values, and a batch reads at most that many.
_TEMPORARY_VALUES = 1_500_000
_READ_VALUES = 7_000_000
_PARALLEL_VALUES = 1_500_000
_SMALL_VALUES = 400_000


class FrameSource(Source):
    """A table of known height, any slice of which is cheap."""

    height: int

    def __init__(self) -> None:
        # A small table is converted once, since conversion is then most of the work.
        self._converted: dict[str, Column] = {}

    @abstractmethod
    def held(self, name: str) -> Any:
        """A whole column, as something that can be sliced."""

    @abstractmethod
    def original(self, start: int, stop: int) -> Any:
        """Some rows with all columns, as a pandas or Polars frame."""

    def converted(self, values: Any, name: str) -> Column:
        """A slice of what `held` gave."""
        return convert.column(values, name)

    def converted_slices(self, slices: dict[str, Any]) -> dict[str, Column]:
        """The same for all the columns of a batch."""
        return {name: self.converted(values, name) for name, values in slices.items()}

    def is_viewable(self, values: Any) -> bool:
        """Whether a whole column can be converted without a copy."""
        if isinstance(values, np.ndarray):
            return values.dtype.kind in "fiu" and values.dtype.isnative and not hasattr(values, "mask")
        return hasattr(values, "categories")

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_converted": {}}

    def _small(self, wanted: Wanted) -> dict[str, Column]:
        for name in wanted.names:
            if name not in self._converted:
                self._converted[name] = self.converted(self.held(name), name)
        return {name: self._converted[name] for name in wanted.names}

    def _is_small(self, wanted: Wanted) -> bool:
        return self.height <= _SMALL_ROWS and self.height * len(wanted.names) <= _SMALL_VALUES

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        if self._is_small(wanted):
            yield Piece(self.height, partial(self._small, wanted), partial(self.original, 0, self.height))
            return
        held = {name: self.held(name) for name in wanted.names}
        held |= {name: self.converted(values, name) for name, values in held.items() if self.is_viewable(values)}

        def columns(start: int, stop: int) -> dict[str, Column]:
            found = self.converted_slices(
                {name: values[start:stop] for name, values in held.items() if not isinstance(values, Column)}
            )
            return {
                name: found[name] if name in found else values.take(slice(start, stop)) for name, values in held.items()
            }

        copies = wanted.temporaries + sum(
            0.5 if isinstance(values, Factor) else not isinstance(values, Numeric) for values in held.values()
        )
        count = math.ceil(self.height * max(copies / _TEMPORARY_VALUES, max(1, len(held)) / _READ_VALUES))
        count = min(count, math.ceil(self.height / wanted.fewest_rows))
        if self.height * (len(held) + 2 * copies) > _PARALLEL_VALUES:
            count += count % 2
        step = math.ceil(self.height / count)
        for start in range(0, self.height, step):
            stop = min(start + step, self.height)
            yield Piece(stop - start, partial(columns, start, stop), partial(self.original, start, stop))

    def stamp(self, wanted: Wanted) -> Hashable | None:
        if not self._is_small(wanted):
            return None
        columns = [*self._small(wanted).values(), *wanted.attached.values()]
        return tuple(zlib.crc32((one.codes if isinstance(one, Factor) else one.stored).tobytes()) for one in columns)


class PolarsSource(FrameSource):
    """A Polars DataFrame."""

    def __init__(self, frame: Any) -> None:
        super().__init__()
        self.frame = frame.clone()
        self.columns, self.height = frame.columns, frame.height

    def held(self, name: str) -> Any:
        return self.frame.get_column(name)

    def converted(self, values: Any, name: str) -> Column:
        return convert.from_polars(values, name)

    def converted_slices(self, slices: dict[str, Any]) -> dict[str, Column]:
        import polars as pl

        # Each query has a fixed cost, so one fills the gaps of all columns.
        if gappy := [series for series in slices.values() if series.has_nulls() and series.dtype.is_float()]:
            slices = slices | pl.DataFrame(gappy).fill_null(math.nan).to_dict()
        return super().converted_slices(slices)

    def is_viewable(self, values: Any) -> bool:
        import polars as pl

        return (
            values.n_chunks() == 1
            and not values.has_nulls()
            and isinstance(values.dtype, pl.Float64 | pl.Float32 | pl.Int64 | pl.Int32 | pl.Enum)
        )

    def original(self, start: int, stop: int) -> Any:
        return self.frame.slice(start, stop - start)


class PandasSource(FrameSource):
    """A pandas DataFrame. Column labels that are not text are known by their printed form."""

    library = "pandas"

    def __init__(self, frame: Any) -> None:
        super().__init__()
        self.frame = frame.copy(deep=False)
        labels = np.asarray(frame.columns).tolist()
        self.columns, self.height = list(map(str, labels)), len(frame)
        self._labels = dict(zip(self.columns, labels, strict=True))

    def held(self, name: str) -> Any:
        series = self.frame[self._labels[name]]
        return series.values if isinstance(dtype := series.dtype, np.dtype) and dtype.kind in "fiub" else series.array

    def original(self, start: int, stop: int) -> Any:
        return self.frame.iloc[start:stop]

    def index(self) -> Any:
        return self.frame.index


class ArrowSource(FrameSource):
    """An Arrow table or record batch."""

    def __init__(self, table: Any) -> None:
        super().__init__()
        self.table = table
        self.columns, self.height = table.schema.names, table.num_rows

    def held(self, name: str) -> Any:
        return self.table.column(name)

    def converted(self, values: Any, name: str) -> Column:
        described = (self.table.schema.pandas_metadata or {}).get("columns", [])
        categorical = any(entry["name"] == name and entry["pandas_type"] == "categorical" for entry in described)
        column = convert.from_arrow(values, name, declared=categorical)
        # Polars marks an Enum as ordered, though it only declares its levels.
        from_enum = any(key.startswith(b"_PL_ENUM") for key in self.table.schema.field(name).metadata or {})
        return replace(column, ordered=False) if from_enum and isinstance(column, Factor) else column

    def original(self, start: int, stop: int) -> Any:
        import polars as pl

        return pl.from_arrow(self.table.slice(start, stop - start))


class MappingSource(FrameSource):
    """A dict of columns. A single value stands for a column of it."""

    def __init__(self, mapping: Mapping[Any, Any]) -> None:
        super().__init__()
        given = {str(name): values for name, values in mapping.items()}
        given = {name: list(values) if isinstance(values, Iterator) else values for name, values in given.items()}
        single = {
            name
            for name, values in given.items()
            if isinstance(values, str) or getattr(values, "ndim", hasattr(values, "__len__")) == 0
        }
        lengths = {name: len(values) for name, values in given.items() if name not in single}
        if len(set(lengths.values())) > 1:
            sizes = listed(f"{name} has {length:,}" for name, length in lengths.items())
            raise AblineError(f"The columns must have the same number of values, but {sizes}.")
        self.columns, self.height = list(given), max(lengths.values(), default=1)
        self.given = {
            name: _sliceable(values, self.height if name in single else None) for name, values in given.items()
        }

    def held(self, name: str) -> Any:
        return self.given[name]

    def original(self, start: int, stop: int) -> Any:
        columns = {name: self.converted(values[start:stop], name) for name, values in self.given.items()}
        return output.frame({name: as_array(column) for name, column in columns.items()}, "polars")


def _sliceable(values: Any, repeats: int | None) -> Any:
    if repeats is not None:
        return [values.item() if isinstance(values, np.ndarray) else values] * repeats
    if output.is_pandas(values):
        return getattr(values, "array", values)
    return values if hasattr(values, "dtype") or hasattr(values, "type") else list(values)


def as_array(column: Column) -> Any:
    """A column's values as a user would know them, for a frame."""
    if isinstance(column, Factor):
        return column.lookup(column.levels.astype(object), None)
    if column.unit in ("date", "datetime"):
        ticks, missing = (
            np.round(np.nan_to_num(column.values) * (1 if column.unit == "date" else 1e6)),
            column.missing(),
        )
        times = ticks.astype(np.int64).view("datetime64[D]" if column.unit == "date" else "datetime64[us]")
        times[missing] = np.datetime64("NaT")
        return times
    values = column.stored != 0 if column.unit == "logical" else column.stored
    if values.dtype.kind == "f" or not column.missing().any():
        return values
    return np.where(column.missing(), np.array(None), values.astype(object))


def attachable(values: Any, name: str) -> Column:
    """Weights, a subset or clusters that were given as an array."""
    if not hasattr(values, "__len__") or isinstance(values, Mapping):
        raise AblineError(f"{name} must be an expression in quotes, or have one value for each row.")
    column = convert.column(values, name)
    return (
        Numeric(column.stored.copy(), column.unit, column.absent)
        if isinstance(column, Numeric) and len(column) <= _SMALL_ROWS
        else column
    )
