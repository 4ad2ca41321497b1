"""Pictures, by the data that they draw."""

import datetime
import io

import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
from agreement import assert_close, refusal
from matplotlib.figure import Figure

import abline
from abline import lm


def drawn(axes, gid):
    return [artist for artist in axes.get_children() if artist.get_gid() == gid]


def legend_of(figure):
    return [text.get_text() for text in (figure.legends or [figure.axes[0].get_legend()])[0].get_texts()]


def test_a_curve_against_the_original_variable(cars):
    fit = lm("mpg ~ poly(log(disp), 2)", cars)
    (axes,) = fit.plot(level=0.9).axes
    x, y = drawn(axes, "fit")[0].get_data()
    assert (x.min(), x.max(), axes.get_xlabel(), axes.get_ylabel()) == (71.1, 472, "disp", "mpg")
    assert_close(y, fit.predict({"disp": x})["fit"])
    np.testing.assert_array_equal(drawn(axes, "points")[0].get_offsets(), cars.select("disp", "mpg"))
    for kind in "confidence", "prediction":
        expected = fit.predict({"disp": x}, kind, 0.9)
        assert_close(
            np.unique(drawn(axes, kind)[0].get_paths()[0].vertices[:, 1]),
            np.unique([*expected["lwr"], *expected["upr"]]),
        )


def test_a_factor(plants):
    (axes,) = lm("height ~ factor(dose)", plants).plot().axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "2", "5", "10"]
    assert_close(
        drawn(axes, "fit")[0].get_ydata(), plants.group_by("dose").agg(pl.mean("height")).sort("dose")["height"]
    )


def test_a_line_for_each_level(plants):
    fit = lm("height ~ light * soil", [part.to_dict() for part in plants.sort("soil", descending=True).iter_slices(30)])
    figure = fit.plot(bands=None)
    assert legend_of(figure) == ["clay", "loam", "sand"]
    for soil, line in zip(legend_of(figure), drawn(figure.axes[0], "fit"), strict=True):
        assert_close(line.get_ydata(), fit.predict({"light": line.get_xdata(), "soil": soil})["fit"])


def test_partial_residuals(plants):
    fit = lm("height ~ light + water + staked", plants)
    figure = fit.plot()
    assert [axes.get_xlabel() for axes in figure.axes] == ["light", "water", "staked"]
    x, y = np.asarray(drawn(figure.axes[0], "points")[0].get_offsets()).T
    assert_close(y - np.interp(x, *drawn(figure.axes[0], "fit")[0].get_data()), fit.residuals())


def test_options(cars):
    fit, median = lm("mpg ~ disp", cars), lm("mpg ~ disp", cars, loss="absolute")
    means, given = abline.binned_means("mpg ~ disp", cars, 40), Figure().subplots()
    assert fit.plot(at=200, bins=means, others=[median], residuals=True, bands="confidence", ax=given) is given.figure
    height = fit.predict({"disp": [200]})["fit"][0]
    assert_close(
        drawn(given, "guide")[0].get_xydata().ravel(),
        [given.get_xlim()[0], height, 200, height, 200, given.get_ylim()[0]],
    )
    assert_close(drawn(given, "bins")[0].get_ydata(), means.tidy()["mean"])
    x, y = drawn(given, "overlay")[0].get_data()
    assert_close(y, median.predict({"disp": x})["fit"])
    assert_close(
        [segment[1, 1] - segment[0, 1] for segment in drawn(given, "residuals")[0].get_segments()], fit.residuals()
    )
    assert not drawn(given, "prediction")
    with refusal("same response"):
        fit.plot(others=lm("wt ~ disp", cars))


def test_many_rows_are_a_density():
    x, y = np.random.default_rng(0).normal(size=(2, 300_000))
    fit = lm("y ~ x", {"x": x, "y": y})
    assert drawn(fit.plot().axes[0], "density")[0].get_array().sum() == 300_000
    assert str(np.abs(fit.residuals().to_numpy()).argmax() + 1) in [
        text.get_text() for text in fit.plot_diagnostics().axes[0].texts
    ]


def test_diagnostics(plants):
    fit = lm("height ~ light + damp", plants, weights="plants")
    rows, panels = fit.augment().with_row_index(offset=1).drop_nulls("hat"), fit.plot_diagnostics().axes
    assert_close(
        np.ravel(drawn(panels[3], "points")[0].get_offsets()), rows.select("hat", "std_resid").to_numpy().ravel()
    )
    assert_close(drawn(panels[1], "points")[0].get_offsets()[:, 1], rows["std_resid"].sort())
    assert {int(text.get_text()) for text in panels[3].texts} == set(rows.top_k(3, by="cooks_d")["index"])


def test_coefficients_lines_and_studies(cars):
    fit = lm("mpg ~ wt + hp", cars)
    bars = drawn(fit.plot_coefficients(0.8).axes[0], "confidence")[0].get_segments()
    assert_close(np.ravel([bar[:, 0] for bar in bars]), fit.confint(0.8)[1:, 1:].to_numpy().ravel())
    errors = abline.line_errors("mpg ~ wt", cars, [37, 20], [-5, 0])
    assert_close([bar.get_height() for bar in drawn(errors.plot().axes[3], "sum_sq")], errors.tidy()["sum_sq"])
    study = abline.sampling_study("mpg ~ wt", cars, {"(Intercept)": 37, "wt": -5}, 3, reps=100, seed=0)
    assert [drawn(axes, "truth")[0].get_xdata()[0] for axes in study.plot().axes] == [37, -5]


def test_facets(penguins):
    fits = lm("body_mass_g ~ flipper_length_mm", penguins, by="species")
    for key, axes in zip(fits, fits.plot().axes, strict=True):
        x, y = drawn(axes, "fit")[0].get_data()
        assert axes.get_title("left") == f"species = {key}"
        assert_close(y, fits[key].predict({"flipper_length_mm": x})["fit"])


@pytest.mark.parametrize("formula", ["`$y^{$` ~ day * g", "`$y^{$` ~ g", "`$y^{$` ~ 1", "`$y^{$` ~ day + offset(z)"])
def test_odd_labels_render_and_nothing_global_changes(formula):
    days = [datetime.date(2024, 1, k) for k in range(1, 9)]
    data = pl.DataFrame({"$y^{$": [1, 4, 2, 6, 3, 9, 5, 8], "day": days, "g": ["_a", r"$\oops$"] * 4, "z": range(8)})
    before = dict(dict.items(mpl.rcParams))
    figure = lm(formula, data).plot()
    figure.savefig(io.BytesIO(), format="png")
    assert figure.axes[0].get_ylabel() == r"`\$y^{\$`"
    assert dict(dict.items(mpl.rcParams)) == before


@pytest.mark.parametrize(
    "right", ["cut(hp, 10)", "factor(cyl - 4)", "factor(gear + carb)", "factor(round(hp/20))", "log(disp - hp + 60)"]
)
def test_what_cannot_be_predicted_is_a_gap(cars, right):
    assert np.isfinite(drawn(lm(f"mpg ~ {right}", cars).plot().axes[0], "fit")[0].get_ydata()).any()


def test_an_offset_and_the_scale_of_weights_do_not_change_the_kind_of_picture(cars):
    figures = [
        lm("mpg ~ wt + offset(hp/100)", cars, weights=f"carb * {scale}").plot(at=cars["wt"][:2]) for scale in (1, 1000)
    ]
    assert len(figures[0].axes) == 1
    assert_close(*(figure.axes[0].get_ylim() for figure in figures))
