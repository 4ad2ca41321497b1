"""Finds the files that a path means, and opens each according to its first bytes."""

import glob
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

from abline.errors import AblineError, listed, suggestion
from abline.sources.base import Source, Wanted
from abline.sources.frames import PolarsSource
from abline.sources.options import File
from abline.sources.streams import StreamSource, lazy_source, reading
from abline.sources.text.delimited import DelimitedFile
from abline.sources.text.source import TextSource
from abline.sources.text.table import Table

_DATA_SUFFIXES = {
    ".csv",
    ".tsv",
    ".txt",
    ".gz",
    ".parquet",
    ".pq",
    ".arrow",
    ".ipc",
    ".feather",
    ".jsonl",
    ".ndjson",
    ".xlsx",
}
_SMALL_BYTES = 2**20


def matching_paths(path: Any) -> list[Path]:
    """A file, the data files in a folder, or the matches of a glob, in natural order."""
    if isinstance(path, list | tuple):
        return [found for part in path for found in matching_paths(part)]
    text = os.path.expanduser(os.fsdecode(path))
    if "://" in text[:12]:
        raise AblineError(f"abline reads local files only. Download {text} first, or pass a frame.")
    if os.path.isdir(text):
        inside = (found for found in Path(text).rglob("*") if found.suffix.lower() in _DATA_SUFFIXES)
        # Names that begin with _ or . are the bookkeeping of the program that wrote the parts.
        found = [part for part in inside if not any(name[0] in "_." for name in part.relative_to(text).parts)]
    elif os.path.exists(text):
        return [Path(os.path.abspath(text))]
    else:
        found = [Path(match) for match in glob.glob(text, recursive=True) if os.path.isfile(match)]
    if not found:
        folder = os.path.dirname(text) or "."
        hint = (
            suggestion(os.path.basename(text), os.listdir(folder), "")
            if os.path.isdir(folder) and os.access(folder, os.R_OK)
            else ""
        )
        raise AblineError(f"There is no data file at {text[:200]!r}. {hint if hint.startswith('Did') else ''}".strip())
    found.sort(key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))
    return [Path(os.path.abspath(part)) for part in found]


def _format(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        head = file.read(64)
    if not head:
        raise AblineError(f"{path.name} is empty.")
    if (head.startswith(b"PAR1") and not head[4:].isascii()) or head.startswith(b"PAR1\x15"):
        return "parquet"
    if head.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        return "arrow" if head.startswith(b"ARROW1") else "arrow stream"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    return "json lines" if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', head) else "text"


class FileSource(StreamSource):
    """One or more files of one kind. `hints` are column names to look for in a header."""

    def __init__(self, file: File, hints: Sequence[str] = (), *, keep_blank_rows: bool = False) -> None:
        self.file = file
        self.paths, names = self._located(file.path)
        formats = [_format(path) for path in self.paths]
        if len(set(formats)) > 1:
            raise AblineError(f"The files are of different kinds ({listed(set(formats))}). Choose some with a glob.")
        self._opened = self._file_stamps()
        self.sources: list[Source]
        if formats[0] in ("parquet", "arrow", "arrow stream"):
            if file.given():
                raise AblineError(f"{listed(file.given())} cannot be set for {names[0]}, which stores its own types.")
            self.sources = [_typed_source(path, formats[0], name) for path, name in zip(self.paths, names, strict=True)]
        else:
            tables = [_table(path, name, formats[0], file, hints) for path, name in zip(self.paths, names, strict=True)]
            self.sources = [TextSource(tables, file, keep_blank_rows)]
        self.columns, self.row_labels = self.sources[0].columns, self.sources[0].row_labels
        self.costly = sum(stamp[0] for stamp in self._opened) > _SMALL_BYTES and formats[0] not in ("parquet", "arrow")

    def _located(self, path: Any) -> tuple[list[Path], list[str]]:
        if isinstance(path, str) and path == "-":
            return [self._spooled(sys.stdin.buffer, "standard input")], ["standard input"]
        if hasattr(path, "read"):
            return [self._spooled(path, "the data")], ["the data"]
        paths = matching_paths(path)
        if len(paths) == 1 and not paths[0].is_file():
            with reading(paths[0]), paths[0].open("rb") as pipe:
                return [self._spooled(pipe, paths[0].name)], [paths[0].name]
        return paths, [found.name for found in paths]

    def _spooled(self, stream: Any, name: str) -> Path:
        folder = tempfile.mkdtemp(prefix="abline-")
        weakref.finalize(self, _remove, folder, os.getpid())
        self.portable = False
        with reading(f"{name} into a temporary file"), Path(folder, "data").open("wb") as copy:
            while chunk := stream.read(_SMALL_BYTES):
                copy.write(chunk.encode() if isinstance(chunk, str) else chunk)
            if not copy.tell():
                raise AblineError(f"There is nothing to read: {name} is empty.")
        return Path(folder, "data")

    def _file_stamps(self) -> tuple[tuple[int, ...], ...]:
        stamps = []
        for path in self.paths:
            with reading(path):
                status = path.stat()
            stamps.append((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
        return tuple(stamps)

    def stamp(self, wanted: Wanted) -> Hashable | None:
        return self._file_stamps()

    def notes(self, wanted: Wanted) -> list[str]:
        return self.sources[0].notes(wanted)

    def parts(self, wanted: Wanted) -> Iterator[Source]:
        return iter(self.sources)

    def map(self, wanted: Wanted, function: Any) -> Iterator[Any]:
        return self.sources[0].map(wanted, function) if len(self.sources) == 1 else super().map(wanted, function)

    def reduce(self, wanted: Wanted, function: Any, combine: Any) -> Any:
        reduce = self.sources[0].reduce if len(self.sources) == 1 else super().reduce
        return reduce(wanted, function, combine)


def _remove(folder: str, owner: int) -> None:
    # A forked child must leave its parent's file alone.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _typed_source(path: Path, kind: str, name: str) -> Source:
    import polars as pl

    keyed = any("=" in folder for folder in path.parent.parts)
    with reading(name):
        if kind == "arrow stream":
            return PolarsSource(pl.read_ipc_stream(path))
        scan: Any = pl.scan_parquet if kind == "parquet" else pl.scan_ipc
        source = lazy_source(scan(path, glob=False, hive_partitioning=keyed), name)
    source.row_labels = [
        column for column in source.columns if column.startswith("__index_level_") or column == "__null_dask_index__"
    ]
    return source


def _table(path: Path, name: str, kind: str, file: File, hints: Sequence[str]) -> Table:
    meaningless = {"text": {"sheet"}, "workbook": {"separator", "encoding"}}.get(
        kind, {"sheet", "separator", "encoding", "skip", "names"}
    )
    if refused := meaningless.intersection(file.given()):
        raise AblineError(f"{listed(refused)} has no meaning for {name}, whose format is {kind}.")
    if kind == "text":
        return DelimitedFile(path, name, file, hints)
    from abline.sources.text.other_tables import JsonLines, Workbook

    return Workbook(path, name, file, hints) if kind == "workbook" else JsonLines(path, name)
