"""Data that lives on a Dask cluster. Functions travel to the partitions, and only their results come back."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from abline.columns import Array, Batch
from abline.errors import AblineError
from abline.sources import output
from abline.sources.base import Piece, Result, Source, Wanted
from abline.sources.frames import PandasSource

_TREE_WIDTH = 8


class ClusterSource(Source):
    """Partitions that are pandas frames of a Dask DataFrame, or sources that each worker opens for itself."""

    costly = remote = True
    portable = False

    def __init__(self, data: Any, first: Source | None = None) -> None:
        self.data = data
        self.first = first
        self.columns = first.columns if first else list(map(str, data.columns))
        self.library = "polars" if first else "pandas"
        self.row_labels = first.row_labels if first else ()

    def _partitions(self, wanted: Wanted) -> list[Any]:
        if wanted.attached:
            name = next(iter(wanted.attached)).strip("()")
            raise AblineError(f"On a cluster, {name} must be a column or an expression in quotes, not an array.")
        return list(self.data if self.first else self._projected(wanted).to_delayed())

    def _projected(self, wanted: Wanted) -> Any:
        labels = [label for label in self.data.columns if str(label) in wanted.names]
        return self.data if wanted.original or not labels else self.data[labels]

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        raise AssertionError("rows stay on the workers")

    def map(self, wanted: Wanted, function: Callable[[Batch], Result]) -> Iterator[Result]:
        from dask.delayed import delayed

        for number, partition in enumerate(self._partitions(wanted), 1):
            work = _Work(wanted, lambda batch: [function(batch)], list.__add__)
            yield from delayed(work)(partition, number).compute()

    def reduce(
        self, wanted: Wanted, function: Callable[[Batch], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        from dask.delayed import delayed

        work, add = delayed(_Work(wanted, function, combine)), delayed(functools.partial(_combined, combine))
        level = [work(partition, number) for number, partition in enumerate(self._partitions(wanted), 1)]
        while len(level) > 1:
            level = [add(*level[start : start + _TREE_WIDTH]) for start in range(0, len(level), _TREE_WIDTH)]
        try:
            result: Result = level[0].compute()
        except AblineError as error:
            # Dask's local schedulers may append a remote traceback to the message.
            raise AblineError(str(getattr(error, "exception", error))) from None
        return result

    def per_row(self, wanted: Wanted, function: Callable[[Batch], dict[str, Array]]) -> Any:
        if self.first:
            return output.stacked(list(self.frames(wanted, function)))
        data = self._projected(wanted)
        work = _PerRow(wanted, function)
        return data.map_partitions(work, meta=work(data._meta), enforce_metadata=False)


class _Work:
    """Reduces one partition where it lives."""

    def __init__(self, wanted: Wanted, function: Callable[[Batch], Any], combine: Callable[[Any, Any], Any]) -> None:
        self.wanted, self.function, self.combine = wanted, function, combine

    def __call__(self, partition: Any, number: int) -> Any:
        source = partition if isinstance(partition, Source) else PandasSource(partition)
        if absent := set(self.wanted.names) - set(source.columns):
            raise AblineError(f"Partition {number} has no column {absent.pop()!r}.")
        return source.reduce(
            self.wanted, lambda batch: self.function(replace(batch, partition=number, whole=False)), self.combine
        )


class _PerRow:
    """Makes the per-row results of one partition."""

    def __init__(self, wanted: Wanted, function: Callable[[Batch], dict[str, Array]]) -> None:
        self.wanted, self.function = wanted, function

    def __call__(self, partition: Any) -> Any:
        return PandasSource(partition).per_row(self.wanted, self.function)


def _combined(combine: Callable[[Result, Result], Result], *results: Result) -> Result:
    return functools.reduce(combine, results)
