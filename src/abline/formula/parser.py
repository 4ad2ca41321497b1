"""Parses R's expression syntax by precedence climbing."""

import math
from functools import lru_cache

from abline import limits
from abline.errors import AblineError
from abline.formula import syntax
from abline.formula.syntax import Node
from abline.formula.tokens import Token, error_at, tokenize

_PRECEDENCE = {
    "=": 1,
    "~": 2,
    "|": 3,
    "&": 4,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], 6),
    **dict.fromkeys(["+", "-"], 7),
    **dict.fromkeys(["*", "/"], 8),
    **dict.fromkeys(["%in%", "%%", "%/%"], 9),
    ":": 10,
    "^": 12,
}
_PREFIX_PRECEDENCE = {"!": 5, "-": 11, "+": 11}
_INNER = _PRECEDENCE["|"]
_LITERALS = {
    "TRUE": ("logical", 1.0),
    "FALSE": ("logical", 0.0),
    "True": ("logical", 1.0),
    "False": ("logical", 0.0),
    "NA": ("logical", math.nan),
    "Inf": ("number", math.inf),
}


def parse(text: str) -> Node:
    """The syntax tree of a formula, an expression or an equation."""
    if not isinstance(text, str):
        raise AblineError(f'A formula is text, such as "y ~ x", not {type(text).__name__}.')
    return _parse(text)


@lru_cache(maxsize=256)
def _parse(text: str) -> Node:
    parser = _Parser(text)
    tree = parser.expression(1)
    if parser.next.kind != "end":
        hint = "" if parser.next.kind == "operator" else " Join terms with +, and put a name with spaces in backticks."
        raise parser.error(f"Unexpected {parser.next.word!r}.{hint}")
    return tree


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = tokenize(text)
        self.index = 0
        self.depth = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.index]

    @property
    def operator(self) -> str:
        return self.next.word if self.next.kind == "operator" else ""

    def advance(self) -> Token:
        self.index += 1
        return self.tokens[self.index - 1]

    def error(self, problem: str) -> AblineError:
        return error_at(self.text, self.next.position, problem)

    def expression(self, loosest: int) -> Node:
        outer_depth = self.depth
        self.descend()
        left = self.operand()
        while (precedence := _PRECEDENCE.get(self.operator, 0)) >= loosest:
            operands, operators = [left], []
            while _PRECEDENCE.get(self.operator) == precedence:
                operators.append(self.advance().word)
                # Powers group from the right.
                operands.append(self.expression(precedence + (operators[-1] != "^")))
            left = syntax.chain(operands, operators)
        self.depth = outer_depth
        return left

    def descend(self) -> None:
        self.depth += 1
        if self.depth > limits.FORMULA_NESTING:
            raise self.error(f"The formula is nested too deeply; the limit is {limits.FORMULA_NESTING} levels.")

    def operand(self) -> Node:
        kind, word, position = self.next
        if self.operator in _PREFIX_PRECEDENCE:
            self.advance()
            inner = self.expression(_PREFIX_PRECEDENCE[word])
            return Node("unary", word + inner.text, word, children=(inner,), position=position)
        if self.operator == "(":
            self.advance()
            inner = self.expression(_INNER)
            self.close(position)
            return Node("group", f"({inner.text})", children=(inner,), position=position)
        if kind in ("operator", "end"):
            found = "the end" if kind == "end" else repr(word)
            raise self.error(f"Expected a column, a number or '(' but found {found}.")
        self.advance()
        if kind == "number":
            value = float(word.removesuffix("L"))
            text = word if word.endswith("L") else syntax.number_text(value)
            # Fifteen digits name a number as in R, unless that would make it another number.
            text = text if word.endswith("L") or float(text) == value else word
            return Node("number", text, number=value, position=position)
        if kind == "text":
            return Node("text", '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"', word, position=position)
        if kind == "name" and word in _LITERALS:
            literal, value = _LITERALS[word]
            text = word.upper() if literal == "logical" else word
            return Node("logical" if literal == "logical" else "number", text, number=value, position=position)
        if kind == "name" and self.operator == "(":
            return self.call(word, position)
        return syntax.name(word, position)

    def call(self, function: str, position: int) -> Node:
        opening = self.advance().position
        arguments: list[Node] = []
        keywords: list[str] = []
        while self.operator != ")":
            keyword = ""
            if self.next.kind == "name" and self.tokens[self.index + 1][:2] == ("operator", "="):
                keyword = self.advance().word
                self.advance()
            keywords.append(keyword)
            arguments.append(self.expression(_INNER))
            if self.operator != ",":
                break
            self.advance()
        self.close(opening)
        return syntax.call(function, arguments, keywords, position)

    def close(self, opening: int) -> None:
        if self.next.kind == "end":
            raise error_at(self.text, opening, "This '(' is never closed.")
        if self.operator != ")":
            hint = " To compare, write ==." if self.operator == "=" else ""
            raise self.error(f"Expected ')' but found {self.next.word!r}.{hint}")
        self.advance()
