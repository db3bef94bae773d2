"""The distributions whose scores and Hessians are in the kernels."""

import math
from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.distributions.distribution import Chart, Distribution
from fastsandwich.distributions.listed import Listed
from fastsandwich.distributions.sample import Sample
from fastsandwich.errors import InputError
from fastsandwich.kernels.base import gammas
from fastsandwich.kernels.families import binomial, densities, glm, negative_binomial
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.families.negative_binomial import SCALE, START

POSITIVE = (0.0, np.inf)


class Normal(Listed):
    name, names, links = "normal", ("mean", "sd"), ("location", "log")
    kernel, scipy_name = densities.Normal, "norm"

    def moments(self, *params: Any) -> tuple[Any, ...]:
        return params[0], params[1] ** 2

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        return mean, math.sqrt(variance)


class Lognormal(Listed):
    name, names, links = "lognormal", ("meanlog", "sdlog"), ("location", "log")
    kernel, scipy_name, support = densities.Lognormal, "lognorm", POSITIVE

    def arguments(self, *params: float) -> tuple[float, ...]:
        return params[1], 0, math.exp(params[0])

    def start(self, sample: Sample) -> Floats:
        self.check_varies(sample.logs.low, sample.logs.high)
        return np.array([sample.logs.mean, math.sqrt(sample.logs.variance)])

    def moments(self, *params: Any) -> tuple[Any, ...]:
        mean = np.exp(params[0] + params[1] ** 2 / 2)
        return mean, mean**2 * np.expm1(params[1] ** 2)

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        square = math.log1p(variance / mean**2)
        return math.log(mean) - square / 2, math.sqrt(square)


class Exponential(Listed):
    name, names, links = "exponential", ("rate",), ("log",)
    kernel, scipy_name, support = densities.Exponential, "expon", POSITIVE

    def arguments(self, *params: float) -> tuple[float, ...]:
        return 0, 1 / params[0]

    def moments(self, *params: Any) -> tuple[Any, ...]:
        return (1 / params[0],)

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        if mean == 0:
            raise self.boundary("every value is zero")
        return (1 / mean,)


class Poisson(Listed):
    name, names, links = "poisson", ("rate",), ("log",)
    scipy_name, support, discrete = "poisson", POSITIVE, True

    def family(self, centre: float = 0, spread: float = 1) -> Family:
        return glm.Poisson()

    def moments(self, *params: Any) -> tuple[Any, ...]:
        return (params[0],)

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        if mean == 0:
            raise self.boundary("every count is zero")
        return (mean,)


class Binomial(Listed):
    name, names, links = "binomial", ("p",), ("logit",)
    scipy_name, support, discrete = "binom", (0.0, 1.0), True

    def family(self, centre: float = 0, spread: float = 1) -> Family:
        return binomial.Logit()

    def arguments(self, *params: float) -> tuple[float, ...]:
        return self.trials or 1, params[0]

    def moments(self, *params: Any) -> tuple[Any, ...]:
        return ((self.trials or 1) * params[0],)

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        p = mean / (self.trials or 1)
        if not 0 < p < 1:
            raise self.boundary("every trial " + ("succeeds" if p else "fails"))
        return (p,)


class Bernoulli(Binomial):
    name = "bernoulli"


class Gamma(Listed):
    name, names, links = "gamma", ("shape", "scale"), ("log", "log")
    kernel, scipy_name, support = densities.Gamma, "gamma", POSITIVE
    mix = [[1, 0], [-1, 1]]

    def arguments(self, *params: float) -> tuple[float, ...]:
        return params[0], 0, params[1]

    def start(self, sample: Sample) -> Floats:
        self.check_varies(sample.logs.low, sample.logs.high)
        gap = math.log(sample.values.mean) - sample.logs.mean  # equals log a - digamma(a)
        shape = 0.5 / gap if gap > 1e-7 else 1 / sample.logs.variance
        for _ in range(20 if gap > 1e-7 else 0):  # the equation is almost linear in 1 / a
            _, digamma, trigamma = gammas.values(shape)
            step = (math.log(shape) - digamma - gap) / (shape * trigamma - 1)
            shape /= 1 - step
            if abs(step) < 1e-6:
                break
        return np.array([shape, sample.values.mean / shape])

    def moments(self, *params: Any) -> tuple[Any, ...]:
        return params[0] * params[1], params[0] * params[1] ** 2

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        return mean**2 / variance, variance / mean


class Weibull(Listed):
    name, names, links = "weibull", ("shape", "scale"), ("log", "log")
    kernel, scipy_name, support, exact = densities.Weibull, "weibull_min", POSITIVE, False

    def arguments(self, *params: float) -> tuple[float, ...]:
        return params[0], 0, params[1]

    def start(self, sample: Sample) -> Floats:
        mean, variance, low, high = sample.logs
        self.check_varies(low, high)
        # The logs are Gumbel. By Bennett's inequality the cap keeps the mean of (x / scale)**shape
        # small, whatever the outliers.
        cap = (1.3 + math.log1p((high - mean) ** 2 / variance)) / max(high - mean, 1e-300)
        shape = min(math.pi / math.sqrt(6 * variance), cap)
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


def _weibull_dispersion(t: Any) -> Any:
    """log(1 + variance / mean**2) at shape 1/t; by Taylor's series where the logs cancel."""
    from scipy.special import loggamma, zeta

    if abs(t) > 0.01:
        return loggamma(1 + 2 * t) - 2 * loggamma(1 + t)
    return sum(zeta(j) * (2**j - 2) / j * (-t) ** j for j in range(2, 12))


class Beta(Listed):
    name, names, links = "beta", ("a", "b"), ("log", "log")
    kernel, scipy_name, support, exact = densities.Beta, "beta", (0.0, 1.0), False
    mix = [[1, 1], [1, 0]]

    def moments(self, *params: Any) -> tuple[Any, ...]:
        a, b = params
        return a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))

    def start(self, sample: Sample) -> Floats:
        self.check_spread(sample.values)
        mean, variance = sample.values[:2]
        return np.array(self.match(mean, min(variance, 0.99 * mean * (1 - mean))))

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        total = mean * (1 - mean) / variance - 1
        if total < 1e-12:
            raise self.boundary("every value is 0 or 1")
        return mean * total, (1 - mean) * total


class StudentT(Listed):
    name, names, links = "student_t", ("df", "loc", "scale"), ("log", "location", "log")
    kernel, scipy_name, exact = densities.StudentT, "t", False

    def start(self, sample: Sample) -> Floats:
        self.check_varies(sample.values.low, sample.values.high)
        low, median, high = sample.quantiles(0.25, 0.5, 0.75)
        start = np.array([4, median, (high - low) / 1.5 or math.sqrt(sample.values.variance)])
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
        first, second = (self._observe(chart, at, x, ["loglik"])[0] for at in (chart.origin, eta))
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


class NegativeBinomial(Listed):
    name, names, links = "negative_binomial", ("mean", "theta"), ("log", "log")
    scipy_name, support, discrete, exact = "nbinom", POSITIVE, True, False

    def family(self, centre: float = 0, spread: float = 1) -> Family:
        return negative_binomial.NegativeBinomial()

    def chart(self, anchor: Floats) -> Chart:
        return _DispersionChart(self, anchor)

    def at_limit(self, params: Floats) -> Array:
        return params[..., 1] > 1e8 * params[..., 0]

    def arguments(self, *params: float) -> tuple[float, ...]:
        return params[1], params[1] / (params[0] + params[1])

    def moments(self, *params: Any) -> tuple[Any, ...]:
        return params[0], params[0] + params[0] ** 2 / params[1]

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        # The likelihood, too, has a finite maximum only when the variance exceeds the mean.
        if variance <= mean * (1 + 1e-8):
            raise self.boundary(
                f"theta is infinite, since the variance ({variance:.6g}) does not exceed the mean "
                f'({mean:.6g}); use "poisson"'
            )
        return mean, mean**2 / (variance - mean)


LISTED: dict[str, type[Listed]] = {
    member.name: member
    for member in (
        Normal, Exponential, Poisson, Bernoulli, Binomial, Gamma, Weibull, Lognormal, Beta,
        StudentT, NegativeBinomial,
    )
}  # fmt: skip
