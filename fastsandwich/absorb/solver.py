"""Newton's method over coefficients and absorbed effects together.

The table holds the projection of X on the factors, so the kernels see X with the effects taken
out, and a step splits into one for the effects and one for the coefficients. Each iteration is one
pass, which corrects the projection for the new weights. The engine's own solver then takes over,
to settle the rank and sum the meat.
"""

import math
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.absorb.factors import Sample
from fastsandwich.absorb.projection import project
from fastsandwich.engine import fail
from fastsandwich.kernels.absorb.effects import Effects
from fastsandwich.kernels.absorb.schur import LevelSweep, Schur
from fastsandwich.kernels.families import glm
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Newton, Status
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.kernels.fitting.sweep import Want

PASS = int(Want.SCORE | Want.HESSIAN | Want.FINAL)
START = int(Want.INITIAL | Want.EXPECTED | Want.SPREAD)


class Absorption:
    """A model with effects for the rows of `sample`. `plain` is the model without them."""

    def __init__(self, plain: Model, sample: Sample, threads: int) -> None:
        rows, family = plain.rows, plain.family
        self.sample, self.threads, self.k = sample, threads, plain.k
        sizes = [labels.count for labels in sample.factors]
        self.effects = Effects([labels.codes for labels in sample.factors], sizes, plain.k)
        vectors = dict(rows.vectors)
        if sample.pruned or sample.separated:
            vectors["keep"] = sample.used
        self.plain = Model(type(rows)(rows.design, vectors, rows.length), family, True)
        Newton(self.plain, 1).begin(False)  # finds a centre
        absorbed = type(rows)(rows.design, {**vectors, "effects": self.effects}, rows.length)
        self.model = Model(absorbed, family, False)
        self.model.array("centre")[:] = self.plain.array("centre")
        self.model.typical = self.plain.typical
        self.params, self.table = self.model.array("params"), self.effects.table
        weighted = not family.linear or "weights" in vectors or "freq_weights" in vectors
        self.schur = Schur(self.effects, sample.used, weighted, threads)
        self.sweep = LevelSweep(self.model, self.schur, threads)
        self.null: Floats = np.random.default_rng(0).uniform(1, 2, len(self.table))
        self.free: Array = np.arange(plain.k) > 0
        self.combinations: Floats = np.eye(plain.k)  # rows that are not free: what effects absorb

    def reproject(self, forcing: float = 0) -> tuple[Floats, Floats, Floats, float]:
        """Bring the table in line with the last pass, leaving the linear predictor as it is.

        Returns the effects' Newton step, the coefficients' score and information with the effects
        profiled out, and the squared decrement of the effects' step.
        """
        k, totals, hessian = self.k, self.sweep.totals, self.sweep.hessian
        right, weight = self.sweep.level_sums, abs(hessian[0, 0])
        scale = np.zeros(right.shape[1])
        scale[:k] = np.maximum(hessian.diagonal(), 1e-6 * weight * self.model.array("variance"))
        scale[0] = totals["squares"] * (totals["count"] / weight)
        change = project(self.schur, right, scale, forcing, self.null)
        self.null = change[:, -1].copy()
        explained = np.einsum("li,lj->ij", right[:, :k], change[:, :k])
        step = change[:, 0].copy()
        change[:, 0] = -np.einsum("lj,j->l", change[:, 1:k], self.params[1:])
        self.table[:, :k] += change[:, :k]
        return step, self.sweep.score - explained[0], hessian - explained, explained[0, 0]

    def _coefficient_step(self, score: Floats, information: Floats) -> Floats:
        step, free = np.zeros(self.k), self.free & (information.diagonal() > 0)
        scale = np.sqrt(information.diagonal()[free])
        scaled = information[np.ix_(free, free)] / scale / scale[:, None]
        step[free] = np.linalg.pinv(scaled, 1e-14, hermitian=True) @ (score[free] / scale) / scale
        return step

    def _move(self, effects: Floats, coefficients: Floats, fraction: float) -> None:
        self.table[:, 0] -= fraction * effects
        self.params += fraction * coefficients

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
        self.free, self.combinations = squares.array("free"), squares.array("mix")
        return True

    def start(self, flat: bool, diagnose: Callable[[], NoReturn]) -> bool:
        """Regress starting values on everything. True if that is the whole fit."""
        linear = self.model.family.linear
        self.table[:], self.params[:] = 0, 0
        want = PASS | (Want.SPREAD if linear else START | (Want.FLAT if flat else 0))
        totals, hessian = self.sweep(want).totals, self.sweep.hessian
        if totals["invalid"] or not np.isfinite(hessian).all():
            diagnose()
        weight = hessian[0, 0]
        means = hessian[0] / weight
        self.model.array("variance")[1:] = np.maximum(hessian.diagonal() / weight - means**2, 0)[1:]
        effects, score, information, explained = self.reproject(0 if linear else 1e-3)
        if self._settle_rank(information, weight):
            self.sweep(want)
            effects, score, information, explained = self.reproject()
        step = self._coefficient_step(score, information)
        self._move(effects, step, 1)
        # The table is good to 1e-12 of y, which is enough unless y is nearly all explained.
        return linear and bool(explained + step @ score < (1 - 1e-5) * -2 * totals["loglik"])

    def solve(self, diagnose: Callable[[], NoReturn]) -> Array | None:
        """Fit, or return a mask of rows that turn out to be separated."""
        family, sweep = self.model.family, self.sweep
        if self.start(False, diagnose):
            return None
        if not math.isfinite(sweep(PASS | Want.EXPECTED).totals["magnitude"]):
            self.start(True, diagnose)
            if not math.isfinite(sweep(PASS | Want.EXPECTED).totals["magnitude"]):
                fail(Status.NO_START)
        size, forcing, eta = math.inf, 0 if family.linear else 1e-2, None
        negligible = 1e-14 * abs(sweep.hessian[0, 0]) / sweep.totals["count"]
        for _ in range(200):
            totals, weight = sweep.totals, abs(sweep.hessian[0, 0])
            exact = not forcing and (family.canonical or not sweep.want & Want.EXPECTED)
            effects, score, information, decrement = self.reproject(forcing)
            step = self._coefficient_step(score, information)
            reach = np.abs(effects).max() + np.abs(step * sweep.spread).max()
            dispersion = totals["squares"] / weight
            residual = math.sqrt(dispersion * totals["count"] / weight)
            # As in the plain fit, but never finer than the rounding of the predictor allows.
            unit = min(family.unit, max(residual, 1e-5 * np.abs(self.table[:, 0]).max(), 1e-300))
            size, previous = reach / unit, size
            if family.linear or exact and (size < 2e-9 or 0.5 * previous < size < 1e-6):
                self._move(effects, step, 1)
                return None
            flat = decrement + step @ score < 1e-3 * dispersion
            if flat and reach > 0.01 and not math.isnan(family.floor):
                before, (_, eta, u) = eta, observe(self.model, ["eta", "u"], self.threads)
                if before is not None:
                    idle = (np.abs(u[:, 0]) < negligible) & (self.sample.flags & 3 != 3)
                    if (gone := self.sample.escaping((eta - before)[:, 0], idle)) is not None:
                        return gone
            forcing = 0 if flat or size < 1e-3 else min(1e-2, size**2)
            # Far from the maximum the observed weights of some links are negative.
            self._line_search(effects, step, size, PASS | (Want.EXPECTED if size > 0.1 else 0))
        fail(Status.NOT_CONVERGED)

    def _line_search(self, effects: Floats, coefficients: Floats, size: float, want: int) -> None:
        loglik, fraction = self.sweep.totals["loglik"], 1.0
        self._move(effects, coefficients, 1)
        for _ in range(60):
            totals = self.sweep(want).totals
            if math.isfinite(totals["magnitude"] + totals["squares"]) and (
                totals["loglik"] >= loglik - 1e-11 * totals["magnitude"] or fraction * size < 1e-6
            ):
                return
            fraction /= 2
            self._move(effects, coefficients, -fraction)
        fail(Status.NOT_CONVERGED)

    def use_expected_weights(self) -> None:
        self.sweep(PASS | Want.EXPECTED)
        self.reproject()
