"""The printed forms of the smaller results."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING

from abline.formula.syntax import unordered
from abline.present import markup, tables
from abline.present.layout import visible
from abline.present.markup import Grid
from abline.present.numbers import number, p_value_relation, percent, stars
from abline.present.summary import call_text, deleted_note, loss_name, options_of

if TYPE_CHECKING:
    from abline.model.comparison import Comparison
    from abline.model.groups import Groups
    from abline.model.inference import Test
    from abline.model.lines import BinnedMeans, LineErrors
    from abline.model.result import Columns
    from abline.model.simulation import SamplingStudy
    from abline.model.state import Model

_MOST_ROWS = 60


def hypothesis_text(test: Test) -> str:
    """A t or F test."""
    row = {name: values[0] for name, values in test.columns.items()}
    tail = f"p-value {p_value_relation(row['p_value'], 4)}"
    lines = [f"Hypothesis: {visible(text)}" for text in test.hypotheses]
    if "df" in row:
        lines.append(f"F = {number(row['statistic'])} on {row['df']} and {row['df_residual']} DF, {tail}")
    else:
        relation = {"less": "less than", "greater": "greater than"}.get(test.alternative, "not equal to")
        lines.append(f"Estimate: {number(row['estimate'])} (standard error {number(row['std_error'])})")
        lines.append(f"t = {number(row['statistic'])}, df = {row['df_residual']}, {tail}")
        lines.append(f"Alternative: the true value is {relation} {number(row['value'], 7)}")
    return "\n".join(lines + [f"Standard errors: {test.errors}"] * bool(test.errors))


def group_notes(groups: Groups) -> list[str]:
    """What was left out of a grouped fit, and which groups have missing figures."""
    counts = groups.model.counts
    notes = deleted_note(int((counts.selected - counts.complete).sum()))
    notes += [f"Rows left out because their key is missing: {groups.keyless:,}."] * bool(groups.keyless)
    reasons = Counter(filter(None, groups.reasons.tolist()))
    notes += [f"Groups with missing figures ({reason}): {count:,}." for reason, count in reasons.most_common()]
    return [*notes, *groups.model.file_notes]


def groups_text(groups: Groups, columns: Columns, most: int | None = _MOST_ROWS) -> str:
    """The coefficients of the first groups."""
    shown = {name: values for name, values in columns.items() if not name.startswith("conf_")}
    table = markup.plain(tables.grid(shown, group_notes(groups), most))
    return f"{call_text(groups.model)}\n{len(groups.keys):,} groups:\n{table}"


def binned_means_text(result: BinnedMeans) -> str:
    """The means under a line that says what they are."""
    title = f"Mean of {result.points.y_name} where {result.points.x_name} is within {number(result.half_width)} of x"
    return f"{visible(title)}\n{markup.plain(tables.grid(result.columns, deleted_note(result.dropped), _MOST_ROWS))}"


def line_errors_text(result: LineErrors) -> str:
    """The three sums for each line."""
    title = f"Errors of {result.points.y_name} - (intercept + slope * {result.points.x_name})"
    columns = dict(result.columns)
    # Errors that cancel leave only rounding noise.
    columns["sum"] = columns["sum"] * (abs(columns["sum"]) > 1e-10 * columns["sum_abs"])
    return f"{visible(title)}\n{markup.plain(tables.grid(columns, deleted_note(result.dropped), _MOST_ROWS))}"


def sampling_study_text(study: SamplingStudy) -> str:
    """The simulated figures beside the exact ones."""
    title = f"{len(study.estimates):,} samples from {study.true_formula}, each fitted with {study.formula}"
    notes = [
        f"Coverage is the share of {percent(study.level)} intervals that hold the truth.",
        *deleted_note(study.dropped),
    ]
    return f"{visible(title)}\n{markup.plain(tables.grid(study.columns, notes))}"


def _method(model: Model) -> str:
    if model.loss_fit is not None:
        return "bootstrap"
    return (
        f"by {options_of(model)['cluster'] or 'cluster'}"
        if model.method.se == "CR1"
        else model.method.se or "classical"
    )


def comparison_grid(comparison: Comparison) -> Grid:
    """Each estimate with its standard error beneath, then the models' figures."""
    records = tables.records(comparison.columns)
    found = {(row["model"], unordered(row["term"])): row for row in records}
    models, rows, terms = comparison.models, [], {unordered(row["term"]): row["term"] for row in reversed(records)}
    for key in dict.fromkeys(unordered(row["term"]) for row in records):
        term, entries = terms[key], [found.get((name, key)) for name in comparison.names]
        estimates = [
            "" if row is None else "NA" if row["estimate"] is None else number(row["estimate"]) for row in entries
        ]
        codes = [stars(row["p_value"]).strip(".") if row and row["p_value"] is not None else "" for row in entries]
        rows.append([term, *(estimate + code for estimate, code in zip(estimates, codes, strict=True))])
        rows.append(
            ["", *(f"({number(row['std_error'])})" if row and row["std_error"] is not None else "" for row in entries)]
        )
    footer = len(rows)
    rows.append(["Response", *(model.layout.formula.response for model in models)])
    rows.append(["Observations", *(str(model.counts.weighted) for model in models)])
    for label, name, digits in (
        ("R²", "r_squared", 3),
        ("Adjusted R²", "adj_r_squared", 3),
        ("Residual SE", "sigma", 4),
        ("AIC", "aic", 5),
    ):
        values = [float(figures[name]) for figures in comparison.figures]
        rows.append([label, *("" if math.isnan(value) else number(value, digits) for value in values)])
    if any(_method(model) != "classical" for model in models):
        rows.append(["Standard errors", *map(_method, models)])
    if any(model.loss_fit for model in models):
        rows.append(["Loss", *(loss_name(model) if model.loss_fit else "squared error" for model in models)])
    notes = ["Standard errors in parentheses. * p < 0.05, ** p < 0.01, *** p < 0.001."]
    if len({(model.counts.weighted, model.layout.formula.response) for model in models}) > 1:
        notes.append("The rows or responses differ, so R² and AIC cannot be compared.")
    return Grid(["", *comparison.names], rows, footer=footer, notes=notes)
