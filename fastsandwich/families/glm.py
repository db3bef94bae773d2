"""The Gaussian, binomial, Poisson and gamma families."""

import math
from typing import Any

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.families.base import Family, Precision
from fastsandwich.kernels.families import binomial, glm


class Gaussian(Family):
    name = "gaussian"
    variance_power = 0
    links = {"identity": glm.Gaussian, "log": glm.GaussianLog}
    exact_df = True

    def loglik(self, totals: dict[str, float]) -> float:
        n, squares = totals["count"], -2 * totals["loglik"]
        if squares == 0:
            return math.inf
        return 0.5 * (totals["constant"] - n * (math.log(2 * math.pi * squares / n) + 1))

    def precision(self, totals: dict[str, float]) -> Precision:
        half = -totals["loglik"] / totals["count"]  # of the variance
        return Precision(0.5 / half, 2 * totals["count"] * half**2, lambda row, y, w: row + half)


class Binomial(Family):
    name = "binomial"
    links = {"logit": binomial.Logit, "probit": binomial.Probit, "cloglog": binomial.Cloglog}
    y_rule = "lie in [0, 1] for the binomial family (with trials=, y counts successes)"

    def variance_slopes(self, mean: Floats, extras: dict[str, Any]) -> tuple[Any, Any]:
        return (1 - 2 * mean) / np.sqrt(np.maximum(mean * (1 - mean), 1e-16)), -2.0


class Poisson(Family):
    name = "poisson"
    variance_power = 1
    links = {"log": glm.Poisson}
    y_rule = "not be negative for the poisson family"


class Gamma(Family):
    name = "gamma"
    variance_power = 2
    links = {"log": glm.GammaLog, "inverse": glm.GammaInverse, "identity": glm.GammaIdentity}
    y_rule = "be positive for the gamma family"

    def loglik(self, totals: dict[str, float]) -> float:
        if (gap := _gap(totals)) <= 0:
            return math.inf
        shape, weight, log_y = _shape(gap), totals["weight"], totals["constant"]
        return weight * (shape * (math.log(shape) - 1 - gap) - math.lgamma(shape)) - log_y

    def precision(self, totals: dict[str, float]) -> Precision:
        from scipy.special import polygamma

        shape = _shape(gap := _gap(totals))
        information = totals["weight"] * (float(polygamma(1, shape)) - 1 / shape)
        return Precision(shape, information, lambda row, y, w: row + w * (np.log(y) + 1 + gap))


def _gap(totals: dict[str, float]) -> float:
    """Half the gamma family's mean deviance."""
    return -(totals["loglik"] + totals["constant"]) / totals["weight"] - 1


def _shape(gap: float) -> float:
    """Solves log(shape) - digamma(shape) = gap, whose left side is nearly 1/shape."""
    from scipy.special import digamma

    shape = (3 - gap + math.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(12 if gap > 1e-4 else 0):
        shape *= (math.log(shape) - float(digamma(shape))) / gap
    return shape
