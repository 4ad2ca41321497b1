"""Interprets a syntax tree against a batch and a fixed table of functions."""

import math
from collections.abc import Iterable

import numpy as np

from abline.columns import Numeric
from abline.design import factor_functions, numeric_functions, values
from abline.design.calls import Call, Function, Request, Scope
from abline.design.values import Value
from abline.errors import AblineError, suggestion
from abline.formula.syntax import Node

FUNCTIONS = numeric_functions.FUNCTIONS | factor_functions.FUNCTIONS
# Names that stand for a value unless a column has them.
BUILT_IN = {"pi": math.pi, "np.pi": math.pi, "T": 1.0, "F": 0.0}
_SYNONYMS = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "C": "factor",
    "as.factor": "factor",
    "as.ordered": "ordered",
    "as.double": "as.numeric",
    "ceil": "ceiling",
    "where": "ifelse",
    "minimum": "pmin",
    "maximum": "pmax",
    "isnan": "is.na",
}
_TAKES_TEXT = ("factor", "ordered", "as.character", "tolower", "toupper")


def function_name(node: Node) -> str:
    """The table's name for a call's function, whichever way it was spelled."""
    word = node.word.replace("numpy.", "np.")
    word = word if word in FUNCTIONS else word.removeprefix("np.").removeprefix("math.")
    return _SYNONYMS.get(word, word)


def _function(node: Node) -> Function:
    function = FUNCTIONS.get(function_name(node))
    if function is None:
        hint = suggestion(node.word, list(FUNCTIONS), "functions")
        raise AblineError(f"{node.word}() is not a function that a formula can use. {hint}")
    return function


def evaluate(node: Node, scope: Scope) -> Value:
    """The value of an expression. Invalid arithmetic gives NaN or infinity, for the caller to report."""
    if node.kind == "name" and node.word in scope.columns:
        return scope.columns[node.word]
    with np.errstate(all="ignore"):
        return _evaluate(node, scope)


def _evaluate(node: Node, scope: Scope) -> Value:
    if node.kind == "name":
        if node.word in scope.columns:
            return scope.columns[node.word]
        return values.number(BUILT_IN[node.word], "logical" if node.word in ("T", "F") else "number")
    if node.kind in ("number", "logical"):
        return values.number(node.number, "logical" if node.kind == "logical" else "number")
    if node.kind == "text":
        return node.word
    if node.kind == "call":
        function = _function(node)
        return function.compute(Call(node, function.signature, scope, _evaluate))
    first = node.children[0]
    result = _evaluate(first, scope)
    if node.kind == "unary":
        operand = values.numbers(result, first.text)
        if node.word == "!":
            return values.logical(operand == 0, np.isnan(operand))
        return Numeric(np.asarray(-operand) if node.word == "-" else operand)
    for operator, other in zip(node.labels, node.children[1:], strict=True):
        if operator in ("~", "="):
            raise AblineError(f"{operator} cannot be used in {node.text}. To compare, write ==.")
        result = values.apply(operator, result, _evaluate(other, scope), (first.text, other.text))
    return result


def learning_rounds(nodes: Iterable[Node]) -> list[list[Request]]:
    """What the expressions must learn from the data. Each round needs only the answers of earlier ones."""
    rounds: list[dict[Request, None]] = []

    def depth(node: Node) -> int:
        reached = max(map(depth, node.children), default=0)
        function = _function(node) if node.kind == "call" else None
        if function is not None:
            call = Call(node, function.signature, Scope(), evaluate)
            for request in function.requests(call) if function.requests else ():
                if reached == len(rounds):
                    rounds.append({})
                rounds[reached][request] = None
                reached += 1
        return reached

    for node in nodes:
        depth(node)
    return [list(requests) for requests in rounds]


def names_taken_as_text(nodes: Iterable[Node]) -> set[str]:
    """The columns that appear directly inside `factor` or the like, and so need not be numbers."""
    calls = (part for node in nodes if node.children for part in node.walk() if part.kind == "call" and part.children)
    return {
        call.children[0].word
        for call in calls
        if function_name(call) in _TAKES_TEXT and call.children[0].kind == "name"
    }


def may_make_missing(node: Node) -> bool:
    """Whether the expression can be missing by the user's choice, although its columns are not."""
    return any(
        part.text == "NA" or (part.kind == "call" and (function_name(part) == "cut" or "levels" in part.labels))
        for part in node.walk()
    )
