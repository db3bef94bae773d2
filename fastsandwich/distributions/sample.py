"""What starting values need to know about a weighted sample."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.data.diagnosis import diagnose
from fastsandwich.data.inputs import Inputs
from fastsandwich.engine import fail
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Status
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.kernels.fitting.summary import Within, summarise

_THINNED = 2000  # rows


class Summary(NamedTuple):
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
        self.rows, self.inputs, self.threads, self.rule = rows, inputs, inputs.threads, rule
        self.model = Model(rows, Within(*support), True)

    @classmethod
    def of(cls, x: Floats, weights: Floats) -> "Sample":
        return cls(Rows([], {"y": x, "weights": weights}, len(x)), Inputs(len(x), 1))

    @cached_property
    def values(self) -> Summary:
        return self._summarise(logs=False)

    @cached_property
    def logs(self) -> Summary:
        return self._summarise(logs=True)

    def _summarise(self, logs: bool) -> Summary:
        mean, variance, low, high, invalid = summarise(self.model, logs, self.threads)
        if invalid:
            diagnose(self.model, self.inputs, [], self.rule, "x")
        if low > high:
            fail(Status.NO_ROWS)
        return Summary(mean, variance, low, high)

    @cached_property
    def thinned(self) -> tuple[Floats, Floats]:
        """Values in order and weights that sum to 1, from a few thousand rows spread over all."""
        n = self.rows.n
        # Steps of the golden ratio cannot fall in with periodic data.
        spread = np.sort((np.arange(_THINNED) * 0.6180339887498949 % 1 * n).astype(np.int64))
        for rows in [self.rows.take(spread)] * (n > 2 * _THINNED) + [self.rows]:
            used, y, w, f = observe(Model(rows, Family(), True), ["y", "w", "f"], self.threads)
            if used.sum() > _THINNED // 10 and np.ptp(y[used]):
                break
        order = np.flatnonzero(used)[np.argsort(y[used])]
        return y[order], (w * f)[order] / (w @ f)

    def quantiles(self, *levels: float) -> Floats:
        x, weights = self.thinned
        return np.asarray(np.interp(levels, np.cumsum(weights) - weights / 2, x))
