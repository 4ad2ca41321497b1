"""The printed fit and its summary."""

import math
from typing import Any

from abline.errors import listed
from abline.model.state import Model
from abline.model.summary import Summary
from abline.model.uncertainty import uncertainty
from abline.present import layout
from abline.present.numbers import formatted, number, p_values, zapped

_DIGITS = 4
_QUARTILES = ("Min", "1Q", "Median", "3Q", "Max")


def options_of(model: Model) -> dict[str, Any]:
    """The keywords of `lm` that differ from their defaults. Expressions are text, and an array is None."""
    recipe, method = model.design.recipe, model.method
    nodes = {"subset": recipe.subset, "weights": recipe.weights, "cluster": recipe.cluster}
    options: dict[str, Any] = {
        name: None if node.word == f"({name})" else node.text for name, node in nodes.items() if node
    }
    chosen = {
        "by": list(recipe.by),
        "se": method.se if method.se != "CR1" else None,
        "loss": method.loss if method.loss != "squared" else None,
        "quantile": method.quantile,
        "scale": method.scale,
    }
    return options | {name: value for name, value in chosen.items() if value}


def call_text(model: Model) -> str:
    """The `Call:` block."""
    parts = [f"formula = {model.layout.formula.text}"]
    for name, value in options_of(model).items():
        shown = f'"{value}"' if name in ("se", "loss") else listed(value) if name == "by" else value
        parts.append(f"{name} = {'<array>' if value is None else shown}")
    return layout.visible(f"lm({', '.join(parts)})").join(["\nCall:\n", "\n"])


def fit_text(model: Model) -> str:
    """What R prints for a fit."""
    values = layout.named_vector(
        model.layout.names, model.coefficients.tolist(), _DIGITS, gap=2, line=layout.LINE_WIDTH
    )
    return f"{call_text(model)}\nCoefficients:\n{values}\n"


def summary_text(summary: Summary) -> str:
    """What R prints for a summary, and then our notes."""
    model = summary.model
    aliased = len(model.layout.names) - model.rank
    heading = f"Coefficients: ({aliased} not defined because of singularities)" if aliased else "Coefficients:"
    blocks = [
        call_text(model),
        _residuals_text(summary),
        "",
        heading,
        coefficients_text(model.layout.names, summary.table),
    ]
    blocks += ["", *_figure_lines(summary), ""]
    if found := notes(model):
        blocks += ["Notes:", *(layout.paragraph(note, "- ", "  ") for note in found), ""]
    return "\n".join(blocks)


def _residuals_text(summary: Summary) -> str:
    model, found = summary.model, summary.residuals
    heading = "Weighted Residuals:\n" if found.weighted else "Residuals:\n"
    if found.rows is None:
        return heading + layout.named_vector(_QUARTILES, zapped(found.values, _DIGITS + 1), _DIGITS)
    if found.rows:
        return heading + layout.named_vector(found.rows, found.values, _DIGITS)
    if model.df_residual > 0:
        return f"{heading}These need the original data."
    return f"{heading}ALL {model.rank} residuals are 0: no residual degrees of freedom!"


def coefficients_text(names: list[str], table: dict[str, Any]) -> str:
    """The coefficient table. Estimates and errors share their decimals, which the smallest of them decides."""
    estimates, errors, statistics, tails = (
        table[name].tolist() for name in ("estimate", "std_error", "statistic", "p_value")
    )
    smallest = min((abs(value) for value in estimates + errors if value and math.isfinite(value)), default=1.0)
    decimals = max(1, _DIGITS - 1 - math.floor(math.log10(smallest)))
    both = formatted([round(value, decimals) for value in estimates + errors], _DIGITS)
    columns = [
        ("Estimate", [text if text[-1] != "A" else "NA" for text in both[: len(names)]]),
        ("Std. Error", [text if text[-1] != "A" else "NA" for text in both[len(names) :]]),
        ("t value", formatted([round(value, _DIGITS - 1) for value in statistics], _DIGITS)),
        ("Pr(>|t|)", p_values(tails, _DIGITS - 1)),
    ]
    return layout.starred_table(names, columns, tails)


def _short(value: float) -> str:
    return "   NA" if math.isnan(value) else f"{value:5.{_DIGITS}g}"


def loss_name(model: Model) -> str:
    """What was minimised."""
    assert model.loss_fit is not None
    if model.method.quantile not in (None, 0.5):
        return f"tilted absolute error for the {model.method.quantile:g} quantile"
    names = {"absolute": "absolute error", "exponential": f"exp(|error| / {number(model.loss_fit.scale)})"}
    return names.get(model.method.loss, "the given loss function")


def _figure_lines(summary: Summary) -> list[str]:
    model, figures = summary.model, {name: float(value) for name, value in summary.figures.items()}
    if model.loss_fit is not None:
        lines = [
            f"Minimised the sum of {loss_name(model)}: "
            f"{number(model.loss_fit.total)} over {model.counts.weighted} observations"
        ]
    else:
        sigma = number(float(f"{figures['sigma']:.{_DIGITS}g}"), 7)
        lines = [f"Residual standard error: {sigma} on {model.df_residual} degrees of freedom"]
    lines += [f"  {note}" for note in deleted_note(model.counts.selected - model.counts.complete, "d")]
    if figures["df"] > 0 and model.loss_fit is None:
        lines.append(
            f"Multiple R-squared:  {_short(figures['r_squared'])},\tAdjusted R-squared: "
            f" {_short(figures['adj_r_squared'])} "
        )
        degrees = f"{figures['df']:.0f} and {summary.uncertainty.df}"
        lines.append(
            f"F-statistic: {_short(figures['statistic'])} on {degrees} DF,  p-value: "
            f"{p_values([figures['p_value']], _DIGITS)[0]}"
        )
    return lines


def deleted_note(count: int, style: str = ",") -> list[str]:
    """R's count of incomplete rows, if there are any. A summary prints it as R does, without separators."""
    return [f"({count:{style}} observation{'s' * (count != 1)} deleted due to missingness)"] * bool(count)


def dropped_note(model: Model) -> list[str]:
    """The count of incomplete rows, if there are any, for formats other than R's text."""
    dropped = model.counts.selected - model.counts.complete
    return [f"Rows dropped for missing values: {dropped:,}."] * bool(dropped)


def notes(model: Model) -> list[str]:
    """What a reader needs to know that R's text does not say."""
    formula, counts = model.layout.formula, model.counts
    treated = dict.fromkeys(
        part.variable for term in model.layout.terms for part in term.parts if part.style == "treatment"
    )
    found = [
        f"The baseline of {formula.variables[factor].text} is {model.layout.factors[factor].labels[0]}."
        for factor in treated
    ]
    if model.rank < len(model.layout.names):
        aliased = [
            name
            for name, value in zip(model.layout.names, model.coefficients.tolist(), strict=True)
            if math.isnan(value)
        ]
        found.append(f"Aliased, as they add nothing to the terms before them: {listed(aliased)}.")
    if model.df_residual <= 0:
        found.append("There are no residual degrees of freedom: more rows are needed for errors and tests.")
    elif model.solution.constant:
        found.append(f"The response {formula.response} is constant, so there is nothing to explain or test.")
    elif not model.solution.residual_squares:
        found.append("This is a perfect fit: the residuals are only rounding noise, so there are no tests.")
    if not formula.intercept and model.loss_fit is None:
        found.append("With no intercept, R-squared is measured about zero, not about the mean.")
    if counts.rows > counts.selected:
        found.append(f"Rows outside the subset: {counts.rows - counts.selected:,}.")
    if counts.complete > counts.weighted:
        found.append(
            f"Rows with zero weight, which do not count as observations: {counts.complete - counts.weighted:,}."
        )
    if model.chosen_by:
        found.append(
            f"The terms were chosen by stepwise {model.chosen_by}. "
            "The p-values and intervals ignore that selection, so they look better than they are."
        )
    return [*found, *_error_notes(model), *model.file_notes]


def _error_notes(model: Model) -> list[str]:
    found = uncertainty(model)
    if model.loss_fit is not None:
        from abline.model.losses import BOOTSTRAP_REPLICATES

        return [f"Standard errors are from a seeded bootstrap with {BOOTSTRAP_REPLICATES} replicates."]
    if found.clusters is None:
        return [f"Standard errors and the F test are heteroskedasticity-robust ({model.method.se})."] * bool(
            model.method.se
        )
    cluster = options_of(model)["cluster"] or "the given array"
    lines = [
        f"Standard errors are clustered by {cluster} (CR1, {found.clusters:,} clusters), "
        f"with t on {found.df:,} degrees of freedom."
    ]
    if sum(map(math.isnan, found.std_errors)) > len(model.layout.names) - model.rank:
        lines.append("Errors are missing for terms that fit each cluster's mean exactly.")
    if model.rank - model.layout.formula.intercept > found.df:
        lines.append("There are too few clusters for an F test of all terms.")
    return lines
