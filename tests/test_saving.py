import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from agreement import assert_same_table, refusal

import abline
from abline import lm

FORMULA = "log(height) ~ poly(light, 2) + soil * scale(damp) + ordered(dose) + I(2 * light) + offset(ph/100)"
VERSION_1 = Path(__file__).parent / "saved" / "version-1.json"


@pytest.mark.parametrize(
    "options",
    [{}, {"se": "HC3", "weights": "plants"}, {"cluster": "site"}, {"loss": "absolute"}, {"subset": "site < 3"}],
)
@pytest.mark.filterwarnings("ignore:The fit has aliased")
def test_a_loaded_model_is_the_same_bit_for_bit(plants, tmp_path, options):
    fit = lm(FORMULA, plants, **options)
    fit.save(tmp_path / "model.json")
    for copy in abline.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert (str(copy.summary()), str(copy.explain())) == (str(fit.summary()), str(fit.explain()))
        assert copy.predict(plants, "prediction").equals(fit.predict(plants, "prediction"))
        assert copy.glance().equals(fit.glance())
        copy.save(tmp_path / "again.json")
        assert (tmp_path / "again.json").read_text() == (tmp_path / "model.json").read_text()


def test_a_loaded_model_has_its_moments_but_no_rows(plants, tmp_path):
    fit = lm("height ~ light + soil + ph", plants)
    fit.step().save(tmp_path / "model.json")
    loaded = abline.load(tmp_path / "model.json")
    assert_same_table(loaded.anova().tidy(), fit.step().anova().tidy())
    assert_same_table(loaded.update(". ~ . + ph").tidy(), fit.tidy())
    assert "need the original data" in str(loaded.update(". ~ light").summary())
    assert "extra unit of light" in loaded.update(". ~ light").explain()
    for call in loaded.residuals, loaded.augment, loaded.plot, loaded.check, loaded.predict:
        with refusal("original data"):
            call()


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 100_000))
    lm("y ~ x", {"x": x, "y": y}).save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 3000


def test_version_1_still_opens():
    fit = abline.load(VERSION_1)
    assert str(fit.summary()) == VERSION_1.with_suffix(".txt").read_text()
    live = lm("body_mass_g ~ poly(flipper_length_mm, 2) + species * sex", abline.dataset("penguins"), se="HC1")
    new = {"flipper_length_mm": [200], "species": ["Gentoo"], "sex": ["male"]}
    assert_same_table(fit.predict(new, "prediction"), live.predict(new, "prediction"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:900], ["cut short"]),
        (lambda text: "x,y\n1,2\n", ["not a saved abline model"]),
        (lambda text: '{"a": 1}', ["not a saved abline model"]),
        (lambda text: json.dumps(json.loads(text) | {"version": 2}), ["version 2", "Upgrade"]),
        (lambda text: text.replace("Gentoo", "Other"), ["edited"]),
    ],
)
def test_bad_files(tmp_path, change, words):
    (tmp_path / "bad.json").write_text(change(VERSION_1.read_text()))
    with refusal("bad.json", *words):
        abline.load(tmp_path / "bad.json")


def test_a_failed_write_leaves_the_old_file_whole(plants, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    fit, path = lm("height ~ light", plants), tmp_path / "old.csv"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    for write in fit.save, fit.report, lambda path: fit.augment(output=path):
        with refusal("old.csv", "No space left"):
            write(path)
        assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_pickling_with_data_that_cannot_travel(plants):
    for fit in lm("height ~ light", plants.iter_slices(9)), lm("height ~ light", plants, loss=lambda e: np.abs(e) ** 3):
        assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())
