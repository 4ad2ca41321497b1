"""The options that the commands share, and the data that they describe."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from abline.errors import AblineError

Command = Callable[..., None]
FORMATS = ("text", "json", "csv", "markdown", "latex")
_READING = ("separator", "decimal", "encoding", "missing", "date_format", "sheet", "skip", "names", "ragged")


def _all_of(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


level = click.option("--level", default=0.95, show_default=True, help="The level of the intervals.")
row_options = _all_of(
    click.option("--weights", metavar="EXPR", help="Weights, such as '1/speed'."),
    click.option("--subset", metavar="EXPR", help="The rows to use, such as 'year > 2007'."),
)
method_options = _all_of(
    click.option("--se", metavar="HC0..HC3", help="Errors that allow unequal variances."),
    click.option("--cluster", metavar="COLUMN", help="Errors that allow correlation within clusters."),
    click.option(
        "--loss", default="squared", type=click.Choice(["squared", "absolute", "exponential"]), help="What to minimise."
    ),
    click.option("--quantile", type=float, help="With --loss absolute, the quantile to fit."),
    click.option("--scale", type=float, help="With --loss exponential, the s of exp(|e|/s)."),
)
reading_options = _all_of(
    click.option("--separator", "--sep", metavar="CHAR", help="The separator, or 'tab' or 'space'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--encoding", help="The text encoding, such as shift_jis."),
    click.option("--missing", metavar="MARK", multiple=True, help="Another mark of a missing value. May be repeated."),
    click.option("--date-format", metavar="FORMAT", help="The format of dates, such as %d/%m/%Y."),
    click.option("--sheet", help="A workbook's sheet, by name or by number from 1."),
    click.option("--skip", type=int, help="The number of lines above the header."),
    click.option("--names", metavar="A,B,...", help="Column names, for a file without a header."),
    click.option(
        "--ragged", default="error", type=click.Choice(["error", "skip", "pad"]), help="What to do with a ragged row."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Read the files on this Dask cluster, one for each task."),
)


def format_option(default: str | None = "text") -> Callable[[Command], Command]:
    """The --format option."""
    return click.option(
        "--format", "style", default=default, type=click.Choice(FORMATS), help="How to print the result."
    )


@contextmanager
def opened_data(data: str, options: dict[str, Any], hints: Sequence[str]) -> Iterator[Any]:
    """DATA with its reading options, which are taken out of `options`. A file wins over a bundled name."""
    from abline.sources.datasets import NAMES, dataset_path
    from abline.sources.options import read

    chosen = {name: options.pop(name) for name in _READING}
    file = read(dataset_path(data) if data in NAMES and not os.path.exists(data) else data, **chosen)
    if (address := options.pop("scheduler")) is None:
        yield file
        return
    from abline.sources.dispatch import files_on_cluster

    try:
        from distributed import Client

        client = Client(address, timeout=10)
    except ImportError:
        raise AblineError("--scheduler needs Dask. Install abline with its extra, abline[dask].") from None
    except (OSError, ValueError) as error:
        raise AblineError(f"Cannot reach a Dask scheduler at {address}: {str(error).splitlines()[0]}") from None
    with client:
        yield files_on_cluster(file, hints)
