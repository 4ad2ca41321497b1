"""One self-contained HTML page about a fit."""

import base64
import math
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from abline.atomic import PathLike, write_text
from abline.errors import AblineError
from abline.model.fit import Fit
from abline.model.inference import coefficient_table
from abline.model.state import Model
from abline.present import checks, explanation, markup, summary, tables
from abline.present.numbers import number, percent
from abline.present.plots import style
from abline.sources.datasets import NAMES, dataset_path

_HEADINGS = {"term": "Term", "estimate": "Estimate", "std_error": "Std. error", "statistic": "t", "p_value": "p-value"}
_FIGURES = {"r_squared": "R²", "adj_r_squared": "Adjusted R²", "sigma": "Residual standard error", "loss": "Total loss"}


def _attempt(make: Callable[[], Any]) -> tuple[Any, str]:
    """A part of the page, or else the reason why this fit has none."""
    try:
        return make(), ""
    except AblineError as error:
        return None, str(error)


def _image(figure: Any) -> str:
    return "data:image/png;base64," + base64.b64encode(style.png(figure)).decode()


def _shown_path(path: Any) -> str:
    """A path as it was typed, or only its name if it would reveal the computer's folders."""
    text = os.fsdecode(path)
    bundled = {str(dataset_path(name)): name for name in NAMES}
    return bundled.get(text) or (Path(text).name if os.path.isabs(text) else text)


def reproduction(model: Model, name: str, level: float) -> str:
    """The command that makes the page again: for the shell if the data was a file, and else in Python."""
    formula, options = model.layout.formula.text, summary.options_of(model)
    recipe, file = model.design.recipe, getattr(model.data and model.data.source, "file", None)
    if model.counts.selected > model.counts.complete and len(recipe.formula.predictors) > len(
        model.layout.formula.predictors
    ):
        # The terms that were dropped still decide which rows are used.
        formula += "".join(
            f" - {label}"
            for label in recipe.formula.labels
            if ":" not in label and label not in model.layout.formula.labels
        )
    in_shell = file is not None and isinstance(file.path, str | os.PathLike) and None not in options.values()
    if file is not None and in_shell and model.method.loss != "custom" and recipe.only is None:
        words = ["abline", "report", formula, _shown_path(file.path)]
        for key, value in (options | file.given() | ({} if level == 0.95 else {"level": level})).items():
            values = [",".join(value)] if key == "names" else value if isinstance(value, tuple) else [value]
            words += [f"--{key.replace('_', '-')}={item}" for item in values]
        return shlex.join([*words, "-o", name])
    arguments = [
        repr(formula),
        "data",
        *(f"{key}={key if value in (None, 'custom') else repr(value)}" for key, value in options.items()),
    ]
    group = "" if recipe.only is None else f", by={list(recipe.only[0])!r})[{recipe.only[1].tolist()[0]!r}]"
    return (
        f"abline.lm({', '.join(arguments)}{group or ')'}.report({name!r}{'' if level == 0.95 else f', level={level}'})"
    )


def write_report(fit: Fit, model: Model, path: PathLike, level: float) -> None:
    """Writes the page."""
    model.training("report()")
    found, counts = fit.summary(), model.counts
    grid = tables.grid(coefficient_table(model, level))
    headings = [*_HEADINGS.values(), f"{percent(level)} low", f"{percent(level)} high"]
    picture, no_picture = _attempt(lambda: _image(fit.plot(level=level)))
    checked, no_checks = _attempt(fit.check)
    rows = {
        "Rows in the data": counts.rows,
        "Outside the subset": counts.rows - counts.selected,
        "Dropped for missing values": counts.selected - counts.complete,
        "With zero weight": counts.complete - counts.weighted,
        "Rows used": counts.weighted,
    }
    figures = {
        label: number(found.figures[key])
        for key, label in _FIGURES.items()
        if not math.isnan(found.figures.get(key, math.nan))
    }
    environment = Environment(
        loader=PackageLoader("abline.present", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = environment.get_template("report.html").render(
        formula=fit.formula,
        facts={label: f"{count:,}" for label, count in rows.items() if count or "missing" in label} | figures,
        picture=picture,
        no_picture=no_picture,
        table=markup.html_table(markup.Grid(headings, grid.rows)),
        notes=summary.notes(model),
        paragraphs=explanation.paragraphs(fit.explain(level)),
        checks=[checks.wording(finding, checked.robust) for finding in checked.findings] if checked else [],
        no_checks=no_checks,
        panels=checked and _image(fit.plot_diagnostics()),
        command=reproduction(model, Path(path).name, level),
    )
    write_text(path, page)
