"""A model in plain sentences, which describe association and claim no cause."""

import math

from abline.model.explanation import Explanation, Meaning, Piece
from abline.present import layout
from abline.present.numbers import percent, prose_number
from abline.present.summary import loss_name

_MOST_COEFFICIENTS = 40
_TRENDS = {".L": "straight-line", ".Q": "quadratic", ".C": "cubic"}


def explanation_text(explanation: Explanation) -> str:
    """The paragraphs, wrapped for a terminal."""
    return "\n\n".join(map(layout.paragraph, paragraphs(explanation)))


def paragraphs(explanation: Explanation) -> list[str]:
    """An opening, a paragraph for each coefficient, and a closing."""
    model, meanings = explanation.model, explanation.meanings
    formula, dropped = model.layout.formula, model.counts.selected - model.counts.complete
    opening = f"This model describes {formula.response} in {model.counts.weighted:,} rows"
    opening += f"; {dropped:,} more had missing values and were left out." if dropped else "."
    if model.loss_fit is not None:
        opening += f" It minimises the sum of {loss_name(model)}, and its intervals come from a bootstrap."
    if formula.offsets:
        offsets = " and ".join(formula.variables[offset].children[0].text for offset in formula.offsets)
        opening += f" The offset {offsets} is added to every prediction, on top of the figures below."
    found = [opening, *(_coefficient(meaning, explanation) for meaning in meanings[:_MOST_COEFFICIENTS])]
    if len(meanings) > _MOST_COEFFICIENTS:
        found.append(f"The other {len(meanings) - _MOST_COEFFICIENTS:,} coefficients are in the table.")
    return [*found, *filter(None, [_closing(explanation)])]


def _closing(explanation: Explanation) -> str:
    model, sentences = explanation.model, []
    formula = model.layout.formula
    if model.solution.constant:
        sentences.append(f"{formula.response} is constant, so there is no variation to explain.")
    elif formula.terms and not math.isnan(explanation.r_squared):
        share = 100 * explanation.r_squared
        shown = "more than 99.9" if 99.9 < share < 100 else "less than 0.1" if share < 0.1 else prose_number(share)
        what = (
            "the variance of" if formula.intercept else "the sum of squares (about zero, as there is no intercept) of"
        )
        sentences.append(
            f"The model explains {shown}% of {what} {formula.response}{' less the offset' * bool(formula.offsets)}."
        )
    if model.chosen_by:
        sentences.append("The terms were chosen from the data, so the intervals are too narrow.")
    if formula.terms:
        sentences.append(
            "These are associations in the data; they do not show what would follow from changing a variable."
        )
    return " ".join(sentences)


def _joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _where(pieces: list[Piece], given: list[Piece]) -> str:
    """The conditions under which a coefficient applies."""
    conditions = [f"{piece.name} is {piece.level}" for piece in pieces if piece.role == "level"]
    for piece in given:
        phrases = {
            "contrast": f"{piece.name} is {piece.baseline}",
            "curve": f"all columns of {piece.name} are 0",
            "trend": "",
        }
        conditions += filter(None, [phrases.get(piece.role, f"{piece.name} is 0")])
    averaged = [piece.name for piece in given if piece.role == "trend"]
    return (f" where {_joined(conditions)}" if conditions else "") + (
        f", averaged over {_joined(averaged)}" if averaged else ""
    )


def _centre(explanation: Explanation) -> str:
    method = explanation.model.method
    if method.loss == "absolute":
        return "median" if method.quantile in (None, 0.5) else f"{method.quantile:g} quantile of"
    return "average" if method.loss == "squared" else "fitted"


def _interval(values: list[float], explanation: Explanation, unit: str = "", of: str = "") -> str:
    _, low, high = values
    if not low < high:
        return " (with no interval, as its error cannot be estimated)"
    # Enough digits to tell the two ends apart.
    digits = (
        min(12, max(3, 2 + math.floor(math.log10(max(abs(low), abs(high)) / (high - low)))))
        if math.isfinite(high - low)
        else 3
    )
    return (
        f" ({percent(explanation.level)} interval {of}{prose_number(low, digits)}{unit} to "
        f"{prose_number(high, digits)}{unit})"
    )


def _evidence(meaning: Meaning, of_what: str) -> str:
    _, low, high = meaning.effect
    if not low < high:
        return ""
    return (
        f" The interval holds zero, so there is no evidence of {of_what}."
        if low <= 0 <= high
        else " The interval excludes zero."
    )


def _coefficient(meaning: Meaning, explanation: Explanation) -> str:
    if math.isnan(meaning.effect[0]):
        return f"{meaning.name} has no estimate: in these rows it cannot be told apart from the terms before it."
    response, centre = explanation.model.layout.formula.response, _centre(explanation)
    active = [piece for piece in meaning.pieces if piece.role != "level"]
    where, roles = _where(meaning.pieces, meaning.given), sorted(piece.role for piece in active)
    amount = prose_number(meaning.effect[0]) + _interval(meaning.effect, explanation)
    formula = explanation.model.layout.formula
    if meaning.entangled:
        return (
            f"{meaning.name} is {amount}. It overlaps with an aliased term, so this number has no meaning of its own."
        )
    if not active and not (meaning.pieces and (formula.intercept or meaning.others_fixed)):
        subject = "The intercept" if not meaning.pieces else meaning.name
        return (
            f"{subject} is the {centre} {response}{where}: "
            f"{amount}.{_extrapolation(meaning, explanation) or _evidence(meaning, 'a difference from zero')}"
        )
    if roles in (["slope"], ["log"], ["contrast"]):
        return _comparison(meaning, active[0], where, explanation) + _extrapolation(meaning, explanation)
    if roles == ["contrast", "slope"]:
        factor, slope = sorted(active, key=lambda piece: piece.role)
        sentence = (
            f"The slope of {response} on {slope.name} differs by {amount} between {factor.name} {factor.level} "
            f"and the baseline {factor.baseline}{where}."
        )
    elif roles == ["contrast", "contrast"]:
        a, b = active
        sentence = (
            f"The gap in {response} between {a.name} {a.level} and {a.baseline} differs by {amount} between "
            f"{b.name} {b.level} and {b.baseline}{where}."
        )
    elif roles == ["slope", "slope"]:
        sentence = (
            f"The slope of {response} on {active[0].name} depends on {active[1].name}: "
            f"it differs by {amount} between rows one {active[1].unit} apart in {active[1].name}{where}."
        )
    elif roles == ["trend"]:
        sentence = (
            f"{meaning.name}, the {_TRENDS.get(active[0].level, 'higher-order')} trend of {response} over the "
            f"ordered levels of {active[0].name}{where}, is {amount}."
        )
        return sentence + _evidence(meaning, "such a trend")
    elif roles == ["curve"]:
        sentence = (
            f"{meaning.name} is {amount}. It is one of several terms that together describe a curve in "
            f"{active[0].name}, so read them from the plot, not one at a time."
        )
        return sentence + _evidence(meaning, "a difference from the curve without this part")
    else:
        sentence = (
            f"{meaning.name} is {amount}. It is part of an interaction, "
            "and has a meaning only together with the other terms in those variables."
        )
    return sentence + _evidence(meaning, "a difference")


def _comparison(meaning: Meaning, piece: Piece, where: str, explanation: Explanation) -> str:
    """The sentence for a coefficient that compares two kinds of row."""
    centre, relative = _centre(explanation), meaning.percent is not None and abs(meaning.percent[0]) < 1e6
    values, unit = (meaning.percent or [], "%") if relative else (meaning.effect, "")
    subject = f"{centre} {explanation.model.layout.formula.response}"
    if relative:
        subject = f"{'typical (geometric mean)' if centre == 'average' else centre} {explanation.logged_response}"
    change = f"{prose_number(abs(values[0]))}{unit} {'lower' if values[0] < 0 else 'higher'}"
    lead = {
        "slope": f"For each extra {piece.unit} of {piece.name}, the {subject} is {change}",
        "log": f"For each doubling of {piece.name}, the {subject} is {change}",
        "contrast": f"The {subject} is {change} for {piece.name} {piece.level} than for the baseline {piece.baseline}",
    }[piece.role]
    fixed = ", with the other predictors held fixed" * meaning.others_fixed
    caveat = " Because of the interaction, it need not be the same elsewhere." * bool(meaning.given)
    interval = _interval(values, explanation, unit, "for the difference: ")
    return f"{lead}{where}{fixed}{interval}.{_evidence(meaning, 'a difference')}{caveat}"


def _extrapolation(meaning: Meaning, explanation: Explanation) -> str:
    far = [piece.name for piece in meaning.given if piece.name in explanation.outside]
    if not far:
        return ""
    if explanation.model.design.units.get(far[0]) in ("date", "datetime"):
        return f" {far[0]} is 0 at the start of 1970, far outside the data, so this figure only positions the fit."
    low, high = (prose_number(end, 4) for end in explanation.outside[far[0]])
    return f" A {far[0]} of 0 is far outside the data ({low} to {high}), so this figure only positions the fit."
