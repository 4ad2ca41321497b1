"""Works out what each coefficient means, for `present` to put into words."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np

from abline.design.evaluate import function_name
from abline.design.layout import CodedTerm, Layout
from abline.formula.syntax import Node
from abline.model.inference import coefficient_table, model_figures
from abline.model.ranges import variable_ranges
from abline.model.result import Result
from abline.model.state import Model
from abline.solve.whitening import entangled

_LOG_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}
# Zero is far outside the data when it is this part of the range away from the nearest value.
_FAR = 0.25


@dataclass(frozen=True, slots=True)
class Piece:
    """One variable's part in a coefficient.

    `role` is "slope", "log" (of `name`), "curve" (one of several columns made from `name`), "contrast" (`level`
    against `baseline`), "level" (within `level`) or "trend" (over an ordered factor).
    """

    role: str
    name: str
    level: str = ""
    baseline: str = ""
    unit: str = "unit"


@dataclass(frozen=True, slots=True)
class Meaning:
    """A coefficient. It applies where the variables in `given` are at zero or their baseline.

    `effect` is its estimate and interval for the change that is described, and `percent` is the same as a relative
    change in a logged response.
    """

    name: str
    pieces: list[Piece]
    given: list[Piece]
    others_fixed: bool
    effect: list[float]
    percent: list[float] | None
    entangled: bool


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """The model in plain sentences. `outside` has the range of each variable whose zero is far from the data."""

    model: Model
    level: float
    meanings: list[Meaning]
    logged_response: str | None
    outside: dict[str, tuple[float, float]]
    r_squared: float

    def __str__(self) -> str:
        from abline.present.explanation import explanation_text

        return explanation_text(self)

    def __contains__(self, words: str) -> bool:
        return words in " ".join(str(self).split())


def _log_base(node: Node) -> float | None:
    plain = node.kind == "call" and len(node.children) == 1 and node.children[0].kind == "name"
    return _LOG_BASES.get(function_name(node)) if plain else None


def _pieces(model: Model, coded: CodedTerm, uses: Counter[str]) -> list[list[Piece]]:
    """For each variable of a term, the piece of each of its columns."""
    layout, found = model.layout, []
    for variable, style, suffixes in coded.parts:
        node = layout.formula.variables[variable]
        shared = [name for name in node.names() if uses[name] > 1]
        if style == "polynomial":
            found.append([Piece("trend", node.text, suffix) for suffix in suffixes])
        elif shared or (style == "numeric" and len(suffixes) > 1):
            found.append([Piece("curve", " and ".join(shared or node.names()))] * len(suffixes))
        elif style != "numeric":
            role, baseline = "contrast" if style == "treatment" else "level", layout.factors[variable].labels[0]
            found.append([Piece(role, node.text, level, baseline) for level in suffixes])
        elif _log_base(node) and len(coded.parts) == 1:
            found.append([Piece("log", node.children[0].text)])
        else:
            unit = {"date": "day", "datetime": "second"}.get(model.design.units.get(node.word, ""), "unit")
            found.append([Piece("slope", node.text, unit=unit)])
    return found


def _given(layout: Layout, coded: CodedTerm, pieces: dict[int, list[list[Piece]]]) -> list[Piece]:
    """The variables that this term interacts with, or for the intercept and a level's mean, all the others."""
    is_mean = all(part.style == "indicator" for part in coded.parts) and (
        not coded.term or not layout.formula.intercept
    )
    found = {}
    for index, other in enumerate(layout.terms):
        if is_mean or set(coded.term) < set(other.term):
            for part, options in zip(other.parts, pieces[index], strict=True):
                node = layout.formula.variables[part.variable]
                if part.variable in coded.term or part.style == "indicator":
                    continue
                if part.style == "treatment":
                    found[part.variable] = Piece(
                        "contrast", node.text, baseline=layout.factors[part.variable].labels[0]
                    )
                else:
                    single = part.style == "numeric" and len(options) == 1
                    found[part.variable] = Piece("slope" if single else options[0].role, node.text)
    return list(found.values())


def explanation(model: Model, level: float) -> Explanation:
    """The facts for the explanation."""
    layout, table = model.layout, coefficient_table(model, level)
    formula, response = layout.formula, layout.formula.variables[0]
    uses = Counter(name for variable in formula.predictors for name in formula.variables[variable].names())
    pieces = {index: _pieces(model, coded, uses) for index, coded in enumerate(layout.terms)}
    base, meanings, overlapping = _log_base(response), [], entangled(model.solution, layout).tolist()
    for index, coded in enumerate(layout.terms):
        given = _given(layout, coded, pieces)
        fixed = len(formula.predictors) > len(coded.term) + len(given)
        for column, reverse in zip(coded.columns, product(*reversed(pieces[index])), strict=True):
            effect = np.array([table[name][column] for name in ("estimate", "conf_low", "conf_high")])
            if reverse and reverse[0].role == "log" and not overlapping[column]:
                # Doubling the variable is the change that is described.
                effect *= math.log(2, _log_base(formula.variables[coded.term[0]]) or math.e)
            with np.errstate(over="ignore"):
                percent = None if base is None else (100 * np.expm1(effect * math.log(base))).tolist()
            meanings.append(
                Meaning(
                    layout.names[column],
                    list(reverse[::-1]),
                    given,
                    fixed,
                    effect.tolist(),
                    percent,
                    overlapping[column],
                )
            )
    ranges = [(key, ends) for key, ends in variable_ranges(model).items() if key in formula.predictors]
    outside = {
        formula.variables[key].text: (low, high) for key, (low, high) in ranges if max(low, -high) > _FAR * (high - low)
    }
    r_squared = float(model_figures(model)["r_squared"])
    return Explanation(
        table, model.library, model, level, meanings, response.children[0].text if base else None, outside, r_squared
    )
