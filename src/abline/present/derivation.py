"""The worked calculation, in plain text and typeset. Each step is written once, in LaTeX."""

import re

from abline.model.derivation import Derivation
from abline.present import layout
from abline.present.markup import latex_text
from abline.present.numbers import number

# A name in angle brackets is replaced by its value.
_MEANS = [("Means", r"\bar{x} = <mean_x>,\quad \bar{y} = <mean_y>,\quad n = <n>")]
_LINE = [
    ("Sums", r"S_{xx} = \Sigma(x - \bar{x})^2 = <sxx>"),
    ("", r"S_{xy} = \Sigma(x - \bar{x})(y - \bar{y}) = <sxy>"),
    ("", r"S_{yy} = \Sigma(y - \bar{y})^2 = <syy>"),
    ("Slope", r"b_1 = S_{xy} / S_{xx} = <sxy> / <sxx> = <slope>"),
    ("", r"b_1 = \mathrm{cov}(x, y) / \mathrm{var}(x) = <cov> / <var_x> = <slope>"),
    ("Intercept", r"b_0 = \bar{y} - b_1 \cdot \bar{x} = <mean_y> - <slope> \cdot <mean_x> = <intercept>"),
    ("", r"\text{so the line passes through the means } (\bar{x}, \bar{y})"),
    ("Errors", r"\mathrm{MSE}_0 = S_{yy} / n = <syy> / <n> = <mse0>"),
    ("", r"\mathrm{MSE}_1 = \Sigma(y - b_0 - b_1 x)^2 / n = <mse1>"),
    ("Fit", r"R^2 = (\mathrm{MSE}_0 - \mathrm{MSE}_1) / \mathrm{MSE}_0 = (<mse0> - <mse1>) / <mse0> = <r_squared>"),
    ("", r"r^2 = <r>^2 = <r_squared>"),
    ("Variance", r"s^2 = n \cdot \mathrm{MSE}_1 / (n - 2) = <s2>"),
    ("", r"\mathrm{Var}(b_1) = s^2 / S_{xx} = <s2> / <sxx> = <var_slope>"),
]
_ORIGIN = [
    ("Slope", r"b_1 = \Sigma xy / \Sigma x^2 = <sum_xy> / <sum_xx> = <slope>"),
    ("", r"\text{the line passes through } (0, 0) \text{, and need not pass through the means}"),
    ("Errors", r"\mathrm{MSE}_0 = \Sigma y^2 / n = <mse0>"),
    ("", r"\mathrm{MSE}_1 = \Sigma(y - b_1 x)^2 / n = <mse1>"),
    ("Fit", r"R^2 = (\mathrm{MSE}_0 - \mathrm{MSE}_1) / \mathrm{MSE}_0 = <r_squared> \text{, about zero}"),
    ("Variance", r"s^2 = n \cdot \mathrm{MSE}_1 / (n - 1) = <s2>"),
    ("", r"\mathrm{Var}(b_1) = s^2 / \Sigma x^2 = <s2> / <sum_xx> = <var_slope>"),
]
_TEST = [
    (
        "Test",
        r"t = b_1 / \sqrt{\mathrm{Var}(b_1)} = <slope> / <std_error> = <statistic> \text{ on <df> degrees of freedom}",
    ),
    ("95% interval", r"<slope> \pm <t_critical> \cdot <std_error> = [<conf_low>, <conf_high>]"),
]
_PLAIN = {
    r"\bar{x}": "x̄",
    r"\bar{y}": "ȳ",
    r"\Sigma ": "Σ",
    r"\Sigma": "Σ",
    r"\cdot": "·",
    r"\pm": "±",
    r"\quad": " ",
    r"\sqrt": "√",
    r" \text{,": ",",
    r"\text{ ": "",
    r"\text": "",
    r"\mathrm": "",
    "^2": "²",
    "_0": "₀",
    "_1": "₁",
    "_{": "",
    " } ": " ",
    "{": "",
    "}": "",
}


def _plain(template: str) -> str:
    for source, target in _PLAIN.items():
        template = template.replace(source, target)
    return template


def _steps(derivation: Derivation, typeset: bool) -> list[tuple[str, str]]:
    def shown(value: float, bracket: bool = False) -> str:
        text = number(value, 6)
        text = re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", text) if typeset else text
        return f"({text})" if bracket and (value < 0 or "e" in text) else text

    def words(text: str) -> str:
        return rf"\text{{{latex_text(text)}}}" if typeset else layout.visible(text)

    columns = derivation.columns
    steps = [("Model", words(f"y is {derivation.response}, and x is {derivation.predictor}"))]
    if derivation.kind == "factor":
        names, means = columns["level"].tolist(), columns["mean"].tolist()
        for k, name in enumerate(names):
            label = words(f"mean of y for {name} (n = {columns['n'][k]})")
            steps.append(("Means" * (not k), f"{label} = {shown(means[k])}"))
        for k, term in enumerate(columns["term"].tolist()):
            if k and derivation.intercept:
                meaning, working = (
                    f"difference of means, {names[k]} - {names[0]}",
                    f"{shown(means[k])} - {shown(means[0], True)} = ",
                )
            else:
                meaning, working = f"mean of {'the baseline ' * derivation.intercept}{names[k]}", ""
            steps.append(
                (
                    "Coefficients" * (not k),
                    f"{words(term)} = {words(meaning)} = {working}{shown(columns['estimate'][k])}",
                )
            )
        return steps

    def filled(match: re.Match[str]) -> str:
        return (
            (match[1] or "") + shown(float(columns[match[2]][0]), bracket=bool(match[1] or match[3])) + (match[3] or "")
        )

    for label, template in _MEANS + (_LINE if derivation.kind == "line" else _ORIGIN) + _TEST:
        pieces = re.split(r"(<\w+>)", template)
        text = "".join(piece if typeset or piece.startswith("<") else _plain(piece) for piece in pieces)
        steps.append((label, re.sub(r"(- |· |cdot )?<(\w+)>(\^|²)?", filled, text)))
    return steps


def derivation_text(derivation: Derivation) -> str:
    """For a terminal."""
    return "\n".join(f"{label:<14}{step}" for label, step in _steps(derivation, typeset=False))


def derivation_latex(derivation: Derivation) -> str:
    """For a notebook."""
    rows = (
        rf"& \text{{{label.replace('%', ' percent')}}} && {step}" for label, step in _steps(derivation, typeset=True)
    )
    return "$$\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}$$"
