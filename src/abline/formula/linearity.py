"""Reads an expression as a linear function of some parameters, from its syntax tree alone."""

import math
import re
from collections.abc import Iterable, Sequence

from abline.errors import AblineError, suggestion
from abline.formula.parser import parse
from abline.formula.syntax import Node, quoted_name, unordered

_NONLINEAR = 2
# A linear combination maps each parameter's position to its multiplier, and None to the constant.
Combination = dict[int | None, float]


def is_linear(expression: str, parameters: Iterable[str]) -> bool:
    """Whether an expression is linear in its parameters, so that least squares can fit it directly.

    >>> is_linear("b0 + b1*sin(x^x)", ["b0", "b1"])
    True
    >>> is_linear("b0 + b1^2*x", ["b0", "b1"])
    False
    """
    tree = parse(expression)
    if tree.kind == "chain" and tree.labels in (("~",), ("=",)):
        tree = tree.children[1]
    names = [parameters] if isinstance(parameters, str) else list(parameters)
    return _degree(tree, frozenset(names)) < _NONLINEAR


def _degree(node: Node, parameters: frozenset[str]) -> int:
    """0 without parameters, 1 when linear in them, and more otherwise."""
    if node.kind == "name":
        return int(node.word in parameters)
    degrees = [_degree(child, parameters) for child in node.children]
    if not any(degrees):
        return 0
    operator = node.labels[0] if node.kind == "chain" else node.word
    if node.kind == "group" or operator in ("+", "-", "I"):
        return max(degrees)
    if operator in ("*", "/"):
        divides = any(degree and label == "/" for label, degree in zip(node.labels, degrees[1:], strict=True))
        return _NONLINEAR if divides else sum(degrees)
    if operator == "^" and node.children[1].number in (0, 1):
        return degrees[0] * int(node.children[1].number)
    if operator == "ifelse" and not degrees[0]:
        return max(degrees)
    return _NONLINEAR


def linear_hypothesis(text: str, names: Sequence[str]) -> tuple[list[float], float]:
    """The multipliers c and the value v of a hypothesis c'b = v about the named coefficients."""
    if not isinstance(text, str):
        raise AblineError(f'A hypothesis is text, such as "x = 0", not {type(text).__name__}.')
    tree = parse(_with_names_quoted(text, names))
    is_equation = tree.kind == "chain" and tree.labels in (("=",), ("==",))
    left = _combination(tree.children[0] if is_equation else tree, names)
    difference = _sum(left, _combination(tree.children[1], names), -1) if is_equation else left
    multipliers = [difference.get(position, 0.0) for position in range(len(names))]
    if not any(multipliers) or not all(map(math.isfinite, difference.values())):
        raise AblineError(
            f"The hypothesis {text!r} says nothing about a coefficient. Write one like '{names[-1]} = 0'."
        )
    return multipliers, 0.0 - difference.get(None, 0.0)


def _with_names_quoted(text: str, names: Sequence[str]) -> str:
    """Names such as `(Intercept)` and `poly(x, 2)1` are not expressions, so they get backticks. Spaces may differ."""
    squeezed = text.replace(" ", "")
    present = {key: name for name in names if (key := name.replace(" ", "")) in squeezed}
    patterns = (" *".join(map(re.escape, key)) for key in sorted(present, key=len, reverse=True))
    choices = "".join(rf"(?<![\w.:]){pattern}(?![\w.:])|" for pattern in patterns)

    def quoted(match: re.Match[str]) -> str:
        name = match[0] if match[0] in names else present.get(match[0].replace(" ", ""))
        return match[0] if name is None else quoted_name(name)

    return re.sub(choices + "`[^`]*`", quoted, text)


def _combination(node: Node, names: Sequence[str]) -> Combination:
    if node.kind == "number":
        return {None: node.number}
    if node.kind in ("name", "call") or node.labels[:1] == (":",):
        word = node.word if node.kind == "name" else node.text
        spellings = {unordered(name): name for name in names} | {("Intercept",): "(Intercept)"}
        word = word if word in names else spellings.get(unordered(word), word)
        if word not in names:
            raise AblineError(f"There is no coefficient {word!r}. {suggestion(word, names, 'coefficients')}")
        return {names.index(word): 1.0}
    if node.kind == "group" or (node.kind == "unary" and node.word != "!"):
        return _sum({}, _combination(node.children[0], names), -1 if node.word == "-" else 1)
    nonlinear = AblineError(
        f"{node.text} is not a linear combination of coefficients. Write an equation such as '2*a - b = 0'; "
        "for a one-sided test, add alternative='less' or 'greater'."
    )
    if node.kind != "chain":
        raise nonlinear
    total = _combination(node.children[0], names)
    for operator, operand in zip(node.labels, node.children[1:], strict=True):
        other = _combination(operand, names)
        if operator in ("+", "-"):
            total = _sum(total, other, 1 if operator == "+" else -1)
        elif operator == "*" and set(total) == {None}:
            total = _sum({}, other, total[None])
        elif set(other) == {None} and (operator == "*" or (operator == "/" and other[None])):
            total = _sum({}, total, other[None] if operator == "*" else 1 / other[None])
        else:
            raise nonlinear
    return total


def _sum(first: Combination, second: Combination, times: float) -> Combination:
    return {key: first.get(key, 0.0) + times * second.get(key, 0.0) for key in first | second}
