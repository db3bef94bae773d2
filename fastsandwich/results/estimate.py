"""Estimate: a fit's parameters, and the map to them from the basis in which sums are made."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.absorb.estimated import EstimatedEffects
from fastsandwich.data.columns import Reader
from fastsandwich.families import Family
from fastsandwich.kernels.base.symmetric import sandwich


class Chart(Protocol):
    """A smooth map from the working parameters, whose Jacobian at the fit is `transform`."""

    def params(self, eta: Floats) -> Floats:
        """The user's parameters, for working ones along the last axis."""

    def curvature(self, eta: Floats, scores: Floats) -> Floats:
        """What the map's bending adds to each row's Hessian, given its working scores."""


@dataclass
class Estimate:
    """A fit, apart from its covariance.

    Bread and meat stay in a well-conditioned working basis. A change d there is the change
    `transform @ d` in `params`.
    """

    title: str
    names: list[str]
    params: Floats  # NaN where no estimate exists
    transform: Floats
    bread: Floats
    nobs: float
    loglik: float
    dispersion: float = 1.0
    df: float = math.inf
    kept: Array | None = None  # the parameters that the working basis spans, if not all
    positive: Array | None = None  # those with log-scale intervals and no p-value
    bounded: Array | None = None  # those of them below 1, whose intervals are on the logit scale
    law: Any = None  # the listed distribution, if one was fitted by likelihood
    chart: Chart | None = None  # if `params` are not linear in the working parameters
    equations: Floats | None = None  # the user's scores to working ones, if not by `transform`
    notes: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)  # further attributes of the result
    # Of the extras that have a standard error, in the working parameters.
    gradients: dict[str, Floats] = field(default_factory=dict)
    # For a regression:
    family: Family | None = None
    solution: Floats | None = None  # `params` with finite values that give the same fit
    null: Floats | None = None  # columns: changes in the solution that no row in use can see
    intercept: bool = False
    has_offset: bool = False
    reader: Reader | None = None  # of new data, for `predict`
    absorbed: EstimatedEffects | None = None

    @cached_property
    def inverse(self) -> Floats:
        """Scores in the working basis, times this, are scores of `params`.

        Hidden parameters are profiled out, so that bread and meat still make the covariance.
        """
        if self.equations is not None:
            return np.linalg.inv(self.equations).astype(float)
        kept = slice(None) if self.kept is None else self.kept
        inverse = np.full(self.transform.shape[::-1], np.nan)
        k = len(self.transform[kept])
        inverse[:k, kept] = square = np.linalg.inv(self.transform[kept, :k])
        if k < len(inverse):
            inverse[k:, kept] = self.bread[k:, :k] @ np.linalg.solve(self.bread[:k, :k], square)
        return inverse

    @property
    def on_boundary(self) -> Array:
        """Which parameters lie at the end of their range, where they have no error."""
        mask: Array = np.isnan(self.transform[:, 0])
        return mask

    @property
    def finite_transform(self) -> Floats:
        """`transform`, with zeros for the parameters on a boundary."""
        return np.where(np.isnan(self.transform), 0, self.transform)

    def change_to(self, refit: "Estimate") -> tuple[Floats, Array]:
        """The answer of `Scores.refit`, from a regression's estimate on resampled rows."""
        assert self.solution is not None
        assert refit.solution is not None
        kept = np.ones(len(self.params), bool) if self.kept is None else self.kept
        lost = np.zeros(len(kept), bool)
        if refit.kept is not None and refit.null is not None:
            # Dropping a column changes the meaning of all those that it was collinear with.
            lost[:] = refit.null[:, kept[~refit.kept]].any(axis=1)
        return self.inverse[:, kept] @ (refit.solution - self.solution)[kept], lost[kept]

    def straightener(self, chart: Chart, eta: Floats) -> Callable[[Floats], Floats]:
        """`Scores.straighten` for a fit at `eta`, so that resampling measures `params` itself."""

        def straighten(changes: Floats) -> Floats:
            with np.errstate(all="ignore"):
                return (chart.params(eta + changes) - self.params) @ self.inverse.T

        return straighten

    def errors(self, working: Floats) -> dict[str, float]:
        """The extras' standard errors under a covariance in the working basis."""
        return {
            f"{name}_se": float(np.sqrt(np.maximum(gradient @ working @ gradient, 0)))
            for name, gradient in self.gradients.items()
        }

    def present(self, working: Floats) -> Floats:
        """A covariance in the working basis as one of `params`."""
        matrix = sandwich(self.transform, working)
        return matrix if self.kept is None else blank(matrix, np.isnan(self.params))


def blank(matrix: Floats, mask: Array) -> Floats:
    """A copy with NaN in the rows and columns of `mask`."""
    return np.where(mask | mask[:, None], np.nan, matrix)
