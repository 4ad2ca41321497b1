"""A file or files, with the choices that settle how they are read."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from abline.errors import AblineError, require_choice


@dataclass(frozen=True)
class File:
    """What `read` returns: where the data is and how to read it. Give it to `lm` or `predict`."""

    path: Any
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    date_format: str | None = None
    sheet: str | int | None = None
    skip: int | None = None
    names: tuple[str, ...] | None = None
    ragged: str = "error"

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        defaults = vars(File(self.path))
        return {
            name: value for name, value in vars(self).items() if value is not defaults[name] and value != defaults[name]
        }


def read(
    path: str | os.PathLike[str] | Any,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    missing: str | Iterable[str] = (),
    date_format: str | None = None,
    sheet: str | int | None = None,
    skip: int | None = None,
    names: Iterable[str] | None = None,
    ragged: str = "error",
) -> File:
    """A file with explicit reading options, to pass to `lm` or `predict`. What is not given is worked out.

    Args:
        path: A file, a glob, a folder, "-" for standard input, or an open file.
        separator: One character, or " " for columns aligned with spaces.
        decimal: The decimal mark, "." or ",". The other one then separates thousands.
        encoding: Any that Python knows, such as "shift_jis".
        missing: Further marks of a missing value, such as "-999".
        date_format: A `strptime` format, such as "%d/%m/%Y".
        sheet: A workbook's sheet, by name or by number from 1.
        skip: The number of lines above the header, or above the data if `names` is given.
        names: Column names, for a file without a header. To replace a header, add `skip=1`.
        ragged: What to do with a row that has the wrong number of fields: "error", "skip", or "pad" a short one.
    """
    separator = {"\\t": "\t", "tab": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and not (isinstance(separator, str) and len(separator) == 1 and separator not in '"\r\n'):
        raise AblineError(f"separator={separator!r} must be one character, such as ';'.")
    require_choice("decimal", decimal, [None, ".", ","])
    require_choice("ragged", ragged, ["error", "skip", "pad"])
    if skip is not None and not (isinstance(skip, int) and skip >= 0):
        raise AblineError(f"skip={skip!r} must be a number of lines, 0 or more.")
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise AblineError(f"encoding={encoding!r} is not known. Use a name such as 'utf-8' or 'cp1252'.") from None
    names = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    marks = (
        tuple(map(str, missing)) if isinstance(missing, Iterable) and not isinstance(missing, str) else (str(missing),)
    )
    return File(
        path, separator, decimal, encoding, marks, date_format, sheet, skip, tuple(names) if names else None, ragged
    )
