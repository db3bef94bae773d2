"""The maximum of a likelihood under one linear restriction, reached from the free maximum."""

import math
from typing import Any

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.covariance.scores import Scores
from fastsandwich.covariance.sums import EXPECTED_HESSIAN
from fastsandwich.errors import ConvergenceError
from fastsandwich.kernels.fitting.sweep import Want


class _Point:
    """The likelihood at `step` from the fit. Without a `bread`, it is of no use.

    The likelihood need be concave only along the restriction. So `bread` inverts the information
    plus a stiffness across it, which changes neither Newton's step there nor the effective score.
    """

    def __init__(self, fit: Scores, contrast: Floats, step: Floats) -> None:
        self.step, self.scores = step, fit.moved(step)
        sweep = self.scores.sweep(Want.SCORE | Want.HESSIAN)
        self.loglik, self.magnitude = sweep.totals["loglik"], sweep.totals["magnitude"]
        self.score, self.information = sweep.score[fit.free], fit.over_free(sweep.hessian)
        stiffness = 100 * np.outer(contrast, contrast) / (contrast @ fit.bread @ contrast)
        self.bread: Any = None
        if math.isfinite(self.loglik) and not self._invert(stiffness):
            self.information = fit.over_free(self.scores.sweep(EXPECTED_HESSIAN).hessian)
            self._invert(stiffness)

    def _invert(self, stiffness: Floats) -> bool:
        try:
            root = np.linalg.inv(np.linalg.cholesky(self.information + stiffness))
        except np.linalg.LinAlgError:
            return False
        self.bread = root.T @ root if np.isfinite(root).all() else None
        return self.bread is not None


@np.errstate(all="ignore")
def constrained(fit: Scores, contrast: Floats, change: float) -> tuple[Scores, Floats]:
    """The scores at the maximum that adds `change` to the working contrast, and their weights in
    the contrast's effective score.

    A distant restriction is approached in stages, since one step could leave the model's domain.
    """
    point = _Point(fit, contrast, np.zeros(len(contrast)))
    scale = fit.totals["squares"] / point.information[0, 0]  # of differences in loglik
    for _ in range(500):
        if point.bread is None:
            break
        along = point.bread @ contrast
        along /= contrast @ along
        step = point.bread @ point.score
        step -= along * (contrast @ step)
        decrement = step @ point.information @ step
        if not change and decrement <= 1e-16 * scale + 1e-24 * point.magnitude:
            return point.scores, along
        advancing = change and decrement < scale + 1e-3 * point.magnitude
        step = change * along if advancing else step
        for length in 0.5 ** np.arange(60):
            trial = _Point(fit, contrast, point.step + length * step)
            promised = length * step @ (point.score - length / 2 * point.information @ step)
            floor = 2 * promised - scale if advancing else -1e-13 * point.magnitude
            if trial.bread is not None and trial.loglik - point.loglik >= floor:
                break
        else:
            break
        point, change = trial, change * (1 - length) if advancing else change
    raise ConvergenceError(
        "the fit under the null hypothesis did not converge; the value may be too far from the "
        "estimate for the model to reach"
    )
