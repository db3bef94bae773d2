"""The two exponential families whose shapes solve equations in the digamma function.

The formulas use what lgamma and its derivatives add to Stirling's leading terms, since those terms
cancel at large shapes.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any

from fastsandwich.distributions.distribution import check_unit
from fastsandwich.distributions.exponential import HALF_LOG_2PI, ExponentialFamily
from fastsandwich.distributions.listed import POSITIVE
from fastsandwich.kernels.base import gammas
from fastsandwich.kernels.families.statistics import Kind, Statistics, remainders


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
        return (a - 1) * digamma - lgamma - 0.5 * math.log(a) - math.log(scale) - HALF_LOG_2PI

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
        level = 1.5 * math.log(a + b) - 0.5 * math.log(a * b) - HALF_LOG_2PI + s0 - a0 - b0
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
