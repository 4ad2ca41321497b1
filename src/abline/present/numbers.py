"""Numbers in R's printed style."""

import math
from collections.abc import Sequence

_MACHINE_EPSILON = 2.220446049250313e-16
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
SIGNIFICANCE_LEGEND = "---\nSignif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


def formatted(values: Sequence[float], digits: int, missing: str = "NA") -> list[str]:
    """The values in one notation, with enough decimals for each to show `digits` significant digits.

    Trailing zeros are not counted, and fixed notation is used unless scientific is narrower.
    """
    finite = [value for value in values if math.isfinite(value)]
    significant, decimals, style = 1, 0, f".{digits - 1}e"
    exponents = []
    for value in finite:
        mantissa, power = format(abs(value), style).split("e")
        own, exponent = len(mantissa.rstrip("0")) - 1, int(power)
        exponents.append(exponent)
        if own > significant:
            significant = own
        if own - 1 - exponent > decimals:
            decimals = own - 1 - exponent
    low, high = min(finite, default=0.0), max(finite, default=0.0)
    scientific = (low < 0) + significant + (significant > 1) + 4 + (max(map(abs, exponents), default=0) >= 100)
    style = f".{decimals}f"
    if (width := max(len(format(low + 0.0, style)), len(format(high + 0.0, style)))) > scientific:
        style, width = f".{significant - 1}e", scientific
    if len(finite) == len(values):
        return [format(value + 0.0, style).rjust(width) for value in values]
    texts = [format(value + 0.0, style) if math.isfinite(value) else _special(value, missing) for value in values]
    width = max(map(len, texts))
    return [text.rjust(width) for text in texts]


def _special(value: float, missing: str) -> str:
    return missing if math.isnan(value) else "Inf" if value > 0 else "-Inf"


def number(value: float, digits: int = 4) -> str:
    """One value, to about `digits` significant digits."""
    return formatted([float(value)], digits)[0]


def prose_number(value: float, digits: int = 3) -> str:
    """One value for a sentence: thousands are grouped, and only extremes are in scientific notation."""
    if not math.isfinite(value) or (value and not 1e-5 <= abs(value) < 1e12):
        return number(value, digits)
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value) or 1)))
    text = f"{value + 0.0:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(fraction: float) -> str:
    """A level such as 0.975 as "97.5%"."""
    return f"{100 * fraction:.10g}%"


def zapped(values: Sequence[float], digits: int) -> list[float]:
    """The values rounded so that the largest keeps about `digits` digits, which turns rounding noise into zero."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    decimals = math.floor(max(0.0, digits - math.log10(largest)) + 0.5) if largest else digits
    return [round(value, decimals) if math.isfinite(value) else value for value in values]


def p_values(values: Sequence[float], digits: int, missing: str = "NA") -> list[str]:
    """P-values: small ones in their own notation, and those below the machine's precision as a bound."""
    texts = [missing] * len(values)
    fixed_from = 1e-4 if digits > 1 else 1e-3
    widest = 0
    for low, high in ((fixed_from, math.inf), (_MACHINE_EPSILON, fixed_from)):
        places = [place for place, value in enumerate(values) if low <= value < high]
        for place, text in zip(
            places, formatted([values[place] for place in places], digits) if places else (), strict=True
        ):
            texts[place], widest = text, max(widest, len(text))
    bound_digits = max(1, digits - 2)
    if widest and bound_digits > 1 and bound_digits + 6 > widest:
        bound_digits = max(1, widest - 7)
    bound = f"<{'' if bound_digits == 1 and widest <= 6 else ' '}{_MACHINE_EPSILON:.{bound_digits - 1}e}"
    return [bound if value < _MACHINE_EPSILON else text for value, text in zip(values, texts, strict=True)]


def p_value_relation(value: float, digits: int) -> str:
    """What follows "p" in a sentence: "= 0.03", or a bound such as "< 2.2e-16"."""
    text = p_values([value], digits)[0]
    return text if text.startswith("<") else f"= {text}"


def stars(p_value: float) -> str:
    """R's significance code."""
    return next((code for limit, code in _STARS if p_value <= limit), "")
