"""A real cluster, with worker processes on the loopback interface."""

import os
import subprocess
import sys

import dask.dataframe as dd
import pytest
from agreement import assert_close, assert_same_table, refusal
from distributed import Client, LocalCluster
from samples import garden

from abline import lm

FORMULA = "height ~ poly(light, 2) + soil * damp"
DATA = garden(6000).sort("soil").to_pandas()


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("options", [{}, {"cluster": "site", "weights": "plants"}])
def test_same_answer_and_lazy_rows(client, options):
    fit, expected = lm(FORMULA, dd.from_pandas(DATA, npartitions=11), **options), lm(FORMULA, DATA, **options)
    assert str(fit.summary()) == str(expected.summary())
    assert isinstance(fit.residuals(), dd.Series)
    assert_close(fit.augment()["cooks_d"].compute(), expected.augment()["cooks_d"])
    assert_close(fit.predict(dd.from_pandas(DATA, npartitions=2))["se_fit"].compute(), expected.predict(DATA)["se_fit"])


def test_groups(client):
    fits = lm(FORMULA, dd.from_pandas(DATA, npartitions=5), by="bed")
    assert_same_table(fits.tidy(), lm(FORMULA, DATA, by="bed").tidy())
    assert len(fits.predict().compute()) == len(DATA)


def test_a_refusal_comes_back_as_itself(client):
    with refusal("log(dose - 1)", "of partition"):
        lm("height ~ log(dose - 1)", dd.from_pandas(DATA, npartitions=3))


def test_command_line(client, tmp_path):
    for k in range(3):
        DATA[2000 * k : 2000 * (k + 1)].to_csv(tmp_path / f"part{k}.csv", index=False)
    command = [
        sys.executable,
        "-m",
        "abline",
        "fit",
        FORMULA,
        tmp_path / "*.csv",
        "--scheduler",
        client.scheduler.address,
    ]
    assert subprocess.check_output(command, text=True) == str(lm(FORMULA, DATA).summary())


def test_a_worker_killed_in_mid_fit(client, tmp_path):
    def die_once(partition, partition_info=None):
        if partition_info and partition_info["number"] == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), 9)
        return partition

    data = dd.from_pandas(DATA, npartitions=8).map_partitions(die_once, meta=DATA[:0])
    assert_same_table(lm("height ~ light + soil", data).tidy(), lm("height ~ light + soil", DATA).tidy())
    assert (tmp_path / "died").exists()
