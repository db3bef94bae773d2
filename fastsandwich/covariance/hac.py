"""Heteroskedasticity and autocorrelation consistent covariances for one time series."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from fastsandwich.arguments import choose, positive, whole
from fastsandwich.covariance.bandwidth import RULES, choose_bandwidth
from fastsandwich.covariance.base import Estimator, Meat, residual_factor
from fastsandwich.covariance.scores import Scores
from fastsandwich.covariance.series import Series
from fastsandwich.covariance.windows import KERNELS, TRUNCATED
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.times import read_times
from fastsandwich.errors import InputError


def check_lags(lags: Any) -> None:
    if lags is not None:
        whole("lags", lags, 0)


def refuse_frequencies(name: str, scores: Scores) -> None:
    if "freq_weights" in scores.model.rows.vectors or scores.n != scores.totals["rows"]:
        raise InputError(
            f"{name} cannot take freq_weights: the copies of a row would share its time; "
            "use weights= if the rows are averages"
        )


@dataclass(frozen=True, eq=False)
class HAC(Estimator):
    """Scores may be correlated over time: Newey-West and other kernel estimators.

    Parameters
    ----------
    kernel
        "bartlett", "parzen", "quadratic_spectral", "tukey_hanning" or "truncated".
    lags
        The same as a bandwidth of lags + 1, or of lags for the truncated kernel.
    bandwidth
        A number, or a rule: "andrews", "newey_west", or "auto", the default without `lags`,
        which is Andrews's rule made free of the columns' units.
    prewhite
        Whether to filter the scores through a first-order vector autoregression first.
    time
        Each row's time, in any order: integers, dates or periods. By default, its position.
    """

    kernel: str = "bartlett"
    lags: int | None = None
    bandwidth: float | str | None = None
    prewhite: bool = False
    time: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernel", choose("kernel", self.kernel, KERNELS))
        check_lags(self.lags)
        if self.lags is not None and self.bandwidth is not None:
            raise InputError("HAC takes lags or a bandwidth, not both")
        if isinstance(self.bandwidth, str):
            rule = choose("bandwidth, unless a number,", self.bandwidth, RULES)
            object.__setattr__(self, "bandwidth", rule)
            if rule == "newey_west" and KERNELS[self.kernel].pilot_rate is None:
                raise InputError(
                    f"the {self.kernel} kernel has no 'newey_west' bandwidth; use 'auto'"
                )
        elif self.bandwidth is not None:
            positive("bandwidth, unless a rule,", self.bandwidth)
        if not isinstance(self.prewhite, Real | np.bool_) or self.prewhite not in (False, True):
            raise InputError(f"prewhite must be True or False; got {self.prewhite!r}")

    def bind(self, inputs: Inputs) -> Self:
        if self.time is None:
            return self
        return replace(self, time=read_times(inputs, "time", self.time))

    def meat(self, scores: Scores) -> Meat:
        refuse_frequencies("HAC", scores)
        kernel, recolour = KERNELS[self.kernel], None
        ticks, spacing = (None, 1) if self.time is None else (self.time.ticks, self.time.spacing)
        # The rules and prewhitening look one period back, so a period must be a real one.
        series = Series.of_scores(
            scores,
            ticks if ticks is None or spacing == 1 else ticks // spacing,
            "the same time; for a panel, use DriscollKraay or PanelHAC",
        )
        details: dict[str, Any] = {"kernel": self.kernel}
        if self.prewhite:
            squares = abs((scores.information if scores.has_design else series.outer).diagonal())
            series, recolour = series.prewhiten(np.sqrt(np.where(squares, squares, 1)))
            details["prewhitened by"] = "VAR(1)"
        if self.lags is not None:
            bandwidth = float(self.lags + (kernel is not TRUNCATED))
        elif isinstance(rule := self.bandwidth or "auto", str):
            bandwidth = spacing * choose_bandwidth(rule, kernel, series, scores)
        else:
            bandwidth = float(rule)
        if kernel is TRUNCATED and bandwidth / spacing >= series.count - 1:
            self._refuse_full_weight(series, bandwidth / spacing)
        matrix = series.long_run(kernel, bandwidth / spacing)
        if recolour is not None:
            matrix = recolour @ matrix @ recolour.T
        details |= {"bandwidth": bandwidth} | ({} if self.time is None else self.time.details)
        return Meat("HAC", matrix, residual_factor(scores.n, scores), "n/(n-k)", details=details)

    @staticmethod
    def _refuse_full_weight(series: Series, bandwidth: float) -> None:
        if bandwidth >= np.ptp(series.stored()[1]):
            raise InputError(
                "the truncated kernel joins every pair of rows at this bandwidth, which makes them "
                "one cluster; use fewer lags"
            )
