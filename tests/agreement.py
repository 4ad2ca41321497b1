"""Comparisons with outside answers."""

import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import abline

ROOT = Path(__file__).parent.parent
NUMBER = re.compile(r"\d+(?:\.(\d+))?(?:e([+-]\d+))?")


def floats(values):
    return np.array([np.nan if value is None else value for value in values], dtype=float)


def assert_close(got, expected, rel=1e-8):
    expected = floats(expected)
    floor = 1e-3 * rel * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(floats(got), expected, rtol=rel, atol=floor)


def assert_same_table(got, expected, rel=1e-10):
    assert list(got.columns) == list(expected.columns)
    for name in expected.columns:
        values = expected[name].to_list()
        if any(isinstance(value, float) for value in values):
            assert_close(got[name].to_list(), values, rel * (1e3 if name == "p_value" else 1))
        else:
            assert [None if value != value else value for value in got[name].to_list()] == values


def assert_same_text(text, expected):
    """The same layout and digits, except that a tie in rounding may move a last digit by one."""
    expected = [line.rstrip() for line in expected]
    lines = [line.rstrip() for line in str(text).splitlines()]
    lines = [*lines[lines.index(expected[0]) :], ""][: len(expected)]
    assert [re.sub(r"\d", "0", line) for line in lines] == [re.sub(r"\d", "0", line) for line in expected]
    for got, wanted in zip(NUMBER.finditer("\n".join(lines)), NUMBER.finditer("\n".join(expected)), strict=True):
        unit = 10.0 ** (int(wanted[2] or 0) - len(wanted[1])) if wanted[1] else 0
        assert abs(float(got[0]) - float(wanted[0])) <= 1.01 * unit


def fit_case(case, **options):
    given = {name: case[name] for name in ("weights", "subset") if name in case}
    return abline.lm(case["formula"], ROOT / case["data"], **given, **options)


def assert_agrees_with_r(case, answer):
    fit = fit_case(case)
    assert list(fit.coef) == answer["names"]
    for name in ("estimate", "std_error"):
        assert_close(fit.tidy()[name], answer[name], 1e-7)
    assert_same_text(fit.summary(), answer["summary"])
    for name, value in answer["glance"].items():
        assert_close(fit.glance()[name], [value])
    if answer["prediction"] and not re.search(r"mean|sd\(|median|quantile|max\(|cut\(\w+, \d\)", case["formula"]):
        rows = pl.read_csv(ROOT / case["data"], null_values="NA", infer_schema_length=None)[answer["rows"]]
        for name, values in answer["prediction"].items():
            assert_close(fit.predict(rows, "prediction", 0.9)[name], values, 1e-7)


def refusal(*words):
    """Expects an AblineError whose message has all the words."""
    return pytest.raises(abline.AblineError, match="(?s)" + "".join(f"(?=.*{re.escape(word)})" for word in words))


def exact_fit(columns, y, weights=None):
    """Coefficients and standard errors of the doubles as given, in rational arithmetic."""
    data = [[Fraction(value) for value in np.asarray(column, float).tolist()] for column in (*columns, y)]
    weights = [Fraction(value) for value in (np.ones(len(y)) if weights is None else weights).tolist()]
    gram = [[sum(w * a * b for w, a, b in zip(weights, u, v, strict=True)) for v in data] for u in data]
    return solve_exactly(gram, len(y))


def solve_exactly(gram, rows):
    size = len(gram) - 1
    work = [[*row, *(Fraction(i == j) for j in range(size))] for i, row in enumerate(gram[:-1])]
    for k in range(size):
        work[k] = [value / work[k][k] for value in work[k]]
        for i in set(range(size)) - {k}:
            work[i] = [a - work[i][k] * b for a, b in zip(work[i], work[k], strict=True)]
    estimates = [row[size] for row in work]
    variance = (gram[-1][-1] - sum(b * s for b, s in zip(estimates, gram[-1], strict=False))) / (rows - size)
    return [float(b) for b in estimates], [float(variance * work[k][size + 1 + k]) ** 0.5 for k in range(size)]
