"""Some terms of a layout, side by side: their blocks for the sums, and their values for rows.

Matrices have one row for each column of the model, and one column for each observation.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.columns import Array
from abline.design import contrasts
from abline.design.layout import Block, CodedTerm, Layout


@dataclass(slots=True)
class Encoded:
    """Rows as the layout sees them. `columns` begin with numeric column 1, and every code is a valid level."""

    size: int
    columns: list[Array]
    codes: dict[int, Array]

    def take(self, rows: Array | slice) -> "Encoded":
        """Some of the rows."""
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        columns = [column[rows] if len(column) else column for column in self.columns]
        return Encoded(size, columns, {factor: codes[rows] for factor, codes in self.codes.items()})

    def column(self, product: int) -> Any:
        """A numeric column, or 1."""
        return self.columns[product - 1] if product else 1.0


@dataclass(frozen=True, eq=False)
class Selection:
    """`columns` are the positions of the terms in the full model. The response, if present, comes after them."""

    terms: list[CodedTerm]
    blocks: list[Block]
    columns: Array
    raw_size: int
    response: bool
    mixed: bool

    def mixing(self, present: dict[int, Array] | None = None) -> Array | None:
        """The matrix from raw to final columns, or None if they are the same. With `present`, one for each group."""
        if not self.mixed:
            return None
        groups = next(iter(present.values())).shape[1] if present else 1
        mixing = np.zeros((self.raw_size, len(self.columns) + self.response, groups))
        if self.response:
            mixing[-1, -1] = 1.0
        row = column = 0
        for coded in self.terms:
            term = np.ones((1, 1, 1))
            for variable, style, suffixes in coded.parts:
                if style != "polynomial":
                    part = np.eye(len(suffixes))[:, :, None]
                elif present:
                    part = contrasts.polynomial_by_group(present[variable])
                else:
                    part = contrasts.polynomial(len(suffixes) + 1)[:, :, None]
                both = part[:, None, :, None] * term[None, :, None, :]
                term = both.reshape((len(part) * len(term), part.shape[1] * term.shape[1], -1))
            mixing[row : row + len(term), column : column + term.shape[1]] = term
            row, column = row + len(term), column + term.shape[1]
        return mixing if present else mixing[:, :, 0]

    def matrix(self, rows: Encoded, present: dict[int, Array] | None = None) -> Array:
        """The model matrix. With `present`, each row is coded over the levels of its own group."""
        # The extra row takes the baselines.
        dense = all(not block.factors for block in self.blocks)
        raw = (np.empty if dense else np.zeros)((self.raw_size + 1, rows.size))
        for block in self.blocks:
            cell = tuple(rows.codes[factor] for factor in block.factors)
            observations = np.arange(rows.size) if cell else slice(None)
            for product, slots in zip(block.products.tolist(), block.slots, strict=True):
                raw[slots[cell], observations] = rows.column(product)
        mixing = self.mixing(present)
        if mixing is None:
            return raw[:-1]
        return np.asarray(np.einsum("rcn,rn->cn", mixing, raw[:-1]) if present else mixing.T @ raw[:-1])

    def times(self, rows: Encoded, coefficients: Array) -> Array:
        """The model matrix times a vector, in time that does not depend on the number of levels."""
        mixing = self.mixing()
        raw = np.append(coefficients if mixing is None else mixing @ coefficients, 0.0)
        total, scratch = np.zeros(rows.size), np.empty(rows.size)
        for block in self.blocks:
            cell = tuple(rows.codes[factor] for factor in block.factors)
            for product, table in zip(block.products.tolist(), raw[block.slots], strict=True):
                total += np.multiply(table[cell], rows.columns[product - 1], out=scratch) if product else table[cell]
        return total


def select(layout: Layout, terms: tuple[int, ...] | None = None, *, response: bool = False) -> Selection:
    """The listed terms of a layout, in that order, or else all of them."""
    known = layout.cache.get((terms, response))
    if isinstance(known, Selection):
        return known
    chosen = layout.terms if terms is None else [layout.terms[index] for index in terms]
    products: dict[tuple[int, ...], list[Array]] = {}
    slots: dict[tuple[int, ...], list[Array]] = {}
    size = 0
    for coded in chosen:
        block = coded.block
        products.setdefault(block.factors, []).append(block.products)
        placed = np.where(block.slots < 0, -1, block.slots + size) if block.factors else block.slots + size
        slots.setdefault(block.factors, []).append(placed)
        size += coded.raw_size
    if response:
        products.setdefault((), []).append(np.array([1]))
        slots.setdefault((), []).append(np.array([size]))
    blocks = [Block(key, np.concatenate(products[key]), np.concatenate(slots[key])) for key in products]
    columns = np.array([column for coded in chosen for column in coded.columns], dtype=np.intp)
    selection = Selection(chosen, blocks, columns, size + response, response, size > len(columns))
    if len(layout.cache) < 8:
        layout.cache[terms, response] = selection
    return selection
