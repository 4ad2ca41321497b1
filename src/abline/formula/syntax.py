"""The syntax tree. Each node carries the text that R would print for it, which is also its identity."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

Kind = Literal["name", "number", "logical", "text", "group", "unary", "chain", "call"]

NAME_PATTERN = r"(?:[^\W\d_]|_|\.(?!\d))(?:[\w.]|[\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e])*"
_PLAIN_NAME = re.compile(NAME_PATTERN)
_RESERVED = frozenset("if else for in while repeat function next break TRUE FALSE NULL NA NaN Inf".split())  # noqa: SIM905
_UNSPACED = frozenset({"/", "^", ":", "%%", "%/%"})


@dataclass(frozen=True)
class Node:
    """One piece of an expression.

    A chain joins its children with operators of one precedence, so that a long sum is not a deep tree.
    `labels` holds a chain's operators, or a call's keywords ("" for a positional argument).
    """

    kind: Kind
    text: str
    word: str = field(default="", compare=False)
    number: float = field(default=math.nan, compare=False)
    children: tuple["Node", ...] = field(default=(), compare=False)
    labels: tuple[str, ...] = field(default=(), compare=False)
    position: int = field(default=0, compare=False)

    def walk(self) -> Iterator["Node"]:
        """Every node below this one, and then this one."""
        for child in self.children:
            yield from child.walk()
        yield self

    def names(self) -> list[str]:
        """The names that the expression uses, in order and without repeats."""
        return self._names

    @cached_property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(node.word for node in self.walk() if node.kind == "name"))


def quoted_name(word: str) -> str:
    """A column name as a formula must spell it."""
    if _PLAIN_NAME.fullmatch(word) and word not in _RESERVED and not word.startswith("_"):
        return word
    return "`" + word.replace("\\", "\\\\").replace("`", "\\`") + "`"


def unordered(coefficient: str) -> tuple[str, ...]:
    """What the names `a:b` and `b:a` have in common."""
    return tuple(sorted(coefficient.split(":")))


def number_text(value: float, digits: int = 15) -> str:
    """A number as R writes it in a name: the shorter of fixed and scientific notation."""
    if not math.isfinite(value):
        return "NA" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
    mantissa = mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa
    decimals = max(0, len(mantissa.partition(".")[2]) - int(exponent))
    fixed, scientific = f"{value + 0.0:.{decimals}f}", f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific


def name(word: str, position: int = 0) -> Node:
    """A column or parameter."""
    return Node("name", quoted_name(word), word, position=position)


def chain(operands: list[Node], operators: list[str]) -> Node:
    """Operands with an operator between each pair."""
    parts = [operands[0].text]
    for operator, operand in zip(operators, operands[1:], strict=True):
        parts += [operator if operator in _UNSPACED else f" {operator} ", operand.text]
    return Node(
        "chain", "".join(parts), children=tuple(operands), labels=tuple(operators), position=operands[0].position
    )


def call(function: str, arguments: list[Node], keywords: list[str], position: int = 0) -> Node:
    """A function and its arguments."""
    parts = (f"{key} = {node.text}" if key else node.text for key, node in zip(keywords, arguments, strict=True))
    text = f"{function}({', '.join(parts)})"
    return Node("call", text, function, children=tuple(arguments), labels=tuple(keywords), position=position)
