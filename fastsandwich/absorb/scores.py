"""The scores of a fit with absorbed effects, which count as parameters and have leverage."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.absorb.absorption import PASS, Absorption
from fastsandwich.absorb.factors import Sample
from fastsandwich.covariance.scores import Scores
from fastsandwich.data.labels import Labels
from fastsandwich.errors import InputError
from fastsandwich.kernels.absorb import levels
from fastsandwich.kernels.absorb.effects import Effects
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.kernels.fitting.sweep import Sweep, Want


class AbsorbedScores(Scores):
    def __init__(self, *arguments: Any, plain: Model, effects: Effects, sample: Sample) -> None:
        super().__init__(*arguments)
        self.plain, self.effects, self.sample = plain, effects, sample
        self.k += 1 + sum(count - 1 for count in self.sample.counts)

    def nested(self, clusters: Labels) -> list[bool]:
        """For each factor, whether every level lies within one cluster."""
        used = self.sample.used
        return [
            factor is clusters
            or levels.nested(factor.codes, factor.count, clusters.codes, used, self.threads)
            for factor in self.sample.factors
        ]

    def parameters_across(self, clusterings: Sequence[Labels]) -> int:
        inside = np.any([self.nested(clusters) for clusters in clusterings], axis=0)
        return self.k - int(np.dot(inside, np.subtract(self.sample.counts, 1)))

    def require_one_factor(self, purpose: str) -> None:
        if len(self.sample.factors) > 1:
            raise InputError(
                f"{purpose} needs the effects' leverage, which is exact only for one absorbed "
                "factor; enter the smaller factors as dummies, or use HC1 or CR1"
            )

    @cached_property
    def under_expected_weights(self) -> Model:
        """The model with its effects projected out under the weights that define leverage."""
        if self.model.family.canonical:
            return self.model
        sample = self.sample
        other = Absorption(self.plain, sample.factors, sample.used, self.threads)
        other.effects.table[:], other.effects.blank = self.effects.table, False
        for name in ("params", "centre", "variance", "mix", "mixed", "free"):
            other.model.array(name)[:] = self.model.array(name)
        other.model.array("mixed")[:] = False
        other.use_expected_weights()
        other.model.array("mixed")[:] = self.model.array("mixed")
        return other.model

    @cached_property
    def leverage_root(self) -> Floats:
        """This also hands the whole leverage, the level's share included, to the kernels."""
        self.require_one_factor("Each of HC2 to HC5")
        model = self.under_expected_weights
        information = Sweep(model, self.threads)(PASS | Want.EXPECTED).hessian
        root = self.root_of(self.over_free(information))
        used, hat, weight, f = observe(model, ["leverage", "expected", "f"], self.threads, root)
        weight, level = weight[used, 0], self.sample.factors[0].codes[used]
        hat[used] += weight / np.bincount(level, weight * f[used])[level]
        self.effects.set_leverage(hat)
        return root
