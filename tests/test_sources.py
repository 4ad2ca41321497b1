"""Every kind of data gives the same fit."""

import datetime
import gzip
import io
import os
import tempfile
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from agreement import assert_close, assert_same_table, refusal
from samples import garden

from abline import lm

FORMULA = "height ~ poly(light, 2) + soil * staked + factor(dose) + damp + pot"


def written(method, name):
    def write(frame, folder):
        getattr(frame, method)(folder / name)
        return folder / name

    return write


def parts(method, suffix, pattern):
    def write(frame, folder):
        for number, part in enumerate(frame.iter_slices(frame.height // 11)):
            getattr(part, method)(folder / f"part-{number}.{suffix}")
        (folder / "_SUCCESS").touch()
        return str(folder / pattern)

    return write


def zipped(frame, folder):
    (folder / "data.csv.gz").write_bytes(gzip.compress(frame.write_csv().encode()))
    return folder / "data.csv.gz"


def partitioned(frame, folder):
    frame.sort("soil", maintain_order=True).to_pandas().to_parquet(folder / "hive", partition_cols=["soil"])
    return folder / "hive"


KINDS = {
    "pandas": lambda frame, _: frame.to_pandas(),
    "pandas nullable": lambda frame, _: frame.to_pandas().convert_dtypes(),
    "pandas arrow": lambda frame, _: frame.to_pandas(use_pyarrow_extension_array=True),
    "pandas objects": lambda frame, _: frame.to_pandas().astype(object),
    "pandas categories": lambda frame, _: frame.to_pandas().astype(
        {"soil": "category", "pot": "category", "dose": "category"}
    ),
    "polars categorical": lambda frame, _: frame.cast(
        {"soil": pl.Categorical, "pot": pl.Categorical, "dose": pl.UInt8}
    ),
    "polars enum": lambda frame, _: frame.cast(
        {"soil": pl.Enum(["clay", "loam", "peat", "sand"]), "pot": pl.Enum(["big", "small"])}
    ),
    "arrow": lambda frame, _: pa.concat_tables(part.to_arrow() for part in frame.iter_slices(frame.height // 3)),
    "arrow reader": lambda frame, _: frame.to_arrow().to_reader(frame.height // 5),
    "lists": lambda frame, _: frame.to_dict(as_series=False),
    "records": lambda frame, _: frame.to_dicts(),
    "arrays": lambda frame, _: {series.name: series.to_numpy() for series in frame},
    "lazy": lambda frame, _: frame.lazy(),
    "duckdb": lambda frame, _: duckdb.from_arrow(frame.to_arrow()),
    "generator": lambda frame, _: (part.to_pandas() for part in frame.iter_slices(frame.height // 9)),
    "list of frames": lambda frame, _: list(frame.iter_slices(frame.height // 4)),
    "open file": lambda frame, _: io.StringIO(frame.write_csv()),
    "csv": written("write_csv", "data [1].csv"),
    "parquet": written("write_parquet", "data [1].parquet"),
    "ipc": written("write_ipc", "data.arrow"),
    "ipc stream": written("write_ipc_stream", "data.arrows"),
    "json lines": written("write_ndjson", "data.jsonl"),
    "gzip": zipped,
    "glob": parts("write_csv", "csv", "part-*.csv"),
    "folder": parts("write_parquet", "parquet", ""),
    "hive": partitioned,
}


@pytest.mark.parametrize("rows", [90, 30_000])
@pytest.mark.parametrize("kind", KINDS)
def test_same_fit(kind, rows, tmp_path):
    frame = garden(rows).sort("soil", maintain_order=True)
    fit, expected = lm(FORMULA, KINDS[kind](frame, tmp_path)), lm(FORMULA, frame)
    assert_same_table(fit.tidy(), expected.tidy())
    assert str(fit.summary()) == str(expected.summary())
    augmented = fit.augment()
    assert set(frame.columns) < set(augmented.columns)
    assert_close(augmented["cooks_d"].to_list(), expected.augment()["cooks_d"], 1e-6)


def test_pandas_results_keep_the_index(plants):
    data = plants.to_pandas().set_axis([f"plant {k}" for k in range(90, 0, -1)])
    fit = lm("height ~ damp", data)
    for result in (fit.residuals(), fit.fitted(), fit.augment(), fit.predict(), fit.predict(data)):
        assert result.index.equals(data.index)
    assert fit.residuals().isna().equals(data["damp"].isna())
    assert fit.model_matrix().index.equals(data.dropna(subset="damp").index)
    assert fit.vcov().index.to_list() == ["(Intercept)", "damp"]
    assert isinstance(fit.predict({"damp": [0.5]}), pd.DataFrame)


def test_a_declared_order_wins(plants):
    order = ["sand", "clay", "loam"]
    categorical = plants.to_pandas().astype({"soil": pd.CategoricalDtype(order)})
    enum = plants.cast({"soil": pl.Enum(order)})
    for data in (categorical, enum, pa.Table.from_pandas(categorical), enum.to_arrow()):
        assert list(lm("height ~ soil", data).coef)[1:] == ["soilclay", "soilloam"]
    ordered = plants.to_pandas().astype({"soil": pd.CategoricalDtype(order, ordered=True)})
    assert list(lm("height ~ soil", ordered).coef)[1:] == ["soil.L", "soil.Q"]


def test_dates_are_days_and_times_are_seconds():
    days, y = [datetime.date(2024, 2, 27) + datetime.timedelta(k) for k in range(5)], [1.0, 3, 5, 7, 9]
    for data in (
        {"t": days, "y": y},
        pl.DataFrame({"t": days, "y": y}),
        {"t": np.array(days, "datetime64[D]"), "y": y},
    ):
        fit = lm("y ~ t", data)
        assert_close(fit.coef.values(), [1 - 2 * 19780, 2])
        assert_close(fit.predict({"t": ["2024-03-03"]})["fit"], [11])
        assert_close(fit.predict(pd.DataFrame({"t": pd.to_datetime(["2024-03-03"])}))["fit"], [11])
    times = pd.DataFrame({"t": pd.to_datetime(days).tz_localize("UTC").tz_convert("Asia/Tokyo"), "y": y})
    for data in (times, pl.from_pandas(times), {"t": times["t"].dt.to_pydatetime(), "y": list(map(Decimal, y))}):
        assert_close(lm("y ~ t", data).coef.values(), [1 - 2 * 19780, 2 / 86_400])
    assert lm("y ~ t", {"t": days, "y": y}, subset='t > "2024-02-28"').glance()["nobs"][0] == 3


def test_arrays_as_options(plants):
    arrays = lm(
        "height ~ light",
        plants,
        weights=plants["plants"],
        subset=plants["ph"].to_numpy() > 6.2,
        cluster=plants["site"].to_list(),
    )
    assert_same_table(
        arrays.tidy(), lm("height ~ light", plants, weights="plants", subset="ph > 6.2", cluster="site").tidy()
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": "ph - 6.5"}, ["negative", "row"]),
        ({"weights": "0"}, ["all weights are zero"]),
        ({"weights": [1, 2]}, ["weights has 2 values"]),
        ({"weights": [1] * 91}, ["91", "90 rows"]),
        ({"subset": "ph > 99"}, ["no usable rows", "ph > 99"]),
        ({"subset": "dose"}, ["TRUE or FALSE"]),
        ({"subset": "soil == 'clay'"}, ["soil has only one level"]),
        ({"weight": "plants"}, ["'weight'", "'weights'"]),
        ({"se": "HC9"}, ["HC9", "HC3"]),
        ({"se": "HC1", "cluster": "site"}, ["not both"]),
        ({"se": "HC1", "loss": "absolute"}, ["bootstrap"]),
        ({"quantile": 0.9}, ["absolute"]),
        ({"quantile": 90, "loss": "absolute"}, ["quantile=0.9"]),
        ({"scale": 2}, ["exponential"]),
    ],
)
def test_bad_options(plants, options, words):
    with refusal(*words):
        lm("height ~ light + soil", plants, **options)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"x": [1, 2], "y": [1]}, ["x has 2", "y has 1"]),
        ({"x": [1, "a", 2], "y": [1, 2, 3]}, ["'x'", "'a'"]),
        ({"x": [1, None], "y": [None, 2]}, ["no usable rows", "x is missing in 1"]),
        ({"x": [], "y": []}, ["empty"]),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "y", "x"]), ["'x' is duplicated"]),
        ([{"x": [1, 2], "y": [1, 2]}, {"x": ["a"], "y": [1]}], ["'x'", "some batches"]),
        ([{"x": [1, 2], "y": [1, 2]}, {"y": [1]}], ["Part 2", "'x'"]),
        (iter([]), ["no batches"]),
        (7, ["int"]),
        ("nowhere.csv", ["nowhere.csv"]),
    ],
)
def test_bad_data(data, words):
    with refusal(*words):
        lm("y ~ x", data)


@pytest.mark.parametrize("rows", [50, 500_000])
def test_a_changed_array_is_an_error(rows):
    x, y = np.random.default_rng(0).normal(size=(2, rows))
    fit = lm("y ~ x", {"x": x, "y": y})
    y[rows // 3] += 1e-3
    with refusal("changed"):
        fit.residuals()
    assert len(fit.predict({"x": [1]})) == 1


def test_a_changed_file_is_an_error(plants, tmp_path):
    plants.write_csv(tmp_path / "data.csv")
    fit = lm("height ~ light", tmp_path / "data.csv")
    plants.reverse().write_csv(tmp_path / "other.csv")
    os.replace(tmp_path / "other.csv", tmp_path / "data.csv")
    with refusal("changed"):
        fit.summary()


def test_spooled_input_is_removed(plants, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fit = lm("height ~ light", io.StringIO(plants.write_csv()))
    assert list(tmp_path.iterdir())
    del fit
    assert not list(tmp_path.iterdir())


def test_progress_is_shown_only_on_a_terminal(plants, monkeypatch, capsys):
    monkeypatch.setattr("abline.sources.base._QUIET_SECONDS", -1)
    lm("height ~ light", plants.iter_slices(10))
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    lm("height ~ light", plants.iter_slices(10))
    assert "rows" in capsys.readouterr().err
