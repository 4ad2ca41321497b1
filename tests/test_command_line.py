import io
import json
import os
import signal
import subprocess
import sys

import polars as pl
import pytest
from agreement import assert_same_table

from abline import lm
from abline.cli.main import main, run

COMMAND = [sys.executable, "-m", "abline"]


@pytest.fixture
def abline_says(capsysbinary, monkeypatch, tmp_path):
    """Runs the command in this process, and gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)

    def say(*arguments):
        monkeypatch.setattr(sys, "argv", ["abline", *arguments])
        try:
            code = run() or 0
        except SystemExit as stop:
            code = stop.code
        return code, *(text.decode() for text in capsysbinary.readouterr())

    return say


def test_fit_prints_the_summary_and_what_is_asked(abline_says, survey, tmp_path):
    fit = lm("weight ~ height + sex", survey)
    assert abline_says("fit", fit.formula, "survey") == (0, str(fit.summary()), "")
    _, text, _ = abline_says("fit", fit.formula, "survey", "--level=0.99", "--explain", "--check", "--plot=fit.svg")
    assert all(part in text for part in ["99.5%", str(fit.explain(0.99)), str(fit.check())])
    assert "<svg" in (tmp_path / "fit.svg").read_text()


def test_anova_mentions_dropped_rows(abline_says):
    assert abline_says("anova", "body_mass_g ~ sex", "penguins")[2] == "Rows dropped for missing values: 11.\n"


def test_save_and_predict(abline_says, cars, tmp_path):
    abline_says("fit", "mpg ~ wt + factor(cyl)", "mtcars", "--save", "model.json")
    expected = lm("mpg ~ wt + factor(cyl)", cars).predict(cars, "prediction", 0.8)
    arguments = ("predict", "model.json", "mtcars", "--interval", "prediction", "--level", "0.8")
    assert_same_table(pl.read_csv(io.StringIO(abline_says(*arguments)[1])), expected)
    for name, read in ("out.parquet", pl.read_parquet), ("out.json", pl.read_json), ("out.csv", pl.read_csv):
        assert abline_says(*arguments, "-o", name) == (0, "", "")
        assert_same_table(read(tmp_path / name), expected)


@pytest.mark.parametrize(
    "arguments",
    [
        ("fit", "mpg ~ wt + I(2 * wt)", "mtcars"),
        ("fit", "mpg ~ wt", "mtcars", "--by", "carb"),
        ("anova", "mpg ~ wt + hp", "mtcars", "--type", "2"),
        ("anova", "mpg ~ wt", "mpg ~ wt + hp", "mtcars"),
        ("predict", "model.json", "new.csv"),
    ],
)
def test_every_format(abline_says, tmp_path, arguments):
    abline_says("fit", "mpg ~ wt", "mtcars", "--save", "model.json")
    (tmp_path / "new.csv").write_text("wt\n3\nNA\n")
    said = {style: abline_says(*arguments, "--format", style)[1] for style in ("json", "csv", "markdown", "latex")}
    document = json.loads(said["json"], parse_constant=pytest.fail)
    rows = document["coefficients"] if isinstance(document, dict) else document
    assert "null" in said["json"]
    assert_same_table(pl.read_csv(io.StringIO(said["csv"])), pl.DataFrame(rows))
    assert sum(line.startswith("|") for line in said["markdown"].splitlines()) == len(rows) + 2
    assert said["latex"].startswith(r"\begin{tabular}")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("fit", "mpg ~ wtt", "mtcars"), "Did you mean 'wt'"),
        (("fit", "mpg ~ wt", "mtcars", "--level", "95"), "0.95"),
        (("fit", "mpg ~ wt", "mtcars", "--by", "cyl", "--save", "m.json"), "one model"),
        (("fit", "mpg ~ wt", "mtcars", "--sheet", "2"), "no meaning"),
        (("fit", "mpg ~ wt", "mtcars", "--plot", "no/where.png"), "Cannot write"),
        (("report", "y ~ x", "data.csv", "-o", "data.csv"), "destroy"),
        (("fit", "y ~ x", "*.csv", "--save", "data.csv"), "destroy"),
        (("predict", "data.csv", "mtcars"), "not a saved"),
    ],
)
def test_a_refusal_is_one_line_on_standard_error(abline_says, tmp_path, arguments, said):
    (tmp_path / "data.csv").write_text("x,y\n1,2\n")
    code, output, errors = abline_says(*arguments)
    assert (code, output, errors.count("\n")) == (1, "", 1)
    assert said in errors


@pytest.mark.parametrize("command", [(), *((name,) for name in main.commands)])
def test_help_has_an_example(abline_says, command):
    assert f"  abline {''.join(command)}" in abline_says(*command, "--help")[1].partition("Example")[2]


def test_a_small_fit_from_standard_input_loads_no_heavy_library(cars):
    script = "import sys; from abline.cli.main import run; run(); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script, "fit", "mpg ~ wt", "-"],
        input=cars.write_csv(),
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout == str(lm("mpg ~ wt", cars).summary())
    assert not {"numba", "pandas", "polars", "matplotlib", "scipy.stats"}.intersection(done.stderr.split())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
def test_a_full_disk_and_a_closed_pipe():
    closed, pipe = os.pipe()
    os.close(closed)
    with open("/dev/full", "wb") as full, open(pipe, "wb") as broken:
        for target, reason in (full, "No space left on device"), (broken, "Broken pipe"):
            done = subprocess.run(
                [*COMMAND, "fit", "mpg ~ wt", "mtcars"], stdout=target, stderr=subprocess.PIPE, text=True, check=False
            )
            assert (done.returncode, done.stderr) == (1, f"Error: Cannot write the output: {reason}.\n")


def test_an_interrupt_stops_cleanly(tmp_path):
    options = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    # A shell that runs the tests in the background would have the signal ignored.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*COMMAND, "fit", "y ~ x", "-"], **options) as process:
        # More than a pipe holds, so the command is reading by the time this returns.
        process.stdin.write(b"y,x\n" + b"1,2\n" * 1_000_000)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"Error: Interrupted.\n", 130)
    assert not list(tmp_path.iterdir())
