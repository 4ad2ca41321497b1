"""What every source can do: apply a function to each batch, and combine the results in order."""

import functools
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Literal, TypeVar

from abline.columns import Array, Batch, Column
from abline.errors import AblineError
from abline.parallel import ordered_map, single_threaded_blas
from abline.sources import output

Result = TypeVar("Result")
Conventions = dict[str, dict[str, str]]
Library = Literal["pandas", "polars"]
_QUIET_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Wanted:
    """What a pass needs."""

    names: tuple[str, ...]
    # Columns of a file whose text is taken as it stands, unless it is all plain numbers.
    text: frozenset[str] = frozenset()
    # About how many float64 columns the pass makes for each batch.
    temporaries: int = 0
    # Batches should be at least this long where possible, because each has a large fixed cost.
    fewest_rows: int = 1
    original: bool = False
    # Columns that the caller gave as arrays, with a value for each row of the whole source.
    attached: dict[str, Column] = field(default_factory=dict)
    # How each column was written in the file that a model was fitted to.
    conventions: Conventions = field(default_factory=dict)


@dataclass(slots=True)
class Piece:
    """Some rows that are not yet converted, so that a worker thread can do it."""

    size: int
    columns: Callable[[], dict[str, Column]]
    original: Callable[[], Any]


class Source(ABC):
    """Rows that can be read any number of times."""

    columns: list[str]
    # Columns that only label the rows.
    row_labels: Sequence[str] = ()
    library: Library = "polars"
    # Whether reading takes so long that passes matter more than arithmetic.
    costly = False
    remote = False
    # Whether it can be pickled and read in another process.
    portable = True

    @abstractmethod
    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        """The rows in order. There is at least one piece, even if it is empty."""

    @property
    def variables(self) -> list[str]:
        """The columns that `.` stands for."""
        return [name for name in self.columns if name not in self.row_labels]

    def stamp(self, wanted: Wanted) -> Hashable | None:
        """A value that changes when the data does, or None if only reading can tell."""
        return None

    def notes(self, wanted: Wanted) -> list[str]:
        """What a user should know about how the columns were read."""
        return []

    def conventions(self, wanted: Wanted) -> Conventions:
        """For each column of a file that was not plain: its unit, decimal mark or order of day and month."""
        return {}

    def map(self, wanted: Wanted, function: Callable[[Batch], Result]) -> Iterator[Result]:
        """The function's result for each batch, in order."""
        pieces = self.pieces(wanted)
        first = list(islice(pieces, 2))
        if len(first) == 1:
            yield function(_batch(first[0], wanted, 0, whole=True))
            return
        numbered = _numbered(with_progress(chain(_drained(first), pieces), lambda piece: piece.size))
        with single_threaded_blas():
            yield from ordered_map(lambda item: function(_batch(item[0], wanted, item[1], whole=False)), numbered)

    def reduce(
        self, wanted: Wanted, function: Callable[[Batch], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """The batches' results, combined in order."""
        return functools.reduce(combine, self.map(wanted, function))

    def per_row(self, wanted: Wanted, function: Callable[[Batch], dict[str, Array]]) -> Any:
        """A frame with a row for each input row. If `wanted.original`, the data's own columns come first."""
        if wanted.original:
            return output.stacked(list(self.frames(wanted, function)))
        return output.frame(output.joined(list(self.map(wanted, function))), self.library, self.index())

    def frames(self, wanted: Wanted, function: Callable[[Batch], dict[str, Array]]) -> Iterator[Any]:
        """The frames of `per_row`, one batch at a time."""
        return self.map(wanted, lambda batch: output.beside(batch.original, function(batch)))

    def index(self) -> Any:
        """The row labels of a pandas frame."""
        return None


def _batch(piece: Piece, wanted: Wanted, start: int, whole: bool) -> Batch:
    columns = piece.columns()
    for name, column in wanted.attached.items():
        part = column.take(slice(start, start + piece.size))
        if len(part) < piece.size:
            raise AblineError(f"{name.strip('()')} has {len(column):,} values, but the data has more rows.")
        columns = columns | {name: part}
    return Batch(columns, piece.size, start, whole, original=piece.original() if wanted.original else None)


def _drained(items: list[Result]) -> Iterator[Result]:
    while items:
        yield items.pop(0)


def _numbered(pieces: Iterator[Piece]) -> Iterator[tuple[Piece, int]]:
    start = 0
    for piece in pieces:
        yield piece, start
        start += piece.size


def with_progress(items: Iterator[Result], rows: Callable[[Result], int]) -> Iterator[Result]:
    """The items, with a count of their rows on a terminal once the work has taken a while."""
    began, done = time.monotonic(), 0
    for item in items:
        yield item
        done += rows(item)
        if time.monotonic() - began > _QUIET_SECONDS and sys.stderr is not None and sys.stderr.isatty():
            from tqdm import tqdm

            with tqdm(desc="Reading", initial=done, unit=" rows", unit_scale=True, leave=False) as bar:
                for later in items:
                    yield later
                    bar.update(rows(later))
