"""The package works away from the checkout, and without pandas or pyarrow."""

import os
import subprocess
import sys

import pytest
from agreement import ROOT

JOB = """import abline, sys
assert abline.__file__.startswith(sys.argv[1])
fit = abline.lm("body_mass_g ~ flipper_length_mm + species", abline.dataset("penguins"))
fit.report("page.html")
print(fit.summary(), fit.augment())"""
PANDAS_JOB = """import abline, pandas as pd
data = pd.DataFrame(abline.dataset("penguins").to_dict(as_series=False)).convert_dtypes()
fit = abline.lm("body_mass_g ~ flipper_length_mm + species", pd.concat([data] * 4))
fit.augment(output="rows.parquet")
print(fit.summary(), fit.tidy())"""


def without(*packages):
    return f"""import sys
class Absent:
    def find_spec(name, *_):
        if name in {packages}:
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent)
"""


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_installed_elsewhere(tmp_path, how):
    pip, target = [sys.executable, "-m", "pip", "-q"], tmp_path / "site"
    if how == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True)
    elif not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    source = next(tmp_path.glob("*.whl")) if how == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--target", target, source], check=True)
    command = [sys.executable, "-c", without("pandas", "pyarrow") + JOB, target]
    assert b"speciesGentoo" in subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(target)}
    )
    assert (target / "abline/py.typed").exists()


def test_pandas_without_pyarrow(tmp_path):
    assert b"speciesGentoo" in subprocess.check_output(
        [sys.executable, "-c", without("pyarrow") + PANDAS_JOB], cwd=tmp_path
    )
