"""The negative binomial family, with variance mean + mean**2 / theta."""

import math
from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.families.base import Family
from fastsandwich.kernels.families import glm
from fastsandwich.kernels.families import negative_binomial as kernel


class NegativeBinomial(Family):
    name = "negative_binomial"
    links = {"log": kernel.NegativeBinomial}
    y_rule = "not be negative for the negative_binomial family"
    limit = glm.Poisson
    limit_note = (
        "The counts show no overdispersion, so this is the Poisson limit: theta is infinite."
    )

    def variance_slopes(self, mean: Floats, extras: dict[str, Any]) -> tuple[Any, Any]:
        alpha, mean = 1 / extras["theta"], np.maximum(mean, 1e-100)
        return (1 + 2 * alpha * mean) / np.sqrt(mean * (1 + alpha * mean)), 2 * alpha

    def at_limit(self, ancillary: Floats, typical: Any) -> Array:
        alpha = np.sinh(kernel.START + kernel.SCALE * ancillary[..., 0]) ** 2
        return np.asarray(alpha * np.maximum(typical, 1) < 1e-10)

    def ancillary(self, working: Floats) -> dict[str, tuple[Any, Any]]:
        if not working.shape[-1]:
            return {"theta": (math.inf, math.nan)}
        angle = kernel.START + kernel.SCALE * working[..., 0]
        with np.errstate(divide="ignore", over="ignore"):
            theta = np.sinh(angle) ** -2
            return {"theta": (theta, -2 * kernel.SCALE * theta / np.tanh(angle))}
