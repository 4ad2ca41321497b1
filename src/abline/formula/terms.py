"""Expands a formula into its terms, in R's order.

A term is a set of variables, held as the sorted tuple of their positions in `Formula.variables`.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from abline import limits
from abline.errors import AblineError
from abline.formula import syntax
from abline.formula.parser import parse
from abline.formula.syntax import Node
from abline.formula.tokens import error_at

Term = tuple[int, ...]
_MOST_PRODUCTS = 2_000_000


@dataclass(frozen=True, eq=False)
class Formula:
    """What a formula asks for. The response is variable 0."""

    text: str
    variables: tuple[Node, ...]
    terms: tuple[Term, ...]
    offsets: tuple[int, ...]
    intercept: bool

    @property
    def response(self) -> str:
        """The left-hand side."""
        return self.variables[0].text

    @property
    def labels(self) -> list[str]:
        """The name of each term."""
        return [self.label(term) for term in self.terms]

    @cached_property
    def predictors(self) -> list[int]:
        """The variables that some term uses."""
        return sorted({variable for term in self.terms for variable in term})

    def label(self, term: Term) -> str:
        """The name of a term, such as `a:b`."""
        return ":".join(self.variables[variable].text for variable in term)

    def spelled_out(self, terms: Iterable[Term]) -> str:
        """The text of this formula with other terms."""
        parts = [self.label(term) for term in terms] + [self.variables[offset].text for offset in self.offsets]
        return f"{self.response} ~ {' + '.join(parts) or '1'}{'' if self.intercept else ' - 1'}"


def sides(text: str) -> tuple[Node, Node]:
    """The left and right of the tilde."""
    tree = parse(text)
    if tree.kind != "chain" or tree.labels != ("~",):
        raise AblineError(f'A formula has one ~ between the response and the predictors, as in "y ~ x": {text[:200]!r}')
    return tree.children[0], tree.children[1]


def expand(text: str, columns: Sequence[str] = ()) -> Formula:
    """The terms of a formula. `.` stands for those `columns` that the response does not use."""
    sides(text)
    return _expand(text, tuple(columns) if "." in text else ())


@lru_cache(maxsize=256)
def _expand(text: str, columns: tuple[str, ...]) -> Formula:
    left, right = sides(text)
    taken = left.names()
    expansion = _Expansion(text, left, [column for column in columns if column not in taken])
    terms = sorted(expansion.terms(right, adding=True), key=len)
    variables = tuple(expansion.variables)
    if (0,) in terms:
        warnings.warn(f"The response {left.text} is on both sides, and is left out of the right.", stacklevel=2)
        terms.remove((0,))
    offsets = tuple(i for i, node in enumerate(variables) if node.kind == "call" and node.word == "offset")
    kept = tuple(term for term in terms if not set(term).intersection(offsets))
    return Formula(f"{left.text} ~ {right.text}", variables, kept, offsets, expansion.intercept)


def updated(old: Formula, change: str) -> str:
    """The text of a formula after a change such as ". ~ . - x", where `.` is the old side."""
    left, right = sides("." + change if isinstance(change, str) and change.lstrip().startswith("~") else change)
    old_right = sides(old.spelled_out(old.terms))[1].text
    new = expand(f"{_substituted(left, old.response)} ~ {_substituted(right, f'({old_right})')}")
    return new.spelled_out(new.terms)


def _substituted(node: Node, dot: str) -> str:
    if node.kind == "name" and node.word == ".":
        return dot
    parts = [Node("group", _substituted(child, dot)) for child in node.children]
    if node.kind == "chain":
        return syntax.chain(parts, list(node.labels)).text
    if node.kind == "call":
        return syntax.call(node.word, parts, list(node.labels)).text
    if node.kind == "group":
        return f"({parts[0].text})"
    return node.word + parts[0].text if node.kind == "unary" else node.text


class _Expansion:
    def __init__(self, text: str, response: Node, others: list[str]) -> None:
        self.text = text
        self.others = others
        self.variables = {response: 0}
        self.intercept = True
        self.products = 0

    def terms(self, node: Node, adding: bool) -> list[Term]:
        if node.kind == "group":
            return self.terms(node.children[0], adding)
        if node.kind == "unary" and node.word == "+":
            return self.terms(node.children[0], adding)
        if node.kind == "unary" and node.word == "-":
            self.terms(node.children[0], not adding)
            return []
        if node.kind == "chain" and node.labels[0] in ("+", "-", "*", "/", ":", "^", "%in%"):
            return self.combined(node, adding)
        if node.kind in ("number", "logical") and node.number in (0, 1):
            self.intercept = adding == bool(node.number)
            return []
        if node.kind in ("number", "logical"):
            raise error_at(self.text, node.position, "A number is not a term. Put arithmetic inside I(), as in I(2*x).")
        if node.kind == "text":
            raise error_at(self.text, node.position, f"Write a column name without quotes, or as `{node.word}`.")
        if node.kind == "chain" and node.labels[0] == "|":
            problem = "| has no meaning between terms. Add a factor with +, fit groups with by=, or write I(a | b)."
            raise error_at(self.text, node.children[1].position, problem)
        if node.kind == "name" and node.word == ".":
            return self.limited([self.variable(syntax.name(column)) for column in self.others])
        return [self.variable(node)]

    def variable(self, node: Node) -> Term:
        return (self.variables.setdefault(node, len(self.variables)),)

    def combined(self, node: Node, adding: bool) -> list[Term]:
        if node.labels[0] == "^":
            return self.power(node, adding)
        terms = dict.fromkeys(self.terms(node.children[0], adding))
        for operator, operand in zip(node.labels, node.children[1:], strict=True):
            right = self.terms(operand, adding != (operator == "-"))
            if operator == "-":
                for term in right:
                    terms.pop(term, None)
            elif operator == "+":
                terms.update(dict.fromkeys(right))
            elif operator == "*":
                terms.update(dict.fromkeys(right + self.crossed(list(terms), right)))
            elif operator == "/":
                terms.update(dict.fromkeys(self.crossed([_union(terms)], right)))
            elif operator in (":", "%in%"):
                terms = dict.fromkeys(self.crossed(list(terms), right if operator == ":" else [_union(right)]))
            else:
                raise error_at(self.text, operand.position, f"Put arithmetic with {operator} inside I().")
            self.require_room(len(terms))
        return list(terms)

    def power(self, node: Node, adding: bool) -> list[Term]:
        base, exponent = node.children
        single = self.terms(base, adding)
        if len(single) < 2 or not (exponent.number >= 1 and exponent.number.is_integer()):
            problem = f"In a formula ^ crosses terms, as in (a + b)^2. For a power, write I({node.text})."
            raise error_at(self.text, node.position, problem)
        terms = single
        for _ in range(min(int(exponent.number), len(single)) - 1):
            terms = self.crossed(single, terms)
        return terms

    def crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        terms: dict[Term, None] = {}
        for first in left:
            self.products += len(right) * (1 + len(first) // 8)
            terms.update((_union([first, second]), None) for second in right)
            self.require_room(len(terms) if self.products < _MOST_PRODUCTS else self.products)
        return [term for term in terms if term]

    def limited(self, terms: list[Term]) -> list[Term]:
        self.require_room(len(terms))
        return terms

    def require_room(self, count: int) -> None:
        if count > limits.TERMS:
            raise AblineError(
                f"The formula expands to more than {limits.TERMS:,} terms, which is the limit. "
                "Cross fewer variables, or keep to pairs with (a + b + c)^2."
            )


def _union(terms: Iterable[Term]) -> Term:
    return tuple(sorted({variable for term in terms for variable in term}))
