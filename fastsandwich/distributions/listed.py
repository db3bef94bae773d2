"""What the distributions with a kernel have in common."""

from collections.abc import Sequence
from typing import Any

from fastsandwich._types import Floats
from fastsandwich.distributions.distribution import Distribution, Matching
from fastsandwich.distributions.sample import Sample
from fastsandwich.kernels.families.statistics import Statistics

POSITIVE = (0.0, float("inf"))


class Listed(Distribution):
    """A distribution with a kernel. `moments` and `match` are inverses of each other."""

    scipy_name: str
    interior: tuple[float, float] | None = None  # where the log density is finite, if not all over
    trials: int | None = None

    def arguments(self, *params: float) -> tuple[float, ...]:
        """SciPy's shapes, loc and scale."""
        return params

    def frozen(self, params: Floats) -> Any:
        from scipy import stats

        return getattr(stats, self.scipy_name)(*self.arguments(*params))

    def admissible(self, method: str) -> tuple[tuple[float, float], str]:
        if method == "mle" and self.interior:
            rule = f"be positive (at least {self.interior[0]:.2g})"
            return self.interior, rule + " and below 1" * (self.interior[1] < 1)
        return super().admissible(method)

    def matching(self, method: str, sample: Sample) -> Matching | None:
        return TwoMoments(self) if method == "moments" else None

    def moments(self, *params: Any) -> tuple[Any, ...]:
        """The mean and the variance, for two parameters. They may be complex."""
        raise NotImplementedError

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        raise NotImplementedError

    def shape(self, *params: float) -> tuple[float, float]:
        """The skewness and the excess kurtosis."""
        raise NotImplementedError


class TwoMoments(Matching):
    """Powers of z = (x - mean) / sd give the estimates and errors of x's, without cancellation."""

    def __init__(self, family: Listed):
        self.family = family

    def solve(self, at: Statistics) -> Sequence[float]:
        return self.family.match(at.centre, at.spread**2)

    def linearise(self, at: Statistics, *params: float) -> tuple[Any, Any]:
        first, second = params
        unit = second if self.family.links[0] == "location" else first
        # A complex step gives the moments' Jacobian to full precision.
        (a, c), (b, d) = (
            (mean.imag / at.spread * 1e20, variance.imag / at.spread**2 * 1e20)
            for mean, variance in (
                self.family.moments(first + 1e-20j * unit, second),
                self.family.moments(first, second + 1e-20j * second),
            )
        )
        skewness, excess = self.family.shape(*params)
        top, bottom = unit / (a * d - b * c), second / (a * d - b * c)
        slopes = [[top * d, -top * b], [-bottom * c, bottom * a]]
        return slopes, [[1, skewness], [skewness, excess + 2]]
