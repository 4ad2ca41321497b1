"""The result of `lm(..., by=)`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from abline.atomic import PathLike
from abline.design import levels
from abline.errors import AblineError, listed
from abline.model import inference, prediction
from abline.model.fit import Fit
from abline.model.group_rows import predict_by_group, with_keys
from abline.model.groups import Groups, one_group
from abline.model.result import Columns, Printed
from abline.sources import convert, output

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class UnknownGroupError(AblineError, KeyError):
    """No group has this key."""

    __str__ = AblineError.__str__


class Fits(Printed, Mapping[Any, Fit]):
    """One model for each group, in the order of the keys' levels. `fits[key]` is that group's `Fit`."""

    def __init__(self, groups: Groups) -> None:
        self._groups = groups

    @property
    def dropped(self) -> int:
        """The number of rows that were left out because their key is missing."""
        return self._groups.keyless

    def tidy(self, level: float = 0.95) -> Any:
        """The keys, then each group's coefficient table."""
        return output.frame(coefficient_columns(self._groups, level), self._groups.model.library)

    def glance(self) -> Any:
        """The keys, each group's figures, the rows it `dropped`, and the `reason` if some figures are missing."""
        return output.frame(figure_columns(self._groups), self._groups.model.library)

    def predict(
        self, newdata: Any = None, interval: str | None = None, level: float = 0.95, *, output: PathLike | None = None
    ) -> Any:
        """The keys, then each row's prediction from its own group's model. See `Fit.predict`."""
        model = self._groups.model
        compute = partial(predict_by_group, self._groups.detached(), prediction.predictor(model, interval, level))
        return prediction.predictions(model, newdata, compute, output)

    def plot(self, keys: Sequence[Any] | None = None, **options: Any) -> "Figure":
        """A panel for each group, or for those in `keys`. The options are those of `Fit.plot`."""
        from abline.model.pictures import facets
        from abline.present.plots.effects import plot_facets

        chosen = None if keys is None else [self._index(key) for key in keys]
        return plot_facets(facets(self._groups, chosen, **options))

    def _index(self, key: Any) -> int:
        groups, parts = self._groups, list(key) if isinstance(key, tuple | list) else [key]
        place = -1
        if len(parts) == len(groups.key_columns):
            place = levels.positions(
                levels.crossed([convert.from_python([part], "key") for part in parts]).levels, groups.keys
            ).max(initial=-1)
        if place < 0:
            raise UnknownGroupError(f"There is no group {key!r}. The groups are: {listed(map(repr, self))}.")
        return int(place)

    def __getitem__(self, key: Any) -> Fit:
        return Fit(one_group(self._groups, self._index(key)))

    def __contains__(self, key: object) -> bool:
        try:
            return self._index(key) >= 0
        except AblineError:
            return False

    def __iter__(self) -> Iterator[Any]:
        columns = [values.tolist() for values in self._groups.key_columns.values()]
        return iter(columns[0]) if len(columns) == 1 else zip(*columns, strict=True)

    def __len__(self) -> int:
        return len(self._groups.keys)

    def __getstate__(self) -> dict[str, Any]:
        model = self._groups.model
        portable = model.data is None or model.data.source.portable
        return {"_groups": self._groups if portable else replace(self._groups, model=replace(model, data=None))}

    def __str__(self) -> str:
        from abline.present.analyses import groups_text

        return groups_text(self._groups, coefficient_columns(self._groups, 0.95))


def groups_of(fits: Fits) -> Groups:
    """The models behind grouped fits."""
    return fits._groups


def coefficient_columns(groups: Groups, level: float) -> Columns:
    """The columns of `Fits.tidy`."""
    table = inference.coefficient_table(groups.model, level)
    group, term = np.nonzero(groups.visible.T)
    columns = {name: values[term] if name == "term" else values[term, group] for name, values in table.items()}
    return with_keys({name: values[group] for name, values in groups.key_columns.items()}, columns)


def figure_columns(groups: Groups) -> Columns:
    """The columns of `Fits.glance`."""
    figures, counts = inference.model_figures(groups.model), groups.model.counts
    figures["df"] = np.maximum(figures["df"], 0)
    return with_keys(
        groups.key_columns, figures | {"dropped": counts.selected - counts.complete, "reason": groups.reasons}
    )
