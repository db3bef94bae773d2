"""A model with a table of effects, and the steps that fit it.

The table holds the projection of X on the factors, so the kernels see X with the effects taken
out, and a Newton step splits into one for the effects and one for the coefficients. Each pass
corrects the projection for new weights.
"""

from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.data.labels import Labels
from fastsandwich.kernels.absorb.effects import Effects
from fastsandwich.kernels.absorb.projection import Projection, Tails
from fastsandwich.kernels.families import glm
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Newton
from fastsandwich.kernels.fitting.sweep import Want

PASS = int(Want.SCORE | Want.HESSIAN | Want.FINAL)
START = int(Want.INITIAL | Want.EXPECTED | Want.SPREAD)


def projection_of(model: Model, effects: Effects, used: Array, threads: int) -> Projection:
    """Each thread of a pass sums into a table of its own, all of which unsorted rows fill."""
    weighted = not model.family.linear or bool({"weights", "freq_weights"} & {*model.rows.vectors})
    tables = max(2, len(used) // len(effects.table))
    if tables < threads and (np.diff(effects.codes[0][:: 1 + len(used) // 256]) >= 0).all():
        tables = max(tables, 2**32 // effects.table.nbytes)  # mostly never touched
    return Projection(model, effects, used, weighted, threads, min(threads, tables))


def effects_for(factors: Sequence[Labels], k: int) -> Effects:
    return Effects([labels.codes for labels in factors], [labels.count for labels in factors], k)


class Absorption:
    """A model with effects, for the rows in the mask `used`. `plain` is the model without them."""

    def __init__(self, plain: Model, factors: Sequence[Labels], used: Array, threads: int) -> None:
        self.threads, self.k, self.effects = threads, plain.k, effects_for(factors, plain.k)
        rows = plain.rows.replace(keep=None if used.all() else used)
        self.plain = Model(rows, plain.family, True)
        Newton(self.plain, 1).begin(False)  # finds a centre
        self.model = Model(rows.replace(effects=self.effects), plain.family, False)
        self.model.array("centre")[:] = self.plain.array("centre")
        self.model.typical = self.plain.typical
        self.params = self.model.array("params")
        self.projection = projection_of(self.model, self.effects, used, threads)
        self.sweep = self.projection.sweep
        self.free: Array = np.arange(plain.k) > 0

    def reproject(
        self, forcing: float = 0, tails: Tails = Tails.QUADRATIC
    ) -> tuple[Floats, Floats, float]:
        """Bring the table in line with the last pass, leaving the linear predictor as it is.

        Returns the coefficients' score and information with the effects profiled out, and the
        squared decrement of the effects' Newton step.
        """
        totals, hessian = self.sweep.totals, self.sweep.hessian
        weight = abs(hessian[0, 0])
        scale = np.maximum(hessian.diagonal(), 1e-6 * weight * self.model.array("variance"))
        scale[0] = totals["squares"] * (totals["count"] / weight)
        explained = self.projection(scale, forcing, tails)
        return self.sweep.score - explained[0], hessian - explained, explained[0, 0]

    def coefficient_step(self, score: Floats, information: Floats) -> Floats:
        step, free = np.zeros(self.k), self.free & (information.diagonal() > 0)
        scale = np.sqrt(information.diagonal()[free])
        scaled = information[np.ix_(free, free)] / scale / scale[:, None]
        step[free] = np.linalg.pinv(scaled, 1e-14, hermitian=True) @ (score[free] / scale) / scale
        return step

    def move(self, step: Floats, fraction: float) -> None:
        """The coefficients go by `step`, and the effects by theirs."""
        self.projection.move(fraction)
        self.params += fraction * step

    def _settle_rank(self, information: Floats, weight: float) -> bool:
        """Find the columns that the effects or earlier columns absorb. True if that took passes."""
        scale = np.sqrt(np.maximum(weight * self.model.array("variance")[1:], 1e-300))
        if np.linalg.eigvalsh(information[1:, 1:] / scale / scale[:, None]).min() > 1e-5:
            return False
        self.sweep(self.sweep.want)
        self.reproject()
        squares = Model(self.model.rows, glm.Gaussian(), False)
        for name in ("centre", "variance"):
            squares.array(name)[:] = self.model.array(name)
        newton = Newton(squares, self.threads)
        newton.errors = False
        newton(True)
        self.free = squares.array("free")
        return True

    def start(self, flat: bool, diagnose: Callable[[], NoReturn]) -> bool:
        """Regress starting values on everything. True if that is the whole fit."""
        linear = self.model.family.linear
        if not self.effects.blank:
            self.effects.table[:, : self.k], self.params[:] = 0, 0
        want = PASS | (Want.SPREAD if linear else START | (Want.FLAT if flat else 0))
        totals, hessian = self.sweep(want).totals, self.sweep.hessian
        if totals["invalid"] or not np.isfinite(hessian).all():
            diagnose()
        weight = hessian[0, 0]
        means = hessian[0] / weight
        self.model.array("variance")[1:] = np.maximum(hessian.diagonal() / weight - means**2, 0)[1:]
        score, information, explained = self.reproject(0 if linear else 1e-3)
        if self._settle_rank(information, weight):
            self.sweep(want)
            score, information, explained = self.reproject()
        step = self.coefficient_step(score, information)
        self.move(step, 1)
        # The table is good to 1e-12 of y, which is enough unless y is nearly all explained.
        return linear and bool(explained + step @ score < (1 - 1e-5) * -2 * totals["loglik"])

    def use_expected_weights(self) -> None:
        self.sweep(PASS | Want.EXPECTED)
        self.reproject()
