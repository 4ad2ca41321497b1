"""What is timed. Each peer gets the data in its own preferred form, and often computes less than abline does."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field

import fereg
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import polars_ds as pds
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from data import in_chunks, predictors, table, with_gaps
from sklearn.linear_model import LinearRegression

import abline
from abline import lm

MILLION = 1_000_000


@dataclass
class Case:
    """`ours` takes any data. A peer is R code, or a function of the Polars frame and the pandas one."""

    name: str
    data: Callable
    ours: Callable
    peers: dict = field(default_factory=dict)
    target: float | None = None


def tidy(formula="y ~ .", **options):
    return lambda data: lm(formula, data, **options).tidy()


def polars_ds(*extra, **options):
    return lambda frame, _: frame.select(pds.lin_reg(*predictors(frame), *extra, target="y", add_bias=True, **options))


def polars_ds_groups(frame, _):
    return frame.group_by("g").agg(pds.lin_reg(*predictors(frame), target="y", add_bias=True))


def ols(frame):
    return sm.OLS(frame["y"], sm.add_constant(frame[predictors(frame)]))


def fixest(formula, options=""):
    return f"library(fixest); setFixest_nthreads(0); setFixest_notes(FALSE)\ncoeftable(feols({formula}, d{options}))"


def absorbed(formula):
    return {
        "fixest": fixest(formula),
        "fereg": lambda _, frame: fereg.feols(formula, frame, vcov="iid"),
        "pyfixest": lambda _, frame: pyfixest.feols(formula, frame, vcov="iid").tidy(),
    }


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=100)
    plt.close("all")


DATA_TABLE = """library(data.table); d <- as.data.table(d)
d[, { f <- .lm.fit(cbind(1, x1, x2), y); df <- .N - 3; se <- if (df > 0) sqrt(diag(chol2inv(f$qr)) * sum(f$residuals^2) / df) else NA_real_; list(b = f$coefficients, se = se, p = 2 * pt(-abs(f$coefficients / se), max(df, 1))) }, by = g]"""  # noqa: E501
PLAIN = {
    "polars-ds": polars_ds(),
    "scikit-learn": lambda _, frame: LinearRegression().fit(frame[predictors(frame)], frame["y"]),
}
# The weights of polars-ds 0.13 do not run on Polars 2, so it gets the weighted columns.
WEIGHTED = {
    "polars-ds": lambda frame, _: frame.select(pl.exclude("w") * pl.col("w").sqrt(), x0=pl.col("w").sqrt()).select(
        pds.lin_reg("x0", *predictors(frame), target="y")
    ),
    "fixest": fixest("y ~ x1 + x2 + x3 + x4 + x5", ", weights = ~w"),
}
GROUPED = {"polars-ds": polars_ds_groups, "data.table": DATA_TABLE}
THREE = "y ~ x1 + x2 + x3"

FITS = [
    Case("1 predictor, 10M rows", lambda: table(10 * MILLION, 1), tidy(), PLAIN, 2.5),
    Case("5 predictors, 5M rows", lambda: table(5 * MILLION, 5), tidy(), PLAIN, 2),
    Case("25 predictors, 2M rows", lambda: table(2 * MILLION, 25), tidy(), PLAIN, 2),
    Case("300 predictors, 40k rows", lambda: table(40_000, 300), tidy(), PLAIN, 2),
    Case("5 predictors, 500k rows", lambda: table(500_000, 5), tidy(), PLAIN),
    Case("5 predictors, 100k rows", lambda: table(100_000, 5), tidy(), PLAIN),
    Case("10 levels, 3M rows", lambda: table(3 * MILLION, 3, levels=[10]), tidy(), absorbed(f"{THREE} | g"), 4),
    Case("1,000 levels, 3M rows", lambda: table(3 * MILLION, 3, levels=[1000]), tidy(), absorbed(f"{THREE} | g"), 4),
    Case(
        "1,000 levels as strings, 3M rows",
        lambda: table(3 * MILLION, 3, levels=[1000], kind="string"),
        tidy(),
        absorbed(f"{THREE} | g"),
    ),
    Case(
        "two factors of 300 levels, 3M rows",
        lambda: table(3 * MILLION, 3, levels=[300, 300]),
        tidy(),
        absorbed(f"{THREE} | g + h"),
    ),
    Case(
        "50 levels × a number, 3M rows",
        lambda: table(3 * MILLION, 2, levels=[50]),
        tidy("y ~ x2 + x1 * g"),
        {"fixest": fixest("y ~ x2 | g[x1]")},
    ),
    Case(
        "raw poly of degree 3, 5M rows",
        lambda: table(5 * MILLION, 1),
        tidy("y ~ poly(x1, 3, raw = TRUE)"),
        {"polars-ds": polars_ds(*((pl.col("x1") ** k).alias(f"p{k}") for k in (2, 3)))},
    ),
    Case(
        "orthogonal poly, 5M rows",
        lambda: table(5 * MILLION, 1),
        tidy("y ~ poly(x1, 3)"),
        {"R": "lm(y ~ poly(x1, 3), d)"},
    ),
    Case("weights, 5M rows", lambda: table(5 * MILLION, 5, weights=True), tidy("y ~ . - w", weights="w"), WEIGHTED),
    Case(
        "5% missing, 5M rows",
        lambda: with_gaps(table(5 * MILLION, 5)),
        tidy(),
        {"polars-ds": polars_ds(null_policy="skip")},
    ),
    Case("integers, 5M rows", lambda: (table(5 * MILLION, 5) * 100).cast(pl.Int64), tidy(), PLAIN),
    Case("float32, 5M rows", lambda: table(5 * MILLION, 5).cast(pl.Float32), tidy(), PLAIN),
    Case("chunked, 5M rows", lambda: in_chunks(table(5 * MILLION, 5)), tidy(), PLAIN),
    Case(
        "an aliased column, 5M rows",
        lambda: table(5 * MILLION, 5).with_columns(x6=pl.col("x1") + pl.col("x2")),
        tidy(),
        PLAIN,
    ),
    Case("a near-perfect fit, 5M rows", lambda: table(5 * MILLION, 5, noise=1e-7), tidy(), PLAIN),
    Case("10 groups, 4M rows", lambda: table(4 * MILLION, 2, levels=[10], kind="integer"), tidy(by="g"), GROUPED),
    Case(
        "50,000 groups, 4M rows",
        lambda: table(4 * MILLION, 2, levels=[50_000], kind="integer"),
        tidy(by="g"),
        GROUPED,
        4,
    ),
    Case(
        "1M groups, 8M rows",
        lambda: table(8 * MILLION, 2, levels=[MILLION], kind="integer"),
        tidy(by="g"),
        {"data.table": DATA_TABLE},
    ),
]


def features(rows, label):
    """Each analysis, including its fit."""
    large = rows > 1000
    some = rows // 5 if large else rows

    def plain(count=rows):
        return lambda: table(count, 3)

    def intervals(_, frame):
        model = ols(frame)
        return model.fit().get_prediction(model.exog).summary_frame()

    def influence(_, frame):
        found = ols(frame).fit().get_influence()
        return found.hat_matrix_diag, found.resid_studentized_internal, found.cooks_distance

    def scatter(_, frame):
        fit, x = ols(frame).fit(), np.linspace(-4, 4, 200)
        bands = fit.get_prediction(sm.add_constant(x)).summary_frame()
        figure, axes = plt.subplots(figsize=(7, 4.8), layout="constrained")
        axes.plot(frame["x1"], frame["y"], ".")
        axes.plot(x, bands["mean"], label="Fit")
        for kind in ("mean", "obs"):
            axes.fill_between(x, bands[f"{kind}_ci_lower"], bands[f"{kind}_ci_upper"], alpha=0.2, label=kind)
        axes.legend(loc="upper left")
        drawn(figure)

    summary = {"statsmodels": lambda _, frame: str(ols(frame).fit().summary())}
    summary |= {} if large else {"R": f"capture.output(print(summary(lm({THREE}, d))))"}
    hc1 = {"fixest": fixest(THREE, ', "hetero"'), "statsmodels": lambda _, frame: ols(frame).fit(cov_type="HC1").bse}
    clustered = {
        "fixest": fixest(THREE, ", cluster = ~g"),
        "fereg": lambda _, frame: fereg.feols(THREE, frame, vcov={"CRV1": "g"}),
    }
    pfn = f'library(quantreg); options(warn = -1)\nrq({THREE}, data = d, method = "{"pfn" if large else "br"}")'
    return [
        Case(
            f"printed summary, {'10M' if large else label} rows",
            plain(10 * MILLION if large else rows),
            lambda data: str(lm(THREE, data).summary()),
            summary,
            5 if large else 3,
        ),
        Case(
            f"prediction intervals, {label} rows",
            plain(),
            lambda data: lm(THREE, data).predict(data, "prediction"),
            {"statsmodels": intervals, "R": f'predict(lm({THREE}, d), d, interval = "prediction")'},
            5 if large else None,
        ),
        Case(
            f"augment, {label} rows",
            plain(),
            lambda data: lm(THREE, data).augment(),
            {
                "statsmodels": influence,
                "R": f"{{ m <- lm({THREE}, d); i <- lm.influence(m, FALSE); "
                "list(rstandard(m, i), rstudent(m, i), cooks.distance(m, i)) }",
            },
        ),
        Case(
            f"ANOVA, {label} rows",
            lambda: table(rows, 3, levels=[5]),
            lambda data: lm("y ~ .", data).anova().tidy(),
            {
                "R": "anova(lm(y ~ ., d))",
                "statsmodels": lambda _, frame: sm.stats.anova_lm(smf.ols(f"{THREE} + g", frame).fit()),
            },
        ),
        Case(
            f"step, {some:,} rows",
            lambda: table(some, 10, noise=some**0.5 / 2),
            lambda data: lm("y ~ .", data).step().tidy(),
            {"R": "step(lm(y ~ ., d), trace = 0)"},
        ),
        Case(f"HC1 errors, {label} rows", plain(), tidy(se="HC1"), hc1),
        Case(
            f"clustered errors, {label} rows",
            lambda: table(rows, 3, levels=[1000 if large else 20], kind="integer"),
            tidy(THREE, cluster="g"),
            clustered,
        ),
        Case(
            f"absolute loss, {some:,} rows",
            plain(some),
            lambda data: lm(THREE, data, loss="absolute").coef,
            {"quantreg": pfn},
            2 if large else None,
        ),
        Case(
            f"simulate 10, {some:,} rows",
            plain(some),
            lambda data: lm(THREE, data).simulate(10, seed=1),
            {"R": f"simulate(lm({THREE}, d), 10)"},
        ),
        Case(
            f"plot to PNG, {label} rows",
            lambda: table(rows, 1),
            lambda data: drawn(lm("y ~ x1", data).plot()),
            {"statsmodels + Matplotlib": scatter},
        ),
        Case(f"report, {label} rows", plain(), lambda data: lm(THREE, data).report("report.html")),
    ]


STUDY = Case(
    "10,000 refits of 100 rows",
    lambda: table(100, 1),
    lambda data: abline.sampling_study("y ~ x1", data, {"(Intercept)": 1, "x1": 2}, 1.0, seed=1),
    {"R": "{ m <- lm(1 + 2 * d$x1 + matrix(rnorm(1e6), 100) ~ d$x1); list(coef(m), colSums(resid(m)^2)) }"},
)
CASES = [*FITS, *features(2 * MILLION, "2M"), *features(300, "300"), STUDY]
