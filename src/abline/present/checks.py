"""The checks of assumptions in words: the figure, what it says, and what to try."""

import math
from typing import NamedTuple

from abline.model.checks import LARGE, Checks, Finding
from abline.present import layout
from abline.present.numbers import number, p_value_relation, prose_number

_TITLES = {
    "linearity": "Straight-line mean",
    "variance": "Constant variance",
    "independence": "Uncorrelated errors",
    "normality": "Normal errors",
    "influence": "Influential rows",
    "collinearity": "Collinearity",
}
_ADVICE = {
    "linearity": "Add a curve such as poly(x, 2) or an interaction, or take logs.",
    "variance": 'Fit with se="HC3", use weights, or take the log of the response.',
    "independence": "If the rows are in time order or in groups, add a trend or a group term, or fit with cluster=.",
    "normality": 'Look for outliers, transform the response, or fit with loss="absolute".',
    "influence": 'Check that row for errors, and compare the fit without it or with loss="absolute".',
    "collinearity": "Drop or combine overlapping predictors, and centre those in interactions or powers.",
}
_UNKNOWN = {
    "linearity": "There are too few different fitted values, or too few rows, to look for a curve.",
    "variance": "There are no predictors, or no spread in the squared residuals, to compare.",
}


class Wording(NamedTuple):
    """One check, ready to print."""

    title: str
    status: str
    figure: str
    sentence: str
    advice: str


def wording(finding: Finding, robust: str | None) -> Wording:
    """The words for a finding."""
    figure = finding.test
    if not math.isnan(finding.statistic):
        figure += f" = {number(finding.statistic, 3)}"
    if not math.isnan(finding.p_value):
        sides = "two-sided " * (finding.check == "independence")
        figure += f", {sides}p {p_value_relation(finding.deciding_p_value, 2)}"
    if finding.status == "unknown":
        return Wording(
            _TITLES[finding.check], "unknown", figure, _UNKNOWN.get(finding.check, "The residuals do not vary."), ""
        )
    sentence, advice = _size(finding), _ADVICE[finding.check] * (finding.status == "concern")
    if finding.status == "ok" and not math.isnan(finding.p_value):
        large = finding.size > LARGE[finding.check]
        sentence += (
            " That is detectable, but too small to matter."
            if finding.clear
            else " That could be chance."
            if large
            else " That is small."
        )
    if advice and robust and finding.check == "variance":
        advice = "Nothing for the coefficients, whose robust errors allow for it. Prediction intervals do not."
    return Wording(_TITLES[finding.check], finding.status, figure, sentence, advice)


def _size(finding: Finding) -> str:
    details = finding.details
    share = f"{100 * finding.size:.3g}%" if finding.size >= 1e-3 else "less than 0.1%"
    if finding.check == "linearity":
        return f"A curve would account for {share} of the residual variance."
    if finding.check == "variance":
        return f"The variance changes with the predictors by about {share} of its average."
    if finding.check == "independence":
        return f"Residuals of neighbouring rows have a correlation of {float(details['correlation']):.2f}."
    if finding.check == "normality":
        return (
            f"The residuals have skewness {float(details['skewness']):.2f} and excess kurtosis "
            f"{float(details['kurtosis']):.2f}."
        )
    if finding.check == "influence":
        if math.isinf(finding.size):
            return f"Row {details['row']} has leverage 1: it alone decides a coefficient."
        effect = (
            "moves the fit by more than its uncertainty" if finding.status == "concern" else "does not dominate the fit"
        )
        return f"Row {details['row']}, the most influential, {effect} (leverage {float(details['leverage']):.2g})."
    if math.isinf(finding.size):
        return f"{details['term']} is aliased: the other terms determine it exactly."
    if "term" not in details:
        return "There are no other predictors to overlap with."
    return (
        f"Overlap with other terms widens the interval of {details['term']} most, "
        f"{prose_number(math.sqrt(finding.size))} times."
    )


def checks_text(checks: Checks) -> str:
    """A short paragraph for each check."""
    lines = []
    for finding in checks.findings:
        found = wording(finding, checks.robust)
        lines += [
            f"{f'[{found.status}]':<10}{found.title}: {found.figure}",
            layout.paragraph(found.sentence, " " * 10, " " * 10),
        ]
        if found.advice:
            lines.append(layout.paragraph(f"Try: {found.advice}", " " * 10, " " * 10))
    return "\n".join(lines)
