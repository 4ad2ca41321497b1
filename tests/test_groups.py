import datetime
import pickle

import numpy as np
import polars as pl
import pytest
from agreement import assert_close, assert_same_table, refusal
from samples import garden

from abline import AblineError, lm


def group_rows(frame, by, key):
    values = key if isinstance(key, tuple) else (key,)
    return frame.filter(pl.col(name) == value for name, value in zip(by, values, strict=True))


@pytest.mark.filterwarnings("ignore:The fit has aliased")
@pytest.mark.parametrize("by", [["site"], ["bed", "plants"]])
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "formula",
    [
        "height ~ light + damp",
        "height ~ light * soil",
        "height ~ 0 + soil + staked",
        "height ~ ordered(dose) + soil:pot",
        "height ~ poly(light, 2) + scale(ph) + I(water > median(water)) + offset(dose/max(dose))",
    ],
)
def test_each_group_equals_its_own_fit(formula, by, streamed):
    data = garden(170, 2).sort("soil")
    fits = lm(formula, (part.to_dict() for part in data.iter_slices(40)) if streamed else data, by=by, weights="water")
    tidy, glance, predicted = fits.tidy(), fits.glance(), fits.predict(data, "prediction")
    for key in fits:
        rows = group_rows(data, by, key)
        try:
            alone = lm(formula, rows, weights="water")
        except AblineError:
            assert group_rows(glance, by, key)["reason"][0]
            assert group_rows(tidy, by, key)["estimate"].is_null().all()
            continue
        assert_same_table(group_rows(tidy, by, key).drop(by), alone.tidy(), 1e-8)
        assert_same_table(group_rows(glance, by, key).select(alone.glance().columns), alone.glance(), 1e-8)
        assert_same_table(group_rows(predicted, by, key).drop(by), alone.predict(rows, "prediction"), 1e-7)
        assert_same_table(fits[key].tidy(), alone.tidy(), 1e-8)
        assert_close(fits[key].residuals(), alone.residuals(), 1e-7)


@pytest.mark.parametrize("options", [{"se": "HC0"}, {"se": "HC1"}, {"se": "HC3"}, {"cluster": "site"}])
def test_robust_errors_by_group(options):
    data, formula = garden(400), "height ~ light + soil + damp"
    fits = lm(formula, [part.to_dict() for part in data.iter_slices(150)], by="dose", weights="plants", **options)
    for key in fits:
        rows = group_rows(data, ["dose"], key)
        alone = lm(formula, rows, weights="plants", **options)
        assert_same_table(group_rows(fits.tidy(), ["dose"], key).drop("dose"), alone.tidy(), 1e-8)
        assert_same_table(group_rows(fits.glance(), ["dose"], key).select(alone.glance().columns), alone.glance(), 1e-8)
        assert_same_table(fits.predict(rows, "confidence").drop("dose"), alone.predict(rows, "confidence"), 1e-8)
        assert_same_table(fits[key].tidy(), alone.tidy(), 1e-8)


def test_odd_groups_get_reasons_and_spoil_no_other():
    data = {
        "g": ["good"] * 4 + ["tiny"] + ["flat"] * 3 + ["stuck"] * 3 + ["void", None],
        "x": [1, 2, 3, 4, 1, 1, 2, 3, 5, 5, 5, 1, 1],
        "y": [1, 3, 2, 5, 1e100, 7, 7, 7, 1, 2, 4, None, 1],
    }
    fits = lm("y ~ x", data, by="g")
    reasons = dict(fits.glance().select("g", "reason").rows())
    assert reasons == {
        "flat": "constant response",
        "good": None,
        "stuck": "aliased terms",
        "tiny": "too few rows: no residual degrees of freedom",
        "void": "no usable rows",
    }
    assert_close(fits.tidy().filter(g="good")["estimate"], [0, 1.1])
    assert fits.dropped == 1
    assert "key is missing: 1" in str(fits)
    assert len(fits.plot().axes) == 5
    with refusal("'void'", "no usable rows"):
        fits["void"]
    with refusal("'new'", "not seen"):
        fits.predict({"g": ["new"], "x": [1]})


@pytest.mark.parametrize(
    "keys",
    [
        [2**60 + 1, 2**60 + 2],
        [False, True],
        [0.1, 0.25],
        [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
        ["a", "B"],
    ],
)
def test_keys_keep_their_type_and_order(keys):
    fits = lm(
        "y ~ x",
        pl.DataFrame({"g": [*keys[::-1] * 3, None], "x": [1, 1, 2, 2, 4, 4, 1], "y": [1, 2, 2, 4, 4, 8, 0]}),
        by="g",
    )
    assert fits.glance()["g"].to_list() == list(fits) == keys
    assert_close([fits[key].coef["x"] for key in keys], [2, 1])
    assert "other" not in fits
    assert_same_table(pickle.loads(pickle.dumps(fits)).tidy(), fits.tidy())


def test_many_groups():
    rng = np.random.default_rng(0)
    g, x = rng.permutation(np.repeat(np.arange(100_000) * 7, 6)), rng.normal(size=600_000)
    y = g * x + rng.normal(size=600_000)
    tidy = lm("y ~ x", {"g": g, "x": x, "y": y}, by="g").tidy()
    assert len(tidy) == 200_000
    for key in 0, 350_000, 699_993:
        assert_same_table(tidy.filter(g=key).drop("g"), lm("y ~ x", {"x": x[g == key], "y": y[g == key]}).tidy())
