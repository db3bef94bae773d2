"""What every covariance estimator is, and what it returns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from fastsandwich._types import Array, Floats
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels


@dataclass(frozen=True)
class Refitted:
    """How the refits of a bootstrap or jackknife went. The arrays are over the free parameters."""

    refits: int
    failed: int
    lost: Array  # in how many of the other refits the parameter had no estimate
    undefined: Array  # those that were lost too often to have an error


@dataclass(frozen=True)
class Meat:
    """An estimator's answer in the working basis. It holds nothing that grows with the rows."""

    name: str
    matrix: Floats  # a sum, before the factor
    factor: float = 1.0
    formula: str = ""  # the factor's, for the summary
    df: float | Floats | None = None  # None leaves the model's own; an array has each contrast's
    direct: bool = False  # `matrix` is the covariance itself, with no bread around it
    details: dict[str, Any] = field(default_factory=dict)  # cluster counts, a bandwidth ...
    semidefinite: bool = False  # by construction, which spares the check for negative variances
    terms: tuple[tuple[Floats, int], ...] = ()  # signed CR0 meats, with their numbers of clusters
    refitted: Refitted | None = None
    # Columns: further directions that it cannot see, as from `Estimator.unseen`, and their unit.
    blind: tuple[Floats, str] | None = None


class Estimator(ABC):
    """Base of the values that `vcov=` takes. Only `meat` is required."""

    def bind(self, inputs: Inputs) -> Self:
        """A copy whose per-row arguments have gone through `inputs`. The rest needs such a copy."""
        return self

    def order(self) -> Order:
        """The sums that the fit's last pass should make, to save `meat` a pass."""
        return Order(outer=True)

    @abstractmethod
    def meat(self, scores: Scores) -> Meat:
        """The estimator's sum over the scores, with its factor and degrees of freedom."""

    def meat_for(self, scores: Scores, contrasts: Floats) -> Meat:
        """As `meat`, for an estimator whose degrees of freedom differ between contrasts."""
        return self.meat(scores)

    def degrees(self, scores: Scores, contrasts: Floats, joint: bool) -> Floats:
        """Such an estimator's degrees of freedom for each row of contrasts, or for all jointly."""
        raise NotImplementedError

    def unseen(self, scores: Scores) -> Sequence[tuple[Labels | None, Floats]]:
        """Each kind of independent unit (None for rows), with its plain meat.

        A direction that one such unit alone identifies has a variance that no sandwich can see.
        """
        return [(None, scores.outer())]


def residual_factor(numerator: float, scores: Scores, clusterings: Sequence[Labels] = ()) -> float:
    """numerator / (n - k), or NaN where no degrees of freedom are left."""
    k = scores.parameters_across(clusterings) if clusterings else scores.k
    return numerator / (scores.n - k) if scores.n > k else math.nan
