"""Runs the benchmarks and prints Markdown tables.

    python benchmarks/run.py [WORD ...]

With words, only the sections (frames, files, commands, compiling, memory) or cases that have one in their name run.
R peers need Rscript on the PATH, with fixest, data.table and quantreg.
"""

import contextlib
import os
import platform
import sys
import tempfile
import warnings
from functools import partial
from importlib.metadata import version

import polars as pl
import processes
from cases import CASES
from data import as_pandas
from processes import seconds
from timing import best, best_in_r

PACKAGES = ("numpy", "numba", "polars", "pandas", "polars-ds", "statsmodels", "scikit-learn", "pyfixest", "fereg")


def frames(words):
    yield "| work | pandas | Polars | Parquet | plain read | fastest peer | ratio | from Parquet | target |"
    for case in CASES:
        if words and "frames" not in words and not any(word in case.name for word in words):
            continue
        frame = case.data()
        pandas = as_pandas(frame)
        frame.write_parquet("data.parquet")
        ours = [best(partial(case.ours, data), slow=60) for data in (pandas, frame, "data.parquet")]
        read = best(frame.lazy().select(pl.selectors.numeric().sum()).collect)
        peers = {
            name: best_in_r(frame, peer) if isinstance(peer, str) else best(partial(peer, frame, pandas))
            for name, peer in case.peers.items()
        }
        compared = ["", "", ""]
        if timed := {name: taken for name, taken in peers.items() if taken}:
            name = min(timed, key=timed.get)
            from_file = (timed[name] + best(partial(pl.read_parquet, "data.parquet"))) / ours[2]
            compared = [f"{name}, {seconds(timed[name])}", f"{timed[name] / max(ours[:2]):.1f}x", f"{from_file:.1f}x"]
        yield (
            "| "
            + " | ".join([case.name, *map(seconds, [*ours, read]), *compared, f"{case.target}x" if case.target else ""])
            + " |"
        )


def main(words):
    warnings.simplefilter("ignore")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}", end="; ")
    print(", ".join(f"{name} {version(name)}" for name in PACKAGES))
    others = [processes.files, processes.commands, processes.compiling, processes.memory]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for rows in [frames(words), *(section() for section in others if not words or section.__name__ in words)]:
            header = next(rows)
            print(f"\n{header}\n{'|---' * (header.count('|') - 1)}|")
            for row in rows:
                print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
