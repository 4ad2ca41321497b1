"""Finds the files that a path means, and opens each according to its first bytes."""

import glob
import io
import json
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Hashable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from abline.errors import AblineError, listed, suggestion
from abline.parallel import polars_can_run
from abline.sources.base import Conventions, Source, Wanted
from abline.sources.frames import PolarsSource
from abline.sources.options import File
from abline.sources.streams import QuerySource, StreamSource, lazy_source, reading
from abline.sources.text.delimited import DelimitedFile, open_bytes
from abline.sources.text.numbers import CODE, PLAIN
from abline.sources.text.source import TextSource
from abline.sources.text.table import Table

_NOT_DATA = re.compile(r"(readme|licen[cs]e)(\..*)?|.*\.(md|crc|pdf|png|log)", re.IGNORECASE)
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_HELD_BYTES, _SMALL_BYTES = 2**15, 2**20


def matching_paths(path: Any) -> list[Path]:
    """A file, the data files in a folder, or the matches of a glob, in natural order."""
    if isinstance(path, list | tuple):
        return [found for part in path for found in matching_paths(part)]
    text = os.path.expanduser(os.fsdecode(path))
    if "://" in text[:12]:
        raise AblineError(f"abline reads local files only. Download {text} first, or pass a frame.")
    if os.path.isdir(text):
        inside = (found for found in Path(text).rglob("*") if found.is_file() and not _NOT_DATA.fullmatch(found.name))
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
    with reading(path), open_bytes(path) as file:
        head = file.read(64)
    if not head:
        raise AblineError(f"{path.name} is empty.")
    if head.startswith(b"PAR1") and not head[4:5].isalnum() and head[4:5] not in b",;\t _":
        return "parquet"
    if head.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        return "arrow" if head.startswith(b"ARROW1") else "arrow stream"
    if head.startswith(b"PK\x03\x04") and path.suffix.lower() == ".zip":
        raise AblineError(f"{path.name} is a zip archive. Unpack it first; gzip needs no unpacking.")
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    if re.match(rb"\s*\[\s*\{", head):
        raise AblineError(f"{path.name} is a JSON array. Save it as JSON Lines, or pass json.load(file) as the data.")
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
        size = sum(stamp[0] for stamp in self._opened)
        self.sources: list[Source]
        if formats[0] in ("parquet", "arrow", "arrow stream"):
            if file.given():
                raise AblineError(f"{listed(file.given())} cannot be set for {names[0]}, which stores its own types.")
            self.sources = [
                _typed_source(path, formats[0], name, keys, size < _HELD_BYTES)
                for path, name, keys in zip(self.paths, names, _folder_keys(file.path, self.paths), strict=True)
            ]
        else:
            tables = [_table(path, name, formats[0], file, hints) for path, name in zip(self.paths, names, strict=True)]
            self.sources = [TextSource(tables, file, keep_blank_rows)]
        self.portable = self.portable and self.sources[0].portable
        self.columns, self.row_labels = self.sources[0].columns, self.sources[0].row_labels
        self.costly = size > _SMALL_BYTES and formats[0] not in ("parquet", "arrow")

    def _located(self, path: Any) -> tuple[list[Path], list[str]]:
        if isinstance(path, str) and path == "-":
            return [self._spooled(sys.stdin.buffer if sys.stdin else io.BytesIO(), "standard input")], [
                "standard input"
            ]
        if hasattr(path, "read"):
            return [self._spooled(path, "the data")], ["the data"]
        paths = matching_paths(path)
        if len(paths) == 1 and not paths[0].is_file():
            with reading(paths[0]), paths[0].open("rb") as pipe:
                return [self._spooled(pipe, paths[0].name)], [paths[0].name]
        folder = os.path.commonpath([found.parent for found in paths])
        return paths, [os.path.relpath(found, folder) for found in paths]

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

    def conventions(self, wanted: Wanted) -> Conventions:
        return self.sources[0].conventions(wanted)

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


def _folder_keys(given: Any, paths: list[Path]) -> list[dict[str, Any]]:
    """For each file, the columns that are stored as folders named key=value below the given path."""
    top = os.path.commonpath([path.parent for path in paths])
    if isinstance(given, str | os.PathLike) and os.path.isdir(given):
        top = os.path.abspath(given)
    found: list[dict[str, Any]] = [
        dict(map(unquote, folder.split("=", 1)) for folder in path.parent.relative_to(top).parts if "=" in folder)  # type: ignore[misc]
        for path in paths
    ]
    for key in found[0]:
        present = [keys for keys in found if keys.setdefault(key, _NO_KEY) != _NO_KEY]
        numeric = all(PLAIN.fullmatch(keys[key]) and not CODE.fullmatch(keys[key]) for keys in present)
        kind = str if not numeric else int if all(keys[key].lstrip("-").isdigit() for keys in present) else float
        for keys in found:
            keys[key] = None if keys[key] == _NO_KEY else kind(keys[key])
    return found


def _typed_source(path: Path, kind: str, name: str, keys: dict[str, Any], hold: bool) -> Source:
    """A Parquet or Arrow file, which a small job may `hold` in memory to save starting a query for each pass."""
    import polars as pl

    with reading(name):
        if kind == "parquet" and not keys and not polars_can_run() and find_spec("pyarrow"):
            from pyarrow import parquet

            stored = parquet.ParquetFile(path)
            source: Source = QuerySource(
                name, stored.schema_arrow.names, lambda names: stored.iter_batches(columns=names, use_threads=False)
            )
            source.portable, source.row_labels = False, _index_columns(stored.schema_arrow.pandas_metadata or {})
            return source
        if kind == "arrow stream":
            return PolarsSource(pl.read_ipc_stream(path))
        scan: Any = pl.scan_parquet if kind == "parquet" else pl.scan_ipc
        frame = scan(path, glob=False, hive_partitioning=False)
        added = {key: pl.lit(value) for key, value in keys.items() if key not in frame.collect_schema()}
        frame = frame.with_columns(**added) if added else frame
        # A few bytes can hold many repeated rows.
        first = frame.head(_HELD_BYTES).collect() if hold else None
        source = PolarsSource(first) if first is not None and first.height < _HELD_BYTES else lazy_source(frame, name)
        described = json.loads(pl.read_parquet_metadata(str(path)).get("pandas", "{}")) if kind == "parquet" else {}
    source.row_labels = _index_columns(described)
    return source


def _index_columns(pandas_metadata: dict[str, Any]) -> list[str]:
    """pandas stores its index as a column, which `.` should leave out as it would in memory."""
    return [label for label in pandas_metadata.get("index_columns", ()) if isinstance(label, str)]


def _table(path: Path, name: str, kind: str, file: File, hints: Sequence[str]) -> Table:
    meaningless = {"text": {"sheet"}, "workbook": {"separator", "encoding"}}.get(
        kind, {"sheet", "separator", "encoding", "skip", "names"}
    )
    if refused := meaningless.intersection(file.given()):
        raise AblineError(f"{listed(refused)} has no meaning for {name}, whose format is {kind}.")
    if kind == "text":
        return DelimitedFile(path, name, file, hints)
    from abline.sources.text.other_tables import JsonLines, Workbook

    return Workbook(path, name, file, hints) if kind == "workbook" else JsonLines(path, name, hints)
