"""Exact quantiles of values that need not fit in memory.

Doubles sort as their bits do, once the sign is folded in. A pass counts the values by their leading bits, which
shows the bin that holds each wanted rank. Later passes look only inside those bins, and collect a bin's values as
soon as there are few enough.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from abline.columns import Array, Batch
from abline.sources.base import Source, Wanted
from abline.sources.streams import Spool

# Applies a function to each array of values, and combines the results.
Scan = Callable[[Callable[[Array], Any], Callable[[Any, Any], Any]], Any]
# The values whose first `bits` bits are `prefix`, and whether they are few enough to collect.
Bin = tuple[int, int, bool]
_BITS = 16
_SIGN = 1 << 63
_FEW_HERE, _FEW_ON_CLUSTER = 1_000_000, 2_000


def quantiles(
    source: Source, wanted: Wanted, values: Callable[[Batch], Array], count: int, at: Sequence[float]
) -> Array:
    """R's default quantiles of the `count` values that the batches give."""
    places = [(count - 1) * probability for probability in at]
    ranks = sorted({bound(place) for place in places for bound in (math.floor, math.ceil)})
    few = _FEW_ON_CLUSTER if source.remote else _FEW_HERE
    spool = Spool(source.map(wanted, values)) if count > few and source.costly and not source.remote else None

    def scan(function: Callable[[Array], Any], combine: Callable[[Any, Any], Any]) -> Any:
        if spool is not None:
            return reduce(combine, map(function, spool))
        return source.reduce(wanted, lambda batch: function(values(batch)), combine)

    found = _ranked(scan, ranks, count, few)
    lows, highs = ([found[bound(place)] for place in places] for bound in (math.floor, math.ceil))
    return np.array([low + (high - low) * (place % 1) for low, high, place in zip(lows, highs, places, strict=True)])


def _ranked(scan: Scan, ranks: list[int], count: int, few: int) -> dict[int, float]:
    if count <= few:
        everything = np.concatenate(scan(lambda values: [values], list.__add__))
        everything.sort()
        return {rank: everything.item(rank) for rank in ranks}
    found: dict[int, float] = {}
    # For each bin still open: the wanted ranks in it, and each one's rank within the bin.
    pending: dict[Bin, dict[int, int]] = {(0, 0, False): {rank: rank for rank in ranks}}
    while pending:
        results = scan(partial(_look, list(pending)), lambda a, b: [x + y for x, y in zip(a, b, strict=True)])
        narrower: dict[Bin, dict[int, int]] = {}
        for ((prefix, bits, collect), members), result in zip(pending.items(), results, strict=True):
            if collect:
                values = np.sort(np.concatenate(result))
                found |= {rank: float(values[within]) for rank, within in members.items()}
                continue
            ends = np.cumsum(result)
            for rank, within in members.items():
                digit = int(np.searchsorted(ends, within, "right"))
                inner = (prefix << _BITS | digit, bits + _BITS, bool(result[digit] <= few))
                if inner[1] == 64:
                    found[rank] = _value(inner[0])
                else:
                    narrower.setdefault(inner, {})[rank] = within - int(ends[digit] - result[digit])
        pending = narrower
    return found


def _look(bins: list[Bin], values: Array) -> list[Any]:
    signed = values.view(np.int64)
    keys = (signed ^ ((signed >> 63) | np.int64(-_SIGN))).view(np.uint64)
    if bins[0][1]:
        # One cheap filter on the leading bits spares a full comparison for each bin.
        of_interest = np.zeros(1 << _BITS, bool)
        of_interest[[prefix >> (bits - _BITS) for prefix, bits, _ in bins]] = True
        near = of_interest.take((keys >> np.uint64(64 - _BITS)).view(np.int64))
        keys, values = keys[near], values[near]
    results: list[Any] = []
    for prefix, bits, collect in bins:
        inside = keys >> np.uint64(64 - bits) == prefix if bits else slice(None)
        if collect:
            results.append([values[inside]])
        else:
            digits = (keys[inside] << np.uint64(bits)) >> np.uint64(64 - _BITS)
            results.append(np.bincount(digits.view(np.int64), minlength=1 << _BITS))
    return results


def _value(key: int) -> float:
    return float(np.uint64(key ^ _SIGN if key >= _SIGN else ~key % 2**64).view(np.float64))
