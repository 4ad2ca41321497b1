"""Several models side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.errors import AblineError
from abline.model.fit import Fit, models_of
from abline.model.inference import coefficient_table, model_figures
from abline.model.result import Result, texts
from abline.model.state import Model


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """A table with a column for each model. `tidy()` has the `model` and then the columns of `Fit.tidy`."""

    names: list[str]
    models: list[Model]
    figures: list[dict[str, Any]]

    def to_markdown(self) -> str:
        """The table as Markdown."""
        from abline.present import analyses, markup

        return markup.markdown(analyses.comparison_grid(self))

    def to_latex(self) -> str:
        """The table as a LaTeX tabular, which needs no packages."""
        from abline.present import analyses, markup

        return markup.latex(analyses.comparison_grid(self))

    def to_html(self) -> str:
        """The table as HTML."""
        from abline.present import analyses, markup

        return markup.html_table(analyses.comparison_grid(self))

    def _repr_html_(self) -> str:
        return self.to_html()

    def __str__(self) -> str:
        from abline.present import analyses, markup

        return markup.plain(analyses.comparison_grid(self))


def compare(*fits: Fit, names: Sequence[str] | None = None) -> Comparison:
    """Sets models side by side, as for a paper. `names` head the columns, in place of (1), (2), ..."""
    models = models_of(fits, "compare")
    headings = [f"({k + 1})" for k in range(len(models))] if names is None else list(map(str, names))
    if isinstance(names, str) or len(set(headings)) != len(models) or len(headings) != len(models):
        raise AblineError(f"names= must be a list with a different name for each of the {len(models)} models.")
    tables = [coefficient_table(model, 0.95) for model in models]
    columns = {"model": np.repeat(texts(headings), [len(table["term"]) for table in tables])}
    columns |= {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return Comparison(columns, models[0].library, headings, models, [model_figures(model) for model in models])
