"""A function call in a formula: its arguments by name, and the constants that it learned from the data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from abline.columns import Array, Column, Factor, Numeric
from abline.design.values import Value, numbers
from abline.errors import AblineError, listed
from abline.formula.syntax import Node

Statistic = Literal["moments", "range", "quantiles", "polynomial"]


@dataclass(frozen=True, slots=True)
class Request:
    """Something to learn about an expression from all the training rows.

    - moments: count, sum, mean, variance. The parameter 1 says that the variance is used.
    - range: minimum, maximum
    - quantiles: one for each parameter
    - polynomial: for degree d, the recurrence's d centres (about the mean) and d + 1 squared norms
    """

    statistic: Statistic
    node: Node
    parameters: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        """How many numbers the answer has."""
        if self.statistic == "polynomial":
            return 2 * int(self.parameters[0]) + 1
        return {"moments": 4, "range": 2}.get(self.statistic, len(self.parameters))

    @property
    def key(self) -> str:
        """The name under which the answer is stored."""
        return " ".join([self.statistic, *map(repr, self.parameters), "of", self.node.text])


@dataclass(slots=True)
class Scope:
    """What an expression can see. With groups, each constant has a last axis that `groups` indexes for each row."""

    columns: dict[str, Column] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)
    groups: Array | None = None


class Call:
    """The arguments of one call, matched to the function's parameters. A final "..." takes any number."""

    def __init__(self, node: Node, signature: str, scope: Scope, evaluate: Callable[[Node, Scope], Value]) -> None:
        self.node = node
        self.scope = scope
        self._evaluate = evaluate
        parameters = signature.split()
        self.arguments: dict[str, Node] = {}
        self.rest: list[Node] = []
        for keyword, argument in zip(node.labels, node.children, strict=True):
            if keyword and (keyword not in parameters or keyword in self.arguments):
                raise self.error(f"{keyword}= is repeated or unknown. The arguments are: {listed(parameters)}.")
            if keyword:
                self.arguments[keyword] = argument
        free = [name for name in parameters if name not in self.arguments]
        for keyword, argument in zip(node.labels, node.children, strict=True):
            if not keyword and not free:
                raise self.error(f"there are too many arguments. They are: {listed(parameters)}.")
            if not keyword and free[0] == "...":
                self.rest.append(argument)
            elif not keyword:
                self.arguments[free.pop(0)] = argument

    def error(self, problem: str) -> AblineError:
        """An error that names this call."""
        return AblineError(f"In {self.node.text}, {problem}")

    def __contains__(self, name: str) -> bool:
        return name in self.arguments

    def argument(self, name: str = "x") -> Node:
        """The expression given for a required parameter."""
        if name not in self.arguments:
            raise self.error(f"the argument {name} is missing.")
        return self.arguments[name]

    def evaluate(self, node: Node) -> Value:
        """The value of an argument's expression."""
        return self._evaluate(node, self.scope)

    def value(self, name: str = "x") -> Value:
        """The value of a required argument."""
        return self.evaluate(self.argument(name))

    def numbers(self, name: str = "x") -> Array:
        """A numeric argument."""
        return numbers(self.value(name), self.argument(name).text)

    def column(self, name: str = "x") -> Column:
        """An argument with one value for each row."""
        value = self.value(name)
        if isinstance(value, Factor) or (isinstance(value, Numeric) and value.stored.ndim):
            return value
        raise self.error(f"{self.argument(name).text} must be a column.")

    def items(self, name: str) -> list[float | str]:
        """An argument that is the same for all rows: a number, a text, or several in c(...)."""
        return self.items_of(self.argument(name))

    def items_of(self, node: Node) -> list[float | str]:
        """The values of an expression that is the same for all rows."""
        value = self.evaluate(node)
        if isinstance(value, list | str):
            return value if isinstance(value, list) else [value]
        if isinstance(value, Numeric) and not value.stored.ndim:
            return [value.values.item()]
        raise self.error(f"{node.text} must be the same for every row and group.")

    def settings(self, name: str) -> list[float]:
        """A numeric argument that is written out, so that it is known before any row is read."""
        node = self.argument(name)
        if set(node.names()) - {"T", "F", "pi"}:
            raise self.error(f"{name} must be written as a number, not {node.text}.")
        items = self.items_of(node)
        found = [item for item in items if isinstance(item, float) and not np.isnan(item)]
        if not found or len(found) < len(items):
            raise self.error(f"{name} must be a number, not {node.text}.")
        return found

    def setting(self, name: str, default: float) -> float:
        """One written-out number, or TRUE or FALSE."""
        found = self.settings(name) if name in self else [default]
        if len(found) > 1:
            raise self.error(f"{name} must be one value.")
        return found[0]

    def request(self, statistic: Statistic, *parameters: float) -> Request:
        """A request about the argument x."""
        return Request(statistic, self.argument(), parameters)

    def learned(self, statistic: Statistic, *parameters: float) -> list[Array]:
        """What was learned about the argument x: single numbers, or with groups one for each row."""
        key = self.request(statistic, *parameters).key
        if key not in self.scope.constants:
            raise self.error("a summary of the data cannot be used in this place.")
        constant = self.scope.constants[key]
        return [np.asarray(part if self.scope.groups is None else part[self.scope.groups]) for part in constant]


@dataclass(frozen=True, slots=True)
class Function:
    """An entry in the table of functions. `requests` lists what it must learn, in the order of learning."""

    signature: str
    compute: Callable[[Call], Value]
    requests: Callable[[Call], list[Request]] | None = None
