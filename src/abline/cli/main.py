"""The commands. Results go to standard output, and a refusal is one message on standard error."""

import glob
import os
import sys
import warnings
from typing import Any

import click

import abline
from abline.cli import options as shared
from abline.errors import AblineError

_DATA = "DATA is a file, a glob, - for standard input, or penguins, mtcars, anscombe or survey."


def _examples(*lines: str) -> str:
    return "\n".join([_DATA, "", "\b", "Examples:" if len(lines) > 1 else "Example:", *(f"  {line}" for line in lines)])


def _names(*formulas: str) -> list[str]:
    from abline.formula.parser import parse

    return [name for formula in formulas for name in parse(formula).names() if name != "."]


def _print(text: str) -> None:
    sys.stdout.buffer.write(text.encode())


@click.group(
    epilog=_examples('abline fit "body_mass_g ~ flipper_length_mm" penguins'),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(abline.__version__, prog_name="abline")
def main() -> None:
    """Linear models with R's formulas and R's summary."""


@main.command(
    epilog=_examples(
        'abline fit "weight ~ height + sex" survey --explain', 'abline fit "mpg ~ wt" mtcars --by cyl --format csv'
    )
)
@click.argument("formula")
@click.argument("data")
@shared.level
@shared.format_option()
@click.option("--explain", is_flag=True, help="Say what the model means, in plain sentences.")
@click.option("--check", is_flag=True, help="Check the model's assumptions.")
@click.option("--plot", metavar="FILE", help="Draw the fit to a .png, .svg or .pdf file.")
@click.option("--save", metavar="FILE", help="Save the model as JSON, for `abline predict`.")
@click.option("--by", metavar="COLUMN", multiple=True, help="Fit each group. May be repeated.")
@shared.row_options
@shared.method_options
@shared.reading_options
def fit(
    formula: str,
    data: str,
    level: float,
    style: str,
    explain: bool,
    check: bool,
    plot: str | None,
    save: str | None,
    by: tuple[str, ...],
    **options: Any,
) -> None:
    """Fit FORMULA to DATA and print the summary."""
    from abline.cli.fitting import fit_text, groups_text
    from abline.errors import require_fraction

    require_fraction("level", level)
    if by and (explain or check or save):
        raise AblineError(
            "--explain, --check and --save are for one model. Choose a group with --subset in place of --by."
        )
    if style == "csv" and (explain or check):
        raise AblineError(
            "--format csv holds only the coefficient table. Use another format with --explain or --check."
        )
    _require_different(data, plot, save)
    with shared.opened_data(data, options, _names(formula)) as source:
        model: Any = abline.lm(formula, source, by=by or None, **options)
        show_intervals = click.get_current_context().get_parameter_source("level") != click.core.ParameterSource.DEFAULT
        text = groups_text(model, level, style) if by else fit_text(model, level, style, explain, check, show_intervals)
        if plot:
            from abline.present.plots.style import save as save_figure

            save_figure(model.plot(level=level), plot)
        if save:
            model.save(save)
    _print(text)


@main.command(
    epilog=_examples(
        'abline fit "mpg ~ wt" mtcars --save model.json',
        "abline predict model.json mtcars --interval prediction -o predictions.csv",
    )
)
@click.argument("model")
@click.argument("data")
@click.option(
    "--interval",
    type=click.Choice(["confidence", "prediction"]),
    help="Add an interval for the mean, or for a new value.",
)
@shared.level
@shared.format_option(None)
@click.option("-o", "--output", metavar="FILE", help="Write to a .csv, .tsv, .parquet, .arrow or .jsonl file.")
@shared.reading_options
def predict(
    model: str, data: str, interval: str | None, level: float, style: str | None, output: str | None, **options: Any
) -> None:
    """Predict for each row of DATA from a saved MODEL. The default format is CSV."""
    from abline.atomic import replacing
    from abline.cli.printing import write_rows

    output = None if output == "-" else output

    def write(frames: Any) -> None:
        if output is None:
            write_rows(frames, style or "csv", sys.stdout.buffer)
        else:
            with replacing(output) as file:
                write_rows(frames, style or "json", file)

    by_name = output is not None and not output.lower().endswith(".json") and style is None
    if style and output and output.lower().endswith((".parquet", ".arrow", ".ipc", ".feather", ".gz")):
        raise AblineError(f"--format {style} does not suit {output}. Leave it out, and the file's name decides.")
    _require_different(data, output)
    _require_different(model, output)
    loaded = abline.load(model)
    with shared.opened_data(data, options, _names(loaded.formula)) as source:
        target: Any = output if by_name else write
        loaded.predict(source, interval, level, output=target)


@main.command(epilog=_examples('abline anova "mpg ~ wt + hp" mtcars', 'abline anova "mpg ~ wt" "mpg ~ wt + hp" mtcars'))
@click.argument("formulas", metavar="FORMULA [FORMULA ...]", nargs=-1, required=True)
@click.argument("data")
@click.option(
    "--type", "kind", default=1, type=click.IntRange(1, 2), help="1 is sequential; 2 tests each term after the others."
)
@shared.format_option()
@shared.row_options
@shared.reading_options
def anova(formulas: tuple[str, ...], data: str, kind: int, style: str, **options: Any) -> None:
    """Print the analysis of variance of one model, or compare nested ones."""
    from abline.cli.fitting import mention_dropped_rows
    from abline.cli.printing import table_text
    from abline.sources.dispatch import open_source

    if kind == 2 and len(formulas) > 1:
        raise AblineError("--type 2 is for one formula. Several are compared with each other.")
    with shared.opened_data(data, options, _names(*formulas)) as file:
        source = open_source(file, _names(*formulas))
        fits = [abline.lm(formula, source, **options) for formula in formulas]
        table = fits[0].anova(kind) if len(fits) == 1 else abline.anova(*fits)
    mention_dropped_rows(fits[-1])
    _print(f"{table}\n" if style == "text" else table_text(table.columns, style))


@main.command(epilog=_examples('abline report "body_mass_g ~ flipper_length_mm + species" penguins -o penguins.html'))
@click.argument("formula")
@click.argument("data")
@click.option("-o", "--output", metavar="FILE.html", required=True, help="The page to write.")
@shared.level
@shared.format_option(None)
@shared.row_options
@shared.method_options
@shared.reading_options
def report(formula: str, data: str, output: str, level: float, style: str | None, **options: Any) -> None:
    """Write a self-contained HTML page about a fit. With --format, also print the fit."""
    from abline.cli.fitting import fit_text

    _require_different(data, output)
    with shared.opened_data(data, options, _names(formula)) as source:
        model = abline.lm(formula, source, **options)
        model.report(output, level)
        _print(fit_text(model, level, style, False, False, level != 0.95) if style else "")


def _require_different(source: str, *outputs: str | None) -> None:
    from abline.sources.files import matching_paths

    for output in filter(os.path.isfile, filter(None, outputs)):
        inputs = matching_paths(source) if os.path.exists(source) or glob.glob(source, recursive=True) else []
        if any(os.path.samefile(path, output) for path in inputs):
            raise AblineError(f"{output} is also an input, and writing to it would destroy it. Choose another name.")


def run() -> None:
    """Runs the command line, ending any failure with one message and no traceback."""
    warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
    try:
        with main.make_context("abline", sys.argv[1:]) as context:
            main.invoke(context)
        sys.stdout.flush()
        return
    except click.exceptions.Exit as done:
        sys.exit(done.exit_code)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        message, code = "Interrupted.", 130
    except AblineError as error:
        message, code = str(error), 1
    except MemoryError:
        message, code = "There is not enough memory. Use fewer terms, levels or groups.", 1
    except OSError as error:
        # Python would otherwise try to flush the same output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        message, code = f"Cannot write the output: {error.strerror or error}.", 1
    click.echo(f"Error: {message}", err=True)
    sys.exit(code)
