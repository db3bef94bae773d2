"""Clusters too many for a table of sums, such as the cells of crossed labels.

The rows are visited in order of cluster, so that only one sum is open at a time.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.data.labels import Labels
from fastsandwich.kernels.data.census import shared_rows
from fastsandwich.kernels.data.sorting import sort_rows
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.meats.cells import run_outer

_LARGEST_TABLE = 250_000  # each thread holds one


def fits_table(ways: Sequence[Labels]) -> bool:
    """Whether a table with a row for every combination of these labels is the faster way."""
    return math.prod(labels.count for labels in ways) <= min(_LARGEST_TABLE, len(ways[0]))


def crossed(ways: Sequence[Labels]) -> Labels:
    """A code for every combination, whether or not it occurs. They must be few."""
    if len(ways) == 1:
        return ways[0]
    codes, cells = ways[0].codes, ways[0].count
    for labels in ways[1:]:
        codes = codes * np.int32(labels.count)
        codes += labels.codes
        cells *= labels.count
    return Labels(codes, np.arange(cells))


def argsort(keys: Array, threads: int) -> Array:
    """The stable order of integers that are not negative: a radix sort, on every thread."""
    if len(keys) < 2048:
        return keys.argsort(kind="stable")
    bits, order = int(keys.max()).bit_length() or 1, None
    passes = -(-bits // min(len(keys).bit_length() + 2, 24))
    width = -(-bits // passes)
    for shift in range(0, bits, width):
        digits = (keys >> shift if shift else keys).astype(np.int32)
        digits &= 2**width - 1
        order, _ = sort_rows(digits, 2**width, order, threads)
    return np.arange(len(keys)) if order is None else order


@dataclass(frozen=True)
class Runs:
    """A model over rows in order of cluster. Cluster r is at the positions starts[r:r + 2]."""

    model: Model
    starts: Array

    @classmethod
    def of(
        cls, model: Model, ways: Sequence[Labels], threads: int, rows: Array | None = None
    ) -> "Runs":
        """The cells of `ways`, among `rows` or all."""
        for labels in ways:
            rows, starts = sort_rows(labels.codes, labels.count, rows, threads)
        if len(ways) > 1:
            first = np.zeros(starts[-1] + 1, dtype=bool)
            first[starts] = True
            for labels in ways[:-1]:
                codes = labels.codes if rows is None else labels.codes.take(rows)
                first[1:-1] |= codes[1:] != codes[:-1]
            starts = np.flatnonzero(first).astype(np.int64, copy=False)
        return cls(model if rows is None else model.over(model.rows.take(rows)), starts)

    def blocks(self, rows: int, first: int = 0, last: int | None = None) -> Array:
        """Bounds that cut the runs from `first` to `last` into blocks of about `rows` rows."""
        last = len(self.starts) - 1 if last is None else last
        marks = np.arange(self.starts[first] + rows, self.starts[last], rows)
        return np.concatenate([[first], self.starts.searchsorted(marks), [last]], dtype=np.int64)


def cell_outer(
    model: Model,
    ways: Sequence[Labels],
    threads: int,
    by_row: Callable[[], Floats],
    rows_in_use: int,
) -> tuple[Floats, int]:
    """The cross-products of the cells' summed scores, and the number of cells with rows in use.

    If most rows are alone in their cells, only the rest are read, to correct the meat `by_row`.
    """
    rows = None
    if len(ways) > 1 and "freq_weights" not in model.rows.vectors:
        shared = shared_rows([(way.codes, way.count) for way in ways], threads)
        if np.count_nonzero(shared) < 0.7 * len(shared):
            rows = np.flatnonzero(shared).astype(np.int64, copy=False)
    runs = Runs.of(model, ways, threads, rows)
    outer, count = run_outer(runs.model, runs.starts, runs.blocks(4096), threads, rows is not None)
    return (outer, count) if rows is None else (outer + by_row(), count + rows_in_use)
