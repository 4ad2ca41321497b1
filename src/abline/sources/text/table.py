"""What the readers of text tables share: raw cells, and the search for the header."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import islice

import numpy as np

from abline.columns import Array, Factor, text_factor
from abline.errors import AblineError
from abline.parallel import polars_can_run
from abline.sources.options import File
from abline.sources.text.numbers import CODE, typed_number

# A line number and the fields that end on that line.
Record = tuple[int, list[str]]
SAMPLE_ROWS = 1000
_HEADER_SEARCH = 100
_CHUNK_CELLS = 400_000
_INVISIBLE = "\ufeff\u200b\0"
_TOTAL = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)


class Care(IntEnum):
    """How a file is split. Each level is slower, and copes with more."""

    TYPED = 0  # Polars parses the numbers
    TEXT = 1  # Polars splits the fields
    CAREFUL = 2  # Python splits the fields, and knows each one's line


class NeedsCare(Exception):  # noqa: N818
    """The file must be read again, with at least this much care."""

    def __init__(self, care: Care) -> None:
        self.care = care


@dataclass(slots=True)
class Cells:
    """A column of one chunk. Plain numbers may already be parsed; `texts` has the other cells, if there are any."""

    texts: Factor | None
    numbers: Array | None = None
    # How many of the numbers were written as NaN.
    not_numbers: int = 0


@dataclass(slots=True)
class Chunk:
    """Some rows of a table. `lines` is the line of the first, or of each."""

    size: int
    cells: dict[str, Cells]
    lines: int | list[int]
    table: "Table"
    left_out: Counter[str] = field(default_factory=Counter)

    def place(self, row: int) -> str:
        """Where a row is in the file."""
        return f"line {self.lines + row if isinstance(self.lines, int) else self.lines[row]} of {self.table.name}"


@dataclass(frozen=True, slots=True)
class Order:
    """What to read. `plain` gives the decimal mark of each column that is expected to hold plain numbers."""

    names: Sequence[str]
    plain: dict[str, str]
    # The columns in which a number such as 007 is a code, and stays text.
    coded: frozenset[str]
    care: Care
    keep_blank_rows: bool


def tidied(text: str) -> str:
    """Text without the differences that cannot be seen."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip().strip(_INVISIBLE)
    return text.strip()


def is_blank(fields: list[str]) -> bool:
    """Whether a row shows nothing."""
    return not "".join(fields).strip()


@dataclass(frozen=True, slots=True)
class Header:
    """The column names, the line on which they end, and how well the other rows bear them out."""

    names: list[str]
    line: int
    hints_found: int
    regularity: float
    is_data: bool


def _uncommented(fields: list[str], width: int) -> list[str]:
    """NumPy writes its header as a comment."""
    if fields[0] == "#" and len(fields) == width + 1:
        return fields[1:]
    return fields if fields[0].startswith("# of") else [fields[0].removeprefix("# "), *fields[1:]]


def find_header(records: list[Record], options: File, hints: Sequence[str]) -> Header | None:
    """The header among the first records. Title lines are told from it by their width, and by the `hints`."""
    rows = [record for record in records if record[0] > (options.skip or 0) and not is_blank(record[1])]
    if not rows:
        return None
    widths = Counter(len(fields) for _, fields in rows[::-1])
    width, regular = max(widths.items(), key=lambda item: (item[1], item[0] > 1))
    if options.names:
        return Header(list(options.names), options.skip or 0, 0, widths[len(options.names)] / len(rows), False)
    spellings = {tidied(hint): hint for hint in hints}
    candidates = [
        (line, _uncommented(fields, width))
        for line, fields in rows[: 1 if options.skip is not None else _HEADER_SEARCH]
    ]
    filled = [sum(map(bool, map(str.strip, fields))) for _, fields in candidates]
    first = next((k for k, count in enumerate(filled) if 2 * count > max(filled) or count > 1), 0)
    first = next((k for k in range(first, len(candidates)) if len(candidates[k][1]) >= width - 1), first)

    def found(k: int) -> int:
        return len(spellings.keys() & set(map(tidied, candidates[k][1])))

    def merit(k: int) -> tuple[int, bool]:
        return found(k), found(k) > 0 and len(candidates[k][1]) in (width, width - 1)

    best = first if merit(first) == (len(spellings), True) else max([first, *range(len(candidates))], key=merit)
    line, fields = candidates[best]
    names = [spellings.get(name, name) for name in map(tidied, fields)]
    body = [fields for _, fields in rows[best + 1 :] if len(fields) == len(names) + 1]
    one_short = len(names) + 1 == width and bool(body)
    if one_short and 2 * sum(not fields[-1].strip() for fields in body) > len(body):
        names.append("")
    elif one_short and len({fields[0] for fields in body}) == len(body):
        names.insert(0, "")
    regularity = (regular + (len(fields) != width == len(names))) / len(rows)
    return Header(
        names, line, found(best), regularity, all(typed_number(name) for name in names if name) and not found(best)
    )


class Table(ABC):
    """A header, and rows of text cells below it."""

    name: str
    columns: list[str]
    row_labels: Sequence[str] = ()
    # The first rows or all of them, and whether the table is small enough to survey at once.
    sample: list[Record]
    complete = False
    ragged = "error"
    separator: str | None = None

    @abstractmethod
    def chunks(self, order: Order) -> Iterator[Chunk]:
        """All rows. There is at least one chunk."""

    @cached_property
    def distinct_columns(self) -> list[str]:
        """The column names, with underscores after a repeated one."""
        names: dict[str, None] = {}
        for name in self.columns:
            while name in names:
                name += "_"
            names[name] = None
        return list(names)

    @property
    def has_decimal_points(self) -> bool:
        """Whether a bare 1.234 is surely a decimal, as it is among commas, in a workbook or in JSON."""
        return self.separator is None or (self.separator == "," and len(self.columns) > 1)

    def adopt(self, header: Header | None, records: list[Record]) -> None:
        """Takes the column names and the sample from the first records."""
        if header is None:
            raise AblineError(f"{self.name} has no rows.")
        if header.is_data:
            raise AblineError(
                f"{self.name} has no header: line {header.line} holds numbers. Give the column names with "
                "abline.read(path, names=[...]) or --names."
            )
        self.sample = [record for record in records if record[0] > header.line]
        self.columns, self.row_labels = list(header.names), []
        for place, name in enumerate(header.names):
            if not name:
                self.columns[place] = f"X{place + 1}"
                while self.columns[place] in header.names:
                    self.columns[place] += "_"
                filled = any(fields[place].strip() for _, fields in self.sample if place < len(fields))
                if not (filled and any(header.names[:place])):
                    self.row_labels.append(self.columns[place])

    def first_rows(self, names: Sequence[str]) -> Chunk:
        """The regular rows of the sample."""
        rows = [record for record in self.sample[:SAMPLE_ROWS] if len(record[1]) == len(self.columns)]
        return self._chunk(
            rows[:-1] if rows and self.is_total(rows[-1][1]) else rows,
            Order(names, {}, frozenset(), Care.CAREFUL, False),
            Counter(),
        )

    def is_total(self, fields: list[str]) -> bool:
        """Whether a last row is labelled as the sum of the others."""
        place = next((place for place, text in enumerate(fields) if text.strip()), 0)
        label = fields[place].strip() if fields else ""
        if not _TOTAL.fullmatch(label):
            return False
        others = (other for _, other in self.sample if other != fields and place < len(other))
        return all(other[place].strip() != label for other in others)

    def chunks_of(self, records: Iterable[Record], order: Order) -> Iterator[Chunk]:
        """Checks the width of each record, and gathers the records into chunks."""
        left_out: Counter[str] = Counter()
        regular = self._regular(records, order.keep_blank_rows, left_out)
        size = max(100, _CHUNK_CELLS // len(self.columns))
        rows = list(islice(regular, size))
        while following := list(islice(regular, size)):
            yield self._chunk(rows, order, Counter())
            rows = following
        if rows and not order.keep_blank_rows and self.is_total(rows[-1][1]):
            left_out["total"] += 1
            rows.pop()
        yield self._chunk(rows, order, left_out)

    def _regular(self, records: Iterable[Record], keep_blank_rows: bool, left_out: Counter[str]) -> Iterator[Record]:
        width, blanks, previous = len(self.columns), list[Record](), 0
        for record in records:
            line, fields = record
            if line > previous + 1:
                self._require_closed_quotes(record)
            previous = line
            if not (fields and fields[0].strip()) and is_blank(fields):
                if keep_blank_rows and len(fields) == width > 1:
                    yield record
                elif width == 1 or len(fields) > 1:
                    blanks.append((line, [""] * width))
                continue
            if blanks:
                # Blank rows count only between other rows: at the end of a file they are padding.
                yield from blanks if keep_blank_rows else ()
                left_out["blank"] += 0 if keep_blank_rows else len(blanks)
                blanks = []
            if len(fields) == width:
                yield record
            elif len(fields) > width and is_blank(fields[width:]) and self._trailing_separators():
                yield line, fields[:width]
            elif len(fields) < width and (self.ragged == "pad" or self.columns[len(fields) :] == self.row_labels[-1:]):
                yield line, fields + [""] * (width - len(fields))
            elif fields[0].startswith(("# ", "```")) or (fields[0][:1] == "#" and len(fields) == 1):
                left_out["comment"] += 1
            elif self.ragged == "skip":
                left_out["ragged"] += 1
            else:
                raise AblineError(
                    f"Line {line} of {self.name} has {len(fields)} field{'s' * (len(fields) != 1)}, but the header has "
                    f"{width}: {' | '.join(fields)[:80]!r}. Mend this ragged row, check the separator, or use "
                    "abline.read(path, ragged='skip') or --ragged skip ('pad' fills a short row)."
                )

    def _require_closed_quotes(self, record: Record) -> None:
        """A line break in a quoted field is fine, unless what follows it looks like further rows."""
        for text in record[1]:
            inner = [line.split(self.separator) for line in text.splitlines()[1:] if line]
            if self.separator and inner and len(inner[0]) == len(self.columns) and any(map(typed_number, inner[0])):
                raise AblineError(
                    f"A quote on line {record[0] - text.rstrip().count(chr(10))} of {self.name} is not closed "
                    "on that line, "
                    f"and would swallow the rows below: {text[:40]!r}. Close or remove it."
                )

    def _trailing_separators(self) -> bool:
        """An extra empty field is harmless unless the last column has blanks, when it may be a shifted row's."""
        return all(
            fields[len(self.columns) - 1].strip() for _, fields in self.sample if len(fields) >= len(self.columns)
        )

    def _chunk(self, rows: list[Record], order: Order, left_out: Counter[str]) -> Chunk:
        cells = {}
        for name in order.names:
            place = self.distinct_columns.index(name)
            texts = [fields[place] for _, fields in rows]
            if name in order.plain and not self.complete and polars_can_run():
                import polars as pl

                cells[name] = cells_of_series(pl.Series(texts, dtype=pl.String).str.strip_chars(), name, order)
            else:
                cells[name] = Cells(text_factor(texts))
        return Chunk(len(rows), cells, [line for line, _ in rows], self, left_out)


def cells_of_series(series: object, name: str, order: Order) -> Cells:
    """The cells of a Polars column. Plain numbers are parsed at once, where they are expected."""
    import polars as pl

    from abline.sources import convert

    assert isinstance(series, pl.Series)
    numbers: Array | None = None
    decimal = order.plain.get(name)
    if series.dtype == pl.Float64:
        numbers = series.to_numpy()
        return Cells(None, numbers, int(np.count_nonzero(np.isnan(numbers))) - series.null_count())
    if decimal is not None:
        spelled = series if decimal == "." else series.str.replace_many([".", ","], ["!", "."])
        numbers = spelled.cast(pl.Float64, strict=False).to_numpy()
        if name in order.coded:
            numbers = np.where(
                series.str.contains(f"^(?:{CODE.pattern})$").fill_null(False).to_numpy(), np.nan, numbers
            )
        series = pl.select(pl.when(pl.Series(np.isnan(numbers))).then(series)).to_series()
    texts = convert.from_polars(series, series.name)
    assert isinstance(texts, Factor)
    return Cells(texts, numbers)
