"""R's lm() workflow for Python: its formulas, names and printed summary, exactly and at the speed of reading the data.

>>> import abline
>>> fit = abline.lm("body_mass_g ~ flipper_length_mm", abline.dataset("penguins"))
>>> round(fit.coef["flipper_length_mm"], 2)
49.69
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from abline.errors import AblineError

if TYPE_CHECKING:
    from abline.formula.linearity import is_linear
    from abline.model.anova import anova
    from abline.model.comparison import compare
    from abline.model.fit import Fit
    from abline.model.fits import Fits
    from abline.model.lines import binned_means, line_errors
    from abline.model.lm import lm
    from abline.model.loading import load
    from abline.model.simulation import sampling_study
    from abline.sources.datasets import dataset
    from abline.sources.options import read

__version__ = "0.1.0"
__all__ = [
    "AblineError",
    "Fit",
    "Fits",
    "anova",
    "binned_means",
    "compare",
    "dataset",
    "is_linear",
    "line_errors",
    "lm",
    "load",
    "read",
    "sampling_study",
]

# Each name is imported on first use, so that a small job pays only for what it needs.
_HOMES = {
    "Fit": "model.fit",
    "Fits": "model.fits",
    "anova": "model.anova",
    "binned_means": "model.lines",
    "compare": "model.comparison",
    "dataset": "sources.datasets",
    "is_linear": "formula.linearity",
    "line_errors": "model.lines",
    "lm": "model.lm",
    "load": "model.loading",
    "read": "sources.options",
    "sampling_study": "model.simulation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'abline' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"abline.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
