"""Covariances for independent rows: model-based, outer-product and the HC family."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastsandwich.covariance.base import Estimator, Meat, residual_factor
from fastsandwich.covariance.scores import Known, Order, Scores
from fastsandwich.covariance.sums import FINAL
from fastsandwich.errors import InputError

# (slope, cap, second cap, constant): delta = constant + min(slope h n/k, cap) for each cap.
DISCOUNTS: dict[str, Sequence[float]] = {
    "HC2": (0, 0, 0, 1),
    "HC3": (0, 0, 0, 2),
    "HC4": (1, 4, 0, 0),
    "HC4m": (1, 1, 1.5, 0),
    "HC5": (0.5, 2, 0, 0),
}
HC5_STRETCH = 0.35  # times the largest h n/k, this replaces HC5's cap if it is greater


def _require_likelihood(name: str, scores: Scores) -> None:
    if scores.known < Known.LIKELIHOOD:
        raise InputError(f"vcov={name!r} needs a likelihood, and estimating equations have none")


@dataclass(frozen=True)
class ModelBased(Estimator):
    def order(self) -> Order:
        return Order()

    def meat(self, scores: Scores) -> Meat:
        _require_likelihood("model", scores)
        return Meat("model", scores.dispersion * scores.bread, direct=True, semidefinite=True)

    def unseen(self, scores: Scores) -> tuple[()]:
        return ()


@dataclass(frozen=True)
class OuterProduct(Estimator):
    def meat(self, scores: Scores) -> Meat:
        _require_likelihood("OPG", scores)
        if scores.model.rows.effects:
            raise InputError("OPG needs the absorbed effects' own scores; use vcov='model' or HC1")
        outer = scores.outer()
        relative = np.linalg.eigvals(scores.bread @ outer).real
        if not relative.min() > 1e-12 * relative.max():
            raise InputError(
                "OPG does not exist: the scores' outer product is singular, as when one row alone "
                "identifies a coefficient; use vcov='model'"
            )
        return Meat(
            "OPG", scores.dispersion**2 * np.linalg.inv(outer), direct=True, semidefinite=True
        )

    def unseen(self, scores: Scores) -> tuple[()]:
        return ()


@dataclass(frozen=True)
class HC(Estimator):
    """Each squared score is divided by (1 - h)**delta, with h the row's leverage."""

    name: str

    def meat(self, scores: Scores) -> Meat:
        if self.name == "HC0":
            return Meat(self.name, scores.outer(), semidefinite=True)
        if self.name == "HC1":
            return Meat(
                self.name,
                scores.outer(),
                residual_factor(scores.n, scores),
                "n/(n-k)",
                semidefinite=True,
            )
        scores.require_design(self.name)
        ratio, root = scores.n / scores.k, scores.leverage_root
        slope, *rest = DISCOUNTS[self.name]
        discount = (ratio * slope, *rest)
        sweep = scores.sweep(FINAL, Order(outer=True, root=root, discount=discount))
        if self.name == "HC5" and (cap := HC5_STRETCH * ratio * sweep.largest_leverage) > 2:
            sweep = scores.sweep(FINAL, Order(True, root=root, discount=(ratio / 2, cap, 0, 0)))
        return Meat(self.name, sweep.outer_products.copy(), semidefinite=True)
