"""The listed exponential families, whose estimates follow from the means of one or two statistics.

The formulas use what lgamma and its derivatives add to Stirling's leading terms, since those terms
cancel at large shapes. They work on Python's floats, which are quicker than arrays of two.
"""

import cmath
import math
import sys
from collections.abc import Sequence
from typing import Any

from fastsandwich.distributions.distribution import Matching, check_unit
from fastsandwich.distributions.listed import POSITIVE, Listed
from fastsandwich.distributions.sample import Sample
from fastsandwich.kernels.base import gammas
from fastsandwich.kernels.families import binomial, glm
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.families.statistics import Kind, Statistics, remainders

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class ExponentialFamily(Listed, Matching):
    base: Family | None = None  # whose `constant` the log-likelihood needs besides `loglik`

    def matching(self, method: str, sample: Sample) -> Matching | None:
        return (
            self
            if method == "mle" or self.kind == Kind.POWERS
            else super().matching(method, sample)
        )

    def loglik(self, *params: float) -> float:
        """The mean log-likelihood of any sample that has this estimate."""
        raise NotImplementedError

    def information(self, params: Sequence[float], scores: Any) -> Any:
        """Minus the Hessian of a value that has these scores. Zeros give Fisher's information."""
        raise NotImplementedError


class Normal(ExponentialFamily):
    name, names, links = "normal", ("mean", "sd"), ("location", "log")
    scipy_name = "norm"

    def solve(self, at: Statistics) -> Sequence[float]:
        return at.centre, at.spread

    def linearise(self, at: Statistics, *params: float) -> tuple[Any, Any]:
        return [[at.spread, 0], [0, at.spread / 2]], [[1, 0], [0, 2]]

    def loglik(self, *params: float) -> float:
        return -0.5 - _HALF_LOG_2PI - math.log(params[1])

    def information(self, params: Sequence[float], scores: Any) -> Any:
        sd = params[1]
        return [[sd**-2, 2 * scores[0] / sd], [2 * scores[0] / sd, (2 / sd + 3 * scores[1]) / sd]]


class Lognormal(Normal):
    name, names = "lognormal", ("meanlog", "sdlog")
    scipy_name, support, interior = "lognorm", POSITIVE, (sys.float_info.min, math.inf)
    kind = Kind.LOGS

    def arguments(self, *params: float) -> tuple[float, ...]:
        return params[1], 0, math.exp(params[0])

    def loglik(self, *params: float) -> float:
        return super().loglik(*params) - params[0]

    def moments(self, *params: Any) -> tuple[Any, ...]:
        half = params[1] ** 2 / 2
        mean = cmath.exp(params[0] + half)
        return mean, mean**2 * 2 * cmath.exp(half) * cmath.sinh(half)

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        square = math.log1p(variance / mean**2)
        return math.log(mean) - square / 2, math.sqrt(square)

    def shape(self, *params: float) -> tuple[float, float]:
        v = math.expm1(params[1] ** 2)
        return (v + 3) * math.sqrt(v), v * (16 + v * (15 + v * (6 + v)))


class ScipyLognormal(Lognormal):
    """In SciPy's parameters: sdlog, and the median."""

    links = ("log", "log")

    def arguments(self, *params: float) -> tuple[float, ...]:
        return params[0], 0, params[1]

    def solve(self, at: Statistics) -> Sequence[float]:
        check_unit(math.exp(at.centre))
        return at.spread, math.exp(at.centre)

    def linearise(self, at: Statistics, *params: float) -> tuple[Any, Any]:
        return [[0, at.spread / 2], [at.spread * params[1], 0]], [[1, 0], [0, 2]]

    def loglik(self, *params: float) -> float:
        return super().loglik(math.log(params[1]), params[0])

    def information(self, params: Sequence[float], scores: Any) -> Any:
        (sd, scale), cross = params, 2 * scores[1] / params[0]
        return [
            [(2 / sd + 3 * scores[0]) / sd, cross],
            [cross, (sd * scale) ** -2 + scores[1] / scale],
        ]

    def moments(self, *params: Any) -> tuple[Any, ...]:
        mean, variance = super().moments(0, params[0])
        return params[1] * mean, params[1] ** 2 * variance

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        meanlog, sdlog = super().match(mean, variance)
        return sdlog, math.exp(meanlog)

    def shape(self, *params: float) -> tuple[float, float]:
        return super().shape(0, params[0])


class _OneMean(ExponentialFamily):
    names: tuple[str, ...] = ("rate",)
    links, support = ("log",), POSITIVE

    def solve(self, at: Statistics) -> Sequence[float]:
        if at.centre <= 0:
            raise self.boundary(f"every {'count' if self.discrete else 'value'} is zero")
        return (at.centre,)

    def deviation(self, param: float) -> tuple[float, float]:
        """One value's standard deviation, and how far that much in the mean moves the parameter."""
        raise NotImplementedError

    def linearise(self, at: Statistics, *params: float) -> tuple[Any, Any]:
        sd, change = self.deviation(params[0])
        return [[change * (at.spread / sd)]], [[(sd / at.spread) ** 2]]


class ScipyExponential(_OneMean):
    """In SciPy's parameter, the mean."""

    name, scipy_name = "exponential", "expon"

    def arguments(self, *params: float) -> tuple[float, ...]:
        return 0, params[0]

    def deviation(self, param: float) -> tuple[float, float]:
        return param, param

    def loglik(self, *params: float) -> float:
        return -1 - math.log(self.deviation(params[0])[0])

    def information(self, params: Sequence[float], scores: Any) -> Any:
        return [[(1 / params[0] + 2 * scores[0]) / params[0]]]


class Exponential(ScipyExponential):
    def arguments(self, *params: float) -> tuple[float, ...]:
        return 0, 1 / params[0]

    def solve(self, at: Statistics) -> Sequence[float]:
        return (1 / super().solve(at)[0],)

    def deviation(self, param: float) -> tuple[float, float]:
        return 1 / param, -param

    def information(self, params: Sequence[float], scores: Any) -> Any:
        return [[params[0] ** -2]]


class Poisson(_OneMean):
    name, scipy_name, discrete, base = "poisson", "poisson", True, glm.Poisson()

    def deviation(self, param: float) -> tuple[float, float]:
        return math.sqrt(param), math.sqrt(param)

    def loglik(self, *params: float) -> float:
        return params[0] * (math.log(params[0]) - 1)

    def information(self, params: Sequence[float], scores: Any) -> Any:
        return [[(1 + scores[0]) / params[0]]]


class Binomial(_OneMean):
    """A fit's rows are proportions weighted by their trials; `trials` is set only for counts."""

    name, names, links = "binomial", ("p",), ("logit",)
    scipy_name, support, discrete, base = "binom", (0.0, 1.0), True, binomial.Logit()

    def arguments(self, *params: float) -> tuple[float, ...]:
        return self.trials or 1, params[0]

    def solve(self, at: Statistics) -> Sequence[float]:
        p = at.centre / (self.trials or 1)
        if not 0 < p < 1:
            raise self.boundary("every trial " + ("succeeds" if p > 0 else "fails"))
        return (p,)

    def deviation(self, param: float) -> tuple[float, float]:
        sd = math.sqrt((self.trials or 1) * param * (1 - param))
        return sd, sd / (self.trials or 1)

    def loglik(self, *params: float) -> float:
        return params[0] * math.log(params[0]) + (1 - params[0]) * math.log1p(-params[0])

    def information(self, params: Sequence[float], scores: Any) -> Any:
        (p,) = params
        return [[((self.trials or 1) + (1 - 2 * p) * scores[0]) / (p * (1 - p))]]


class Bernoulli(Binomial):
    name = "bernoulli"


class Gamma(ExponentialFamily):
    name, names, links = "gamma", ("shape", "scale"), ("log", "log")
    scipy_name, support, interior = "gamma", POSITIVE, (sys.float_info.min, math.inf)
    kind = Kind.GAMMA

    def arguments(self, *params: float) -> tuple[float, ...]:
        return params[0], 0, params[1]

    def solve(self, at: Statistics) -> Sequence[float]:
        check_unit(at.centre)
        gap = at.means[1]  # digamma(a) - log a, which is almost linear in 1 / a
        shape = (3 + gap + math.sqrt((gap + 3) ** 2 - 24 * gap)) / (-12 * gap)
        for _ in range(20):
            _, digamma, trigamma = remainders(shape)
            step = (digamma - gap) / (shape * trigamma)
            shape /= 1 + step
            if abs(step) < 1e-8:
                break
        return shape, at.centre / shape

    def linearise(self, at: Statistics, *params: float) -> tuple[Any, Any]:
        (a, scale), rest = params, remainders(params[0])[2]
        return [[0, 1 / rest], [scale, -scale / (a * rest)]], [[1 / a, 0], [0, rest]]

    def loglik(self, *params: float) -> float:
        (a, scale), (lgamma, digamma, _) = params, remainders(params[0])
        return (a - 1) * digamma - lgamma - 0.5 * math.log(a) - math.log(scale) - _HALF_LOG_2PI

    def information(self, params: Sequence[float], scores: Any) -> Any:
        a, scale = params
        trigamma = remainders(a)[2] + 1 / a
        return [[trigamma, 1 / scale], [1 / scale, (a / scale + 2 * scores[1]) / scale]]

    def moments(self, *params: Any) -> tuple[Any, ...]:
        return params[0] * params[1], params[0] * params[1] ** 2

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        return mean**2 / variance, variance / mean

    def shape(self, *params: float) -> tuple[float, float]:
        return 2 / math.sqrt(params[0]), 6 / params[0]


def _gap(ratio: float) -> float:
    return math.log(ratio) - (ratio - 1)


class Beta(ExponentialFamily):
    """The formulas are for the mirror image, if that puts the statistics' centre c below 1/2."""

    name, names, links = "beta", ("a", "b"), ("log", "log")
    scipy_name, support, interior = "beta", (0.0, 1.0), (sys.float_info.min, 1 - 2**-53)
    kind = Kind.BETA

    @staticmethod
    def _moments(c: float, a: float, b: float) -> tuple[float, ...]:
        """The statistics' two means, then the lower triangle of their covariance."""
        s, d = a + b, 1 - c
        (_, a1, a2), (_, b1, b2), (_, s1, s2) = remainders(a), remainders(b), remainders(s)
        off = c - a / s
        return (
            math.log(a / s / c) + a1 - s1,
            c * (_gap(a / s / c) + a1) + d * (_gap(b / s / d) + b1) - s1,
            b / s / a + a2 - s2,
            off / a + c * a2 - s2,
            off * off * s / a / b + c * c * a2 + d * d * b2 - s2,
        )

    def solve(self, at: Statistics) -> Sequence[float]:
        (first, second), c = at.means, min(at.centre, 1 - at.centre)
        other = (second - c * first) / (1 - c)
        # With digamma(a) = log(a - 1/2), the geometric means of x and 1 - x give a start.
        size = -0.5 / (c * math.expm1(first) + (1 - c) * math.expm1(other))
        a, b = 0.5 + size * c * math.exp(first), 0.5 + size * (1 - c) * math.exp(other)
        previous = math.inf
        for _ in range(100):
            m, n, p, q, r = self._moments(c, a, b)
            across = ((second - n) - q / p * (first - m)) / (r - q / p * q)
            steps = ((first - m - q * across) / p + c * across) / a, (1 - c) * across / b
            # A step down is Newton's in the reciprocal, which cannot cross zero.
            a, b = (
                x * (1 + t) if t > 0 else x / (1 - t) for x, t in zip((a, b), steps, strict=True)
            )
            if (size := max(map(abs, steps))) < 1e-9 or previous < size < 1e-4:
                return (b, a) if at.centre > 0.5 else (a, b)
            previous = size
        raise self.boundary("the values are too nearly the same")

    def linearise(self, at: Statistics, *params: float) -> tuple[Any, Any]:
        c, order = min(at.centre, 1 - at.centre), -1 if at.centre > 0.5 else 1
        _, _, p, q, r = self._moments(c, *params[::order])
        first, second = 1 / (p - q / r * q), 1 / (r - q / p * q)  # of the inverse's diagonal
        cross = -q / p * second
        slopes = [[first + c * cross, cross + c * second], [(1 - c) * cross, (1 - c) * second]]
        return slopes[::order], [[p, q], [q, r]]

    def loglik(self, *params: float) -> float:
        a, b = params
        (a0, a1, _), (b0, b1, _), (s0, s1, _) = remainders(a), remainders(b), remainders(a + b)
        level = 1.5 * math.log(a + b) - 0.5 * math.log(a * b) - _HALF_LOG_2PI + s0 - a0 - b0
        return level + (a - 1) * (a1 - s1) + (b - 1) * (b1 - s1)

    def information(self, params: Sequence[float], scores: Any) -> Any:
        a, b = params
        cross = -gammas.values(a + b)[2]
        return [[-gammas.differences(a, b)[2], cross], [cross, -gammas.differences(b, a)[2]]]

    def moments(self, *params: Any) -> tuple[Any, ...]:
        a, b = params
        return 1 / (1 + b / a) if abs(a) > abs(b) else a / (a + b), a * b / (
            (a + b) ** 2 * (a + b + 1)
        )

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        total = mean * (1 - mean) / variance - 1
        if total < 1e-12:
            raise self.boundary("every value is 0 or 1")
        return mean * total, (1 - mean) * total

    def shape(self, *params: float) -> tuple[float, float]:
        (a, b), s = params, sum(params)
        skewness = 2 * (b - a) / (s + 2) * math.sqrt((s + 1) / (a * b))
        return skewness, (1.5 * skewness**2 * (s + 2) - 6) / (s + 3)
