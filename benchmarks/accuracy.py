"""Prints the correct digits of each tool's worst coefficient on the NIST StRD regression sets.

    python benchmarks/accuracy.py FOLDER

The sets are not part of this project. FOLDER holds them as data/nist/*.csv, with the certified values in
cases/nist.json, as the acceptance cases do.
"""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import abline


def digits(found, certified):
    errors = np.nan_to_num(np.abs(np.asarray(found, float) / certified - 1), nan=1.0)
    return f"{np.clip(-np.log10(errors.max() + 1e-300), 0, 15) + 0.0:.1f}"


def in_r(formula, path):
    code = f'cat(sprintf("%.17g", coef(lm({formula}, read.csv(commandArgs(TRUE))))))'
    return subprocess.check_output(["Rscript", "-e", code, path], text=True).replace("NA", "nan").split()


def main(folder):
    warnings.simplefilter("ignore")
    print("| data | abline | R | statsmodels | scikit-learn |\n|---|---|---|---|---|")
    for case in json.loads((folder / "cases/nist.json").read_text()):
        formula, path = case["formula"], folder / "data" / case["data"]
        if "factor" in formula:
            continue
        certified = next(check["expect"]["estimate"] for check in case["checks"] if "estimate" in check["expect"])
        fit = abline.lm(formula, path)
        x, y = fit.model_matrix().to_numpy(), pd.read_csv(path, float_precision="round_trip")["y"]
        intercept = "(Intercept)" in fit.coef
        learned = LinearRegression(fit_intercept=intercept).fit(x[:, int(intercept) :], y)
        found = [
            digits(fit.coef, certified),
            digits(in_r(formula, path), certified) if shutil.which("Rscript") else "",
            digits(sm.OLS(y, x).fit().params, certified),
            digits([learned.intercept_] * intercept + list(learned.coef_), certified),
        ]
        print(f"| {path.stem} | {' | '.join(found)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
