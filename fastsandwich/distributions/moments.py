"""The method of moments for a `scipy.stats` family: k parameters from the means of z ... z**k."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fastsandwich import derivatives
from fastsandwich._types import Floats
from fastsandwich.distributions.distribution import Chart, Matching
from fastsandwich.distributions.laws import Component
from fastsandwich.distributions.quadrature import Quadrature
from fastsandwich.distributions.sample import Sample
from fastsandwich.distributions.scipy_family import ScipyFamily
from fastsandwich.distributions.starts import candidates
from fastsandwich.errors import InputError
from fastsandwich.kernels.families.statistics import Statistics


@lru_cache(1024)  # SciPy may integrate to find them
def _standard(family: Any, shapes: tuple[float, ...], count: int) -> Floats:
    try:
        return np.array(family.stats(*shapes, moments="mvsk"[: max(count, 2)]), float)
    except OverflowError:
        return np.full(4, np.nan)


class Search(Matching):
    """The first search starts from the family's grid, and later ones from what it found."""

    def __init__(self, family: ScipyFamily, sample: Sample):
        self.family, self.sample = family, sample
        self.found: Floats | None = None

    def _means(self, at: Statistics, params: Floats, count: int) -> Floats:
        """E z, E z**2 ... from the mean, the variance, the skewness and the excess kurtosis."""
        *shapes, loc, scale = self.family.complete(params[None])[0]
        mean, variance, *rest = _standard(self.family.family, tuple(shapes), count)
        shift, sd = (
            (loc - at.centre + scale * mean) / at.spread,
            scale * np.sqrt(variance) / at.spread,
        )
        standard = [1, 0, 1, *(value + 3 * j for j, value in enumerate(rest))]
        central = [value and value * sd**i for i, value in enumerate(standard)]
        return np.array(
            [
                sum(math.comb(j, i) * central[i] * shift ** (j - i) for i in range(j + 1))
                for j in range(1, count + 1)
            ]
        )

    def solve(self, at: Statistics) -> Sequence[float]:
        from scipy.optimize import least_squares

        family, k = self.family, len(at.means)

        def misfit(step: Floats, chart: Chart) -> Floats:
            return np.asarray(self._means(at, chart.params(chart.origin + step), k) - at.means)

        starts = candidates(family, self.sample) if self.found is None else self.found[None]
        with np.errstate(all="ignore"):
            gaps = np.array([np.linalg.norm(self._means(at, row, k) - at.means) for row in starts])
            for start in starts[np.argsort(gaps)[: min(3, np.isfinite(gaps).sum())]]:
                chart = Chart(family, start)
                try:
                    root = least_squares(
                        misfit,
                        np.zeros(k),
                        xtol=1e-14,
                        ftol=1e-14,
                        gtol=None,
                        max_nfev=60,
                        args=(chart,),
                    )
                except ValueError:  # a difference quotient reached parameters without moments
                    continue
                if np.abs(root.fun).max() < 1e-9 and np.linalg.cond(root.jac) < 1e7:
                    params = chart.params(chart.origin + root.x)
                    self.found = params if self.found is None else self.found
                    return params.tolist()  # type: ignore[no-any-return]
        raise InputError(
            f"the first {k} moments do not identify {family.name}'s parameters "
            f"({', '.join(family.names)}): it lacks them, they do not depend on every parameter, "
            'or no member matches them; use method="mle"'
        )

    def linearise(self, at: Statistics, *params: float) -> tuple[Any, Any]:
        k, anchor = len(params), np.array(params)
        chart = Chart(self.family, anchor)
        with np.errstate(all="ignore"):
            G = derivatives.jacobian(
                lambda step: self._means(at, chart.params(chart.origin + step), k), np.zeros(k)
            )
            if k > 2:
                rule = Quadrature(Component(self.family.frozen(anchor)))
                powers = np.arange(1, 2 * k + 1)[:, None]
                means = rule.expect(lambda x: ((x - at.centre) / at.spread) ** powers)
            else:
                means = self._means(at, anchor, 2 * k)
            j = np.arange(k)
            covariance = means[j + j[:, None] + 1] - np.outer(means[j], means[j])
        return chart.jacobian(chart.origin) @ np.linalg.inv(G), covariance
