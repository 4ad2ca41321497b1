"""Seeded synthetic data for the tests."""

import numpy as np
import polars as pl


def garden(rows=90, seed=0, gaps=True):
    """Made-up plants, with numbers on different scales, factors, weights and a few missing values."""
    rng = np.random.default_rng(seed)
    light, water = rng.uniform(1, 9, rows).round(2), rng.gamma(4, 30, rows).round(1)
    soil = rng.choice(["clay", "loam", "sand"], rows, p=[0.3, 0.45, 0.25])
    dose = rng.choice([1, 2, 5, 10], rows)
    noise = rng.normal(size=rows) * (1 + light / 4)
    frame = pl.DataFrame(
        {
            "height": (20 + 2 * light + water / 40 + 3 * (soil == "loam") + 0.3 * dose + noise).round(2),
            "light": light,
            "water": water,
            "ph": (6.5 + rng.normal(size=rows) / 3).round(2),
            "soil": soil,
            "bed": rng.choice(["east", "west"], rows),
            "dose": dose,
            "staked": rng.random(rows) < 0.4,
            "site": rng.integers(1, 16, rows),
            "plants": rng.integers(1, 5, rows),
        }
    )
    if not gaps:
        return frame
    return frame.with_columns(
        damp=pl.when(pl.Series(rng.random(rows) > 0.06)).then(pl.Series(rng.uniform(0, 1, rows).round(3))),
        pot=pl.when(pl.Series(rng.random(rows) > 0.05)).then(pl.Series(rng.choice(["big", "small"], rows))),
    )


def write_for_r(frame, path):
    logicals = pl.selectors.boolean().cast(pl.String).str.to_uppercase()
    frame.with_columns(logicals).write_csv(path, null_value="NA")
