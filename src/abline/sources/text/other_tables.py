"""Workbooks and JSON Lines, whose cells may be text whatever they mean, as tables of text."""

import datetime
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from abline.errors import AblineError, listed
from abline.sources.options import File
from abline.sources.streams import reading
from abline.sources.text.delimited import open_bytes
from abline.sources.text.table import (
    SAMPLE_ROWS,
    Care,
    Chunk,
    NeedsCare,
    Order,
    Record,
    Table,
    cells_of_series,
    find_header,
    tidied,
)

_HEADER_ROWS = 200


class Workbook(Table):
    """One sheet of a workbook, which is read whole. Lines are the sheet's row numbers."""

    def __init__(self, path: Path, name: str, options: File, hints: Sequence[str]) -> None:
        import fastexcel

        self.name = name
        with reading(f"{name} as a workbook"):
            book = fastexcel.read_excel(path.read_bytes())
            sheets = _sheets_to_try(book.sheet_names, options.sheet, name)
            for sheet in sheets:
                records = _sheet_records(book, sheet)
                header = find_header(records[: _HEADER_ROWS + (options.skip or 0)], options, hints)
                if header is not None:
                    break
        if len(sheets) > 1 and header is not None and hints and not header.hints_found:
            raise AblineError(
                f"Sheet {sheet!r} of {name} has no column {hints[0]!r}. Its columns are: {listed(header.names)}. "
                f"Choose among the sheets {listed(map(repr, sheets))} with abline.read(path, sheet=...) or --sheet."
            )
        self.adopt(header, records)
        self.complete = len(self.sample) <= SAMPLE_ROWS

    def chunks(self, order: Order) -> Iterator[Chunk]:
        return self.chunks_of(self.sample, order)


def _sheets_to_try(sheets: list[str], chosen: str | int | None, name: str) -> list[str]:
    if chosen is None:
        return sheets
    if isinstance(chosen, str) and chosen in sheets:
        return [chosen]
    if str(chosen).isdecimal() and 1 <= int(chosen) <= len(sheets):
        return [sheets[int(chosen) - 1]]
    raise AblineError(f"{name} has no sheet {chosen!r}. Its sheets, numbered from 1, are: {listed(map(repr, sheets))}.")


def _sheet_records(book: Any, sheet: str) -> list[Record]:
    # As text a number is cut to nine decimals, so the sheet is also read as numbers.
    texts, numbers = (
        pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)) for kind in ("string", "float")
    )
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        if text.str.starts_with("1899-12-3").any():
            # Times of day and durations are stored as dates at the start of the calendar. They count as seconds.
            elapsed = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False) - datetime.datetime(1899, 12, 31)
            text = (elapsed.dt.total_milliseconds() / 1000).cast(pl.String).fill_null(text)
            number = text.cast(pl.Float64, strict=False)
        rounded = text.cast(pl.Float64, strict=False)
        exact = number.cast(pl.String).str.strip_suffix(".0")
        shown = pl.when(rounded.is_not_null() & (rounded != number)).then(exact).otherwise(text)
        columns.append(
            pl.select(shown.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1").fill_null("")).to_series().to_list()
        )
    return [(line, list(fields)) for line, fields in enumerate(zip(*columns, strict=True), 1)]


class JsonLines(Table):
    """A file with one JSON object on each line. Its columns are the keys of the first lines, and any `hints`."""

    def __init__(self, path: Path, name: str, hints: Sequence[str]) -> None:
        self.path, self.name = path, name
        first = list(islice(self._objects(), SAMPLE_ROWS + 1))
        keys = dict.fromkeys(key for _, found in first for key in found)
        self.complete = len(first) <= SAMPLE_ROWS
        if not self.complete and set(hints).difference(keys):
            keys = dict.fromkeys(key for _, found in self._objects() for key in found)
        self.keys, self.columns = list(keys), list(map(tidied, keys))
        self.sample = list(self._records(first))

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        with reading(self.name), open_bytes(self.path) as file:
            for line, text in enumerate(file, 1):
                try:
                    if text.strip():
                        yield line, {**json.loads(text, parse_float=str, parse_int=str, parse_constant=str)}
                except (ValueError, TypeError):
                    raise AblineError(f"Line {line} of {self.name} is not a JSON object.") from None

    def _records(self, objects: Iterable[tuple[int, dict[str, Any]]]) -> Iterator[Record]:
        for line, found in objects:
            yield (
                line,
                [
                    "NA"
                    if (value := found.get(key)) is None
                    else value
                    if isinstance(value, str)
                    else json.dumps(value)
                    for key in self.keys
                ],
            )

    def is_total(self, fields: list[str]) -> bool:
        return False

    def chunks(self, order: Order) -> Iterator[Chunk]:
        if self.complete or order.care == Care.CAREFUL or not order.names:
            yield from self.chunks_of(self._records(self._objects()), order)
            return
        keys, line = {name: self.keys[self.distinct_columns.index(name)] for name in order.names}, 1
        try:
            for frame in pl.scan_ndjson(self.path, schema=dict.fromkeys(keys.values(), pl.String)).collect_batches():
                yield Chunk(
                    frame.height,
                    {name: cells_of_series(frame[key], name, order) for name, key in keys.items()},
                    line,
                    self,
                )
                line += frame.height
        except (pl.exceptions.PolarsError, OSError):
            raise NeedsCare(Care.CAREFUL) from None
