"""The absorbed factors, and which rows can inform a fit with them."""

from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.errors import InputError
from fastsandwich.kernels.absorb import levels
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family


def named_vectors(absorb: Any) -> dict[str, Any]:
    """The argument `absorb`, which is one factor or a list, dict or frame of them, by name."""
    if isinstance(absorb, dict):
        vectors = {str(name): values for name, values in absorb.items()}
    elif hasattr(absorb, "columns"):
        vectors = {str(c): absorb[c] for c in getattr(absorb, "column_names", absorb.columns)}
    else:
        several = isinstance(absorb, list | tuple) and all(hasattr(v, "__len__") for v in absorb)
        vectors = {}
        for position, values in enumerate(absorb if several else [absorb]):
            name = values if isinstance(values, str) else getattr(values, "name", None)
            vectors[str(name) if name and name not in vectors else f"factor{position}"] = values
    if not vectors:
        raise InputError("absorb is empty; give it labels, or leave it out")
    return vectors


def read_factors(absorb: Any, inputs: Inputs) -> dict[str, Labels]:
    if inputs.length >= 2**31:
        raise InputError("effects can be absorbed for fewer than 2**31 rows")
    vectors = named_vectors(absorb)
    return {name: inputs.labels(f"absorbed factor {name!r}", v) for name, v in vectors.items()}


class Sample:
    """The rows in use, as a mask, and the levels that they have."""

    def __init__(self, rows: Rows, family: Family, factors: list[Labels]) -> None:
        vectors = rows.vectors
        self.factors = factors
        self.used: Array = np.ones(rows.length, dtype=bool)
        for name in ("keep", "weights", "freq_weights", "trials"):
            if name in vectors:
                self.used &= vectors[name] != 0
        self.flags: Array = np.full(rows.length, 3, np.uint8)
        if not np.isnan(family.floor):
            self.flags -= vectors["y"] <= family.floor
        if not np.isnan(family.ceiling):
            self.flags -= np.uint8(2) * (vectors["y"] >= vectors.get("trials", family.ceiling))
        if "freq_weights" in vectors:
            self.flags += np.uint8(4) * (vectors["freq_weights"] > 1)
        self.pruned = self.separated = 0
        self.prune()

    def prune(self) -> None:
        """Drop the rows that their effects alone fit perfectly."""
        codes = [labels.codes for labels in self.factors]
        sizes = [labels.count for labels in self.factors]
        dropped, self.present = levels.prune(codes, sizes, self.used, self.flags)
        self.pruned += dropped
        self.counts = [int(np.count_nonzero(present)) for present in self.present]

    def escaping(self, change: Array, idle: Array) -> Array | None:
        """The rows that a change in the linear predictor fits ever better, if it moves no other.

        `idle` rows are fitted to within rounding already, so they may drift either way.
        """
        gone = (self.flags & 1 == 0) & (change < -1e-4) | (self.flags & 2 == 0) & (change > 1e-4)
        return gone if gone.any() and np.abs(change[~gone & ~idle]).max(initial=0) < 1e-7 else None

    def separate(self, gone: Array) -> None:
        self.used &= ~gone
        self.separated += int(np.count_nonzero(gone))
        self.prune()
