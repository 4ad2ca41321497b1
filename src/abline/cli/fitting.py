"""What `abline fit` prints."""

import sys
from typing import TYPE_CHECKING, Any

from abline.cli.printing import table_text
from abline.model.fit import Fit, models_of
from abline.model.inference import coefficient_table, model_figures
from abline.model.result import one_row
from abline.present import markup, summary, tables
from abline.present.numbers import percent

if TYPE_CHECKING:
    from abline.model.fits import Fits


def fit_text(fit: Fit, level: float, style: str, explain: bool, check: bool, show_intervals: bool) -> str:
    """One model, with whatever else was asked for."""
    (model,) = models_of([fit], "fit")
    table = coefficient_table(model, level)
    extras: dict[str, Any] = {"explanation": fit.explain(level)} if explain else {}
    extras |= {"checks": fit.check()} if check else {}
    if style == "text":
        bounds = {
            "term": table["term"],
            percent((1 - level) / 2): table["conf_low"],
            percent((1 + level) / 2): table["conf_high"],
        }
        intervals = [f"{percent(level)} confidence intervals:\n{table_text(bounds, style)}"] * show_intervals
        return "\n".join([str(fit.summary()), *intervals, *(f"{extra}\n" for extra in extras.values())])
    notes = summary.dropped_note(model) + summary.notes(model)
    if style == "json":
        figures = model_figures(model) | {"dropped": model.counts.selected - model.counts.complete}
        document = {"formula": fit.formula, "level": level, "coefficients": tables.records(table)}
        document |= {"model": tables.records(one_row(figures))[0], "notes": notes}
        document |= {
            name: str(extra) if name == "explanation" else tables.records(extra.columns)
            for name, extra in extras.items()
        }
        return tables.json_text(document) + "\n"
    if style == "csv":
        _to_stderr(notes)
        return table_text(table, style)
    escaped = markup.markdown_text if style == "markdown" else markup.latex_text
    prose = [
        escaped(" ".join(part.split())) + "\n" for part in str(extras.get("explanation", "")).split("\n\n") if part
    ]
    return "\n".join(
        [table_text(table, style, notes), *prose, *([table_text(extras["checks"].columns, style)] if check else [])]
    )


def groups_text(fits: "Fits", level: float, style: str) -> str:
    """The coefficients of every group."""
    from abline.model.fits import coefficient_columns, figure_columns, groups_of
    from abline.present.analyses import group_notes

    groups = groups_of(fits)
    table, notes = coefficient_columns(groups, level), group_notes(groups)
    if style == "json":
        document = {"formula": groups.model.layout.formula.text, "level": level, "coefficients": tables.records(table)}
        return tables.json_text(document | {"models": tables.records(figure_columns(groups)), "notes": notes}) + "\n"
    if style == "csv":
        _to_stderr(notes)
    return table_text(table, style, notes)


def mention_dropped_rows(fit: Fit) -> None:
    """For a table that has no place for them."""
    (model,) = models_of([fit], "anova")
    _to_stderr([*summary.dropped_note(model), *model.file_notes])


def _to_stderr(notes: list[str]) -> None:
    """CSV has no place for notes, but rows must not vanish unmentioned."""
    sys.stderr.writelines(f"{note}\n" for note in notes)
