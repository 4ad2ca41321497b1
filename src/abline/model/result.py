"""What all results share: a table, and a printed form."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.columns import Array
from abline.errors import suggestion
from abline.sources import output

Columns = dict[str, Any]


class Printed:
    """Shows its text in a terminal and in a notebook alike."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from abline.present.markup import preformatted

        return preformatted(str(self))


@dataclass(frozen=True, eq=False, repr=False)
class Result(Printed):
    """A result that prints well, and whose numbers are in `tidy()`."""

    columns: Columns
    library: str

    def tidy(self) -> Any:
        """The numbers as a frame."""
        return output.frame({name: np.array(values) for name, values in self.columns.items()}, self.library)


def texts(items: Sequence[str | None]) -> Array:
    """A column of text."""
    return np.array(items, dtype=object)


def one_row(values: Mapping[str, Any]) -> Columns:
    """Single values as the columns of a frame."""
    return {name: np.atleast_1d(value) for name, value in values.items()}


class Coefficients(Printed, Mapping[str, float]):
    """Estimates by name, in the model's order. Aliased ones are NaN. `numpy.asarray` gives the values."""

    def __init__(self, names: Sequence[str], values: Array) -> None:
        self._names, self._values = list(names), values.copy()
        self._places = {name: place for place, name in enumerate(names)}

    def __getitem__(self, name: str) -> float:
        if name not in self._places:
            raise KeyError(f"There is no coefficient {name!r}. {suggestion(str(name), self._names, 'coefficients')}")
        return float(self._values[self._places[name]])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._values, dtype=dtype)

    def __str__(self) -> str:
        from abline.present.layout import LINE_WIDTH, named_vector

        return named_vector(self._names, self._values.tolist(), digits=7, line=LINE_WIDTH)
