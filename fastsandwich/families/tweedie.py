"""The Tweedie and inverse Gaussian families."""

import math
from dataclasses import dataclass
from numbers import Real

from fastsandwich.errors import InputError
from fastsandwich.families.base import Family, Precision
from fastsandwich.kernels.families import tweedie


@dataclass(frozen=True, init=False)
class Tweedie(Family):
    """The family whose variance is proportional to mean**power, with the log link.

    A power between 1 and 2 suits amounts with exact zeros, such as insurance claims.
    """

    power: float

    name = "tweedie"

    def __init__(self, power: float) -> None:
        if not isinstance(power, Real) or not math.isfinite(power) or 0 < power < 1:
            raise InputError(
                "the Tweedie power must be a finite number, and no distribution has one between "
                f"0 and 1; got {power!r}"
            )
        rule = "be finite" if power <= 0 else "not be negative" if power < 2 else "be positive"
        vars(self).update(link="log", power=float(power), variance_power=float(power))
        vars(self).update(y_rule=f"{rule} for Tweedie({power})")

    def __repr__(self) -> str:
        return f"Tweedie({self.power!r})"

    @property
    def title(self) -> str:
        return f"Tweedie regression, power {self.power:g}, log link"

    def kernel(self) -> tweedie.Tweedie:
        return tweedie.Tweedie(self.power)

    def loglik(self, totals: dict[str, float]) -> float:
        return math.nan


class InverseGaussian(Family):
    name = "inverse_gaussian"
    variance_power = 3
    links = {"log": tweedie.InverseGaussian}
    y_rule = "be positive for the inverse_gaussian family"

    @property
    def title(self) -> str:
        return "Inverse Gaussian regression, log link"

    def loglik(self, totals: dict[str, float]) -> float:
        weight, deviance = totals["weight"], -2 * totals["loglik"]
        if deviance == 0:
            return math.inf
        spread = math.log(2 * math.pi * deviance / weight) + 1
        return -0.5 * (weight * spread + 3 * totals["constant"])

    def precision(self, totals: dict[str, float]) -> Precision:
        weight = totals["weight"]
        half = -totals["loglik"] / weight  # of the dispersion
        return Precision(0.5 / half, 2 * weight * half**2, lambda row, y, w: row + w * half)
