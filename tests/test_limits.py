"""Limits, and fuzzing: any input gives a result or an AblineError."""

import contextlib
import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from agreement import refusal
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import garden

import abline
from abline import AblineError, lm
from abline.design import evaluate
from abline.model import saving

FUZZ = settings(
    max_examples=int(os.environ.get("ABLINE_FUZZ_CASES", "300")), derandomize=True, deadline=None, database=None
)
PLANTS = garden(30)
SAVED = (Path(__file__).parent / "saved" / "version-1.json").read_text()


@pytest.mark.parametrize(
    ("right", "said"),
    [
        (" * ".join(f"x{k}" for k in range(40)), "10,000 terms"),
        (f"({' + '.join(f'x{k}' for k in range(40))})^40", "10,000 terms"),
        ("(" * 5000 + "x" + ")" * 5000, "nested too deeply"),
        ("x" + "^x" * 5000, "nested too deeply"),
        ("x + " * 100_000 + "x", "characters"),
        (".", "id has at least"),
        ("factor(a):factor(b)", "coefficients"),
        ("poly(x, 1e9)", "degree"),
    ],
    ids=lambda text: text[:12],
)
def test_refused_before_any_large_allocation(right, said):
    rows = np.arange(200_000)
    data = {"y": rows % 7, "x": rows / 3, "id": [f"row{k}" for k in rows], "a": rows % 4001, "b": rows % 4003}
    tracemalloc.start()
    with refusal(said):
        lm(f"y ~ {right}", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_too_many_groups_for_memory():
    rows = np.arange(400_000)
    with refusal("GB", "groups or more"):
        lm("y ~ factor(a)", {"y": rows, "a": rows % 500, "g": rows}, by="g")


def test_five_thousand_coefficients():
    rng = np.random.default_rng(0)
    g, y = np.arange(20_000) % 6000, rng.normal(size=20_000)
    assert lm("y ~ factor(g)", {"g": g, "y": y}).coef["factor(g)5999"] == pytest.approx(
        y[g == 5999].mean() - y[g == 0].mean()
    )


ATOMS = st.sampled_from(
    [
        *PLANTS.columns,
        ".",
        "0",
        "1",
        "2",
        "-1",
        "0.5",
        "1e400",
        "NA",
        "TRUE",
        "'clay'",
        "pi",
        "c(1, 5, 9)",
        "c()",
        "1:3",
    ]
)
FUNCTIONS = st.sampled_from(sorted(evaluate.FUNCTIONS))
KEYWORDS = st.sampled_from([""] * 8 + ["levels = ", "labels = ", "raw = ", "ref = ", "right = ", "center = ", "x = "])
OPERATORS = st.sampled_from(["+", "-", "*", "/", ":", "^", "%in%", "%%", ">", "==", "&", "|"])
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, OPERATORS, inner),
        st.builds("{}({})".format, st.sampled_from(["", "-", "!", "I"]), inner),
        st.builds(
            "{}({})".format,
            FUNCTIONS,
            st.lists(st.builds(str.__add__, KEYWORDS, inner), min_size=1, max_size=3).map(", ".join),
        ),
    ),
    max_leaves=6,
)


@FUZZ
@given(st.text(st.sampled_from("xy~+-*/:^()`'\"\\%.,=!019e \n") | st.characters(), max_size=30))
def test_any_text_as_a_formula(text):
    for call in (
        (lambda: lm(text, PLANTS)),
        (lambda: lm(f"height ~ {text}", PLANTS)),
        (lambda: abline.is_linear(text, ["x"])),
    ):
        with contextlib.suppress(AblineError):
            assert call() is not None


@FUZZ
@given(EXPRESSIONS, st.sampled_from([None, "bed"]))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_expression_as_a_term(expression, by):
    with contextlib.suppress(AblineError):
        fit = lm(f"height ~ {expression}", PLANTS, by=by)
        assert len(fit.predict(PLANTS)) == 30
        assert "lm(" in str(fit if by else fit.summary())


@FUZZ
@given(st.data())
@pytest.mark.filterwarnings("ignore")
def test_any_saved_file(tmp_path_factory, data):
    document = place = json.loads(SAVED)
    while True:
        key = data.draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))
        if not (isinstance(place[key], dict | list) and place[key] and data.draw(st.booleans())):
            break
        place = place[key]
    place[key] = data.draw(
        st.recursive(
            st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
            lambda inner: st.lists(inner, max_size=3),
        )
    )
    # Half the files get a fresh checksum, so that the checks behind it are reached too.
    document |= {"checksum": saving.checksum_of(document)} if data.draw(st.booleans()) else {}
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_bytes(json.dumps(document).encode()[: data.draw(st.sampled_from([None, None, None, 2000]))])
    with contextlib.suppress(AblineError):
        fit = abline.load(path)
        assert "lm(" in str(fit.summary())
        assert len(fit.predict({"flipper_length_mm": [200], "species": ["Gentoo"], "sex": ["male"]}, "prediction")) == 1


@FUZZ
@given(
    st.lists(
        st.sampled_from(
            ["x", "y", "1", "2.5", "-", "NA", "é", "%", '"', " ", "\t", ",", ",", ";", "\n", "\n", "\r", "\0", "1/2/03"]
        ),
        max_size=40,
    )
)
def test_any_text_as_a_file(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    for start in "", "y,x\n1,2\n":
        path.write_text(start + "".join(pieces), encoding="utf-8")
        with contextlib.suppress(AblineError):
            assert len(lm("y ~ x", path).augment())
