"""The functions of the formula language that give numbers.

`poly` follows the three-term recurrence of polynomials that are orthogonal over the training rows:

    P₀ = 1,   Pₖ₊₁ = (x - aₖ) Pₖ - (nₖ / nₖ₋₁) Pₖ₋₁,   nₖ = Σ Pₖ²,   column k = Pₖ / √nₖ.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from abline import limits
from abline.columns import SECONDS_PER_DAY, Array, Factor, Numeric
from abline.design.calls import Call, Function, Request, Statistic
from abline.design.values import Matrix, Value, numbers, power, text_levels, time_since_1970

_DIVIDES = 1
_ELEMENTWISE: dict[str, Callable[[Array], Array]] = {
    **{name: getattr(np, name) for name in ("abs", "sign", "sqrt", "exp", "expm1", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("floor", "trunc", "square", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "ceiling": np.ceil,
}


def _elementwise(function: Callable[[Array], Array]) -> Function:
    return Function("x", lambda call: Numeric(np.asarray(function(call.numbers()))))


def _log(call: Call) -> Value:
    values = call.numbers()
    if "base" not in call:
        return Numeric(np.asarray(np.log(values)))
    base = call.numbers("base")
    direct = None if base.ndim else {2.0: np.log2, 10.0: np.log10}.get(float(base))
    return Numeric(np.asarray(direct(values) if direct else np.log(values) / np.log(base)))


def _round(call: Call) -> Value:
    """The nearer of the two candidates as doubles, and the even one in a tie, so that 0.15 becomes 0.1 as in R."""
    x, scale = call.numbers(), 10.0 ** np.clip(np.round(call.setting("digits", 0)), -300, 300)
    steps = np.floor(x * scale)
    below, above = steps / scale, np.ceil(x * scale) / scale
    down = (x - below < above - x) | ((x - below == above - x) & (steps % 2 == 0))
    return Numeric(np.where(np.abs(steps) < 2**53, np.where(down, below, above), x))


def _parallel(propagating: Any, skipping: Any) -> Function:
    def compute(call: Call) -> Value:
        columns = [call.numbers(), *(numbers(call.evaluate(node), node.text) for node in call.rest)]
        return Numeric(np.asarray(reduce(skipping if call.setting("na.rm", False) else propagating, columns)))

    return Function("x ... na.rm", compute)


def _as_numeric(call: Call) -> Numeric:
    value = call.value()
    if not isinstance(value, Factor | str):
        return Numeric(call.numbers())
    if isinstance(value, Factor) and value.declared:
        return Numeric(value.lookup(np.arange(1.0, len(value.levels) + 1), np.nan))
    if call.argument().word in ("factor", "as.factor", "ordered", "relevel", "C"):
        raise call.error("the positions of the levels are not fixed. List them with factor(x, levels = c(...)).")
    factor = text_levels(value, call.argument().text)
    try:
        return Numeric(np.asarray(factor.lookup(np.array([float(level) for level in factor.levels]), np.nan)))
    except ValueError as error:
        raise call.error(f"{str(error).rpartition(': ')[2]} is not a number.") from None


def _as_date(call: Call) -> Value:
    value = call.value()
    if isinstance(value, Numeric):
        return Numeric(
            np.asarray(np.floor(value.values / (SECONDS_PER_DAY if value.unit == "datetime" else 1))), "date"
        )
    factor = text_levels(value, call.argument().text)
    days = np.floor([time_since_1970(level, "date") for level in factor.levels])
    return Numeric(np.asarray(factor.lookup(days, np.nan)), "date")


def _summary(statistic: Statistic, pick: Callable[[list[Array]], Array], *parameters: float) -> Function:
    return Function(
        "x na.rm",
        lambda call: Numeric(np.asarray(pick(call.learned(statistic, *parameters)))),
        lambda call: [call.request(statistic, *parameters)],
    )


def _probabilities(call: Call) -> list[float]:
    probabilities = call.settings("probs") if "probs" in call else [0.0, 0.25, 0.5, 0.75, 1.0]
    if not all(0 <= probability <= 1 for probability in probabilities):
        raise call.error("probs must be between 0 and 1.")
    return probabilities


def _quantile(call: Call) -> Value:
    found = call.learned("quantiles", *_probabilities(call))
    if len(found) > 1 and call.scope.groups is not None:
        raise call.error("several quantiles at once cannot be used with by=.")
    return Numeric(found[0]) if len(found) == 1 else [float(value) for value in found]


def _scale(call: Call) -> Value:
    count, _, mean, variance = call.learned("moments", _DIVIDES)

    def chosen(name: str, learned: Array, neutral: float) -> Array | float:
        value = call.value(name) if name in call else None
        if value is None or (isinstance(value, Numeric) and value.unit == "logical"):
            return learned if call.setting(name, True) else neutral
        return call.numbers(name)

    centre = chosen("center", mean, 0.0)
    spread = chosen("scale", np.sqrt(variance + (mean - centre) ** 2 * count / (count - 1)), 1.0)
    return Numeric(np.asarray((call.numbers() - centre) / spread))


def _degree(call: Call) -> int:
    degree = call.setting("degree", 1)
    if not (1 <= degree <= limits.POLYNOMIAL_DEGREE and degree % 1 == 0):
        raise call.error(f"the degree must be a whole number from 1 to {limits.POLYNOMIAL_DEGREE}.")
    return int(degree)


def _poly_requests(call: Call) -> list[Request]:
    return [] if call.setting("raw", False) else [call.request("moments"), call.request("polynomial", _degree(call))]


def _poly(call: Call) -> Value:
    degree, x = _degree(call), call.numbers()
    if call.setting("raw", False):
        columns = [x, *(power(x, np.array(float(exponent))) for exponent in range(2, degree + 1))]
    else:
        x = x - call.learned("moments")[2]
        learned = call.learned("polynomial", degree)
        centres, norms = learned[:degree], learned[degree:]
        # Scaled as it goes, with few temporaries: Qₖ₊₁ = ((x - aₖ) Qₖ - √(nₖ / nₖ₋₁) Qₖ₋₁) / √(nₖ₊₁ / nₖ).
        columns = [np.asarray(norms[0] ** -0.5)]
        for k in range(degree):
            column = x - centres[k]
            column *= columns[k]
            if k:
                column -= np.sqrt(norms[k] / norms[k - 1]) * columns[k - 1]
            column *= np.sqrt(norms[k] / norms[k + 1])
            columns.append(column)
        del columns[0]
    if not x.ndim:
        raise call.error(f"{call.argument().text} must be a column.")
    return Matrix(columns) if degree > 1 else Numeric(columns[0])


FUNCTIONS = {
    **{name: _elementwise(function) for name, function in _ELEMENTWISE.items()},
    "log": Function("x base", _log),
    "round": Function("x digits", _round),
    "atan2": Function("y x", lambda call: Numeric(np.asarray(np.arctan2(call.numbers("y"), call.numbers())))),
    "power": Function("x y", lambda call: Numeric(np.asarray(power(call.numbers(), call.numbers("y"))))),
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "offset": Function("x", lambda call: Numeric(call.numbers())),
    "as.numeric": Function("x", _as_numeric),
    "as.integer": Function("x", lambda call: Numeric(np.asarray(np.trunc(_as_numeric(call).values)))),
    "as.Date": Function("x", _as_date),
    "sum": _summary("moments", lambda found: found[1]),
    "mean": _summary("moments", lambda found: found[2]),
    "var": _summary("moments", lambda found: found[3], _DIVIDES),
    "sd": _summary("moments", lambda found: np.sqrt(found[3]), _DIVIDES),
    "np.var": _summary("moments", lambda found: found[3] * (1 - 1 / found[0]), _DIVIDES),
    "np.std": _summary("moments", lambda found: np.sqrt(found[3] * (1 - 1 / found[0])), _DIVIDES),
    "min": _summary("range", lambda found: found[0]),
    "max": _summary("range", lambda found: found[1]),
    "median": _summary("quantiles", lambda found: found[0], 0.5),
    "IQR": _summary("quantiles", lambda found: found[1] - found[0], 0.25, 0.75),
    "quantile": Function("x probs na.rm", _quantile, lambda call: [call.request("quantiles", *_probabilities(call))]),
    "scale": Function("x center scale", _scale, lambda call: [call.request("moments", _DIVIDES)]),
    "poly": Function("x degree raw", _poly, _poly_requests),
}
