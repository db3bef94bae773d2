"""What Python knows of a regression family. Its likelihood is in the kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.data.inputs import Inputs
from fastsandwich.errors import InputError
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family as Kernel
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.observe import observe


def _normal_cdf(eta: Floats) -> Floats:
    from scipy.special import ndtr

    return np.asarray(ndtr(eta))


class Precision(NamedTuple):
    """The maximum-likelihood estimate of 1 / dispersion."""

    value: float
    information: float
    scores: Callable[[Floats, Floats, Floats], Floats]  # from rows' loglik, y and weight


@dataclass(frozen=True)
class Family:
    """A family with its link."""

    link: str

    name: ClassVar[str]
    links: ClassVar[dict[str, Callable[[], Kernel]]]  # the default first
    y_rule: ClassVar[str] = "be finite"
    variance_power: ClassVar[float]  # of the mean; any other variance needs `variance_slopes`
    exact_df: ClassVar[bool] = False  # tests use n - k degrees of freedom, not the normal
    # The kernel that takes over where `at_limit` holds, and what the user is then told.
    limit: ClassVar[type[Kernel] | None] = None
    limit_note: ClassVar[str] = ""

    @property
    def title(self) -> str:
        """The summary's first line."""
        return f"{self.name.replace('_', ' ').capitalize()} regression, {self.link} link"

    def kernel(self) -> Kernel:
        """The compiled likelihood."""
        return self.links[self.link]()

    def check_trials(self, trials: Any) -> None:
        """Refuse `trials` for any family but the binomial."""
        if trials is not None and self.name != "binomial":
            raise InputError(f"trials is for the binomial family, not {self.name}")

    def read(self, inputs: Inputs, y: Any, vectors: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The family as y settles it, and the per-row arguments, with y if it had to be coded."""
        return self, vectors

    def names(self, terms: list[str]) -> list[str]:
        """The coefficients' names."""
        return terms

    def extras(self) -> dict[str, Any]:
        """Further attributes of the result."""
        return {}

    def ancillary(self, working: Floats) -> dict[str, tuple[Any, Any]]:
        """Each ancillary parameter's value, and its slope in the kernel's own.

        The kernel's lie along the last axis of `working`, which is empty at the limit.
        """
        return {}

    def at_limit(self, ancillary: Floats, typical: Any) -> Array:
        """Whether the kernel's ancillary parameters have reached the edge of their range."""
        return np.zeros(ancillary.shape[:-1], dtype=bool)

    def loglik(self, totals: dict[str, float]) -> float:
        """The log-likelihood with every constant, from the totals of the last pass."""
        return totals["loglik"] + totals["constant"]

    def variance_slopes(self, mean: Floats, extras: dict[str, Any]) -> tuple[Any, Any]:
        """V'/sqrt(V) and V'', for the variance function V. `extras` are the estimate's."""
        if not (p := self.variance_power):
            return np.zeros(1), 0.0
        mean = np.maximum(mean, 1e-100)
        return p * mean ** (p / 2 - 1), p * (p - 1) * mean ** (p - 2)

    def precision(self, totals: dict[str, float]) -> Precision:
        """For a family with a dispersion and a likelihood."""
        raise NotImplementedError

    def mean(self, eta: Floats) -> Floats:
        """The inverse link."""
        inverses: dict[str, Callable[[Floats], Floats]] = {
            "identity": np.positive,
            "log": np.exp,
            "inverse": np.reciprocal,
            "logit": lambda eta: 1 / (1 + np.exp(-eta)),
            "probit": _normal_cdf,
            "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
        }
        with np.errstate(over="ignore", divide="ignore"):
            return inverses[self.link](eta)

    def interval(self, eta: Floats, covariance: Floats, critical: Floats) -> Floats:
        """The mean and its bounds along the last axis, from each row's linear predictors (n, m)
        and their covariance (n, m, m). A family with several predictors overrides this."""
        centre, half = eta[:, 0], critical * np.sqrt(covariance[:, 0, 0])
        lower, upper = centre - half, centre + half
        if self.link == "inverse":  # it falls, from infinity at zero
            lower, upper = upper, np.maximum(lower, 0.0)
        return self.mean(np.stack([centre, lower, upper], axis=-1))

    def derivatives(self, y: Any, eta: Any) -> tuple[Floats, Floats, Floats, Floats]:
        """Per row: the log-likelihood up to terms free of eta, its derivative in eta, minus its
        second derivative, and the expectation of that."""
        y, eta = np.broadcast_arrays(np.atleast_1d(y).astype(float), np.asarray(eta, float))
        model = Model(Rows([], {"y": y, "offset": eta}, len(y)), self.kernel(), False)
        _, loglik, u, h, expected = observe(model, ["loglik", "u", "h", "expected"], 1)
        return loglik, u[:, 0], h[:, 0], expected[:, 0]
