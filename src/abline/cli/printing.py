"""Prints a command's result in the chosen format."""

import io
import json
from collections.abc import Iterable, Sequence
from typing import IO, Any

from abline.model.result import Columns
from abline.present import markup, tables

_MARKUP = {"text": markup.plain, "markdown": markup.markdown, "latex": markup.latex}


def table_text(columns: Columns, style: str, notes: Sequence[str] = ()) -> str:
    """One table, with a final newline."""
    if style == "json":
        return tables.json_text(tables.records(columns)) + "\n"
    if style == "csv":
        from abline.sources import output, sink

        sink.write_csv([output.frame(columns, "polars")], buffer := io.BytesIO())
        return buffer.getvalue().decode()
    return _MARKUP[style](tables.grid(columns, notes)) + "\n"


def write_rows(frames: Iterable[Any], style: str, file: IO[bytes]) -> None:
    """Per-row results. CSV and JSON stream; the formats for reading need all rows, to align them."""
    from abline.sources import output, sink

    if style == "csv":
        sink.write_csv(frames, file)
    elif style == "json":
        opening = "["
        for frame in frames:
            for record in tables.records({column.name: column.to_numpy() for column in frame}):
                file.write(f"{opening}\n{json.dumps(record, allow_nan=False, default=str)}".encode())
                opening = ","
        file.write(b"[]\n" if opening == "[" else b"\n]\n")
    else:
        whole = output.stacked(list(frames))
        file.write(table_text({column.name: column.to_numpy() for column in whole}, style).encode())
