"""Gathers evidence on what a column of text holds, and reaches a verdict or says why there is none."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from abline.errors import AblineError, listed
from abline.formula.syntax import quoted_name
from abline.sources.options import File
from abline.sources.text.dates import typed_date
from abline.sources.text.numbers import CODE, PLAIN, typed_number
from abline.sources.text.reading import LOGICALS, Reading, is_missing, is_missing_number
from abline.sources.text.table import Cells, Chunk, tidied

# With no more different values than this, "10mg" and "20mg" are labels rather than measurements.
_FEW_LABELS = 10
_FACTOR_HINT = "take the text as it stands with factor({})"


@dataclass
class Survey:
    """Counts the cells of each kind. `examples` keeps the first cell, and its place, that shows each thing."""

    name: str
    options: File
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)
    units: dict[str, tuple[str, str]] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)

    def add(self, chunk: Chunk, decimal: str | None = None) -> "Survey":
        """Takes in a chunk, whose plain numbers may have been parsed with the mark `decimal`."""
        cells: Cells = chunk.cells[self.name]
        if cells.numbers is not None and (parsed := ~np.isnan(cells.numbers)).any():
            self.counts["number"] += int(parsed.sum())
            row = int((cells.numbers % 1 > 0).argmax()) if (cells.numbers % 1 > 0).any() else int(parsed.argmax())
            example = (f"{cells.numbers[row]:.15g}".replace(".", decimal or "."), chunk.place(row))
            self.units.setdefault("", example)
            for thing in ["not date", *([f"decimal {decimal}"] if cells.numbers[row] % 1 > 0 else [])]:
                self.examples.setdefault(thing, example)
        if cells.texts is not None:
            codes, first, counts = np.unique(cells.texts.codes, return_index=True, return_counts=True)
            for index in np.argsort(first).tolist():
                if codes[index] >= 0:
                    self._add_cell(
                        tidied(cells.texts.levels[codes[index]]), int(counts[index]), chunk, int(first[index])
                    )
        return self

    def _add_cell(self, text: str, count: int, chunk: Chunk, row: int) -> None:
        if is_missing(text, self.options):
            return
        kind, things, unit = self._classified(text)
        self.counts[kind] += count
        if "either point" in things and chunk.table.has_decimal_points and PLAIN.fullmatch(text):
            things.append("bare point")
        elif "decimal ," in things and "." in text:
            things.append("points in thousands")
        elif "either point" in things and (chunk.table.separator == ";" or unit == "€"):
            things.append("doubtful point")
        if kind == "word" and len(self.labels) <= _FEW_LABELS:
            self.labels.add(text)
        if unit is not None and unit not in self.units and len(self.units) <= _FEW_LABELS:
            self.units[unit] = (text, chunk.place(row))
        for thing in things:
            if thing not in self.examples:
                self.examples[thing] = (text, chunk.place(row))

    def _classified(self, text: str) -> tuple[str, list[str], str | None]:
        """A cell's kind, what it shows, and its unit if it is a number."""
        if is_missing_number(text):
            return "mark", ["not plain"], None
        number = typed_number(text)
        if (number is None or self.options.date_format) and (date := typed_date(text, self.options.date_format)):
            things = ["not plain", "not number", *(["time"] if date.has_time else [])]
            if date.year_first:
                things.append("either end")
            elif date.day_first is None or date.month_first is None:
                things.append(
                    "not date"
                    if date.day_first == date.month_first
                    else "day first"
                    if date.month_first is None
                    else "month first"
                )
            elif date.day_first != date.month_first:
                things.append("either order")
            return "date", things, None
        if number is None:
            return "logical" if text.lower() in LOGICALS else "text", ["not plain", "not number", "not date"], None
        things = ["not date"]
        if number.with_point is None or number.with_comma is None:
            things.append("decimal ," if number.with_point is None else "decimal .")
        elif number.with_point != number.with_comma:
            things.append("either comma" if "," in text else "either point")
        if CODE.fullmatch(text) or not PLAIN.fullmatch(text.replace(",", ".", 1)):
            things.append("not plain")
        if not PLAIN.fullmatch(text.replace(",", ".", 1)):
            things.append("dressed")
        if number.has_word and (" " in text or "." in text):
            things.append("measurement")
        return "word" if number.has_word else "number", things + ["word"] * number.has_word, number.unit

    def _marks(self) -> list[str]:
        """The decimal marks that some cell proves. A bare 1.450 does, unless another cell is like 5.196,25."""
        if "bare point" in self.examples and "points in thousands" not in self.examples:
            self.examples.setdefault("decimal .", self.examples["bare point"])
        return [mark for mark in ".," if f"decimal {mark}" in self.examples]

    @property
    def decimal(self) -> str | None:
        """The decimal mark that a numeric column proves."""
        marks = self._marks()
        return marks[0] if len(marks) == 1 and 2 * self.counts["number"] > self.counts.total() else None

    @property
    def needs_context(self) -> bool:
        """Whether other columns could decide its decimal mark."""
        return self.decimal is None and not {"either comma", "either point"}.isdisjoint(self.examples)

    def verdict(self, as_text: bool, file_decimal: str | None, known: dict[str, str]) -> Reading:
        """How to read the column. `file_decimal` is the mark that the other columns agree on.

        `known` is how the column was written when a model was fitted.
        """
        counts = self.counts
        filled = counts.total() - counts["mark"]
        if known.get("kind") == "text":
            return Reading("text")
        if filled and counts["logical"] == filled:
            return Reading("logical")
        if as_text:
            try:
                reading = self.verdict(False, file_decimal, known)
            except AblineError:
                return Reading("text")
            if (
                counts["mark"]
                or reading.kind == "datetime"
                or (reading.kind == "number" and "not plain" in self.examples)
            ):
                return Reading("text")
            return replace(reading, coded=True)
        if 2 * counts["date"] > filled:
            return self._date_verdict(known.get("order"))
        one_unit = len(self.units) == 1 and ("measurement" in self.examples or known.get("unit") in self.units)
        measured = counts["word"] and (one_unit or (len(self.labels) > _FEW_LABELS and sum(map(bool, self.units)) <= 3))
        if 2 * (counts["number"] + counts["word"] * measured) > filled or not filled:
            reading = self._number_verdict(file_decimal or known.get("decimal"), bool(measured))
            units = {reading.unit, known.get("unit", reading.unit)}
            if filled and len(units) > 1 and ("%" in units or "" not in units):
                raise AblineError(
                    f"Column {self.name!r} was in {known['unit']} when the model was fitted. "
                    "Write it that way here too."
                )
            return reading
        return Reading("text")

    def _refusal(self, problem: str, *ways_out: str) -> AblineError:
        ways = ", ".join(ways_out)
        return AblineError(f"Column {self.name!r} {problem}. {ways}, or {_FACTOR_HINT.format(quoted_name(self.name))}.")

    def _shown(self, thing: str) -> str:
        return "{!r} on {}".format(*self.examples[thing])

    def _stray(self, holds: str, thing: str) -> AblineError:
        mark = self.examples[thing][0]
        way_out = f"treat it as missing with abline.read(path, missing=[{mark!r}]) or --missing"
        return self._refusal(f"holds {holds}, but has {self._shown(thing)}", "Correct that cell", way_out)

    def _number_verdict(self, file_decimal: str | None, measured: bool) -> Reading:
        if "not number" in self.examples or ("word" in self.examples and not measured):
            raise self._stray("numbers", "not number" if "not number" in self.examples else "word")
        units = [unit for unit in self.units if unit]
        if len(units) > 1 or ("" in self.units and (units == ["%"] or measured)):
            shown = listed("{!r} on {}".format(*example) for example in self.units.values())
            raise self._refusal(f"mixes units: {shown}", "Write all cells in one unit")
        way_out = "abline.read(path, decimal=',') or decimal='.' (--decimal)"
        marks = self._marks()
        if self.options.decimal and marks and marks != [self.options.decimal]:
            raise self._stray(
                f"numbers with the decimal mark {self.options.decimal!r}",
                f"decimal {'.' if self.options.decimal == ',' else ','}",
            )
        if len(marks) > 1:
            shown = f"{self._shown('decimal .')} and {self._shown('decimal ,')}"
            raise self._refusal(f"mixes decimal marks: {shown}", "Write all cells with one mark")
        decimal = self.options.decimal or (marks[0] if marks else file_decimal)
        for thing, mark in ("either comma", "comma"), ("doubtful point", "point"):
            if decimal is None and thing in self.examples:
                problem = (
                    f"is ambiguous: in {self._shown(thing)} the {mark} could be a decimal mark or separate thousands"
                )
                raise self._refusal(problem, f"Say which with {way_out}")
        grouped = ("either point" if decimal == "," else "either comma") in self.examples
        plain = not (grouped or "dressed" in self.examples)
        return Reading("number", decimal, units[0] if units else "", plain=plain)

    def _date_verdict(self, known_order: str | None) -> Reading:
        if "not date" in self.examples:
            raise self._stray("dates", "not date")
        orders = [order for order in ("day first", "month first") if order in self.examples]
        way_out = "abline.read(path, date_format='%d/%m/%Y') or '%m/%d/%Y' (--date-format)"
        if len(orders) > 1:
            shown = f"{self._shown('day first')} and {self._shown('month first')}"
            raise self._refusal(f"mixes the order of day and month: {shown}", "Write all dates one way")
        if "either end" in self.examples:
            problem = f"is ambiguous: in {self._shown('either end')} the year could be first or last"
            raise self._refusal(
                problem, "Give the format with abline.read(path, date_format='%y-%m-%d') (--date-format)"
            )
        order = orders[0] if orders else known_order
        if order is None and "either order" in self.examples:
            problem = f"is ambiguous: in {self._shown('either order')} the day and month could swap"
            raise self._refusal(problem, f"Give the format with {way_out}")
        return Reading("datetime" if "time" in self.examples else "date", order=order)
