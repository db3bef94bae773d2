"""Covariances for panels whose scores are correlated over time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.covariance.base import Estimator, Meat, residual_factor
from fastsandwich.covariance.hac import check_lags, refuse_frequencies
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.covariance.series import Series
from fastsandwich.covariance.windows import BARTLETT
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.data.times import LONGEST, Times, as_times
from fastsandwich.errors import InputError


def _lags(lags: int | None, periods: int, times: Times) -> int:
    if lags is not None:
        return int(lags)
    return (int(4 * (periods / 100) ** (2 / 9)) + 1) * times.spacing - 1


def _details(periods: int, lags: int, times: Times) -> dict[str, Any]:
    return {"periods": (periods,), "bandwidth": lags + 1.0} | times.details


@dataclass(frozen=True, eq=False)
class DriscollKraay(Estimator):
    """Scores may be correlated between any units, in the same period and nearby ones.

    `time` holds integers, dates or periods. `lags` defaults to 4 (T/100)**(2/9) for T periods.
    """

    time: Any
    lags: int | None = None

    def __post_init__(self) -> None:
        check_lags(self.lags)

    def bind(self, inputs: Inputs) -> Self:
        return replace(self, time=inputs.labels("time", self.time))

    def order(self) -> Order:
        return Order(groupings=[self.time])

    def meat(self, scores: Scores) -> Meat:
        refuse_frequencies("DriscollKraay", scores)
        (periods,) = scores.group_sums(self.time)
        T, times = periods.count, as_times("time", self.time.levels)
        if T < 2:
            raise InputError("DriscollKraay needs at least two periods, but there is only one")
        lags = _lags(self.lags, T, times)
        series = Series.of_matrix(periods.sums, times.ticks, T, scores.threads)
        return Meat(
            "DriscollKraay",
            series.long_run(BARTLETT, lags + 1),
            T / (T - 1) * residual_factor(scores.n - 1, scores),
            "T/(T-1) (n-1)/(n-k)",
            T - 1,
            details=_details(T, lags, times),
            semidefinite=True,
        )

    def unseen(self, scores: Scores) -> Sequence[tuple[Labels, Floats]]:
        return [(self.time, scores.group_sums(self.time)[0].outer)]


@dataclass(frozen=True, eq=False)
class PanelHAC(Estimator):
    """Scores may be correlated between nearby periods of one unit. Units are independent.

    `time` holds integers, dates or periods. `lags` defaults to 4 (T/100)**(2/9) for T periods.
    """

    unit: Any
    time: Any
    lags: int | None = None

    def __post_init__(self) -> None:
        check_lags(self.lags)

    def bind(self, inputs: Inputs) -> Self:
        unit, time = inputs.labels("unit", self.unit), inputs.labels("time", self.time)
        return replace(self, unit=unit, time=time)

    def meat(self, scores: Scores) -> Meat:
        refuse_frequencies("PanelHAC", scores)
        times = as_times("time", self.time.levels)
        T = len(times.ticks)
        if scores.n < len(self.time):
            T = int(np.count_nonzero(np.bincount(self.time.codes[scores.observe()[0]])))
        lags, span = _lags(self.lags, T, times), int(times.ticks.max())
        # The units are laid end to end, out of each other's reach.
        reach = min(lags, span)
        stride = span + reach + 1
        if stride * self.unit.count >= LONGEST:
            raise InputError("time spans too many periods for so many units; count longer periods")
        ticks = np.multiply(self.unit.codes, stride, dtype=np.int64)
        ticks += times.ticks.take(self.time.codes)
        if self.unit.incomplete:
            ticks += stride
        series = Series.of_scores(scores, ticks, "the same unit and time")
        matrix, factor = (
            series.long_run(BARTLETT, lags + 1, reach),
            residual_factor(scores.n, scores),
        )
        return Meat(
            "PanelHAC",
            matrix,
            factor,
            "n/(n-k)",
            details=_details(T, lags, times),
            semidefinite=True,
        )
