"""A family of distributions, and the unbounded coordinates in which it is fitted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.covariance.scores import Scores
from fastsandwich.distributions.sample import Sample
from fastsandwich.errors import InputError
from fastsandwich.kernels.families.statistics import Kind, Statistics
from fastsandwich.results.estimate import Estimate


class Distribution:
    """What `fit_distribution`, `project` and `fisher_information` need of a family."""

    name: str
    names: tuple[str, ...]
    links: tuple[str, ...]  # for each parameter "log", "logit", "identity" or "location"
    discrete = False
    precision = 1e-12  # of the derivatives
    support = (-np.inf, np.inf)

    def frozen(self, params: Floats) -> Any:
        """The member with these parameters, as a frozen `scipy.stats` distribution."""
        raise NotImplementedError

    def matching(self, method: str, sample: Sample) -> "Matching | None":
        """How the method's estimate follows from a few means, if it does."""
        raise NotImplementedError

    def chart(self, anchor: Floats) -> "Chart":
        return Chart(self, anchor)

    def terms(self, chart: "Chart", eta: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Each x's log-likelihood (up to a constant), score and minus its Hessian, in `eta`."""
        raise NotImplementedError

    def estimate(self, scores: Scores, params: Floats, jacobian: Floats, loglik: float) -> Estimate:
        estimate = Estimate("", list(self.names), params, jacobian, scores.bread, scores.n, loglik)
        estimate.positive = np.array([link in ("log", "logit") for link in self.links])
        if "logit" in self.links:
            estimate.bounded = np.array([link == "logit" for link in self.links])
        return estimate

    def spread(self, params: Floats) -> float:
        """The unit of a location parameter."""
        return float(params[-1])

    def check_regular(self, params: Floats) -> None:
        """Refuse parameters that are running off to a boundary, or where theory fails."""

    def check_trials(self, trials: Any) -> None:
        if trials is None and self.name == "binomial":
            raise InputError('"binomial" needs trials=')
        if trials is not None and self.name != "binomial":
            raise InputError('trials applies only to "binomial"')

    def check_identified(self) -> None:
        """Refuse the method of moments if no sample's moments could identify the parameters."""

    def boundary(self, why: str) -> InputError:
        return InputError(
            f"the {self.name} estimate lies on the boundary of the parameter space, where no "
            f"standard error is valid: {why}"
        )

    def no_maximum(self, reached: Floats) -> InputError:
        values = (f"{name} = {value:.3g}" for name, value in zip(self.names, reached, strict=True))
        return self.boundary(
            f"the likelihood is still rising at {', '.join(values)}, or flat because a parameter "
            "is redundant"
        )

    def admissible(self, method: str) -> tuple[tuple[float, float], str]:
        """The closed range of a sample's values, and that rule in words."""
        low, high = self.support
        return (
            self.support,
            f"be at least {low:g}" if high == np.inf else f"lie between {low:g} and {high:g}",
        )

    def check_varies(self, least: float, greatest: float) -> None:
        if least == greatest:
            raise self.boundary("every value is the same")


def check_unit(unit: float) -> None:
    if not 1e-140 < unit < 1e140:
        raise InputError("the variance is beyond the range of floating point; rescale x")


class Matching:
    """Parameters under which some `Statistics` have the means that they have in the sample."""

    kind = Kind.POWERS

    def solve(self, at: Statistics) -> Sequence[float]:
        raise NotImplementedError

    def linearise(self, at: Statistics, *params: float) -> tuple[Any, Any]:
        """The parameters' Jacobian in the means, and the statistics' covariance under the model."""
        raise NotImplementedError


class Chart:
    """Coordinates eta, free of bounds and units, around the parameters `anchor`.

    The parameters are the inverse links of `offset + unit * eta`, and `origin` is the anchor.
    """

    def __init__(self, distribution: Distribution, anchor: Floats):
        links = distribution.links
        self.offset, self.unit = np.zeros(len(links)), np.ones(len(links))
        self.centre, self.spread = 0.0, 1.0
        if "location" in links:
            j = links.index("location")
            self.centre = self.offset[j] = anchor[j]
            self.spread = self.unit[j] = distribution.spread(anchor)
            self.offset[j + 1 :] = np.log(self.spread)
        for j in (j for j, link in enumerate(links) if link == "identity"):
            self.unit[j] = 1 + abs(anchor[j])
        self.logged = np.array([link in ("log", "logit") for link in links])
        self.bounded = np.array([link == "logit" for link in links])
        linked = anchor / (1 - anchor * self.bounded)
        np.log(linked, out=linked, where=self.logged)
        self.origin: Floats = (linked - self.offset) / self.unit

    def params(self, eta: Floats) -> Floats:
        """The parameters at each eta along the last axis."""
        values: Floats = self.offset + self.unit * eta
        np.exp(values, out=values, where=self.logged)
        return np.divide(values, 1 + values, out=values, where=self.bounded)

    def _slopes(self, eta: Floats) -> tuple[Floats, Floats]:
        """The inverse links' first derivatives, and their second relative to the first."""
        values = self.params(eta)
        share = values * self.bounded
        return np.where(self.logged, values * (1 - share), self.unit), self.logged * (1 - 2 * share)

    def jacobian(self, eta: Floats) -> Floats:
        """d params / d eta."""
        return np.diag(self._slopes(eta)[0])

    def curvature(self, eta: Floats, scores: Floats) -> Floats:
        """What the links' bending adds to each row's Hessian in the parameters."""
        slopes, bends = self._slopes(eta)
        return np.asarray(-scores[:, None] * np.diag(bends / slopes**2))
