"""Times Python functions, R code and whole processes in the same way: the best of several runs."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import polars as pl

BUDGET_SECONDS, MOST_RUNS = 0.7, 300
# A warm-up that takes longer than this is taken as the measurement.
SLOW_SECONDS = 3.0

R_TIMER = """
time <- function(work) {{
  once <- function() {{ start <- Sys.time(); work(); as.numeric(Sys.time() - start, units = "secs") }}
  first <- once()
  if (first > {slow}) return(first)
  runs <- c(once(), once())
  while (sum(runs) < {budget} && length(runs) < {most}) runs <- c(runs, once())
  min(runs)
}}
"""


def once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best(work, slow=SLOW_SECONDS):
    if (first := once(work)) > slow:
        return first
    runs = [once(work), once(work)]
    while sum(runs) < BUDGET_SECONDS and len(runs) < MOST_RUNS:
        runs.append(once(work))
    return min(runs)


def process(*command, **options):
    return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)


def best_in_r(frame, code):
    """Seconds for R code on the data frame `d`, or None without R. Lines before the last are not timed."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        columns = []
        for series in frame:
            text = series.dtype in (pl.String, pl.Enum)
            values = series.cast(pl.String).rank("dense") if text else series
            values.cast(pl.Float64).to_numpy().tofile(Path(folder, series.name))
            read = f'readBin("{series.name}", "double", {frame.height})'
            read = f"as.integer({read})" if text or series.dtype.is_integer() else read
            read = f'paste0("level", {read})' if series.dtype == pl.String else f"factor({read})" if text else read
            columns.append(f"{series.name} = {read}")
        *setup, work = code.splitlines()
        timer = R_TIMER.format(slow=SLOW_SECONDS, budget=BUDGET_SECONDS, most=MOST_RUNS)
        script = [timer, f"d <- data.frame({(',' + chr(10)).join(columns)})", *setup, f"cat(time(function() {work}))"]
        Path(folder, "time.R").write_text("\n".join(script))
        done = subprocess.run(["Rscript", "time.R"], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"R could not run {work}: {done.stderr.strip().splitlines()[0]}")
        return None
    return float(done.stdout.split()[-1])
