"""Benchmarks of files and of whole processes: parsing, start-up, compiling, and peak memory."""

import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import polars_ds as pds
from data import predictors, table
from timing import best, once, process

import abline

# Start-up is best timed on an installed wheel, whose command this variable can name.
COMMAND = os.environ.get("ABLINE_COMMAND", str(Path(sys.executable).with_name("abline")))
SCRIPT = (
    "import pandas as pd, statsmodels.api as sm, statsmodels.formula.api as smf; d = pd.read_csv('{}'); "
    "m = smf.ols('y ~ x1 + x2 + x3', d).fit(); {}"
)
SCRIPTS = {
    "fit": "print(m.summary())",
    "anova": "print(sm.stats.anova_lm(m))",
    "predict": "print(m.get_prediction(d).summary_frame().to_csv())",
}
PEAK = """import abline, re, sys, time
start = time.perf_counter()
str(abline.lm("y ~ .", sys.argv[1]).summary())
print(time.perf_counter() - start, re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])"""


def seconds(value):
    return f"{value * 1000:,.{0 if value > 0.0995 else 1 if value > 0.00995 else 2}f} ms"


def files():
    yield "| file to `tidy()` | abline | reading alone | Polars scan + polars-ds `lin_reg_report` | ratio | target |"
    frame = table(4_000_000, 3)
    for kind, target in (("csv", 1.5), ("parquet", 2)):
        path, scan = f"data.{kind}", getattr(pl, f"scan_{kind}")
        getattr(frame, f"write_{kind}")(path)
        report = pds.lin_reg_report(*predictors(frame), target="y", add_bias=True)
        ours = best(lambda path=path: abline.lm("y ~ .", path).tidy(), slow=60)
        reading, peer = best(scan(path).collect), best(scan(path).select(report).collect)
        yield (
            f"| {kind}, 4M rows | {seconds(ours)} | {seconds(reading)} | {seconds(peer)} | {peer / ours:.1f}x "
            f"| {target}x |"
        )


def commands():
    yield "| whole process | abline | pandas + statsmodels | ratio | target |"
    formula = "y ~ x1 + x2 + x3"
    for rows in (300, 1_000_000):
        table(rows, 3).write_csv("data.csv")
        abline.lm(formula, "data.csv").save("model.json")
        for name, script in SCRIPTS.items():
            arguments = (
                ["model.json", "data.csv", "--interval=prediction"] if name == "predict" else [formula, "data.csv"]
            )
            ours = best(process(COMMAND, name, *arguments), slow=60)
            peer = best(process(sys.executable, "-c", SCRIPT.format("data.csv", script)))
            target = "2.5x" if (name, rows) == ("fit", 300) else ""
            yield (
                f"| `abline {name}`, {rows:,} rows | {seconds(ours)} | {seconds(peer)} | {peer / ours:.1f}x "
                f"| {target} |"
            )
        yield (
            f"| `abline report`, {rows:,} rows | "
            f"{seconds(best(process(COMMAND, 'report', formula, 'data.csv', '-o', 'r.html')))} | | | |"
        )


def compiling():
    yield "| first run, with no compiled kernels | first | later |"
    table(300, 3).write_csv("small.csv")
    table(2_000_000, 3).write_parquet("plain.parquet")
    table(2_000_000, 12, levels=[10], noise=1e-7).write_parquet("hard.parquet")
    for path, label in (
        ("small.csv", "300 rows"),
        ("plain.parquet", "2M rows"),
        ("hard.parquet", "2M rows, wide, nearly perfect, with a factor"),
    ):
        work = process(COMMAND, "fit", "y ~ .", path, env=os.environ | {"NUMBA_CACHE_DIR": f"cache-{path}"})
        yield f"| `abline fit`, {label} | {seconds(once(work))} | {seconds(best(work))} |"


def memory():
    yield "| file to printed summary | rows | time | peak memory |"
    part = table(1_000_000, 3)
    for kind in ("parquet", "csv"):
        for millions in (5, 50):
            getattr(pl.concat([part.lazy()] * millions), f"sink_{kind}")(f"big.{kind}")
            runs = (subprocess.check_output([sys.executable, "-c", PEAK, f"big.{kind}"]) for _ in range(2))
            taken, kilobytes = min(tuple(map(float, output.split())) for output in runs)
            os.remove(f"big.{kind}")
            yield f"| {kind} | {millions}M | {taken:.1f} s | {kilobytes * 1024 / 1e6:.0f} MB |"
