"""Seeded synthetic tables: a response y, numbers x1, x2, ..., and factors."""

import numpy as np
import polars as pl


def table(rows, predictors, *, noise=1.0, levels=(), kind="enum", weights=False):
    """`levels` gives the size of the factors g and h, whose `kind` is "enum", "string" or "integer"."""
    rng = np.random.default_rng(rows + predictors)
    columns = {f"x{k + 1}": rng.normal(k % 7, 1 + k % 3, rows) for k in range(predictors)}
    y = 3 + noise * rng.normal(size=rows) + sum(values * rng.normal(0, 0.5) for values in columns.values())
    for name, count in zip("gh", levels, strict=False):
        codes = rng.integers(count, size=rows)
        y += rng.normal(size=count)[codes]
        labels = [f"level{k}" for k in range(count)]
        named = pl.Series(labels, dtype=pl.Enum(labels) if kind == "enum" else pl.String)
        columns[name] = codes if kind == "integer" else named.gather(codes)
    return pl.DataFrame({"y": y, **columns} | ({"w": rng.uniform(0.5, 2, rows)} if weights else {}))


def with_gaps(frame):
    """About 5% of the rows get a missing value."""
    rng = np.random.default_rng(0)
    holes = {name: pl.Series(rng.random(frame.height) > 0.05 / frame.width) for name in frame.columns}
    return frame.select(pl.when(kept).then(pl.col(name)) for name, kept in holes.items())


def in_chunks(frame, rows=65_536):
    return pl.concat([part.rechunk() for part in frame.iter_slices(rows)], rechunk=False)


def predictors(frame):
    return [name for name in frame.columns if name.startswith("x")]


def as_pandas(frame):
    """Polars would make an Enum an ordered categorical, which is another model."""
    pandas = frame.to_pandas()
    return pandas.assign(**{name: pandas[name].cat.as_unordered() for name in pandas.select_dtypes("category")})
