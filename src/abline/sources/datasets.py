"""The data sets that come with abline."""

from pathlib import Path
from typing import Any

from abline.errors import AblineError, suggestion

NAMES = ("penguins", "mtcars", "anscombe", "survey")


def dataset_path(name: str) -> Path:
    """The CSV file of a bundled data set."""
    if name not in NAMES:
        raise AblineError(f"There is no data set {name!r}. {suggestion(str(name), NAMES, 'data sets')}")
    return Path(__file__).parent.parent / "data" / f"{name}.csv"


def dataset(name: str) -> Any:
    """A bundled data set, as a Polars frame.

    - "penguins": 344 penguins of the Palmer Archipelago, by Gorman, Horst and Hill (CC0).
    - "mtcars": 32 cars from Motor Trend, 1974 (Henderson and Velleman, 1981), as in R's datasets package.
    - "anscombe": Anscombe's quartet (1973), as in R's datasets package.
    - "survey": synthetic. 99 made-up students' weight, height, sex and handedness.
    """
    import polars as pl

    return pl.read_csv(dataset_path(name).read_bytes(), null_values="NA", infer_schema_length=None)
