"""A weighted sample, and the passes that summarise it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.data.diagnosis import diagnose
from fastsandwich.data.inputs import Inputs
from fastsandwich.engine import fail
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.families.statistics import Kind, Statistics
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Status
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.kernels.fitting.summary import Summary

# Of the rows that are kept. Steps of the golden ratio cannot fall in with periodic data.
_PLACES = np.sort(np.arange(2000) * 0.6180339887498949 % 1)


def observe_at(
    kernel: Family, x: Floats, names: Sequence[str], eta: Floats | float = 0
) -> list[Floats]:
    """A kernel's per-row quantities at the values x."""
    model = Model(Rows([], {"y": x}, len(x)), kernel, True)
    model.array("params")[:] = eta
    return observe(model, names, 1)[1:]


class Moments(NamedTuple):
    mean: float
    variance: float
    low: float
    high: float


class Sample:
    """The y of some rows. Each statistic costs a pass, so is computed on first use."""

    def __init__(
        self,
        rows: Rows,
        inputs: Inputs,
        support: tuple[float, float] = (-np.inf, np.inf),
        rule: str = "",
    ):
        """`rule` words the error for a value outside the closed `support`."""
        self.rows, self.inputs, self.threads = rows, inputs, inputs.threads
        self.support, self.rule = support, rule

    @classmethod
    def of(cls, x: Floats, weights: Floats) -> "Sample":
        return cls(Rows([], {"y": x, "weights": weights}, len(x)), Inputs(len(x), 1))

    def replacing(self, **vectors: Floats) -> "Sample":
        """The same rows, with other values or frequencies."""
        rows = Rows([], self.rows.vectors | vectors, self.rows.length)
        if "freq_weights" in vectors:  # gathering rows is quicker than squeezing the others out
            rows = rows.take(np.flatnonzero(vectors["freq_weights"] > 0))
        return Sample(rows, self.inputs)

    def read(self, *names: str, rows: Rows | None = None) -> list[Array]:
        """A mask of the rows in use, then their "y", "w" or "f"."""
        model = Model(self.rows if rows is None else rows, Family(), True)
        return observe(model, names, self.threads)

    def summarise(
        self, kind: Kind, count: int, base: Family | None = None
    ) -> tuple[Statistics, Summary]:
        """Statistics centred on the sample, with their means, and the pass that found them."""
        statistics = Statistics(kind, count, *self.support)
        statistics.base = base
        summary = Summary(Model(self.rows, statistics, True), self.threads)
        if summary.totals["invalid"]:
            diagnose(summary.model, self.inputs, [], self.rule, "x")
        if not summary.totals["rows"]:
            fail(Status.NO_ROWS)
        return statistics, summary

    def moments(self, kind: Kind) -> Moments:
        """The mean and variance are of the logs for `Kind.LOGS`; the range is the values'."""
        at, summary = self.summarise(kind, 2)
        variance = at.spread * at.spread * at.means[1]
        return Moments(at.centre, variance, summary.least, summary.greatest)

    @cached_property
    def values(self) -> Moments:
        return self.moments(Kind.POWERS)

    @cached_property
    def thinned(self) -> tuple[Floats, Floats]:
        """Values in order and weights that sum to 1, from a few thousand rows spread over all."""
        n = self.rows.n
        some = [self.rows.take((_PLACES * n).astype(np.int64))] if n > 2 * len(_PLACES) else []
        for rows in *some, self.rows:
            used, y, w, f = self.read("y", "w", "f", rows=rows)
            if rows is self.rows or used.sum() > 200 and np.ptp(y[used]):
                break
        order = np.flatnonzero(used)[np.argsort(y[used])]
        return y[order], (w * f)[order] / (w @ f)

    @cached_property
    def quartiles(self) -> Floats:
        return self.quantiles(0.25, 0.5, 0.75)

    @property
    def width(self) -> float:
        """Between the quartiles or, if ties close that, as wide as the variance says."""
        return float(self.quartiles[2] - self.quartiles[0]) or 1.5 * math.sqrt(self.values.variance)

    def quantiles(self, *levels: float) -> Floats:
        x, weights = self.thinned
        return np.asarray(np.interp(levels, np.cumsum(weights) - weights / 2, x))
