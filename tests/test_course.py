"""The calculation by hand, tests, words, other losses and simulation."""

import itertools

import numpy as np
import polars as pl
import pytest
from agreement import assert_close, assert_same_table, refusal
from scipy import optimize, stats

import abline
from abline import lm

LINE = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 6]}


def words(result):
    return " ".join(str(result).split())


def test_derivation_of_a_line():
    worked = lm("y ~ x", LINE).derivation()
    expected = {
        "mean_x": 2.5,
        "mean_y": 3,
        "sxx": 5,
        "sxy": 7,
        "syy": 14,
        "cov": 7 / 3,
        "mse0": 3.5,
        "mse1": 1.05,
        "s2": 2.1,
        "var_slope": 0.42,
    }
    assert_close(worked.tidy().select(expected.keys()).row(0), expected.values())
    assert "Sxy / Sxx = 7 / 5 = 1.4" in str(worked)
    assert r"S_{xy} / S_{xx} = 7 / 5 = 1.4" in worked._repr_latex_()


def test_derivation_without_an_intercept_and_of_a_factor():
    assert "Σxy / Σx² = 37 / 30" in str(lm("y ~ 0 + x", LINE).derivation())
    assert "b - a = 4 - 2 = 2" in str(lm("y ~ g", LINE | {"g": list("aabb")}).derivation())
    with refusal("one predictor"):
        lm("y ~ x + I(x^2)", LINE).derivation()


def test_a_combination_is_tested_as_a_reparametrised_fit(cars):
    expected = lm("mpg ~ wt + I(drat + wt/2) + offset(wt * 1.5)", cars).tidy().row(1, named=True)
    fit = lm("mpg ~ wt + drat", cars)
    assert_close(fit.test("2*wt - drat = 3").tidy()["statistic"], [expected["statistic"]])
    assert_close(fit.test("wt = 1.5 + drat/2", "less").tidy()["p_value"], [expected["p_value"] / 2])


def test_a_joint_test_is_the_nested_f_test(cars):
    fit = lm("mpg ~ wt + poly(hp, 2) + factor(cyl)", cars)
    joint = fit.test(["poly(hp, 2)1 = 0", "poly(hp, 2)2", "factor(cyl)6 = factor(cyl)8", "factor(cyl)8 = 0"])
    assert_close(joint.tidy()["p_value"], abline.anova(lm("mpg ~ wt", cars), fit).tidy()["p_value"][1:])
    assert fit.test("(Intercept) = 0").tidy()["estimate"][0] == fit.coef["(Intercept)"]


@pytest.mark.parametrize(
    ("hypothesis", "said"),
    [("w = 0", "'wt'"), ("wt*hp = 0", "linear"), ("1 = 2", "nothing"), (["wt", "2*wt"], "follows")],
)
def test_bad_hypotheses(cars, hypothesis, said):
    with refusal(said):
        lm("mpg ~ wt + hp", cars).test(hypothesis)


def test_levels_are_fractions(cars):
    fit = lm("mpg ~ wt", cars)
    for call in fit.tidy, fit.confint, fit.explain, fit.predict, fit.plot:
        with refusal("level=0.95"):
            call(level=95)


def test_explanations(survey, cars):
    text = words(lm("weight ~ height + handedness", survey).explain(0.99))
    assert all(
        part in text
        for part in [
            "each extra unit of height",
            "held fixed",
            "99%",
            "baseline Left",
            "far outside",
            "no evidence of a difference",
        ]
    )
    assert not any(part in text for part in ["no effect", "cause"])
    for formula in "mpg ~ poly(wt, 2)", "mpg ~ wt + I(wt^2)", "mpg ~ log(wt)", "mpg ~ wt + log(wt)":
        assert "extra unit" not in words(lm(formula, cars).explain())
    fit = lm("log(mpg) ~ log2(wt)", cars)
    assert f"mpg is {100 - 100 * np.exp(fit.coef['log2(wt)']):.1f}% lower" in fit.explain()
    assert "lower where factor(am) is 0" in lm("mpg ~ wt * factor(am)", cars).explain()
    assert "median mpg" in lm("mpg ~ wt", cars, loss="absolute").explain()


@pytest.mark.parametrize(("half_width", "step"), [(0.3, 0.1), (1, 2.5), (0.02, 0.5)])
def test_binned_means_follow_their_definition(plants, half_width, step):
    x, y = plants["light"].round(1).to_numpy(), plants["height"].to_numpy()
    found = abline.binned_means(
        "y ~ x", [{"x": x[:40], "y": y[:40]}, {"x": x[40:], "y": y[40:]}], half_width, step
    ).tidy()
    bins = [
        (centre, y[np.abs(x - centre) < half_width])
        for centre in np.round(np.arange(round(x.min() / step), round(x.max() / step) + 1) * step, 9)
    ]
    assert_close(
        found.to_numpy().ravel(),
        [value for centre, inside in bins if len(inside) for value in (centre, inside.mean(), len(inside))],
    )


def test_line_errors():
    assert abline.line_errors("y ~ x", LINE, intercept=[3, 0], slope=0).tidy().rows() == [
        (3, 0, 0, 6, 14),
        (0, 0, 12, 12, 50),
    ]


@pytest.mark.parametrize("seed", range(12))
def test_absolute_loss_is_the_exact_optimum_even_with_ties(seed):
    rng = np.random.default_rng(seed)
    x, z, y = rng.integers(0, 4, (3, 14)).astype(float)
    w, tau, matrix = rng.integers(1, 3, 14), [0.5, 0.25, 0.9][seed % 3], np.column_stack([np.ones(14), x, z])

    def loss(coefficients):
        return np.sum(w * (y - matrix @ coefficients) * (tau - (y < matrix @ coefficients)))

    vertices = (
        list(rows) for rows in itertools.combinations(range(14), 3) if abs(np.linalg.det(matrix[list(rows)])) > 0.5
    )
    best = min(loss(np.linalg.solve(matrix[rows], y[rows])) for rows in vertices)
    assert loss(
        np.asarray(lm("y ~ x + z", {"x": x, "z": z, "y": y}, weights=w, loss="absolute", quantile=tau).coef)
    ) == pytest.approx(best)


@pytest.mark.parametrize(("tau", "rounded"), [(0.5, False), (0.03, False), (0.7, True)])
def test_absolute_loss_on_many_rows_agrees_with_a_linear_programme(tau, rounded):
    rng = np.random.default_rng(0)
    x, g = rng.lognormal(size=12_000).round(0 if rounded else 9), rng.choice(3, 12_000, p=[0.9, 0.099, 0.001])
    y = (x + g + rng.standard_cauchy(12_000)).round(0 if rounded else 9)
    fit = lm("y ~ x + factor(g)", {"x": x, "g": g, "y": y}, loss="absolute", quantile=tau)
    dual = optimize.linprog(-y, A_eq=fit.model_matrix().to_numpy().T, b_eq=np.zeros(4), bounds=(tau - 1, tau))
    assert fit.glance()["loss"][0] / 2 == pytest.approx(-dual.fun, rel=1e-9)


def test_exponential_and_custom_losses(cars):
    plain, matrix, y = lm("mpg ~ wt", cars), np.column_stack([np.ones(32), cars["wt"]]), cars["mpg"].to_numpy()
    for scale in None, 0.5:
        s = scale or plain.glance()["sigma"][0]
        options = {"xatol": 1e-10, "fatol": 1e-12}
        best = optimize.minimize(
            lambda b, s=s: np.exp(np.abs(y - matrix @ b) / s).sum(), [37, -5], method="Nelder-Mead", options=options
        )
        assert_close(lm("mpg ~ wt", cars, loss="exponential", scale=scale).coef.values(), best.x, 1e-6)
    for squares in np.square, lambda e: e @ e:
        assert_close(lm("mpg ~ wt", cars, loss=squares).coef.values(), plain.coef.values(), 1e-6)
    assert_close(
        lm("mpg ~ wt", cars, loss=np.abs).coef.values(), lm("mpg ~ wt", cars, loss="absolute").coef.values(), 1e-6
    )


@pytest.mark.parametrize("loss", [np.exp, lambda e: e, lambda e: -np.abs(e), lambda e: e.sum(), lambda e: e * np.nan])
def test_no_minimum_is_an_error(cars, loss):
    with refusal("did not converge"):
        lm("mpg ~ wt", cars, loss=loss)


def test_other_losses_have_their_own_errors():
    x, noise = np.random.default_rng(0).normal(size=(2, 4000))
    fit = lm("y ~ x", {"x": x, "y": x + noise}, loss="absolute")
    assert fit.tidy()["std_error"].to_list() == pytest.approx([(np.pi / 2 / 4000) ** 0.5] * 2, rel=0.3)
    assert fit.predict({"x": [0]}, "prediction").row(0)[2:] == pytest.approx([-1.96, 1.96], abs=0.15)
    assert "bootstrap" in str(fit.summary())
    assert "R-squared" not in str(fit.summary())
    assert fit.glance().select("r_squared", "sigma", "aic").row(0) == (None, None, None)
    for call in fit.anova, fit.step, fit.check, fit.derivation, fit.simulate:
        with refusal("least squares"):
            call()


def test_the_slope_is_unbiased_and_its_interval_covers(survey):
    x = survey["height"].to_numpy()
    study = abline.sampling_study(
        "y ~ x", {"x": x}, {"(Intercept)": -80, "x": 0.9}, sigma=10, reps=40_000, seed=1
    ).tidy()
    slope, spread = study.row(1, named=True), 10 / np.sqrt(((x - x.mean()) ** 2).sum())
    assert (slope["expected_mean"], slope["expected_sd"]) == pytest.approx((0.9, spread))
    assert slope["mean"] == pytest.approx(0.9, abs=4 * spread / 200)
    assert slope["sd"] == pytest.approx(spread, rel=0.015)
    assert study["coverage"].to_list() == pytest.approx([0.95, 0.95], abs=0.005)


def test_leaving_out_the_intercept_biases_the_slope():
    x = np.arange(1.0, 21)
    studies = [
        abline.sampling_study("y ~ 0 + x", {"x": x}, {"(Intercept)": 0.8, "x": 2}, 1, "y ~ x", seed=3).tidy()
        for _ in range(2)
    ]
    assert_same_table(*studies)
    slope = studies[0].row(0, named=True)
    assert slope["expected_mean"] == pytest.approx(2 + 0.8 * x.sum() / (x @ x))
    assert slope["mean"] == pytest.approx(slope["expected_mean"], abs=1e-3)
    assert slope["coverage"] == pytest.approx(slope["expected_coverage"], abs=0.015)


def test_simulate_draws_from_the_fit(plants):
    fit = lm("height ~ light + damp", plants, weights="plants")
    draws = fit.simulate(200, seed=1)
    assert draws.equals(fit.simulate(200, seed=1))
    standard = draws.select((pl.all() - fit.fitted()) * plants["plants"].sqrt() / fit.glance()["sigma"][0]).drop_nulls()
    assert len(standard) == fit.glance()["nobs"][0]
    assert stats.kstest(standard.to_numpy().ravel(), "norm").pvalue > 0.01


def test_a_coefficient_that_overlaps_an_aliased_one_is_not_interpreted(penguins, cars):
    text = words(lm("body_mass_g ~ species * island", penguins).explain())
    assert "for species Chinstrap than" not in text
    assert "for species Gentoo than" in text
    assert "The intercept is the average" not in words(lm("mpg ~ factor(am):factor(vs)", cars).explain())


def test_names_may_be_spelled_another_way(cars):
    fit = lm("mpg ~ wt * hp + poly(qsec, 2)", cars)
    assert_same_table(fit.test("hp:wt = poly(qsec,2)2").tidy(), fit.test("wt:hp = poly(qsec, 2)2").tidy())
    truth = {"(Intercept)": 0, "wt": 1, "am": 3, "wt:am": 2}
    study = abline.sampling_study("mpg ~ factor(am) * wt", cars, truth, 1, "mpg ~ wt * am", reps=10).tidy()
    assert_close(study["truth"], [0, 3, 1, 2])
    assert "hp:wt" not in str(abline.compare(fit, lm("mpg ~ hp * wt", cars)))
