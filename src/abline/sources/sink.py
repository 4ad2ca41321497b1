"""Writes a stream of frames to a file, or as CSV to any stream, without holding them all."""

import gzip
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

from abline.atomic import PathLike, replacing
from abline.errors import AblineError, listed
from abline.sources import convert, output
from abline.sources.frames import as_array

# A file, or a function that takes the frames.
Output = PathLike | Callable[[Iterable[Any]], None] | None
_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet", ".arrow", ".ipc", ".feather", ".jsonl")
# A spreadsheet would run a cell that begins like this, so it gets a leading apostrophe.
SPREADSHEET_FORMULA = r"^(\s*[=@]|[\t\r]|\s*[+-].*[^0-9.eE+-]|\s*[+-].*[^eE][+-])"


def as_polars(frame: Any) -> Any:
    """A result frame as Polars, with or without pyarrow."""
    if not output.is_pandas(frame):
        return frame
    columns = {str(name): as_array(convert.column(values, str(name))) for name, values in frame.items()}
    return output.frame(columns, "polars")


def write_csv(frames: Iterable[Any], file: IO[bytes], separator: str = ",") -> None:
    """Writes CSV in which text stays text in a spreadsheet."""
    import polars as pl

    def guarded(text: Any) -> Any:
        return text.cast(pl.String).str.replace(SPREADSHEET_FORMULA, "'$1")

    for number, frame in enumerate(map(as_polars, frames)):
        safe = frame.with_columns(guarded(pl.selectors.string(include_categorical=True) | pl.selectors.enum()))
        safe.columns = guarded(pl.Series(frame.columns)).to_list()
        for name, kind in safe.schema.items():
            if kind.is_nested() or kind in (pl.Binary, pl.Object):
                raise AblineError(f"Column {name!r} holds {kind}, which CSV cannot. Write a .parquet file.")
        safe = safe.with_columns(pl.selectors.duration().dt.to_string())
        file.write(safe.write_csv(include_header=not number, separator=separator).encode())


def write_frames(frames: Iterable[Any], path: PathLike | Callable[[Iterable[Any]], None]) -> Any:
    """Writes the format that the file's name asks for."""
    import polars as pl

    if callable(path):
        return path(map(as_polars, frames))
    name = Path(path).name.lower()
    if not name.endswith(_SUFFIXES) and "." in name:
        raise AblineError(
            f"Cannot tell what format to write to {Path(path).name}. End its name with: {listed(_SUFFIXES)}."
        )
    separator = "\t" if ".tsv" in name[-7:] else ","
    with replacing(path) as file:
        if name.endswith(".gz"):
            with gzip.open(file, "wb", compresslevel=3) as zipped:
                write_csv(frames, zipped, separator)  # type: ignore[arg-type]
        elif name.endswith(".jsonl"):
            for frame in frames:
                file.write(as_polars(frame).write_ndjson().encode())
        elif name.endswith((".parquet", ".arrow", ".ipc", ".feather")):
            with tempfile.TemporaryDirectory(prefix="abline-") as folder:
                try:
                    parts = []
                    for number, frame in enumerate(frames):
                        as_polars(frame).write_ipc(Path(folder, str(number)))
                        parts.append(pl.scan_ipc(Path(folder, str(number))))
                    whole = pl.concat(parts, how="diagonal_relaxed")
                    (whole.sink_parquet if name.endswith(".parquet") else whole.sink_ipc)(file)
                except pl.exceptions.PolarsError as error:
                    raise AblineError(f"Cannot write {path}: {str(error).splitlines()[0]}") from error
        else:
            write_csv(frames, file, separator)
    return None
