"""What R's recorded answers do not cover: refusals, words and tables."""

import numpy as np
import polars as pl
import pytest
from agreement import assert_close, assert_same_table, refusal

import abline
from abline import lm


@pytest.mark.parametrize(
    ("first", "options", "second", "said"),
    [
        ("height ~ light", {}, "height ~ water + ph", "not nested"),
        ("height ~ light", {}, "height ~ light + damp", "different rows"),
        ("height ~ light", {"weights": "plants"}, "height ~ light + ph", "different rows or weights"),
        ("log(height) ~ light", {}, "height ~ light + ph", "different responses"),
        ("height ~ light", {"se": "HC1"}, "height ~ light + ph", "fit.test"),
    ],
)
def test_anova_refuses_models_that_cannot_be_compared(plants, first, options, second, said):
    with refusal(said):
        abline.anova(lm(first, plants, **options), lm(second, plants))


def test_as_many_rows_are_not_the_same_rows():
    data = {"y": [1, 1, 0, 1, 0, 0], "a": [None, 1, 2, 3, 5, 4], "b": [1, None, 4, 2, 9, 4]}
    with refusal("different rows"):
        abline.anova(lm("y ~ 1", data, subset="!is.na(a)"), lm("y ~ b", data))


@pytest.mark.parametrize("small", ["height ~ dose", "height ~ I(2 * dose)", "height ~ offset(dose)"])
def test_nesting_is_about_spans_not_names(plants, small):
    assert abline.anova(lm(small, plants), lm("height ~ poly(dose, 2)", plants)).tidy()["p_value"][1] > 0


def test_update_brings_back_rows_and_step_does_not(plants):
    fit = lm("height ~ light + damp", plants, se="HC1")
    assert_same_table(fit.update(". ~ . - damp").tidy(), lm("height ~ light", plants, se="HC1").tidy())
    chosen = fit.step(criterion="bic")
    assert_same_table(chosen.tidy(), lm("height ~ light", plants, se="HC1", subset="!is.na(damp)").tidy())
    assert "ignore that selection" in " ".join(str(chosen.summary()).split())
    assert len(chosen.predict({"light": [1]})) == 1
    assert fit.step(keep="damp", criterion="bic").formula == fit.formula


def test_selection_reads_no_rows(plants, tmp_path):
    plants.write_parquet(tmp_path / "data.parquet")
    fit = lm("height ~ light * soil + ph", tmp_path / "data.parquet")
    (tmp_path / "data.parquet").unlink()
    assert fit.step().formula == fit.update("~ . - ph - light:soil").formula == "height ~ light + soil"
    assert (len(fit.drop1().tidy()), len(fit.anova(2).tidy()), len(fit.vif())) == (3, 5, 4)


def test_predictions_of_an_aliased_fit(plants):
    fit = lm("height ~ light + ph + total", plants.with_columns(total=pl.col("light") + pl.col("ph")))
    with pytest.warns(UserWarning, match="row 2"):
        assert fit.predict({"light": [1, 1], "ph": [6, 6], "total": [7, 7.1]})["fit"].is_null().to_list() == [
            False,
            True,
        ]


def test_an_unseen_level(plants):
    with refusal("'peat'", "row 2", "clay, loam, sand"):
        lm("height ~ soil", plants).predict({"soil": ["clay", "peat"]})


def test_robust_errors_carry_through(plants):
    fit = lm("height ~ light + soil", plants, cluster="site")
    row, covariance = np.array([1, 3, 0, 1]), fit.vcov().to_numpy()
    band = fit.predict({"light": [3], "soil": ["sand"]}, "confidence").row(0, named=True)
    assert band["se_fit"] == pytest.approx(np.sqrt(row @ covariance @ row))
    assert band["upr"] - band["fit"] == pytest.approx(2.144786688 * band["se_fit"])
    assert_close(fit.test("light").tidy()["p_value"], fit.tidy()["p_value"][1:2])
    assert "15 clusters" in str(fit.summary())
    assert "on 3 and 14 DF" in str(fit.summary())


def test_clustered_errors_are_the_same_from_sparse_sums(plants, monkeypatch):
    formula, batches = "height ~ light + soil", [part.to_dict() for part in plants.iter_slices(20)]
    expected = lm(formula, plants, cluster="site").tidy()
    assert_same_table(lm(formula, batches, cluster="site").tidy(), expected)
    monkeypatch.setattr("abline.model.uncertainty._DENSE_SCORES", 33)
    for data in plants, batches:
        assert_same_table(lm(formula, data, cluster="site").tidy(), expected)


def test_hc3_names_a_row_with_full_leverage():
    with refusal("row 8", "HC1"):
        lm("y4 ~ x4", abline.dataset("anscombe"), se="HC3").tidy()


def test_checks_tell_anscombes_quartet_apart():
    checks = [lm(f"y{k} ~ x{k}", abline.dataset("anscombe")).check() for k in range(1, 5)]
    concerns = [check.tidy().filter(status="concern")["check"].to_list() for check in checks]
    assert concerns == [[], ["linearity"], ["normality", "influence"], ["influence"]]
    assert "Row 3" in str(checks[2])
    assert "Row 8 has leverage 1" in str(checks[3])


def test_checks_weigh_size_as_well_as_significance():
    x, noise = np.random.default_rng(0).normal(size=(2, 1_000_000))
    slight = lm("y ~ x", {"x": x, "y": x + 0.02 * x**2 + noise * (1 + 0.02 * x)}).check().tidy()
    assert slight["p_value"][:2].max() < 1e-10
    assert set(slight["status"]) == {"ok"}
    wrong = lm("y ~ x", {"x": x, "y": x + np.convolve(noise, [1, 1], "same") * np.exp(x / 2)}).check().tidy()
    assert wrong.filter(status="concern")["check"].to_list() == ["variance", "independence", "normality"]


def test_checks_do_not_depend_on_coding_batches_or_equal_weights(plants):
    expected = lm("height ~ soil + light", plants).check().tidy()[:5]
    batches = [part.to_dict() for part in plants.iter_slices(25)]
    for fit in (
        lm("height ~ 0 + soil + light", plants),
        lm("height ~ soil + light", batches),
        lm("height ~ soil + light", plants, weights="3"),
    ):
        assert_same_table(fit.check().tidy()[:5], expected, 1e-8)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet", "out.arrow", "out.jsonl"])
def test_augment_streams_to_a_file(plants, tmp_path, name):
    fit = lm("height ~ light + damp", [part.to_dict() for part in plants.iter_slices(40)])
    fit.augment(output=tmp_path / name)
    assert_same_table(
        lm("cooks_d ~ hat + soil", tmp_path / name).tidy(), lm("cooks_d ~ hat + soil", fit.augment()).tidy()
    )


def test_augment_keeps_a_column_that_has_one_of_its_names(plants):
    data = plants.rename({"ph": "hat"})
    assert lm("height ~ hat", data).augment()["hat_data"].equals(data["hat"])


def test_users_text_stays_text(tmp_path):
    data = {"y": [1, 2, 4, 3, 9, 7], "=1+1": ["<script>", "a|b", "$x_1$", "@cmd", "-2+3", "-2+3"], "note": ["-2.5"] * 6}
    fit = lm("y ~ 0 + `=1+1`", data)
    table = abline.compare(fit, names=["50% & more"])
    assert "<script>" not in table.to_html() + table.to_markdown() + fit.summary()._repr_html_()
    assert r"a\|b" in table.to_markdown()
    assert all(escaped in table.to_latex() for escaped in [r"\$x\_1\$", r"50\% \& more", r"a\textbar{}b"])
    fit.augment(output=tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert written["'=1+1"].to_list() == ["<script>", "a|b", "$x_1$", "'@cmd", "'-2+3", "'-2+3"]
    assert written["note"][0] == "-2.5"


def test_compare(cars):
    lines = [line.split() for line in str(abline.compare(lm("mpg ~ wt", cars), lm("mpg ~ wt + hp", cars))).splitlines()]
    assert ["wt", "-5.344***", "-3.878***"] in lines
    assert ["(0.5591)", "(0.6327)"] in lines
    assert ["R²", "0.753", "0.827"] in lines


def test_clustered_errors_that_are_only_rounding_are_missing(cars):
    fit = lm("mpg ~ factor(cyl)", cars, cluster="cyl")
    assert {*fit.tidy()["p_value"], *fit.glance()["p_value"], *fit.test("factor(cyl)6").tidy()["p_value"]} == {None}
    assert "each cluster's mean" in str(fit.summary())
