"""Chooses the source for whatever was given as data."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from abline.errors import AblineError
from abline.sources.base import Source
from abline.sources.frames import MappingSource
from abline.sources.options import File
from abline.sources.streams import BatchSource, duckdb_source, frame_source, lazy_source


def open_source(data: Any, hints: Sequence[str] = (), *, keep_blank_rows: bool = False) -> Source:
    """The source for a frame, path, query or iterable. `hints` are column names that help to find a file's header."""
    if isinstance(data, Source):
        return data
    if (in_memory := frame_source(data)) is not None:
        return in_memory
    package, kind = type(data).__module__.partition(".")[0].lstrip("_"), type(data).__name__
    items = data if isinstance(data, list | tuple) and data else [data]
    if (
        isinstance(data, File)
        or hasattr(data, "readline")
        or all(isinstance(item, str | os.PathLike) for item in items)
    ):
        from abline.sources.files import FileSource

        return FileSource(data if isinstance(data, File) else File(data), hints, keep_blank_rows=keep_blank_rows)
    if package == "polars" and kind == "LazyFrame":
        return lazy_source(data)
    if package == "duckdb":
        return duckdb_source(data)
    if package in ("dask", "dask_expr") and hasattr(data, "columns"):
        from abline.sources.cluster import ClusterSource

        return ClusterSource(data)
    if all(_is_record(item) for item in items):
        names = dict.fromkeys(name for item in items for name in item)
        return MappingSource({name: [item.get(name) for item in items] for name in names})
    if isinstance(data, Iterable) and not hasattr(data, "dtype") and not isinstance(data, bytes):
        return BatchSource(data)
    raise AblineError(
        f"The data cannot be a {kind}. Give a pandas, Polars, Arrow or Dask table, a dict of columns, a path, "
        "or an iterable of tables."
    )


def _is_record(item: object) -> bool:
    return isinstance(item, dict) and all(
        isinstance(value, str) or not hasattr(value, "__len__") for value in item.values()
    )


def files_on_cluster(file: File, hints: Sequence[str]) -> Source:
    """The files of a glob as one partition each, for the current Dask client. Workers must see the same paths."""
    from dask.delayed import delayed

    from abline.sources.cluster import ClusterSource
    from abline.sources.files import FileSource, matching_paths

    parts = [replace(file, path=path) for path in matching_paths(file.path)]
    opened = [delayed(FileSource)(delayed(part, traverse=False), tuple(hints)) for part in parts]
    return ClusterSource(opened, FileSource(parts[0], hints))
