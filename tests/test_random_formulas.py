"""Random formulas on random data, compared with a live R where there is one."""

import json
import os
import random
import shutil
import subprocess

import pytest
from agreement import ROOT, assert_agrees_with_r
from samples import garden, write_for_r

CASES = int(os.environ.get("ABLINE_RANDOM_CASES", "80"))
SPELLINGS = [
    ["light", "log(light)", "poly(light, 2)", "scale(light)", "I(light^2)", "cut(light, c(0, 3, 6, 10))"],
    ["water", "sqrt(water)", "I(water/1000)", "I(water > 110)", "I(water * 1e4)"],
    ["ph", "poly(ph, 2, raw = TRUE)", "pmax(ph, 6.4)"],
    ["soil", "ordered(soil)", 'relevel(soil, ref = "sand")'],
    ["dose", "factor(dose)", "ordered(dose)"],
    ["bed"],
    ["staked"],
    ["damp"],
    ["pot"],
]


def expression(rng, variables):
    if len(variables) == 1:
        return variables[0]
    split = rng.randrange(1, len(variables))
    left, right = expression(rng, variables[:split]), expression(rng, variables[split:])
    form = rng.choice(["{} + {}"] * 4 + ["({})*({})", "({}):({})", "({})/({})", "({}) %in% ({})", "({} + {})^2"])
    return form.format(left, right)


def random_case(seed, folder):
    rng = random.Random(seed)
    variables = [rng.choice(choices) for choices in rng.sample(SPELLINGS, rng.randint(1, 4))]
    ending = rng.choice(["", "", "", " - 1", " + 0", f" - {variables[0]}", f" + {variables[-1]}"])
    response = rng.choice(["height", "log(height)", "I(height * 1000)", "I(height/1e4)"])
    write_for_r(garden(rng.choice([400, 900]), seed), folder / f"{seed}.csv")
    options = rng.choice([{}, {}, {"weights": "plants"}, {"subset": "site > 3"}, {"weights": "plants - 1"}])
    return {
        "formula": f"{response} ~ {expression(rng, variables)}{ending}",
        "data": str(folder / f"{seed}.csv"),
        **options,
    }


@pytest.fixture(scope="module")
def answered(tmp_path_factory):
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", "library(jsonlite)"], check=False).returncode:
        pytest.skip("needs R with jsonlite")
    folder = tmp_path_factory.mktemp("r")
    cases = [random_case(seed, folder) for seed in range(CASES)]
    (folder / "cases.json").write_text(json.dumps(cases))
    subprocess.run(["Rscript", ROOT / "tests/r/answers.R", folder / "cases.json", folder / "answers.json"], check=True)
    return list(zip(cases, json.loads((folder / "answers.json").read_text()), strict=True))


@pytest.mark.parametrize("seed", range(CASES))
def test_agrees_with_live_r(answered, seed):
    assert_agrees_with_r(*answered[seed])
