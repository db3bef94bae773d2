"""The absorbed factors, and which rows can inform a fit with them."""

from itertools import accumulate
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.errors import InputError
from fastsandwich.kernels.absorb import levels
from fastsandwich.kernels.absorb.levels import Flag
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family

INSIDE = int(Flag.RISING | Flag.FALLING)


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
    """The rows in use, as a mask, and the levels that they have.

    `factors` has the largest first, since that one is solved exactly.
    """

    def __init__(self, rows: Rows, family: Family, given: dict[str, Labels], threads: int) -> None:
        vectors = rows.vectors
        self.given, self.threads = given, threads
        self.names = sorted(given, key=lambda name: -given[name].count)
        self.factors = [given[name] for name in self.names]
        self.used: Array = np.ones(rows.length, dtype=bool)
        for name in ("keep", "weights", "freq_weights", "trials"):
            if name in vectors:
                self.used &= vectors[name].astype(bool, copy=False)
        self.flags: Array = np.full(rows.length, INSIDE, np.uint8)
        if not np.isnan(family.floor):
            self.flags -= np.uint8(Flag.RISING) * (vectors["y"] <= family.floor)
        if not np.isnan(family.ceiling):
            top = vectors.get("trials", family.ceiling)
            self.flags -= np.uint8(Flag.FALLING) * (vectors["y"] >= top)
        if "freq_weights" in vectors:
            self.flags += np.uint8(Flag.REPEATED) * (vectors["freq_weights"] > 1)
        self.size, self.pruned, self.separated = int(np.count_nonzero(self.used)), 0, 0
        self._prune()

    def _prune(self) -> None:
        """Drop the rows that their effects alone fit perfectly."""
        codes = [labels.codes for labels in self.factors]
        sizes = [labels.count for labels in self.factors]
        self.present = levels.prune(codes, sizes, self.used, self.flags, self.threads)
        self.size, before = int(np.count_nonzero(self.used)), self.size
        self.pruned += before - self.size
        ends = accumulate(sizes)
        self.counts = [
            int(np.count_nonzero(self.present[end - size : end]))
            for size, end in zip(sizes, ends, strict=True)
        ]

    def sides(self) -> Array:
        """The way in which each row is fitted ever better: 1 at y's ceiling and -1 at its floor."""
        top, bottom = (self.flags & int(flag) == 0 for flag in (Flag.FALLING, Flag.RISING))
        return np.asarray((top.view(np.int8) - bottom) * self.used)

    def separate(self, gone: Array) -> None:
        count = int(np.count_nonzero(gone))
        self.used = self.used & ~gone
        self.size, self.separated = self.size - count, self.separated + count
        self._prune()
