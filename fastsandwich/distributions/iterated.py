"""The listed distributions without sufficient statistics, which Newton's method fits."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastsandwich import engine
from fastsandwich._types import Array, Floats
from fastsandwich.covariance.scores import Known, Order, Scores
from fastsandwich.distributions.distribution import Chart, Distribution, check_unit
from fastsandwich.distributions.listed import POSITIVE, Listed
from fastsandwich.distributions.sample import Sample, observe_at
from fastsandwich.errors import ConvergenceError, InputError
from fastsandwich.kernels.families import densities, negative_binomial
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.families.negative_binomial import SCALE, START
from fastsandwich.kernels.families.statistics import Kind
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.results.estimate import Estimate


class Iterated(Listed):
    kernel: Callable[[float, float], Family]  # given a chart's centre and spread

    def start(self, sample: Sample) -> Floats:
        """Parameters near the maximum of the likelihood; an `InputError` if there is none."""
        raise NotImplementedError

    def at_limit(self, params: Floats) -> Array:
        """Which parameters, along the last axis, stand for an infinite one."""
        return np.zeros(params.shape[:-1], bool)

    def better_start(self, sample: Sample, mean_loglik: float) -> Floats | None:
        """Parameters known to beat a local maximum with this log-likelihood, if there are any."""
        return None

    def _observe(self, chart: Chart, eta: Floats, x: Floats, *names: str) -> list[Floats]:
        return observe_at(self.kernel(chart.centre, chart.spread), x, names, eta)

    def terms(self, chart: Chart, eta: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
        loglik, u, h = self._observe(chart, eta, x, "loglik", "u", "h")
        return loglik, u, _unpack(h, len(eta))

    def expected_information(self, chart: Chart) -> Floats:
        """In the coordinates, at their origin."""
        (expected,) = self._observe(chart, chart.origin, np.array([0.5]), "expected")
        return _unpack(expected, len(self.names))[0, :, :]

    def fit(
        self, sample: Sample, order: Order, start: Floats | None = None
    ) -> tuple[Scores, Estimate]:
        chart = self.chart(self.start(sample) if start is None else start)
        model = Model(sample.rows, self.kernel(chart.centre, chart.spread), True)
        eta = model.array("params")
        eta[:] = chart.origin
        try:
            scores = engine.maximise(model, sample.inputs, order, [])
        except ConvergenceError:
            if not np.abs(eta - chart.origin).max() > 15:
                raise
            scores = None
        with np.errstate(all="ignore"):
            self.check_regular(params := chart.params(eta))
        if scores is None or not scores.free.all():
            raise self.no_maximum(params)
        scores.k, scores.known = model.size, Known.FAMILY
        loglik = scores.totals["loglik"] + scores.totals["constant"]
        better = self.better_start(sample, loglik / scores.totals["weight"])
        if start is None and better is not None:
            return self.fit(sample, order, better)
        estimate = self.estimate(scores, params, chart.jacobian(eta), loglik)
        estimate.law, estimate.chart, straighten = self, chart, estimate.straightener(chart, eta)

        def interior(changes: Floats) -> Floats:
            """A refit that ends on a boundary has failed."""
            with np.errstate(all="ignore"):
                failed = self.at_limit(chart.params(eta + changes))
            return np.where(failed[:, None], np.nan, straighten(changes))

        scores.straighten = interior
        return scores, estimate


def _unpack(triangles: Floats, k: int) -> Floats:
    """(n, k, k) symmetric matrices from the kernels' lower triangles."""
    a, b = np.indices((k, k))
    return triangles[:, np.maximum(a, b) * (np.maximum(a, b) + 1) // 2 + np.minimum(a, b)]


class Weibull(Iterated):
    name, names, links = "weibull", ("shape", "scale"), ("log", "log")
    kernel, scipy_name, support = densities.Weibull, "weibull_min", POSITIVE
    interior = (sys.float_info.min, math.inf)

    def arguments(self, *params: float) -> tuple[float, ...]:
        return params[0], 0, params[1]

    def start(self, sample: Sample) -> Floats:
        mean, variance, low, high = sample.moments(Kind.LOGS)
        self.check_varies(math.log(low), high := math.log(high))
        # The logs are Gumbel. By Bennett's inequality the cap keeps the mean of (x / scale)**shape
        # small, whatever the outliers.
        cap = (1.3 + math.log1p((high - mean) ** 2 / variance)) / max(high - mean, 1e-300)
        shape = min(math.pi / math.sqrt(6 * variance), cap)
        check_unit(math.exp(mean))
        return np.array([shape, math.exp(mean + np.euler_gamma / shape)])

    def moments(self, *params: Any) -> tuple[Any, ...]:
        from scipy.special import loggamma

        mean = params[1] * np.exp(loggamma(1 + 1 / params[0]))
        return mean, mean**2 * np.expm1(_weibull_dispersion(1 / params[0]))

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        from scipy.optimize import brentq

        target = math.log1p(variance / mean**2)
        least = math.sqrt(target) / 1.3
        t = brentq(
            lambda t: _weibull_dispersion(t) - target, least, 2 * least + 2 * target, xtol=1e-300
        )
        return 1 / t, mean * math.exp(-math.lgamma(1 + t))

    def shape(self, *params: float) -> tuple[float, float]:
        """By the trapezoid rule over the log of an exponential, since the formulas cancel."""
        logs = np.arange(-40, 6, 0.05)
        weights, x = 0.05 * np.exp(logs - np.exp(logs)), np.expm1(logs / params[0])
        x -= weights @ x
        square = x * x / (weights @ (x * x))
        return weights @ np.copysign(square**1.5, x), weights @ square**2 - 3


def _weibull_dispersion(t: Any) -> Any:
    """log(1 + variance / mean**2) at shape 1/t; by Taylor's series where the logs cancel."""
    from scipy.special import loggamma, zeta

    if abs(t) > 0.01:
        return loggamma(1 + 2 * t) - 2 * loggamma(1 + t)
    return sum(zeta(j) * (2**j - 2) / j * (-t) ** j for j in range(2, 12))


class StudentT(Iterated):
    name, names, links = "student_t", ("df", "loc", "scale"), ("log", "location", "log")
    kernel, scipy_name = densities.StudentT, "t"

    def start(self, sample: Sample) -> Floats:
        self.check_varies(sample.values.low, sample.values.high)
        start = np.array([4, median := sample.quartiles[1], sample.width / 1.5])
        check_unit(start[2])
        # The likelihood can peak a second time, with heavy tails about the densest cluster.
        levels = np.linspace(0, 1, 21)
        edges, (x, weights) = sample.quantiles(*levels), sample.thinned
        widths = edges[8:] - edges[:-8]
        densest = int(widths.argmin())
        if not widths[densest]:
            return start
        other = np.array([0.7, edges[densest + 4], widths[densest] / 2])
        chart = Chart(self, start)
        eta = np.r_[
            math.log(other[0]), (other[1] - median) / start[2], math.log(other[2] / start[2])
        ]
        first, second = (self._observe(chart, at, x, "loglik")[0] for at in (chart.origin, eta))
        return other if weights @ second > weights @ first else start

    def better_start(self, sample: Sample, mean_loglik: float) -> Floats | None:
        mean, variance = sample.values[:2]
        if mean_loglik >= -0.5 * math.log(2 * math.pi * math.e * variance):  # the normal limit's
            return None
        return np.array([1e5, mean, math.sqrt(variance)])

    def check_identified(self) -> None:
        raise InputError(
            "the first three moments do not identify student_t: it is symmetric, so the third "
            'says nothing about df; use method="mle"'
        )

    def at_limit(self, params: Floats) -> Array:
        return params[..., 0] > 1e6

    def check_regular(self, params: Floats) -> None:
        if self.at_limit(params):
            raise self.boundary(
                'df is infinite, since the tails are no heavier than normal; use "normal"'
            )


class _DispersionChart(Chart):
    """The regression kernel's coordinates: log mean, and t with 1 / theta = sinh(angle(t))**2."""

    def __init__(self, distribution: Distribution, anchor: Floats):
        super().__init__(distribution, anchor)
        self.origin[1] = (math.asinh(anchor[1] ** -0.5) - START) / SCALE
        self.logged[1] = False

    def params(self, eta: Floats) -> Floats:
        values = super().params(eta)
        values[..., 1] = np.sinh(START + SCALE * eta[..., 1]) ** -2
        return values

    def _slopes(self, eta: Floats) -> tuple[Floats, Floats]:
        (mean, theta), angle = self.params(eta), START + SCALE * eta[1]
        rate = -2 * SCALE / math.tanh(angle)
        return np.array([mean, theta * rate]), np.array(
            [1, rate - 2 * SCALE / math.sinh(2 * angle)]
        )


class NegativeBinomial(Iterated):
    name, names, links = "negative_binomial", ("mean", "theta"), ("log", "log")
    scipy_name, support, discrete = "nbinom", POSITIVE, True

    kernel = staticmethod(lambda centre, spread: negative_binomial.NegativeBinomial())

    def start(self, sample: Sample) -> Floats:
        self.check_varies(*sample.values[2:])
        return np.array(self.match(*sample.values[:2]))

    def chart(self, anchor: Floats) -> Chart:
        return _DispersionChart(self, anchor)

    def at_limit(self, params: Floats) -> Array:
        return params[..., 1] > 1e8 * params[..., 0]

    def arguments(self, *params: float) -> tuple[float, ...]:
        return params[1], params[1] / (params[0] + params[1])

    def moments(self, *params: Any) -> tuple[Any, ...]:
        return params[0], params[0] + params[0] ** 2 / params[1]

    def shape(self, *params: float) -> tuple[float, float]:
        (mean, theta), variance = params, self.moments(*params)[1]
        return (1 + 2 * mean / theta) / math.sqrt(variance), 6 / theta + 1 / variance

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        # The likelihood, too, has a finite maximum only when the variance exceeds the mean.
        if variance <= mean * (1 + 1e-8):
            raise self.boundary(
                f"theta is infinite, since the variance ({variance:.6g}) does not exceed the mean "
                f'({mean:.6g}); use "poisson"'
            )
        return mean, mean**2 / (variance - mean)
