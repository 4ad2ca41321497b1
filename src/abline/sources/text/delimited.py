"""Splits a delimited text file, gzipped or not, into cells, a few megabytes at a time."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from abline.errors import AblineError
from abline.parallel import ordered_map
from abline.sources.options import File
from abline.sources.streams import reading
from abline.sources.text.table import Care, Chunk, Header, NeedsCare, Order, Record, Table, cells_of_series, find_header

_HEAD_BYTES = 2**17
_HEAD_LINES = 120
_SAMPLE_LINES = 250
_CHUNK_BYTES = 2**23
_SEPARATORS = ("\t", ";", "|", ",", " ")
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_ALIGNED_FIELD = re.compile(r'"((?:[^"\\]|\\.|"")*)"(?!\S)|(\S+)')
_NEWLINE, _QUOTE = ord("\n"), ord('"')


def open_bytes(path: Path) -> Any:
    """The file's content, gunzipped if need be."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if zipped else path.open("rb")


def _encoding_of(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    possible = {
        found
        for match in from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0)
        for found in match.could_be_from_charset
    }
    if possible.isdisjoint(_ENCODINGS):
        raise AblineError(
            f"{name} is not a table in a known format or encoding. If it is text, give encoding= or --encoding."
        )
    return min(possible.intersection(_ENCODINGS), key=_ENCODINGS.index)


def _records(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    if separator == " ":
        for number, line in enumerate(lines, first_line):
            quoted = '"' in line
            yield (
                number,
                [bare or re.sub(r'["\\]"', '"', text) for text, bare in _ALIGNED_FIELD.findall(line)]
                if quoted
                else line.split(),
            )
        return
    csv.field_size_limit(max(csv.field_size_limit(), _CHUNK_BYTES))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for fields in reader:
        yield reader.line_num + first_line - 1, fields


class DelimitedFile(Table):
    """CSV and its relatives."""

    separator: str

    def __init__(self, path: Path, name: str, options: File, hints: Sequence[str]) -> None:
        self.path, self.name, self.ragged = path, name, options.ragged
        with reading(name):
            with open_bytes(self.path) as file:
                head = file.read(_HEAD_BYTES)
                # Whole lines, and at least a few, however wide the table is.
                head += (
                    b"".join(islice(file, 1 if head.count(b"\n") > 5 or b"\r" in head else 6))
                    if b"\n" in head or b"\r" not in head
                    else b""
                )
                self.complete = not file.read(1)
            # The newline of UTF-16 ends half way through a character.
            probe = head if self.complete or not head.startswith((b"\xff\xfe", b"\xfe\xff")) else head[:4]
            self.encoding, self.declared = options.encoding or _encoding_of(probe, name), bool(options.encoding)
            text = head.decode(self.encoding, "strict" if self.complete else "ignore")
            if len(re.findall(r"[\0-\x08\x0e-\x19]", text[:4096])) > max(1, len(text[:4096]) // 50):
                raise AblineError(
                    f"{name} is binary, not a table. If it is text after all, give encoding= or --encoding."
                )
            lines = list(io.StringIO(text.removeprefix("\ufeff"), newline=None))
            self.lone_returns = bool(re.search("\r[^\n]", text))
            self.separator, header = self._dialect(lines[: _HEAD_LINES + (options.skip or 0)], options, hints)
            self.header_line = header.line if header else 0
            if not self.complete:
                lines = lines[: min(len(lines) - 1, self.header_line + _SAMPLE_LINES)]
            self.spaced_quotes = f'{self.separator} "' in text
            self.adopt(header, list(_records(lines, self.separator)))

    def _dialect(self, lines: list[str], options: File, hints: Sequence[str]) -> tuple[str, Header | None]:
        """The separator under which the expected names appear and the rows are most regular."""
        if options.skip is not None and options.skip >= len(lines) and not self.complete:
            raise AblineError(
                f"skip={options.skip} is too far into {self.name}: the header must be in its first 128 kB."
            )
        stated = re.fullmatch(r'"?sep=(.)"?\n', lines[0]) if lines else None
        given = options.separator or (stated and stated[1])
        text = "".join(lines)
        found: dict[str, Header] = {}
        for separator in [given] if given else [one for one in _SEPARATORS if one in text or one == ","]:
            records = list(_records(lines[bool(stated) :], separator, 1 + bool(stated)))
            if header := find_header(records, options, hints):
                found[separator] = header

        def merit(separator: str) -> tuple[int, bool, float]:
            header = found[separator]
            unsplit = separator == " " and any(mark in name for name in header.names for mark in ",;|")
            return header.hints_found, len(header.names) > 1 and not header.is_data and not unsplit, header.regularity

        best = max(found, key=merit, default=",")
        return best, found.get(best)

    def _blocks(self) -> Iterator[bytes]:
        """The file as runs of whole lines, in an encoding that agrees with ASCII."""
        with reading(self.name), open_bytes(self.path) as file:
            if self.declared or self.lone_returns or self.encoding in ("utf_16", "utf_32"):
                text = io.TextIOWrapper(file, self.encoding)
                while block := text.read(_CHUNK_BYTES) + text.readline():
                    yield block.encode()
                return
            if isinstance(file, gzip.GzipFile):
                while data := file.read(_CHUNK_BYTES):
                    yield data + file.readline()
                return
            while True:
                # Finding the end of the line first spares copying the block to complete it.
                start = file.tell()
                file.seek(_CHUNK_BYTES, io.SEEK_CUR)
                size = _CHUNK_BYTES + len(file.readline())
                file.seek(start)
                if not (data := file.read(size)):
                    return
                yield data

    def chunks(self, order: Order) -> Iterator[Chunk]:
        if self.complete:
            return self.chunks_of(self.sample, order)
        irregular = (
            self.separator == " " or not self.separator.isascii() or self.spaced_quotes or len(self.columns) == 1
        )
        if order.care == Care.CAREFUL or irregular:
            return self.chunks_of(self._careful_records(), order)
        return self._quick_chunks(order)

    def _decoded(self, block: bytes) -> str:
        return block.decode("utf_8" if block.isascii() else _encoding_of(block, self.name))

    def _careful_records(self) -> Iterator[Record]:
        texts = (self._decoded(block).removeprefix("\ufeff") for block in self._blocks())
        lines = (line for text in texts for line in io.StringIO(text, newline=None))
        with reading(self.name):
            yield from _records(islice(lines, self.header_line, None), self.separator, self.header_line + 1)

    def _bodies(self, drop_total: bool, left_out: Counter[str]) -> Iterator[bytes]:
        """The blocks without the header above and any padding or total below."""
        blocks = self._blocks()
        block = next(blocks).removeprefix(b"\xef\xbb\xbf").split(b"\n", self.header_line)[-1]
        for following in blocks:
            yield block
            block = following
        block = block.rstrip(b"\r\n")
        rest, _, last = block.rpartition(b"\n")
        if drop_total and self.is_total(next(_records([self._decoded(last)], self.separator))[1]):
            left_out["total"] += 1
            block = rest
        if block:
            yield block + b"\n"

    def _quick_chunks(self, order: Order) -> Iterator[Chunk]:
        line, left_out = self.header_line + 1, Counter[str]()
        for chunk in ordered_map(partial(self._split, order), self._bodies(not order.keep_blank_rows, left_out)):
            chunk.lines, chunk.left_out = line, left_out
            line += chunk.size
            yield chunk

    def _split(self, order: Order, block: bytes) -> Chunk:
        import polars as pl

        places = {name: self.distinct_columns.index(name) for name in order.names}
        last = len(self.columns) - 1
        marks = set(order.plain.values())
        typed = order.care == Care.TYPED and len(marks) == 1 and self.separator not in marks
        numeric = {places[name] for name in order.plain if typed and name not in order.coded}
        if (order.care > Care.TYPED or self.encoding == "cp1252") and not block.isascii():
            block = self._decoded(block).encode()
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=self.separator,
                schema={str(place): pl.Float64 if place in numeric else pl.String for place in range(last + 1)},
                columns=sorted({*places.values(), last}),
                null_values={str(place): "NA" for place in numeric} or None,
                decimal_comma=typed and marks == {","},
            )
        except pl.exceptions.PolarsError:
            raise NeedsCare(Care(order.care + 1)) from None
        if not self._is_regular(block, frame.height, frame.width > last, frame[str(last)].has_nulls()):
            raise NeedsCare(Care.CAREFUL)
        cells = {name: cells_of_series(frame[str(place)], name, order) for name, place in places.items()}
        return Chunk(frame.height, cells, 0, self)

    def _is_regular(self, block: bytes, rows: int, all_read: bool, last_has_blanks: bool) -> bool:
        """Whether each line is one full row. Polars pads a short row, and sees a long one only if it reads it all."""
        width, quoted = len(self.columns), b'"' in block
        if all_read and not last_has_blanks and not quoted:
            return True
        data, separator = np.frombuffer(block, np.uint8), ord(self.separator)
        if not (quoted or last_has_blanks):
            return bool(np.count_nonzero(data == separator) == rows * (width - 1))
        marks = data[(data == separator) | (data == _NEWLINE) | (data == _QUOTE)]
        if quoted:
            is_quote = marks == _QUOTE
            inside = np.logical_xor.accumulate(is_quote)
            if (marks[inside] == _NEWLINE).any():
                return False
            marks = marks[~(inside | is_quote)]
        blank = self.separator.encode() * (width - 1)
        has_blank_row = last_has_blanks and any(b"\n" + blank + end in b"\n" + block for end in (b"\n", b"\r"))
        return not has_blank_row and marks.tobytes() == (blank + b"\n") * rows
