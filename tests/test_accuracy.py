"""Digits, against exact rational arithmetic, on each route through the sums."""

from fractions import Fraction

import numpy as np
import pytest
from agreement import exact_fit, refusal, solve_exactly

from abline import lm
from abline.moments.accumulate import Observations, accumulate


def digits(got, exact):
    return -np.log10(np.abs(np.asarray(got) / np.asarray(exact) - 1).max() + 1e-17)


def assert_digits(fit, exact, wanted):
    assert min(digits(fit.tidy()["estimate"], exact[0]), digits(fit.tidy()["std_error"], exact[1])) >= wanted


def problems(rng, rows):
    year, seconds, x = rng.integers(1990, 2025, rows) * 1.0, 1.7e9 + rng.uniform(0, 3600, rows), rng.uniform(5, 6, rows)
    noise, many = rng.normal(size=rows), list(rng.normal(1000, 1, (11, rows)))
    return {
        "cubic in years": ([year, year**2, year**3], (year - 2000) ** 3 / 100 + noise),
        "timestamps": ([seconds], 1e-3 * seconds + 7e5 + noise),
        "quintic": ([x**k for k in range(1, 6)], np.sin(4 * x) + noise / 100),
        "nearly perfect": ([x, noise], 3 + 2 * x - noise + 1e-7 * rng.normal(size=rows)),
        "wide, offset": (many, sum(many) + 500 + noise),
        "wide, nearly perfect": (many, sum(many) + 500 + 1e-7 * noise),
    }


@pytest.mark.parametrize("name", problems(np.random.default_rng(0), 5))
@pytest.mark.parametrize(("repeats", "weighted"), [(1, False), (1, True), (50, False), (10_000, False), (10_000, True)])
def test_ill_conditioned_problems(name, repeats, weighted):
    """Repeating 200 rows in a random order leaves the exact answer known at two million rows."""
    rng = np.random.default_rng(1)
    (columns, y), weights = problems(rng, 200)[name], rng.uniform(0.1, 9, 200) if weighted else None
    estimates, errors = exact_fit([np.ones(200), *columns], y, weights)
    rows, count = rng.permutation(200 * repeats) % 200, len(estimates)
    data = {f"x{k}": column[rows] for k, column in enumerate(columns)} | {"y": y[rows]}
    fit = lm("y ~ .", data, weights=None if weights is None else weights[rows])
    shrink = ((200 - count) / (200 * repeats - count)) ** 0.5
    assert_digits(fit, (estimates, np.array(errors) * shrink), 13 if repeats == 1 else 11)


@pytest.mark.parametrize("spread", [1.0, 1e-7])
def test_millions_of_different_rows_with_a_factor(spread):
    rng = np.random.default_rng(2)
    rows = 1_000_000
    t, g = 1_700_000_000 + rng.integers(0, 86_400, rows), rng.integers(0, 3, rows)
    y = t * 2**20 + g * 2**36 + np.round(rng.normal(size=rows) * spread * 2**34).astype(np.int64)
    columns = [np.ones(rows, np.int64), t, g == 1, g == 2, y]
    exact = [column.astype(np.int64).astype(object) for column in columns]
    gram = [[Fraction(int(u @ v)) for v in exact] for u in exact]
    assert_digits(lm("y ~ t + factor(g)", {"t": t, "g": g, "y": y}), solve_exactly(gram, rows), 11)


@pytest.mark.parametrize("width", [3, 12, 45])
@pytest.mark.parametrize("rows", [50, 3000, 150_001])
def test_quick_routes_stay_within_their_stated_error(rows, width):
    rng = np.random.default_rng(rows)
    keep = rng.random(rows) > 0.1
    columns = [np.where(keep, rng.normal(100 * k, 1, rows), np.nan) for k in range(width - 2)]
    columns += [rng.integers(9, size=rows), rng.normal(size=2 * rows).astype(np.float32)[::2]]
    observations = Observations(rows, columns, {7: rng.integers(4, size=rows)}, {7: 4}, rng.uniform(1, 2, rows), keep)
    families = (((), tuple(range(width + 1))), ((7,), (0, 1)))
    quick, exact = (
        accumulate(observations, families, exact=exact, whole=True, centred=True) for exact in (False, True)
    )
    everything = np.arange(width + 1)
    sums = [moments.products((), everything, everything) for moments in (quick, exact)]
    plain = np.array([np.ones(rows), *columns])[:, keep]
    np.testing.assert_allclose(sums[1].high, plain * observations.weights[keep] @ plain.T, rtol=1e-9)
    # Weights are summed in the quick precision too, so the bound is for the centred sums.
    centred = [table - table[0][:, None] * (table[0] / table[0, 0]) for table in sums]
    bound = np.sqrt(quick.slack + 4 * (quick.roundoff + 1e-30) * sums[1].high.diagonal())
    assert (np.abs((centred[0] - centred[1]).high) <= 4 * np.outer(bound, bound))[1:, 1:].all()


@pytest.mark.parametrize("name", ["timestamps", "nearly perfect"])
def test_one_predictor_with_many_millions_of_rows(name):
    (x, *_), y = problems(np.random.default_rng(1), 200)[name]
    y = y if name == "timestamps" else 3 + 2 * x + 1e-7 * y
    estimates, errors = exact_fit([np.ones(200), x], y)
    fit = lm("y ~ x", {"x": np.tile(x, 25_000), "y": np.tile(y, 25_000)})
    assert_digits(fit, (estimates, np.array(errors) * (198 / (5_000_000 - 2)) ** 0.5), 11)


def test_wide_models_agree_with_qr():
    rng = np.random.default_rng(3)
    x = rng.normal(5, 2, (3000, 150))
    y = x @ rng.normal(size=150) + rng.normal(size=3000)
    data = {f"x{k}": x[:, k] for k in range(150)} | {"y": y}
    expected = np.linalg.lstsq(np.column_stack([np.ones(3000), x]), y)[0]
    np.testing.assert_allclose(np.asarray(lm("y ~ .", data).coef), expected, rtol=1e-9)
    aliased = np.asarray(lm("y ~ .", data | {"sum": x[:, 3] + x[:, 90]}).coef)
    np.testing.assert_allclose(aliased, [*expected, np.nan], rtol=1e-9)


@pytest.mark.parametrize("scale", [1e-100, 1e-9, 1.0, 1e12, 1e100])
def test_units_and_offsets_never_decide_aliasing(scale):
    a, b, y = np.random.default_rng(4).normal(size=(3, 50))
    data = {"a": (a + 1e6) * scale, "b": b / scale**0.1, "sum": a + 1e6 + b, "near": a + b + 1e-7 * y**2, "y": y}
    assert np.isnan(np.asarray(lm("y ~ a + b + sum + near", data).coef)).tolist() == [False, False, False, True, False]


def test_float32_has_its_own_noise():
    a, b, y = np.random.default_rng(5).normal(size=(3, 500)).astype(np.float32)
    year = np.arange(500, dtype=np.float32) % 30 + 1995
    assert np.isnan(lm("y ~ a + b + total", {"a": a, "b": b, "total": a + b, "y": y}).coef["total"])
    assert np.isfinite(np.asarray(lm("y ~ t + I(t^2) + I(t^3)", {"t": year, "y": y}).coef)).all()


@pytest.mark.parametrize(("scale", "word"), [(1e200, "large"), (1e-200, "small")])
@pytest.mark.parametrize("rows", [20, 300_000])
def test_values_that_cannot_be_squared_are_refused(scale, word, rows):
    with refusal("x has values", word, "Rescale"):
        lm("y ~ x", {"x": np.arange(rows) * scale, "y": np.arange(rows) % 3})


def test_a_perfect_fit_and_a_constant_response_have_no_tests():
    x = np.arange(1, 30) / 10
    perfect, constant = lm("y ~ x", {"x": x, "y": 0.7 + 0.3 * x}), lm("y ~ x", {"x": x, "y": 0 * x + 7.3})
    assert perfect.tidy()["p_value"].to_list() == constant.tidy()["p_value"].to_list() == [None, None]
    assert (perfect.glance()["r_squared"][0], constant.glance()["r_squared"][0]) == (1, None)
    assert "perfect fit" in str(perfect.summary())
    assert "constant" in str(constant.summary())
