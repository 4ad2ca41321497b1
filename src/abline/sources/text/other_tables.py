"""Workbooks and JSON Lines, whose cells may be text whatever they mean, as tables of text."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from abline.errors import AblineError, listed
from abline.sources.options import File
from abline.sources.streams import reading
from abline.sources.text.table import Chunk, Order, Record, Table, cells_of_series, find_header, tidied

_SAMPLE_ROWS = 1000
_HEADER_ROWS = 200


class Workbook(Table):
    """One sheet of a workbook, which is read whole. Lines are the sheet's row numbers."""

    complete = True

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
        rounded = text.cast(pl.Float64, strict=False)
        exact = number.cast(pl.String).str.strip_suffix(".0")
        shown = pl.when(rounded.is_not_null() & (rounded != number)).then(exact).otherwise(text)
        columns.append(
            pl.select(shown.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1").fill_null("")).to_series().to_list()
        )
    return [(line, list(fields)) for line, fields in enumerate(zip(*columns, strict=True), 1)]


class JsonLines(Table):
    """A file with one JSON object on each line."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        with reading(name):
            self.keys = pl.scan_ndjson(path, infer_schema_length=None).collect_schema().names()
            first = self._scan().head(_SAMPLE_ROWS + 1).collect().fill_null("")
        self.columns = [tidied(key) for key in self.keys]
        self.sample = [(line, list(fields)) for line, fields in enumerate(first.iter_rows(), 1)]
        self.complete = len(self.sample) <= _SAMPLE_ROWS

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_ndjson(self.path, schema=dict.fromkeys(self.keys, pl.String))

    def is_total(self, fields: list[str]) -> bool:
        return False

    def chunks(self, order: Order) -> Iterator[Chunk]:
        keys, line = {name: self.keys[self.columns.index(name)] for name in order.names}, 1
        with reading(self.name):
            for frame in self._scan().select(pl.selectors.by_name(list(keys.values()) or self.keys)).collect_batches():
                cells = {name: cells_of_series(frame[key], name, order) for name, key in keys.items()}
                yield Chunk(frame.height, cells, line, self.name)
                line += frame.height
