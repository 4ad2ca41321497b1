"""The functions of the formula language that make or choose among categories."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from abline import limits
from abline.columns import Array, Factor, Numeric
from abline.design import levels
from abline.design.calls import Call, Function, Request
from abline.design.values import Value, logical, text_levels
from abline.errors import listed


def _named(call: Call, factor: Factor) -> Factor:
    """Applies `labels=` to levels that are in their final order."""
    if "labels" not in call:
        return factor
    names: list[str | None] = [levels.label(item) for item in call.items("labels")]
    if len(names) != len(factor.levels):
        raise call.error(f"there are {len(names)} labels for {len(factor.levels)} levels.")
    return factor.relabelled(names)


def _factor(call: Call, ordered: bool | None = None) -> Value:
    factor = levels.as_factor(call.column())
    if "levels" in call:
        names = [levels.label(item) for item in call.items("levels")]
        if len(set(names)) < len(names):
            raise call.error("a level is listed twice.")
        declared = np.array(names, dtype=object)
        codes = factor.lookup(levels.positions(factor.levels, declared), -1)
        factor = _named(call, Factor(codes, declared, declared=True, ordered=factor.ordered))
    elif "labels" in call:
        raise call.error("labels= needs levels=, to say which label goes with which level.")
    return replace(factor, ordered=bool(ordered or call.setting("ordered", factor.ordered)))


def _relevel(call: Call) -> Value:
    factor, reference = levels.as_factor(call.column()), call.items("ref")
    if factor.ordered:
        raise call.error("an ordered factor has no baseline. Use factor(x, ordered = FALSE) inside.")
    if len(reference) != 1 or not isinstance(reference[0], str):
        raise call.error(f'give one level in quotes, as in ref = "{levels.label(reference[0]) if reference else "a"}".')
    return replace(factor, baseline=reference[0])


def _is_count_of_intervals(call: Call) -> bool:
    return not call.argument("breaks").names() and len(call.settings("breaks")) == 1


def _cut_requests(call: Call) -> list[Request]:
    return [call.request("range")] if _is_count_of_intervals(call) else []


def _breaks(call: Call) -> Array:
    if not _is_count_of_intervals(call):
        given = call.items("breaks")
        breaks = np.unique([item for item in given if isinstance(item, float) and not np.isnan(item)])
        if len(breaks) < max(2, len(given)):
            raise call.error(f"the breaks must be at least two different numbers, not {listed(given)}.")
        return breaks
    count = call.setting("breaks", 0)
    if not 2 <= count <= limits.COEFFICIENTS:
        raise call.error(f"the number of intervals must be from 2 to {limits.COEFFICIENTS:,}.")
    if call.scope.groups is not None:
        raise call.error("each group would have its own intervals. With by=, list the breaks in c(...).")
    low, high = (float(end) for end in call.learned("range"))
    breaks = np.linspace(low, high, int(count) + 1)
    # R widens the range by a thousandth, so that both extremes fall inside.
    breaks[[0, -1]] += (low - high) / 1000, (high - low) / 1000
    return breaks


def _cut(call: Call) -> Value:
    breaks, x = _breaks(call), call.numbers()
    right, lowest = bool(call.setting("right", True)), bool(call.setting("include.lowest", False))
    if not x.ndim:
        raise call.error(f"{call.argument().text} must be a column.")
    codes = np.searchsorted(breaks, x, "left" if right else "right") - 1
    codes[codes >= len(breaks) - 1] = -1
    if lowest:
        codes[x == breaks[0 if right else -1]] = 0 if right else len(breaks) - 2
    for digits in range(int(np.clip(call.setting("dig.lab", 3), 1, 17)), 18):
        ends = [f"{end + 0.0:.{digits}g}".replace("-inf", "-Inf").replace("inf", " Inf") for end in breaks]
        if len(set(ends)) == len(ends):
            break
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if lowest:
        names[0 if right else -1] = f"[{names[0 if right else -1][1:-1]}]"
    factor = Factor(codes, np.array(names, dtype=object), True, bool(call.setting("ordered_result", False)))
    if "labels" in call and call.argument("labels").text in ("FALSE", "F"):
        return Numeric(np.where(codes < 0, np.nan, codes + 1))
    return _named(call, factor)


def _ifelse(call: Call) -> Value:
    test, yes, no = call.numbers("test"), call.value("yes"), call.value("no")
    if isinstance(yes, Numeric) and isinstance(no, Numeric):
        chosen = np.where(np.isnan(test), np.nan, np.where(test != 0, yes.values, no.values))
        return Numeric(chosen, "logical" if yes.unit == no.unit == "logical" else "number")
    first, second = text_levels(yes, call.argument("yes").text), text_levels(no, call.argument("no").text)
    both = levels.merged(first.levels, second.levels)
    codes = np.where(test != 0, first.codes.astype(np.intp), second.lookup(levels.positions(second.levels, both), -1))
    if not codes.ndim:
        raise call.error("the test must use a column.")
    return Factor(np.where(np.isnan(test), -1, codes), both)


def _text(call: Call) -> Factor:
    factor = text_levels(call.column(), call.argument().text)
    return Factor(factor.codes, factor.levels)


def _recased(upper: bool) -> Function:
    def compute(call: Call) -> Value:
        factor = _text(call)
        return factor.relabelled([level.upper() if upper else level.lower() for level in factor.levels])

    return Function("x", compute)


def _combine(call: Call) -> Value:
    return [item for node in call.rest for item in call.items_of(node)]


def _sequence(call: Call) -> Value:
    first, last, step = call.setting("from", 1), call.setting("to", 1), call.setting("by", 1)
    if not (step and 0 <= (last - first) / step <= limits.COEFFICIENTS):
        raise call.error(f"the steps must lead from the first value to the last, in at most {limits.COEFFICIENTS:,}.")
    return [float(first + index * step) for index in range(int((last - first) / step + 1e-10) + 1)]


FUNCTIONS = {
    "I": Function("x", lambda call: call.value()),
    "c": Function("...", _combine),
    "seq": Function("from to by", _sequence),
    "factor": Function("x levels labels ordered", _factor),
    "ordered": Function("x levels labels", lambda call: _factor(call, ordered=True)),
    "relevel": Function("x ref", _relevel),
    "cut": Function("x breaks labels include.lowest right dig.lab ordered_result", _cut, _cut_requests),
    "ifelse": Function("test yes no", _ifelse),
    "is.na": Function("x", lambda call: Numeric(call.column().missing(), "logical")),
    "as.logical": Function("x", lambda call: logical(call.numbers() != 0, np.isnan(call.numbers()))),
    "as.character": Function("x", _text),
    "tolower": _recased(upper=False),
    "toupper": _recased(upper=True),
}
