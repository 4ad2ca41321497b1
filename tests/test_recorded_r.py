"""R's recorded answers. tests/r/answers.R says how to record them again."""

import json

import pytest
from agreement import ROOT, assert_agrees_with_r, assert_close, assert_same_text, fit_case

import abline

CASES, ANSWERS = (json.loads((ROOT / "tests/r" / name).read_text()) for name in ("cases.json", "answers.json"))
COLUMNS = {"Df": "df", "Sum Sq": "sum_sq", "Sum of Sq": "sum_sq", "Mean Sq": "mean_sq", "F value": "statistic"}
COLUMNS |= {"F": "statistic", "Pr(>F)": "p_value", "RSS": "rss", "AIC": "aic", "Res.Df": "df_residual"}


def cases_with(key):
    pairs = zip(CASES, ANSWERS, strict=True)
    found = [
        pytest.param(case, answer[key], id=case["formula"]) for case, answer in pairs if key in case.get("analyses", ())
    ]
    return pytest.mark.parametrize(("case", "answer"), found)


def assert_same_anova(result, answer):
    for heading, values in answer["table"].items():
        assert_close(result.tidy()[COLUMNS[heading]], values, 1e-7)
    assert_same_text(result, answer["text"])


def labels(fit):
    return [term for term in fit.formula.partition(" ~ ")[2].split(" + ") if term != "1"]


@pytest.mark.parametrize(
    ("case", "answer"), list(zip(CASES, ANSWERS, strict=True)), ids=[case["formula"] for case in CASES]
)
def test_fit(case, answer):
    assert_agrees_with_r(case, answer)


@cases_with("anova")
def test_sequential_anova(case, answer):
    assert_same_anova(fit_case(case).anova(), answer)


@cases_with("type2")
def test_type_2_anova(case, answer):
    assert_same_anova(fit_case(case).anova(type=2), answer)


@cases_with("drop1")
def test_drop1(case, answer):
    assert_same_anova(fit_case(case).drop1(), answer)


@cases_with("nested")
def test_nested_models(case, answer):
    fit = fit_case(case)
    smaller = fit.update(f". ~ . - {fit.anova().tidy()['term'][-2]}")
    assert_same_anova(abline.anova(smaller, fit), answer)


@cases_with("step")
def test_step(case, answer):
    fit = fit_case(case)
    assert labels(fit.step()) == answer["aic"]
    assert labels(fit.step(criterion="bic")) == answer["bic"]
    forward = fit.update(". ~ 1").step("forward", scope=fit.formula)
    assert [sorted(term.split(":")) for term in labels(forward)] == [
        sorted(term.split(":")) for term in answer["forward"]
    ]


@cases_with("vif")
def test_vif(case, answer):
    assert_close(fit_case(case).vif()["gvif"], answer)


@cases_with("influence")
def test_influence(case, answer):
    augmented = fit_case(case).augment()
    for name, values in answer.items():
        assert_close(augmented[name], values)


@cases_with("robust")
def test_robust_and_clustered_errors(case, answer):
    for kind, expected in answer.items():
        fit = fit_case(case, **({"cluster": "site"} if kind == "cluster" else {"se": kind}))
        assert_close(fit.vcov().to_numpy().ravel(), expected["vcov"], 1e-6)
        assert_close(fit.glance()["statistic"], [expected["statistic"]], 1e-6)


@cases_with("checks")
def test_checks_agree_with_lmtest(case, answer):
    found = fit_case(case).check().tidy().head(4)
    assert_close(found["statistic"], answer["statistic"], 1e-6)
    assert_close(found["p_value"], answer["p_value"], 1e-4)


@cases_with("quantile")
def test_absolute_loss_agrees_with_quantreg(case, answer):
    for quantile, expected in answer.items():
        fit = fit_case(case, loss="absolute", quantile=float(quantile))
        assert_close(fit.coef.values(), expected)
