"""The listed exponential families, whose estimates follow from the means of one or two statistics.

The formulas work on Python's floats, which are quicker than arrays of two.
"""

import cmath
import math
import sys
from collections.abc import Sequence
from typing import Any

from fastsandwich.distributions.distribution import Matching, check_unit
from fastsandwich.distributions.listed import POSITIVE, Listed
from fastsandwich.distributions.sample import Sample
from fastsandwich.kernels.families import binomial, glm
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.families.statistics import Kind, Statistics

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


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
        return -0.5 - HALF_LOG_2PI - math.log(params[1])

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
