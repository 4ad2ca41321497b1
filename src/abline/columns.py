"""The two kinds of column that every source is turned into, and a batch of them."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Unit = Literal["number", "logical", "date", "datetime"]
SECONDS_PER_DAY = 86_400


@dataclass(slots=True)
class Numeric:
    """Numbers as they are stored. Dates are days and date-times are seconds since 1970.

    A missing float is NaN. Integers mark theirs in `absent`, so that large keys stay exact.
    """

    stored: Array
    unit: Unit = "number"
    absent: Array | None = None

    def __len__(self) -> int:
        return len(self.stored)

    @property
    def values(self) -> Array:
        """The numbers as float64, with NaN for a missing one."""
        if self.absent is not None:
            return np.where(self.absent, np.nan, self.stored)
        return self.stored.astype(np.float64, copy=False)

    def missing(self) -> Array:
        """True where there is no value."""
        return np.isnan(self.stored) if self.absent is None else self.absent

    def take(self, rows: Array | slice) -> "Numeric":
        """Some of the rows."""
        return Numeric(self.stored[rows], self.unit, None if self.absent is None else self.absent[rows])


@dataclass(slots=True)
class Factor:
    """Positions in `levels`, with -1 for a missing value. Some levels may have no rows.

    Unless they are `declared`, the levels are in no particular order and differ from batch to batch.
    """

    codes: Array
    levels: Array
    declared: bool = False
    ordered: bool = False
    baseline: str | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def missing(self) -> Array:
        """True where there is no value."""
        return self.codes < 0

    def take(self, rows: Array | slice) -> "Factor":
        """Some of the rows."""
        return Factor(self.codes[rows], self.levels, self.declared, self.ordered, self.baseline)

    def lookup(self, per_level: Array, missing: object) -> Array:
        """For each row, the entry of `per_level` that belongs to its level."""
        return np.append(per_level, np.array([missing], dtype=per_level.dtype)).take(self.codes)

    def relabelled(self, labels: list[str | None]) -> "Factor":
        """Gives each level a new label. Equal labels merge, and None makes a level missing."""
        distinct = text_factor(labels)
        unchanged = len(distinct.levels) == len(labels)
        codes = self.codes if unchanged else self.lookup(distinct.codes, -1)
        return Factor(codes, distinct.levels, self.declared, self.ordered)


Column = Numeric | Factor


def text_factor(texts: list[Any]) -> Factor:
    """The factor of a list in which None is a missing value."""
    position = dict.fromkeys(texts, -1)
    levels = [text for text in position if text is not None]
    position.update(zip(levels, range(len(levels)), strict=True))
    codes = np.fromiter(map(position.__getitem__, texts), np.intp, len(texts))
    return Factor(codes, np.array(levels, dtype=object))


@dataclass(slots=True)
class Batch:
    """Consecutive rows of a source. `start` counts the rows before them."""

    columns: dict[str, Column]
    size: int
    start: int = 0
    whole: bool = False
    partition: int | None = None
    # Whether the rows are made up, for a plot, so that one that cannot be predicted is a gap and not an error.
    invented: bool = False
    # The rows as the user would know them, for results that repeat the data.
    original: Any = field(default=None, repr=False)

    def place(self, row: int) -> str:
        """Where a row of this batch is, counted from 1 as R does."""
        within = "" if self.partition is None else f" of partition {self.partition}"
        return f"row {self.start + row + 1}{within}"
