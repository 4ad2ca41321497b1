"""A source over tables of text.

A large file is read once, on the assumption that it goes on as it began. Each chunk is checked against that. If one
does not fit, the whole of each column is surveyed and the pass starts again.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from abline.columns import Batch, Column, Factor, Numeric, text_factor
from abline.errors import AblineError, suggestion
from abline.formula.syntax import quoted_name
from abline.parallel import polars_can_run
from abline.sources import output
from abline.sources.base import Conventions, Piece, Result, Source, Wanted
from abline.sources.frames import as_array
from abline.sources.options import File
from abline.sources.text.reading import Misjudged, Reading
from abline.sources.text.survey import Survey
from abline.sources.text.table import Care, Cells, Chunk, NeedsCare, Order, Table

_LEFT_OUT = {
    "blank": "Blank rows skipped: {}.",
    "comment": "Comment lines skipped: {}.",
    "ragged": "Ragged rows skipped: {}.",
    "total": "The file's last row is labelled as a total, and was left out.",
}


class TextSource(Source):
    """Tables with the same columns, one after another."""

    def __init__(self, tables: list[Table], options: File, keep_blank_rows: bool) -> None:
        self.tables, self.options, self.keep_blank_rows = tables, options, keep_blank_rows
        self.columns, self.row_labels = tables[0].columns, tables[0].row_labels
        self._all_columns = list(dict.fromkeys(name for table in tables for name in table.distinct_columns))
        self.care = Care.TYPED if polars_can_run() else Care.CAREFUL
        self.known: Conventions = {}
        # Both are keyed by the column, and by whether its text is taken as it stands.
        self.readings: dict[tuple[str, bool], Reading] = {}
        self.settled: set[tuple[str, bool]] = set()
        self.marks: dict[str, Counter[str]] = {}
        self.left_out: Counter[str] = Counter()

    def _keys(self, wanted: Wanted) -> list[tuple[str, bool]]:
        keys = [(name, name in wanted.text) for name in wanted.names]
        others = [name for name in self._all_columns if name not in wanted.names] if wanted.original else []
        return keys + [(name, True) for name in others]

    def _chunks(self, keys: Sequence[tuple[str, bool]]) -> Iterator[Chunk]:
        names, coded = [name for name, _ in keys], frozenset(name for name, as_text in keys if as_text)
        for table in self.tables:
            own = [name for name in names if name in table.distinct_columns]
            for chunk in table.chunks(Order(own, self._plain(keys), coded, self.care, self.keep_blank_rows)):
                # A column that is only passed through may be in some of the files.
                chunk.cells |= {
                    name: Cells(text_factor([None] * chunk.size)) for name in names if name not in chunk.cells
                }
                yield chunk

    def _plain(self, keys: Sequence[tuple[str, bool]]) -> dict[str, str]:
        """The columns for the fast number parser, and the decimal mark of each."""
        readings = {key[0]: self.readings[key] for key in keys if key in self.readings}
        plain = {name: reading for name, reading in readings.items() if reading.plain}
        marks = {reading.decimal for reading in plain.values()}
        return {
            name: reading.decimal or ("," if "," in marks and "." not in marks else ".")
            for name, reading in plain.items()
        }

    def _file_decimal(self) -> str | None:
        """The decimal mark that the first rows of all columns agree on."""
        names = list(dict.fromkeys(self.columns))
        first = self.tables[0].first_rows(names)
        marks = {Survey(name, self.options).add(first).decimal for name in names} - {None}
        return marks.pop() if len(marks) == 1 else None

    def _judge(self, key: tuple[str, bool], survey: Survey) -> None:
        self.readings[key] = survey.verdict(
            key[1], self._file_decimal() if survey.needs_context else None, self.known.get(key[0], {})
        )

    def _guess(self, keys: list[tuple[str, bool]]) -> None:
        new = [key for key in keys if key not in self.readings]
        if new and not all(table.complete for table in self.tables):
            new = [key for key in new if key[0] in self.tables[0].distinct_columns]
            first = self.tables[0].first_rows([name for name, _ in new])
            for key in new:
                survey = Survey(key[0], self.options).add(first)
                try:
                    self._judge(key, survey)
                except AblineError:
                    # Later rows may settle what the first leave open.
                    continue
        if any(key not in self.readings for key in keys):
            self._survey(keys)

    def _survey(self, keys: list[tuple[str, bool]]) -> None:
        unsettled = [key for key in keys if key not in self.settled]
        self.care = max(self.care, Care.TEXT)
        plain = self._plain(unsettled)
        while True:
            surveys = [Survey(name, self.options) for name, _ in unsettled]
            try:
                for chunk in self._chunks(unsettled):
                    for survey in surveys:
                        survey.add(chunk, plain.get(survey.name))
                break
            except NeedsCare as more:
                self.care = more.care
        for key, survey in zip(unsettled, surveys, strict=True):
            self._judge(key, survey)
            self.settled.add(key)

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        keys = self._keys(wanted)
        self.known = wanted.conventions
        for table in self.tables:
            for name in set(wanted.names).difference(table.columns):
                raise AblineError(f"{table.name} has no column {name!r}. {suggestion(name, table.columns, 'columns')}")
        self._guess(keys)
        marks: dict[str, Counter[str]] = {name: Counter() for name, _ in keys}
        spellings: dict[str, dict[str, str]] = {name: {} for name, as_text in keys if not as_text}
        left_out = {}
        for chunk in self._chunks(keys):
            columns = {}
            for key in keys:
                columns[key[0]], found = self.readings[key].column(chunk.cells[key[0]], self.options)
                marks[key[0]] += found
            for name, known in spellings.items():
                _require_one_spelling(name, columns[name], known)
            left_out[id(chunk.left_out)] = chunk.left_out
            yield Piece(chunk.size, partial(_identity, columns), partial(self._original, columns))
        self.marks |= marks
        self.left_out = sum(left_out.values(), Counter())
        self.settled.update(keys)

    def _original(self, columns: dict[str, Column]) -> Any:
        return output.frame({name: as_array(_whole(columns[name])) for name in self._all_columns}, "polars")

    def reduce(
        self, wanted: Wanted, function: Callable[[Batch], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        while True:
            try:
                return reduce(combine, super().map(wanted, function))
            except NeedsCare as more:
                self.care = more.care
            except Misjudged:
                if self.settled.issuperset(self._keys(wanted)):
                    raise AblineError(f"{self.tables[0].name} changed while it was being read.") from None
                self._survey(self._keys(wanted))

    def map(self, wanted: Wanted, function: Callable[[Batch], Result]) -> Iterator[Result]:
        # Results that are handed out cannot be taken back, so the readings are proved first.
        if not self.settled.issuperset(self._keys(wanted)) and not all(table.complete for table in self.tables):
            self.reduce(wanted, lambda _: None, lambda *_: None)
        return super().map(wanted, function)

    def per_row(self, wanted: Wanted, function: Callable[[Batch], dict[str, Any]]) -> Any:
        if wanted.original:
            return super().per_row(wanted, function)
        parts = self.reduce(wanted, lambda batch: [function(batch)], list.__add__)
        return output.frame(output.joined(parts), "polars")

    def conventions(self, wanted: Wanted) -> Conventions:
        readings = {key[0]: self.readings[key] for key in self._keys(wanted)}
        found = {
            name: {part: getattr(one, part) for part in ("unit", "decimal", "order") if getattr(one, part)}
            for name, one in readings.items()
        }
        return {name: parts for name, parts in found.items() if parts}

    def notes(self, wanted: Wanted) -> list[str]:
        notes = [_LEFT_OUT[reason].format(f"{count:,}") for reason, count in self.left_out.items()]
        for key in self._keys(wanted):
            name, unit = key[0], self.readings[key].unit
            if marks := self.marks.get(name):
                shown = ", ".join(f"{mark!r} ({count:,})" for mark, count in marks.most_common())
                notes.append(f"Taken as missing in {name}: {shown}.")
            if unit:
                notes.append(f"{name} is in {'percent, so 12% is read as 12' if unit == '%' else unit}.")
        return notes


def _identity(columns: dict[str, Column]) -> dict[str, Column]:
    return columns


def _whole(column: Column) -> Column:
    """Whole numbers as integers, so that they are written back as they came."""
    if isinstance(column, Numeric) and column.unit == "number":
        filled = np.nan_to_num(column.stored, posinf=0.5, neginf=0.5)
        if not (filled % 1).any() and np.abs(filled).max(initial=0) < 2**53:
            return Numeric(filled.astype(np.int64), absent=column.missing())
    return column


def _require_one_spelling(name: str, column: Column, known: dict[str, str]) -> None:
    """Refuses levels that are probably one level typed in two ways."""
    for level in column.levels.tolist() if isinstance(column, Factor) else ():
        loose = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")
        if (other := known.setdefault(loose, level)) != level:
            how, merge = "spacing, letter width or a final full stop", "by correcting the file"
            if other.casefold() == level.casefold():
                how, merge = "letter case", f"with tolower({quoted_name(name)})"
            raise AblineError(
                f"Column {name!r} has levels that differ only in {how}: {other!r} and {level!r}. Merge them {merge}, "
                f"or keep them apart with factor({quoted_name(name)})."
            )
