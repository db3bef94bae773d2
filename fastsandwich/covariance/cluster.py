"""Cluster-robust covariances."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.arguments import choose
from fastsandwich.covariance.base import Estimator, Meat, residual_factor
from fastsandwich.covariance.cells import fits_table
from fastsandwich.covariance.reduction import Reduction, reduction_for
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.errors import InputError

_POWERS = {"CR2": -0.5, "CR3": -1.0}


@dataclass(frozen=True, eq=False, init=False)
class Cluster(Estimator):
    """Scores may be correlated within clusters, given by labels of any type in any order.

    With several vectors of labels, rows that share any one label may be correlated. `kind` is
    "CR0" (no factor), "CR1" (the usual factor) or, for one vector and a regression, "CR2" (reduced
    bias, with Satterthwaite's degrees of freedom) or "CR3" (the one-step jackknife).
    """

    labels: tuple[Any, ...]
    kind: str

    def __init__(self, *labels: Any, kind: str = "CR1") -> None:
        kind = choose("kind", kind, ("CR0", "CR1", *_POWERS))
        if not labels:
            raise InputError("Cluster needs at least one vector of labels")
        if len(labels) > 1 and kind in _POWERS:
            raise InputError(
                f"{kind} adjusts each cluster for its own leverage, which has no meaning for "
                "multiway clusters, since they overlap; use CR1, or one vector of labels"
            )
        object.__setattr__(self, "labels", labels)
        object.__setattr__(self, "kind", kind)

    def bind(self, inputs: Inputs) -> Self:
        several = len(self.labels) > 1
        coded = [
            inputs.labels(f"cluster label {way}" if several else "the cluster label", labels)
            for way, labels in enumerate(self.labels, 1)
        ]
        return type(self)(*coded, kind=self.kind)

    def order(self) -> Order:
        outer = len(self.labels) > 1 and not fits_table(self.labels)
        return Order(outer, [labels for labels in self.labels if fits_table([labels])])

    def meat(self, scores: Scores) -> Meat:
        return self.meat_for(scores, np.empty((0, np.count_nonzero(scores.free))))

    def meat_for(self, scores: Scores, contrasts: Floats) -> Meat:
        ways = scores.cluster_outers(*((labels,) for labels in self.labels))
        counts = tuple(count for _, count in ways)
        G, details = min(counts), {"clusters": counts}
        if G < 2:
            where = f" in cluster label {counts.index(G) + 1}" if len(counts) > 1 else ""
            raise InputError(
                f"clustered errors need at least two clusters, but there is only one{where}"
            )
        if self.kind in _POWERS:
            reduction = self._reduction(scores)
            df = reduction.satterthwaite(contrasts) if self.kind == "CR2" else G - 1
            return Meat(self.kind, reduction.meat(), df=df, details=details, semidefinite=True)
        # By inclusion and exclusion, each pair of rows that shares any label counts once.
        terms = tuple(
            ((-1) ** (size + 1) * outer, count)
            for size in range(1, len(ways) + 1)
            for outer, count in scores.cluster_outers(*combinations(self.labels, size))
        )
        factor, formula, one_way = 1.0, "", len(ways) == 1
        matrix: Any = sum(outer for outer, _ in terms)
        if self.kind == "CR1":
            factor = residual_factor(scores.n - 1, scores, self.labels)
            if one_way:
                factor, formula = G / (G - 1) * factor, "G/(G-1) (n-1)/(n-k)"
            else:
                matrix = sum(count / (count - 1) * outer for outer, count in terms)
                formula = "G/(G-1) in each term, then (n-1)/(n-k)"
        return Meat(
            self.kind,
            matrix,
            factor,
            formula,
            G - 1,
            details=details,
            semidefinite=one_way,
            terms=terms,
        )

    def _reduction(self, scores: Scores) -> Reduction:
        scores.require_design(self.kind)
        return reduction_for(scores, self.labels[0], _POWERS[self.kind])

    def degrees(self, scores: Scores, contrasts: Floats, joint: bool) -> Floats:
        reduction = self._reduction(scores)
        if joint:
            return np.array([reduction.hotelling(contrasts)])
        return reduction.satterthwaite(contrasts)

    def unseen(self, scores: Scores) -> Sequence[tuple[Labels, Floats]]:
        ways = scores.cluster_outers(*((labels,) for labels in self.labels))
        return [(labels, outer) for labels, (outer, _) in zip(self.labels, ways, strict=True)]
