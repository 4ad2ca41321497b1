import math

import numpy as np
import pytest
from agreement import assert_close, refusal

from abline import is_linear, lm
from abline.formula.terms import expand, updated


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("y ~ a:b + c + a", ["c", "a", "a:b"]),
        ("y ~ (a + b + c)**2 - a:c", ["a", "b", "c", "a:b", "b:c"]),
        ("y ~ a/b/c", ["a", "a:b", "a:b:c"]),
        ("y ~ b %in% a + a", ["a", "b:a"]),
        ("y~I(x**2)+log( a+1 )+I(b/1e5)", ["I(x^2)", "log(a + 1)", "I(b/1e+05)"]),
        ("y ~ `dry mass` + größe + Sepal.Width + `plain`", ["`dry mass`", "größe", "Sepal.Width", "plain"]),
        ("y ~ a + offset(b)", ["a"]),
    ],
)
def test_terms_and_names(text, labels):
    assert expand(text).labels == labels


@pytest.mark.parametrize(
    ("right", "intercept"),
    [("0 + x", False), ("x - 1", False), ("-1 + x", False), ("x - 1 + 1", True), ("x - 0", True)],
)
def test_intercept(right, intercept):
    assert expand(f"y ~ {right}").intercept is intercept


def test_update_substitutes_both_sides():
    assert updated(expand("y ~ a * b - 1"), "log(.) ~ . - a:b + c") == "log(y) ~ a + b + c - 1"


def test_python_habits(plants):
    python = lm("np.log(height) ~ C(dose) + I(light**2) + np.sqrt(water)", plants)
    assert_close(
        python.coef.values(), lm("log(height) ~ factor(dose) + I(light^2) + sqrt(water)", plants).coef.values()
    )
    assert "C(dose)5" in python.coef


def test_a_syntax_error_has_a_caret_under_the_spot():
    with refusal("found '*'") as error:
        lm("y ~ a + * b", {})
    _, shown, caret = str(error.value).splitlines()
    assert shown[caret.index("^")] == "*"


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("height ~ light + light^2", ["I(light^2)"]),
        ("height ~ ligth", ["ligth", "Did you mean 'light'"]),
        ("height ~ lgo(light)", ["lgo", "'log'"]),
        ("height ~ __import__('os')", ["not a function"]),
        ("height ~ log(light", ["never closed"]),
        ("height ~ light water", ["backticks"]),
        ("height = light", ["~"]),
        ("height ~ 2 * light", ["I("]),
        ("height ~ light | soil", ["by="]),
        ("height ~ 0", ["nothing to estimate"]),
        ("soil ~ light", ["soil", "numbers"]),
        ("height ~ log(soil)", ["soil", "text"]),
        ("height ~ poly(dose, 4)", ["poly", "dose", "different values"]),
        ("height ~ poly(light, water)", ["degree"]),
        ("height ~ log(light, bse = 2)", ["bse", "base"]),
        ("height ~ relevel(soil, ref = 'peat')", ["peat", "clay, loam, sand"]),
        ("height ~ mean(light)", ["each row"]),
        ("height ~ log(dose - 1)", ["log(dose - 1)", "-inf", "row", "dose is 1"]),
        ("height ~ sqrt(ph - 6.5)", ["sqrt(ph - 6.5)", "NaN", "row"]),
    ],
)
def test_refusals(plants, formula, words):
    with refusal(*words):
        lm(formula, plants)


def test_a_row_outside_the_subset_or_incomplete_may_hold_anything():
    data = {"x": [0, 1, 2, 3, 5, math.inf], "y": [1, 2, 2, 4, 5, None]}
    assert lm("y ~ log(x)", data, subset="x > 0").glance()["nobs"][0] == 4


def test_an_explicit_na_drops_the_row(plants):
    fit = lm("height ~ ifelse(light > 2, light, NA)", plants)
    assert fit.glance()["nobs"][0] == (plants["light"] > 2).sum()


def test_constants_are_kept_for_new_data(plants):
    fit = lm("height ~ I(light - mean(light)) + scale(water) + poly(ph, 2) + cut(site, 3)", plants)
    assert_close(fit.predict(plants[:2])["fit"], fit.fitted()[:2])


def test_levels_are_in_dictionary_order():
    levels = ["Z", "é", "B", "b", "A", "a", "f"]
    fit = lm("y ~ 0 + g", {"g": levels * 2, "y": np.arange(14.0) ** 2})
    assert list(fit.coef) == [f"g{level}" for level in ("a", "A", "b", "B", "é", "f", "Z")]


@pytest.mark.parametrize(
    ("expression", "linear"),
    [
        ("b0 + b1*sin(x^x)", True),
        ("y ~ (b0 - b1)/x + 3", True),
        ("x", True),
        ("b0 + b1^2*x", False),
        ("b0 + b0*b1*x", False),
        ("b0 + sin(b1)*x", False),
        ("b0 + x/b1", False),
        ("b0 * x^b1", False),
    ],
)
def test_is_linear(expression, linear):
    assert is_linear(expression, ["b0", "b1"]) is linear
