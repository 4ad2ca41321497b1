"""Changes to the data that must leave the fit alone, or change it in a known way."""

import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from agreement import assert_close, assert_same_table
from samples import garden

from abline import lm
from abline.model import order_statistics

FORMULAS = [
    "height ~ light * soil + damp",
    "height ~ poly(water, 3) + ordered(dose) + pot",
    "height ~ 0 + bed + scale(ph):staked",
]
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def numbers(rows=1_200_000):
    x, z, noise = np.random.default_rng(0).normal(size=(3, rows))
    return {"x": x, "z": z, "g": np.arange(rows) % 7, "y": x - z + noise}


def coefficients(data):
    return np.asarray(lm("y ~ x * z + factor(g)", data).coef).tolist()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("formula", FORMULAS)
class TestInvariance:
    def test_row_order(self, formula, seed):
        data = garden(120, seed)
        assert_same_table(
            lm(formula, data.sample(fraction=1, shuffle=True, seed=seed)).tidy(), lm(formula, data).tidy()
        )

    def test_batch_split(self, formula, seed):
        data = garden(120, seed).sort("soil", "pot", "dose")
        cuts = [0, 0, *sorted(np.random.default_rng(seed).integers(120, size=6)), 120]
        # Dicts are never joined, so each is a batch of its own.
        batches = [data[cuts[k] : cuts[k + 1]].to_dict(as_series=False) for k in range(len(cuts) - 1)]
        split, whole = lm(formula, iter(batches)), lm(formula, data)
        assert_same_table(split.tidy(), whole.tidy())
        assert_close(split.residuals(), whole.residuals())

    def test_integer_weights_are_repeated_rows(self, formula, seed):
        data, formula = garden(120, seed), formula.replace("3)", "3, raw = TRUE)").replace("scale", "I")
        repeated = data[np.repeat(np.arange(120), data["plants"])]
        weighted, plain = lm(formula, data, weights="plants"), lm(formula, repeated)
        assert_close(weighted.coef.values(), plain.coef.values())
        assert_close(weighted.glance()["deviance"], plain.glance()["deviance"])


@pytest.mark.parametrize(("shift", "scale"), [(2.0**30, 1.0), (0.0, 2.0**-70), (-(2.0**20), 2.0**40)])
def test_shifting_and_scaling_a_column(plants, shift, scale):
    before = lm("height ~ dose + soil", plants).tidy()
    after = lm("height ~ dose + soil", plants.with_columns((pl.col("dose") + shift) * scale)).tidy()
    assert_close(after["statistic"][1:], before["statistic"][1:], 1e-12)
    assert_close([after["estimate"][1] * scale], [before["estimate"][1]], 1e-13)


def test_results_repeat_bit_for_bit_with_any_number_of_threads(monkeypatch):
    data, found = numbers(), []
    for threads in "1", "2", "5":
        monkeypatch.setenv("ABLINE_THREADS", threads)
        found.append(coefficients(data))
    assert found[0] == found[1] == found[2]


def test_fits_from_several_threads_and_after_a_fork():
    data = numbers()
    expected = coefficients(data)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(coefficients, [data] * 4)) == [expected] * 4
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(coefficients, [data]).get(60) == expected


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_files_after_a_fork(tmp_path, kind):
    getattr(pl.DataFrame(numbers(40_000)), f"write_{kind}")(path := tmp_path / "data")
    expected = coefficients(path)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_close(pool.apply_async(coefficients, [path]).get(60), expected, 1e-12)


def test_memory_does_not_grow_with_the_rows():
    data, formula = numbers(8_000_000), "y ~ poly(x, 2) + x:z + factor(g)"
    lm(formula, numbers())
    tracemalloc.start()
    lm(formula, data).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


@pytest.mark.parametrize("ties", [False, True])
def test_residual_quantiles_stay_exact_when_rows_are_not_held(monkeypatch, ties):
    monkeypatch.setattr(order_statistics, "_FEW_HERE", 20)
    data = {name: values.round() if ties else values for name, values in numbers(5001).items()}
    fit = lm(
        "y ~ x", iter([{name: values[k : k + 1000] for name, values in data.items()} for k in range(0, 5001, 1000)])
    )
    np.testing.assert_allclose(
        fit.summary().residuals.values, np.quantile(fit.residuals(), [0, 0.25, 0.5, 0.75, 1]), rtol=1e-15
    )


def test_a_late_missing_value_or_infinity_is_found():
    data = numbers()
    data["x"][-5] = np.nan
    assert lm("y ~ x", data).glance()["nobs"][0] == len(data["x"]) - 1
    data["y"][-2] = np.inf
    with pytest.raises(ValueError, match=r"y is infinite .* in row 1199999"):
        lm("y ~ x", data)
