"""Sources whose rows arrive as one frame after another."""

import pickle
import tempfile
import threading
import weakref
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from abline.errors import AblineError, suggestion
from abline.sources import output
from abline.sources.base import Piece, Source, Wanted, with_progress
from abline.sources.frames import ArrowSource, FrameSource, MappingSource, PandasSource, PolarsSource

_SPOOL_IN_MEMORY = 16 * 2**20
_FEWEST_ROWS, _BATCH_ROWS = 65_536, 262_144


def frame_source(data: Any) -> FrameSource | None:
    """The source for a table in memory, or None if this is not one."""
    package, kind = type(data).__module__.partition(".")[0], type(data).__name__
    if package == "polars" and kind == "DataFrame":
        return PolarsSource(data)
    if output.is_pandas(data) and hasattr(data, "columns"):
        return PandasSource(data)
    if package == "pyarrow" and kind in ("Table", "RecordBatch"):
        return ArrowSource(data)
    if isinstance(data, Mapping):
        return MappingSource(data)
    if getattr(getattr(data, "dtype", None), "names", None):
        return MappingSource({name: data[name] for name in data.dtype.names})
    return None


def _part(data: Any) -> FrameSource:
    source = frame_source(data)
    if source is None:
        raise AblineError(f"Each batch must be a pandas, Polars or Arrow table or a dict, not {type(data).__name__}.")
    return source


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turns a library's complaint about a damaged or unreadable source into one line."""
    try:
        yield
    except (AblineError, KeyboardInterrupt, SystemExit, GeneratorExit, MemoryError):
        raise
    except BaseException as error:  # A Rust panic is not an Exception.
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0] or type(error).__name__
        raise AblineError(f"Cannot read {name}: {reason.rstrip('.')}.") from error


class Spool:
    """Objects kept in a temporary file that has no name, and so vanishes however the process ends."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._starts: list[int] = []
        for item in items:
            self._starts.append(self._file.tell())
            try:
                pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
            except OSError as error:
                raise AblineError(
                    f"Cannot write a temporary file: {error.strerror}. Set TMPDIR to a folder with room."
                ) from error

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Any]:
        for start in self._starts:
            with self._lock:
                self._file.seek(start)
                item = pickle.load(self._file)
            yield item


class StreamSource(Source):
    """Passes on the pieces of each frame in turn."""

    @abstractmethod
    def parts(self, wanted: Wanted) -> Iterator[Source]:
        """The frames or files. There is at least one."""

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        for number, part in enumerate(self.parts(wanted), 1):
            for name in wanted.names:
                if part.columns.count(name) != 1:
                    hint = "It has two." if name in part.columns else suggestion(name, part.columns, "columns")
                    raise AblineError(f"Part {number} of the data needs one column {name!r}. {hint}")
            yield from part.pieces(wanted)


class BatchSource(StreamSource):
    """Any iterable of frames. One that is not a list is read once, into a spool."""

    def __init__(self, frames: Iterable[Any]) -> None:
        self.portable = isinstance(frames, Sequence)
        self.stored: Any = list(frames) if self.portable else Spool(_merged(with_progress(iter(frames), _height)))
        if not len(self.stored):
            raise AblineError("The data has no batches. An iterator can be read only once: make a new one.")
        first = _part(next(_merged(self.stored), {}))
        self.columns, self.library = first.columns, first.library
        self.costly = len(self.stored) > 1 and not self.portable

    def parts(self, wanted: Wanted) -> Iterator[Source]:
        return map(_part, _merged(self.stored, wanted))

    def stamp(self, wanted: Wanted) -> Hashable | None:
        return None if self.portable else "spooled"

    def index(self) -> Any:
        if self.library != "pandas" or not all(map(output.is_pandas, self.stored)):
            return None
        first, *others = (frame.index for frame in self.stored)
        return first.append(others)


def _height(frame: Any) -> int:
    return _part(frame).height


def _schema(frame: Any) -> object:
    """What frames must share to be joined, or a new object if they cannot be."""
    source = _part(frame)
    if isinstance(source, PandasSource):
        return source.columns, [(repr(dtype), list(getattr(dtype, "categories", ()))) for dtype in frame.dtypes]
    return object() if isinstance(source, MappingSource) else (type(frame), frame.schema)


def _merged(frames: Iterable[Any], wanted: Wanted | None = None) -> Iterator[Any]:
    """Joins runs of small frames, because each batch has a fixed cost."""
    fewest = max(_FEWEST_ROWS, wanted.fewest_rows if wanted else 0)
    run: list[Any] = []
    rows = 0
    for frame in frames:
        if getattr(frame, "shape", None) == (0, 0):
            continue
        if run and _schema(frame) != _schema(run[0]):
            yield _concatenated(run)
            run, rows = [], 0
        run.append(frame)
        rows += len(frame)
        if rows >= fewest:
            yield _concatenated(run)
            run, rows = [], 0
    if run:
        yield _concatenated(run)


def _concatenated(frames: list[Any]) -> Any:
    if type(frames[0]).__module__.startswith("pyarrow"):
        import pyarrow as pa

        # Copying matters even for one batch: a slice would be pickled with all of its parent's memory.
        return pa.concat_batches(frames) if isinstance(frames[0], pa.RecordBatch) else pa.concat_tables(frames)
    return output.stacked(frames)


class QuerySource(StreamSource):
    """A query that is run again for each pass, on the needed columns alone."""

    costly = True

    def __init__(self, name: object, columns: list[str], run: Callable[[list[str]], Iterable[Any]]) -> None:
        self.name, self.columns, self.run = name, columns, run

    def parts(self, wanted: Wanted) -> Iterator[Source]:
        names = self.columns if wanted.original else list(wanted.names) or self.columns[:1]
        empty = True
        with reading(self.name):
            for frame in _merged(self.run(names), wanted):
                empty = False
                yield _part(frame)
        if empty:
            yield MappingSource({name: [] for name in names})


def lazy_source(frame: Any, name: object = "the LazyFrame") -> QuerySource:
    """A Polars LazyFrame."""

    with reading(name):
        return QuerySource(name, frame.collect_schema().names(), partial(_lazy_batches, frame))


def _lazy_batches(frame: Any, names: list[str]) -> Iterable[Any]:
    import polars as pl

    batches: Iterable[Any] = frame.select(pl.selectors.by_name(names)).collect_batches()
    return batches


def duckdb_source(relation: Any) -> QuerySource:
    """A DuckDB relation."""

    def run(names: list[str]) -> Iterable[Any]:
        quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in names)
        batches: Iterable[Any] = relation.project(quoted).to_arrow_reader(_BATCH_ROWS)
        return batches

    source = QuerySource("the DuckDB relation", list(relation.columns), run)
    source.portable = False
    return source
